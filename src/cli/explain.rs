//! `gnn explain`

use std::path::PathBuf;

use super::file::{Output, extension};
use super::options::{Global, Serving};
use super::output::{Table, print, print_json};
use super::picture;
use crate::error::{Error, Result};
use crate::serve::{Asked, Explanation, Need, Triple};
use crate::text::printable;

/// Show the edges that one prediction rests on
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gnn explain --src vlc --relation depends --dst libc6 --output why.svg")]
pub struct Args {
    #[command(flatten)]
    serving: Serving,
    /// The node or graph whose label to explain, or the edge's source
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    src: String,
    /// The edge's destination [default: that of the best new link]
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    dst: Option<String>,
    /// The edge's relation, if several fit
    #[arg(long, value_name = "R")]
    relation: Option<String>,
    /// The type of --src
    #[arg(long = "type", value_name = "T")]
    node_type: Option<String>,
    /// The class, label or column to explain [default: the likeliest, or the first column]
    #[arg(long, value_name = "NAME", allow_negative_numbers = true)]
    label: Option<String>,
    /// How many edges to show
    #[arg(long, value_name = "K", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..=500))]
    top: u16,
    /// Also draw them, in this .svg file
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    let Args { serving, src, dst, relation, node_type, label, top, output } = args;
    if let Some(path) = output.as_deref().filter(|&path| !["svg", ""].contains(&&*extension(Some(path)))) {
        return Err(Error::input("the picture is SVG")
            .in_file(path)
            .hint("end its name with .svg; --json prints JSON"));
    }
    let (trained, ops) = serving.open(Need::Everything)?;
    let question =
        trained.question(&Asked { src: Some(src), dst, relation, node_type, ..Asked::default() })?;
    let found = trained
        .serve(ops, question.pairs(), |served| served.explain(&question, label.as_deref(), top.into()))?;
    if let Some(path) = &output {
        Output::save(path, picture::draw(&found, &headline(&found)).as_bytes())?;
        tracing::info!("drew it in {}", path.display());
    }
    if global.json {
        return print_json(&found);
    }
    print(headline(&found).join("\n"))?;
    if found.edges.is_empty() {
        return Ok(());
    }
    let mut table = Table::default();
    table.row(["src", "relation", "dst", "hop", "attention", "drop"]);
    for own in &found.edges {
        let attention = own.attention.map_or("-".into(), |weight| format!("{weight:.3}"));
        let edge = &own.edge;
        table.row([
            &edge.src,
            &edge.relation,
            &edge.dst,
            &own.hop.to_string(),
            &attention,
            &format!("{:.4}", own.drop),
        ]);
    }
    print(format!("\n{table}"))?;
    if !found.paths.is_empty() {
        print("\nweight  path")?;
    }
    found.paths.iter().try_for_each(|path| {
        let step = |(edge, ends): (&Triple, &[String])| {
            let [tail, head] = if edge.undirected {
                ["-", "-"]
            } else if edge.src == ends[0] {
                ["-", "->"]
            } else {
                ["<-", "-"]
            };
            format!(" {tail}{}{head} {}", edge.relation, ends[1])
        };
        let steps: String = path.edges.iter().zip(path.nodes.windows(2)).map(step).collect();
        print(printable(&format!("{:.4}  {}{steps}", path.weight, path.nodes[0])))
    })
}

/// The prediction, and what was done to explain it.
fn headline(found: &Explanation) -> [String; 2] {
    let edge = found.edge.as_ref().map(|edge| format!("{} {} {}", edge.src, edge.relation, edge.dst));
    let kind = found.subjects.first().map_or("graph", |node| &node.node_type);
    let (subject, score) =
        (edge.or(found.id.as_ref().map(|id| format!("{kind} {id}"))).unwrap_or_default(), found.score);
    let (verdict, measure) = match (&found.label, found.probability) {
        (Some(label), Some(p)) => {
            (format!("label {label}, with probability {p:.4} (log-odds {score:.4})"), "log-odds fall")
        }
        (Some(label), None) => (format!("{label} {score:.4}"), "number falls"),
        (None, _) => (format!("score {score:.4}"), "score falls"),
    };
    let cold = if found.cold == Some(true) { "; cold: a node has no learned vector" } else { "" };
    let method = match (found.edges_tried, found.edges_in_reach) {
        (_, 0) => "No edge reaches this prediction.".into(),
        (tried, all) => {
            let tried = if tried == all { "all".into() } else { format!("{tried} of the") };
            format!("drop: how far the {measure} without the edge; tried {tried} {all} edges within reach")
        }
    };
    [printable(&format!("{subject}: {verdict}{cold}")), method]
}
