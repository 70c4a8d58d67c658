//! Times every command through the built binary. docs/reports-and-sweeps.md and docs/scale.md say what each column is.

mod case;
mod scale;

use std::error::Error;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Instant;

use case::{Case, LAYERS, SIZES, TASKS};
use clap::Parser;
use indexmap::IndexMap;
use serde::Serialize;
use wait4::Wait4;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const COLUMNS: [&str; 14] = [
    "load", "step", "save", "train", "resume", "eval", "export", "predict1", "predict", "embed", "explain",
    "report", "from", "sweep",
];

/// Times gnn's commands on generated graphs
#[derive(Parser)]
#[command(
    bin_name = "cargo bench --",
    after_help = "Example:\n  cargo bench -- small\n  cargo bench -- large/link gat --seed 3\n  cargo bench -- 10m/node"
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
    /// Leave the tables and runs in this folder. The largest tables are written only if they are not there
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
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

type Costs = IndexMap<&'static str, Cost>;

fn run(options: &Options) -> Result<ExitCode> {
    let wanted = || options.filter.iter().flat_map(|filter| filter.split('/'));
    let is_wanted = |name: &str| wanted().all(|part| name.split('/').any(|own| own == part));
    // Under target/, since the system's temporary folder may be in memory, where a checkpoint is free.
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let mut outcomes = Vec::new();
    let mut attempt = |name: &str, work: &mut dyn FnMut(&Path) -> Result<bool>| -> Result<()> {
        let folder = std::path::absolute(options.keep.as_deref().unwrap_or(scratch.path()).join(name))?;
        fs::create_dir_all(&folder)?;
        outcomes.push(work(&folder)?);
        options.keep.is_none().then(|| fs::remove_dir_all(folder)).transpose()?;
        Ok(())
    };

    let of_task = |size, task| LAYERS.map(|layer| Case::draw(options.seed, size, task, layer));
    let all = SIZES.into_iter().flat_map(|size| TASKS.into_iter().flat_map(move |task| of_task(size, task)));
    for case in all.filter(|case| is_wanted(&case.name)) {
        attempt(&case.name, &mut |folder| {
            report(options, &case, &COLUMNS, |costs| measure(&case, folder, &options.device, costs))
        })?;
    }
    // These take minutes and gigabytes, so they run only when their size is named.
    for (size, nodes) in scale::SIZES.into_iter().filter(|(size, _)| wanted().any(|part| part == *size)) {
        for task in scale::TASKS.into_iter().filter(|task| is_wanted(&format!("{size}/{task}/gat"))) {
            attempt(size, &mut |folder| {
                report(options, &format!("{size}/{task}/gat"), &scale::COLUMNS, |costs| {
                    measure_scale(nodes, task, folder, &options.device, costs)
                })
            })?;
        }
    }
    if outcomes.is_empty() {
        let sizes = [SIZES, scale::SIZES.map(|(size, _)| size)].concat();
        return Err(format!("no case matches; the parts are {sizes:?}, {TASKS:?} and {LAYERS:?}").into());
    }
    Ok(if outcomes.contains(&false) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Prints what `measure` finds, and returns whether it got to its end.
fn report(
    options: &Options,
    case: &(impl Display + Serialize),
    columns: &[&str],
    measure: impl FnOnce(&mut Costs) -> Result<()>,
) -> Result<bool> {
    let (mut out, mut costs) = (std::io::stdout(), Costs::new());
    let outcome = measure(&mut costs);
    if options.json {
        writeln!(out, "{}", serde_json::json!({ "case": case, "costs": costs }))?;
    } else {
        let line = |unit: &str, cell: &dyn Fn(&str) -> String| {
            columns.iter().fold(format!("{unit:>4}"), |line, column| format!("{line}{:>9}", cell(column)))
        };
        let figure =
            |value: Option<f64>| value.map_or("-".into(), |x| format!("{x:.*}", usize::from(x < 100.0)));
        writeln!(out, "{case}\n{}", line("", &|column| column.into()))?;
        writeln!(out, "{}", line("ms", &|column| figure(costs.get(column).map(|cost| cost.ms))))?;
        writeln!(out, "{}", line("MB", &|column| figure(costs.get(column).and_then(|cost| cost.mb))))?;
    }
    Ok(outcome.inspect_err(|error| eprintln!("error: {case}: {error}")).is_ok())
}

/// Removes what an earlier measurement left in a folder that is kept.
fn clear(folder: &Path, names: &[&str]) -> std::io::Result<()> {
    names.iter().map(|name| folder.join(name)).filter(|path| path.exists()).try_for_each(fs::remove_dir_all)
}

fn step(run: &Path) -> Result<Cost> {
    let summary: serde_json::Value = serde_json::from_slice(&fs::read(run.join("summary.json"))?)?;
    Ok(Cost { ms: summary["step_ms"].as_f64().ok_or("the summary has no `step_ms`")?, mb: None })
}

fn measure_scale(nodes: u32, task: &str, folder: &Path, device: &str, costs: &mut Costs) -> Result<()> {
    // The config is written last, so with it the tables are whole.
    if !folder.join("job.toml").exists() {
        scale::write_tables(folder, nodes)?;
    }
    fs::write(folder.join("job.toml"), scale::config(task, nodes))?;
    clear(folder, &["cache", "cold", "store", "run"])?;
    let time = |line: &str, cache| gnn(folder, &format!("{line} --device {device}"), cache);
    costs.insert("cold", time("train job.toml --out cold", "off")?);
    costs.insert("store", time("train job.toml --out store", "cache")?);
    costs.insert("warm", time("train job.toml --out run", "cache")?);
    time("resume run --set train.max_steps=21", "cache")?;
    costs.insert("step", step(&folder.join("run"))?);
    costs.insert("resume", time("resume run --set train.max_steps=22", "cache")?);
    costs.insert("eval", time("eval run", "cache")?);
    Ok(())
}

fn measure(case: &Case, folder: &Path, device: &str, costs: &mut Costs) -> Result<()> {
    clear(folder, &["run", "runs", "model"])?;
    case.write(folder)?;
    let mut time = |column, line: &str| gnn(folder, line, "off").map(|cost| costs.extend([(column, cost)]));
    time("load", "check job.toml")?;
    time("train", &format!("train job.toml --out run --set train.evaluate=false --device {device} -v"))?;
    let log = fs::read_to_string(folder.join("stderr"))?;
    let saved = log.lines().find_map(|line| line.strip_prefix("wrote a checkpoint in ")?.strip_suffix(" ms"));
    let save = Cost { ms: saved.ok_or("the log times no checkpoint")?.parse()?, mb: None };
    let parts = [("step", step(&folder.join("run"))?), ("save", save)];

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
        ("from", "train job.toml --from model --set train.max_steps=1 --set train.evaluate=false".into()),
        ("sweep", format!("sweep job.toml {search}")),
    ];
    // One that fails does not keep the others from being timed.
    let outcomes = commands.map(|(column, line)| time(column, &format!("{line} --device {device}")));
    costs.extend(parts);
    outcomes.into_iter().collect()
}

/// Runs a whole process in `folder`, and leaves its log there. `cache` is a folder, or `off`.
fn gnn(folder: &Path, line: &str, cache: &str) -> Result<Cost> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gnn"));
    command.current_dir(folder).args(line.split_whitespace());
    command.env("GNN_CACHE", cache).env("GNN_CACHE_MIN_MB", "0");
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
