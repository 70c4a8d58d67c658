//! `gnn predict`

use std::path::PathBuf;

use super::file::check_not_read;
use super::options::{Global, Serving};
use super::rows::{Cell, Format, Rows};
use crate::config::{Objective, TaskKind};
use crate::error::{Error, Result};
use crate::nn::End;
use crate::serve::{Asked, Need, Question, Served};
use crate::task::labelled::likeliest;
use crate::task::link::Link;

const TOP: u32 = 10;

/// Predict new links, the scores of given pairs, or labels
///
/// Without --src, --dst or --input, it predicts for every node, graph or edge.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  gnn predict --src vlc --relation depends --top 5\n  \
                        gnn predict models/first --input pairs.csv --output scores.csv\n  \
                        gnn predict --data next-week.toml")]
pub struct Args {
    #[command(flatten)]
    serving: Serving,
    /// The node to find destinations for, or the node or graph to label
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    src: Option<String>,
    /// The node to find sources for; with --src, that one pair is scored
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    dst: Option<String>,
    /// A table with a column `id`, `src` or `dst`, or of pairs with both `src` and `dst`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["src", "dst"])]
    input: Option<PathBuf>,
    /// Only this relation [default: each that the model predicts]
    #[arg(long, value_name = "R")]
    relation: Option<String>,
    /// The type of the given nodes
    #[arg(long = "type", value_name = "T")]
    node_type: Option<String>,
    /// The end to predict for all nodes, or for a file of ids [default: dst]
    #[arg(long, conflicts_with_all = ["src", "dst"])]
    end: Option<Open>,
    /// New links for each node and relation [default: 10]
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u32).range(1..))]
    top: Option<u32>,
    /// A .csv, .tsv, .json or .parquet file [default: CSV on standard output]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Open {
    Dst,
    Src,
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    let Args { serving, src, dst, input, relation, node_type, end, top, output } = args;
    let format = Format::of(output.as_deref(), global.json, ".csv, .tsv, .json or .parquet")?;
    let (trained, ops) = serving.open(Need::Predictions)?;
    output.iter().try_for_each(|path| check_not_read(path, &trained.config, &[input.as_deref()]))?;
    let end = end.map(|end| if end == Open::Dst { End::Dst } else { End::Src });
    let question = trained.question(&Asked { src, dst, input, relation, node_type, end })?;
    let is_link = trained.config.task.kind == TaskKind::Link;
    if top.is_some() && !(is_link && matches!(question, Question::Around(_))) {
        let what = if is_link { "given pairs" } else { "labels" };
        return Err(Error::input(format!("--top has no effect on {what}")).hint("leave it out"));
    }
    trained.serve(ops, question.pairs(), |served| {
        // Before the header, so that a wrong pair leaves no output.
        let examples = (!is_link).then(|| served.examples(&question)).transpose()?;
        let mut rows = Rows::open(output.as_deref(), format, &columns(served))?;
        match examples {
            Some(examples) => {
                served.labels(&examples, |example, values| push_label(&mut rows, served, example, values))
            }
            None => served.links(&question, top.unwrap_or(TOP) as usize, |link, score| {
                let cold = served.is_cold(&[link.src, link.dst]).map(Cell::Flag);
                rows.push(triple(served, link).into_iter().chain([Cell::Number(score)]).chain(cold))
            }),
        }?;
        let count = rows.count;
        rows.finish()?;
        output.inspect(|path| tracing::info!("wrote {count} rows to {}", path.display()));
        Ok(())
    })
}

fn columns(served: &Served) -> Vec<(String, Cell<'static>)> {
    let problem = served.model.problem;
    let on_edges = matches!(problem.kind(), TaskKind::Link | TaskKind::Edge);
    let (text, number) =
        (|name: &str| (name.into(), Cell::Text("")), |name: String| (name, Cell::Number(0.0)));
    let mut columns = if on_edges { ["src", "relation", "dst"].map(text).into() } else { vec![text("id")] };
    match problem.truth.as_ref().map(|truth| (truth.objective, &truth.names[..])) {
        None => columns.push(number("score".into())),
        Some((Objective::Regress, [_])) => columns.push(number("predicted".into())),
        Some((Objective::Regress, names)) => {
            columns.extend(names.iter().map(|name| number(format!("predicted_{name}"))))
        }
        Some((_, names)) => {
            columns.push(text("predicted"));
            columns.extend(names.iter().map(|name| number(format!("p_{name}"))));
        }
    }
    columns.extend(served.is_cold(&[]).map(|_| ("cold".into(), Cell::Flag(false))));
    columns
}

fn triple<'a>(served: &'a Served, link: Link) -> [Cell<'a>; 3] {
    let problem = served.model.problem;
    [problem.id_of(link.src), &problem.data.relations[link.relation].name, problem.id_of(link.dst)]
        .map(Cell::Text)
}

fn push_label(rows: &mut Rows, served: &Served, example: u32, values: &[f64]) -> Result<()> {
    let (problem, truth) = (served.model.problem, served.model.problem.labels());
    let id = problem.example_id(example);
    let mut cells = match problem.kind() {
        TaskKind::Edge => triple(served, Link::of(problem, example)).into(),
        _ => vec![Cell::Text(&id)],
    };
    let predicted = match truth.objective {
        Objective::Classify => Some(truth.names[likeliest(values)].clone()),
        Objective::Multilabel => {
            let likely = truth.names.iter().zip(values).filter(|&(_, &p)| p > 0.5);
            Some(likely.map(|(name, _)| name.as_str()).collect::<Vec<_>>().join("|"))
        }
        Objective::Regress => None,
    };
    cells.extend(predicted.as_deref().map(Cell::Text));
    cells.extend(values.iter().map(|&value| Cell::Number(value as f32)));
    cells.extend(served.is_cold(&served.seeds(example)).map(Cell::Flag));
    rows.push(cells)
}
