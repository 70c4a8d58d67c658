//! `gnn eval`

use std::path::PathBuf;
use std::rc::Rc;

use super::options::{Global, Setup, find_run};
use super::output::{print, print_json, write_csv};
use super::results::{comparison, print_evaluation};
use super::train::load;
use crate::data::{self, Split};
use crate::error::{Error, Result};
use crate::ops::Backend;
use crate::run::Run;
use crate::task::{Depth, Evaluation, Head, Model};
use crate::train::{assess, folds_of, held_out_split, mean_and_spread, mean_baselines};

/// Score a run's best checkpoint on held-out data, beside the baselines
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gnn eval runs/first --split valid --scores scores.csv")]
pub struct Args {
    /// The run's folder [default: the newest under runs/]
    run: Option<PathBuf>,
    /// [default: test, or valid if there is no test split]
    #[arg(long)]
    split: Option<HeldOut>,
    /// Rank the links in this table instead, with the columns src, relation and dst
    #[arg(long, value_name = "FILE", conflicts_with = "split")]
    edges: Option<PathBuf>,
    /// Write a CSV row per example
    #[arg(long, value_name = "FILE")]
    scores: Option<PathBuf>,
    #[command(flatten)]
    setup: Setup,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum HeldOut {
    Valid,
    Test,
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    let run = find_run(args.run.as_deref())?;
    let config = run.config(&args.setup.overrides)?;
    // Anything else could change the split, and test the model on what it was trained on.
    run.check_settings(&config, &["device", "task.rank"])?;
    let ops = args.setup.backend(&config)?;
    let Some(folds) = folds_of(&config) else {
        let evaluation = evaluate(&args, &run, &ops)?;
        args.scores
            .iter()
            .try_for_each(|path| write_csv(path, &evaluation.scores.header, &evaluation.scores.rows))?;
        return if global.json { print_json(&evaluation) } else { print_evaluation(&evaluation) };
    };

    let folds = folds
        .map(|fold| evaluate(&args, &Run::open(&run.fold_folder(fold))?, &ops))
        .collect::<Result<Vec<_>>>()?;
    if let Some(path) = &args.scores {
        let with_fold = |(fold, own): (usize, &Evaluation)| {
            own.scores
                .rows
                .iter()
                .map(|row| [&row[..], &[(fold + 1).to_string()]].concat())
                .collect::<Vec<_>>()
        };
        let rows: Vec<_> = folds.iter().enumerate().flat_map(with_fold).collect();
        write_csv(path, &[&folds[0].scores.header[..], &["fold".into()]].concat(), &rows)?;
    }
    let (metrics, spread) = mean_and_spread(&folds.iter().map(|fold| &fold.metrics).collect::<Vec<_>>());
    let (split, baselines) =
        (&folds[0].split, mean_baselines(&folds.iter().map(|fold| &fold.baselines).collect::<Vec<_>>()));
    if global.json {
        return print_json(
            &serde_json::json!({"split": split, "metrics": metrics, "std": spread, "by_relation": {}, "baselines": baselines, "folds": folds}),
        );
    }
    let table =
        comparison(&[("model".into(), &metrics), ("  standard deviation".into(), &spread)], &baselines);
    print(format!("{split}: the mean of {} folds\n\n{table}", folds.len()))
}

fn evaluate(args: &Args, run: &Run, ops: &Rc<dyn Backend>) -> Result<Evaluation> {
    let (step, weights) = run.load_best()?;
    let mut problem = load(run.config(&args.setup.overrides)?)?;
    run.check_data(&problem.data)?;
    problem.free_spare_edges();
    let mut model = Model::new(&problem, ops.clone())?;
    model.weights.upload(&{ weights })?;
    tracing::info!("evaluating the weights of step {step} on {}", ops.name());
    let depth = if args.scores.is_some() { Depth::Scores } else { Depth::Full };

    if let Some(file) = &args.edges {
        let Head::Link(head) = &model.head else {
            return Err(Error::input(format!(
                "--edges ranks links, and this run is of a {} task",
                problem.kind()
            ))
            .hint("use --split"));
        };
        let edges = data::read_edges(file, &problem.config, &problem.data, &problem.targets)?;
        return Ok(Evaluation {
            split: file.display().to_string(),
            ..head.evaluate_others(&model, &edges, depth)?
        });
    }
    let asked =
        args.split.map(|split| if matches!(split, HeldOut::Test) { Split::Test } else { Split::Valid });
    let Some(split) = asked.or(held_out_split(&problem)).filter(|&split| !problem.examples(split).is_empty())
    else {
        return Err(Error::input(format!(
            "this run has no {} examples",
            asked.map_or("held-out", Split::name)
        ))
        .in_file(&run.folder)
        .hint("train with `task.valid` or `task.test` above 0, or with a split that has them"));
    };
    problem.caching(|| assess(&model, run, split, depth))
}
