//! `gnn train`

use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::options::{Global, Setup};
use super::output::print_json;
use super::progress::Progress;
use super::{log, results};
use crate::config::Config;
use crate::data::{self, Split};
use crate::error::Result;
use crate::ops::Backend;
use crate::run::{RESUMABLE, Run};
use crate::task::Problem;
use crate::train::Memory;

/// Train a model from a config
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  gnn train configs/gat.toml --set train.lr=0.01 --out runs/first\n  gnn train weekly.toml --from runs/first"
)]
pub struct Args {
    /// A TOML file that names the tables and the task
    config: PathBuf,
    /// The run's folder [default: runs/NAME-TIME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Continue the run in --out, or start it if there is none
    #[arg(long, requires = "out")]
    resume: bool,
    /// Start with the weights of this run or exported model, matched by name and id
    #[arg(long, value_name = "RUN")]
    from: Option<PathBuf>,
    #[command(flatten)]
    setup: Setup,
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    let mut config = Config::load(&args.config, &args.setup.overrides)?;
    if config.sweep.is_some() {
        tracing::info!("training the settings outside [sweep]; `gnn sweep` searches those in it");
    }
    config.from = args.from.clone().or(config.from);
    let continues = |folder: &Path| args.resume && Run::exists(folder);
    let check = || {
        args.out.iter().filter(|folder| !continues(folder)).try_for_each(|folder| Run::check_vacant(folder))
    };
    check()?;
    if let Some(folder) = args.out.as_deref().filter(|folder| continues(folder)) {
        Run::open(folder)?.adopt_origin(&mut config)?;
    }
    let ops = args.setup.backend(&config)?;
    let mut problem = load(config)?;
    Memory::check(&problem, &*ops)?;

    // Only now is anything written, so bad input leaves no folder behind.
    let run = args.out.as_deref().map_or_else(|| Run::claim_new(&args.config), Run::claim)?;
    check()?;
    if continues(&run.folder) {
        run.check_data(&problem.data)?;
        run.check_settings(&problem.config, RESUMABLE)?;
    } else {
        run.keep_origin(&mut problem)?;
        run.describe(&problem.config, &problem.data)?;
    }
    problem.free_spare_edges();
    train(&problem, &ops, &run, global)
}

pub fn load(config: Config) -> Result<Problem> {
    let start = std::time::Instant::now();
    let data = data::load(&config, None)?;
    tracing::debug!("read the tables in {:.3} s", start.elapsed().as_secs_f64());
    let problem = crate::run::problem(config, data)?;
    let [train, valid, test] =
        [Split::Train, Split::Valid, Split::Test].map(|split| problem.examples(split).len());
    let (nodes, edges, seconds) =
        (problem.graph.adjacency.nodes(), problem.edges.count(), start.elapsed().as_secs_f64());
    tracing::info!(
        "loaded {nodes} nodes and {edges} edges in {seconds:.2} s: {train} train, {valid} valid and {test} test examples"
    );
    Ok(problem)
}

/// Trains a claimed run to its end, and prints its results.
pub fn train(problem: &Problem, ops: &Rc<dyn Backend>, run: &Run, global: &Global) -> Result<()> {
    log::keep_in(run)?;
    tracing::info!("the run is in {}", run.folder.display());
    let summary = problem.caching(|| crate::train::train(problem, ops, run, &mut Progress::new(global)))?;
    if global.json {
        let mut json = serde_json::json!(summary);
        json["run"] = run.folder.to_string_lossy().into();
        return print_json(&json);
    }
    results::print_summary(run, &summary)
}
