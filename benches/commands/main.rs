//! Times every command through the built binary. docs/reports-and-sweeps.md says what each column is.

mod case;

use std::error::Error;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Instant;

use case::{Case, LAYERS, SIZES, TASKS};
use clap::Parser;
use indexmap::IndexMap;
use serde::Serialize;
use wait4::Wait4;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const COLUMNS: [&str; 13] = [
    "load", "step", "save", "train", "resume", "eval", "export", "predict1", "predict", "embed", "explain",
    "report", "sweep",
];

/// Times gnn's commands on generated graphs
#[derive(Parser)]
#[command(
    bin_name = "cargo bench --",
    after_help = "Example:\n  cargo bench -- small\n  cargo bench -- large/link gat --seed 3"
)]
struct Options {
    /// Only the cases, named SIZE/TASK/LAYER, that have all of these parts
    filter: Vec<String>,
    /// What the shapes are drawn from
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[arg(long, default_value = "auto")]
    device: String,
    /// Print a JSON object per case
    #[arg(long)]
    json: bool,
    /// Cargo passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, Serialize)]
struct Cost {
    ms: f64,
    /// The peak resident size of a whole process.
    mb: Option<f64>,
}

fn main() -> ExitCode {
    run(&Options::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}

fn run(options: &Options) -> Result<ExitCode> {
    let of_task = |size, task| LAYERS.map(|layer| Case::draw(options.seed, size, task, layer));
    let all = SIZES.into_iter().flat_map(|size| TASKS.into_iter().flat_map(move |task| of_task(size, task)));
    let wanted = || options.filter.iter().flat_map(|filter| filter.split('/'));
    let cases: Vec<_> =
        all.filter(|case| wanted().all(|part| case.name.split('/').any(|own| own == part))).collect();
    if cases.is_empty() {
        return Err(format!("no case matches; the parts are {SIZES:?}, {TASKS:?} and {LAYERS:?}").into());
    }
    let (mut out, mut status) = (std::io::stdout(), ExitCode::SUCCESS);
    let line = |unit: &str, cell: &dyn Fn(&str) -> String| {
        format!("{unit:>4}{}", COLUMNS.map(|column| format!("{:>9}", cell(column))).concat())
    };
    if !options.json {
        writeln!(out, "{}", line("", &|column| column.into()))?;
    }
    for case in cases {
        let mut costs = IndexMap::new();
        let outcome = measure(&case, &options.device, &mut costs);
        if options.json {
            writeln!(out, "{}", serde_json::json!({ "case": case, "costs": costs }))?;
        } else {
            let figure =
                |value: Option<f64>| value.map_or("-".into(), |x| format!("{x:.*}", usize::from(x < 100.0)));
            let ms = line("ms", &|column| figure(costs.get(column).map(|cost| cost.ms)));
            writeln!(
                out,
                "{case}\n{ms}\n{}",
                line("MB", &|column| figure(costs.get(column).and_then(|cost| cost.mb)))
            )?;
        }
        if let Err(error) = outcome {
            eprintln!("error: {}: {error}", case.name);
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}

fn measure(case: &Case, device: &str, costs: &mut IndexMap<&'static str, Cost>) -> Result<()> {
    // Under target/, since the system's temporary folder may be in memory, where a checkpoint is free.
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let folder = scratch.path();
    case.write(folder)?;
    let mut time = |column, line: &str| gnn(folder, line).map(|cost| costs.extend([(column, cost)]));
    time("load", "check job.toml")?;
    time("train", &format!("train job.toml --out run --set train.evaluate=false --device {device} -v"))?;
    let summary: serde_json::Value = serde_json::from_slice(&fs::read(folder.join("run/summary.json"))?)?;
    let log = fs::read_to_string(folder.join("stderr"))?;
    let saved = log.lines().find_map(|line| line.strip_prefix("wrote a checkpoint in ")?.strip_suffix(" ms"));
    let parts = [
        ("step", summary["step_ms"].as_f64().ok_or("the summary has no `step_ms`")?),
        ("save", saved.ok_or("the log times no checkpoint")?.parse()?),
    ];

    let (one, every, explained) = match case.task {
        "link" => ("--src n1 --relation r0", "--relation r0", "--src n1 --relation r0 --dst n2"),
        "node" => ("--src n1", "", "--src n1"),
        "graph" => ("--src g0", "", "--src g0"),
        _ => ("--src n1 --relation r0 --dst n2", "", "--src n1 --relation r0 --dst n2"),
    };
    let search = "--set sweep.train.lr=[0.001,0.002] --set sweep.seeds=1 --set train.max_steps=2";
    let commands = [
        ("resume", format!("resume run --set train.max_steps={}", case.steps + 1)),
        ("eval", "eval run".into()),
        ("export", "export run --out model".into()),
        ("predict1", format!("predict model {one}")),
        ("predict", format!("predict model {every} --output predicted.csv")),
        ("embed", "embed model --output vectors.npy".into()),
        ("explain", format!("explain model {explained}")),
        ("report", "report run".into()),
        ("sweep", format!("sweep job.toml {search}")),
    ];
    // One that fails does not keep the others from being timed.
    let outcomes = commands.map(|(column, line)| time(column, &format!("{line} --device {device}")));
    costs.extend(parts.map(|(column, ms)| (column, Cost { ms, mb: None })));
    outcomes.into_iter().collect()
}

/// Runs a whole process in `folder`, and leaves its log there.
fn gnn(folder: &Path, line: &str) -> Result<Cost> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gnn"));
    command.current_dir(folder).args(line.split_whitespace());
    command.stdout(File::create(folder.join("stdout"))?).stderr(File::create(folder.join("stderr"))?);
    let start = Instant::now();
    let usage = command.spawn()?.wait4()?;
    let ms = 1e3 * start.elapsed().as_secs_f64();
    if !usage.status.success() {
        return Err(format!(
            "`gnn {line}` ended with {}\n{}",
            usage.status,
            fs::read_to_string(folder.join("stderr"))?
        )
        .into());
    }
    Ok(Cost { ms, mb: Some(usage.rusage.maxrss as f64 / f64::from(1 << 20)) })
}
