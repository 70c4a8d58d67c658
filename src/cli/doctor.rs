//! `gnn doctor`

use serde::Serialize;

use super::Global;
use super::output::{print, print_json};
use crate::config::Device;
use crate::error::{Error, Result};
use crate::machine;
use crate::ops::cpu::{Cpu, vector_name};
use crate::ops::cuda::{self, Cuda};
use crate::ops::selftest::{self, Depth};
use crate::ops::{Backend, device};
use crate::text::printable;

/// Shows what this machine offers and which device would be used, and tests the kernels
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gnn doctor\n  gnn doctor --device cuda:1 --thorough")]
pub struct Args {
    /// Test only this device: cpu, cuda or cuda:N [default: all of them]
    #[arg(long)]
    device: Option<Device>,
    /// Test every variant of every operation, at many sizes (about a minute)
    #[arg(long)]
    thorough: bool,
    /// Test only the cases whose names contain TEXT
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
}

#[derive(Serialize)]
struct Findings {
    processor: String,
    threads: usize,
    vectors: &'static str,
    memory_mb: u64,
    free_memory_mb: u64,
    /// The CUDA version that the driver supports.
    driver: Option<String>,
    cards: Vec<Card>,
    /// None if the one that was asked for does not work.
    device: Option<String>,
    reason: String,
    hint: Option<String>,
    self_tests: Vec<SelfTest>,
}

#[derive(Serialize)]
struct Card {
    device: String,
    name: String,
    capability: String,
    memory_mb: usize,
    /// Why the kernels can't be loaded on it.
    problem: Option<String>,
}

#[derive(Serialize)]
struct SelfTest {
    device: String,
    cases: usize,
    largest_error: f64,
    failed: Vec<String>,
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    let asked = args.device.unwrap_or_default();
    if asked == Device::Burn {
        return Err(Error::input("burn is what the other devices are tested against")
            .hint("choose cpu, cuda or cuda:N"));
    }
    // The back end is dropped at once, as a thread uses one card at a time.
    let choice = device::choose(asked).map(|(backend, refusal)| (backend.name(), refusal));
    let (device, refusal) = match choice.clone() {
        Ok((name, refusal)) => (Some(name), refusal),
        Err(error) => (None, Some(error)),
    };
    let reason = match (&refusal, asked) {
        (Some(refusal), _) => refusal.cause.clone(),
        (None, Device::Auto) => "it is the first card that passes the self-test".into(),
        (None, _) => "it was asked for".into(),
    };

    let (mut cards, mut self_tests) = (Vec::new(), Vec::new());
    if matches!(asked, Device::Auto | Device::Cpu) {
        self_tests.push(test(&Cpu::default(), &args)?);
    }
    for info in cuda::cards().unwrap_or_default() {
        let (device, mut problem) = (Device::Cuda(info.index), None);
        if asked == Device::Auto || asked == device {
            match Cuda::open(info.index) {
                Ok(card) => self_tests.push(test(&card, &args)?),
                Err(error) => problem = Some(error.cause),
            }
        }
        let (capability, memory_mb) = (info.capability.to_string(), info.bytes >> 20);
        cards.push(Card { device: device.to_string(), name: info.name, capability, memory_mb, problem });
    }

    let memory = machine::memory()?.bytes;
    let free_memory = machine::free_memory().unwrap_or(0).min(memory);
    let findings = Findings {
        processor: Cpu::default().hardware(),
        threads: rayon::current_num_threads(),
        vectors: vector_name(),
        memory_mb: memory >> 20,
        free_memory_mb: free_memory >> 20,
        driver: cuda::driver().ok().map(|version| version.to_string()),
        cards,
        device,
        reason,
        hint: refusal.and_then(|refusal| refusal.hint),
        self_tests,
    };
    if global.json { print_json(&findings) } else { print(findings.text()) }?;
    match findings.self_tests.iter().find(|test| !test.failed.is_empty()) {
        Some(test) => Err(Error::failure(format!("{} disagrees with burn", test.device))
            .hint("report it with this output, and train on another device")),
        None => choice.map(drop),
    }
}

fn test(backend: &dyn Backend, args: &Args) -> Result<SelfTest> {
    let (depth, only) =
        (if args.thorough { Depth::Thorough } else { Depth::Quick }, args.only.as_deref().unwrap_or(""));
    let outcomes = selftest::run_matching(backend, depth, only)?;
    if outcomes.is_empty() {
        return Err(Error::input(format!("no case's name contains `{only}`"))
            .hint("name an operation such as `attend` or `linear`; `--thorough` has more cases"));
    }
    let failed = outcomes.iter().filter(|outcome| !outcome.passed);
    Ok(SelfTest {
        device: backend.name(),
        cases: outcomes.len(),
        largest_error: outcomes.iter().map(|outcome| outcome.error).fold(0.0, f64::max),
        failed: failed
            .map(|case| format!("{}: {} is off by {:.1e}", case.name, case.worst, case.error))
            .collect(),
    })
}

impl Findings {
    fn text(&self) -> String {
        let mut lines = Vec::new();
        let mut line = |label: &str, text: String| lines.push(printable(&format!("{label:11}{text}")));
        let gigabytes = |megabytes: u64| format!("{:.1} GB", megabytes as f64 / 1024.0);
        line("processor", format!("{}, {} threads, {}", self.processor, self.threads, self.vectors));
        line("memory", format!("{}, {} free", gigabytes(self.memory_mb), gigabytes(self.free_memory_mb)));
        line(
            "driver",
            self.driver.as_ref().map_or("none".into(), |version| format!("supports CUDA {version}")),
        );
        for Card { device, name, capability, memory_mb, problem } in &self.cards {
            line(
                device,
                format!("{name}, compute capability {capability}, {}", gigabytes(*memory_mb as u64)),
            );
            problem.iter().for_each(|problem| line("", problem.clone()));
        }
        line("device", format!("{}, as {}", self.device.as_deref().unwrap_or("none"), self.reason));
        self.hint.iter().filter(|_| self.device.is_some()).for_each(|hint| line("", format!("hint: {hint}")));
        for SelfTest { device, cases, largest_error, failed } in &self.self_tests {
            let passed = cases - failed.len();
            line(
                "self-test",
                format!(
                    "{device} agrees with burn in {passed} of {cases} cases (largest error {largest_error:.1e})"
                ),
            );
            failed.iter().for_each(|case| line("", case.clone()));
        }
        lines.join("\n")
    }
}
