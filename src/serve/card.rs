//! An export's README.md: what the model is, what it was trained on, and how well it did.

use super::Trained;
use crate::config::{Objective, TaskKind};
use crate::data::Encoder;
use crate::run::Summary;
use crate::text::printable;

/// A longer list is cut short. model.json has it all.
const MOST_ROWS: usize = 40;

/// Users' text as a code span, which Markdown shows as it is, in a table too.
fn code(text: &str) -> String {
    let text = printable(text).replace('|', "\\|");
    let fence = "`".repeat(longest_ticks(&text) + 1);
    if fence.len() > 1 { format!("{fence} {text} {fence}") } else { format!("`{text}`") }
}

fn longest_ticks(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

fn list<'a>(names: impl ExactSizeIterator<Item = &'a String>) -> String {
    let more = names.len().saturating_sub(MOST_ROWS);
    let names = names.take(MOST_ROWS).map(|name| code(name));
    names.chain((more > 0).then(|| format!("and {more} more"))).collect::<Vec<_>>().join(", ")
}

fn table(header: &[&str], rows: impl ExactSizeIterator<Item = Vec<String>>) -> String {
    let (line, more) =
        (|cells: &[String]| format!("| {} |", cells.join(" | ")), rows.len().saturating_sub(MOST_ROWS));
    let mut lines = vec![format!("| {} |\n|{}", header.join(" | "), "---|".repeat(header.len()))];
    lines.extend(rows.take(MOST_ROWS).map(|row| line(&row)));
    lines.extend((more > 0).then(|| line(&[format!("and {more} more")])));
    lines.join("\n")
}

pub fn write(trained: &Trained, name: &str, config: &str, summary: Option<&Summary>) -> String {
    let (schema, model) = (&trained.data.schema, &trained.config.model);
    let (targets, labels) = (list(schema.target.iter()), schema.labels.as_ref());
    let subject = match trained.config.task.kind {
        TaskKind::Link => format!("Predicts new links of {targets}."),
        TaskKind::Node => format!("Labels nodes of type {targets}."),
        TaskKind::Edge => format!("Labels edges of {targets}."),
        TaskKind::Graph => "Labels whole graphs.".into(),
    };
    let outputs = labels.map_or(String::new(), |labels| {
        let what = match labels.objective {
            Objective::Classify => "one of the classes",
            Objective::Multilabel => "any of the labels",
            Objective::Regress => "the numbers",
        };
        format!(" It gives {what} {}.", list(labels.names.iter()))
    });
    let parameters: usize = trained.learned.weights.values().map(|array| array.values.len()).sum();
    let fence = "`".repeat(longest_ticks(config).max(2) + 1);
    let parts = [
        format!("# Model {}", code(name)),
        format!("{subject}{outputs}"),
        format!(
            "It has {} of width {} and {parameters} parameters, and was exported by gnn {}.",
            crate::text::counted(model.layers, &format!("`{}` layer", model.layer)),
            model.hidden,
            env!("CARGO_PKG_VERSION")
        ),
        "## Use".into(),
        "In this folder:".into(),
        "```sh\ngnn predict . --output ../predictions.csv\ngnn predict . --data ../other.toml   # on other tables\n\
         gnn embed . --output ../vectors.parquet\n```"
            .into(),
        "```python\nfrom safetensors.numpy import load_file\nweights = load_file(\"model.safetensors\")\n```".into(),
        "## Data".into(),
        data(trained),
        "## Results".into(),
        results(trained, summary),
        "## Config".into(),
        format!("{fence}toml\n{config}{fence}\n"),
    ];
    parts.join("\n\n")
}

fn data(trained: &Trained) -> String {
    let (data, schema) = (&trained.data, &trained.data.schema);
    let columns = |encoders: &[Encoder]| list(encoders.iter().map(|encoder| &encoder.column));
    let nodes = data.nodes.iter().zip(schema.nodes.values()).map(|(nodes, own)| {
        let matrix = own.matrix.map(|cols| format!("a matrix of {cols} columns"));
        let vectors = trained.learned.outline.ids.get(&nodes.name).map(|_| "a learned vector".into());
        let inputs: Vec<_> = [columns(&own.features)]
            .into_iter()
            .chain(matrix)
            .chain(vectors)
            .filter(|own| !own.is_empty())
            .collect();
        vec![code(&nodes.name), nodes.ids.len().to_string(), inputs.join(", ")]
    });
    let relations = data.relations.iter().zip(schema.relations.values()).map(|(relation, own)| {
        let ends =
            format!("{} {} {}", code(&own.from), if own.undirected { "↔" } else { "→" }, code(&own.to));
        let features = schema.edge_features.get(&own.table).map_or(String::new(), |own| columns(own));
        vec![code(&relation.name), ends, relation.src.len().to_string(), features]
    });
    let mut parts = vec![
        "This folder holds the ids, the encoded features and every known edge, but no label. Share it as you \
         would share those tables."
            .to_owned(),
        table(&["Node type", "Nodes", "Inputs"], nodes),
        table(&["Relation", "Ends", "Rows", "Features"], relations),
    ];
    parts.extend(data.graphs.as_ref().map(|graphs| format!("They make up {} graphs.", graphs.ids.len())));
    if trained.has_other_data {
        parts.push("The tables changed after training. The results are those on the earlier ones.".into());
    }
    parts.join("\n\n")
}

fn results(trained: &Trained, summary: Option<&Summary>) -> String {
    let Some((summary, evaluation)) = summary.and_then(|own| Some((own, own.evaluation.as_ref()?))) else {
        return "The run was unfinished or not evaluated, so nothing is known of how well the model does."
            .into();
    };
    let own = [("model, valid".to_owned(), &summary.valid), ("model, test".to_owned(), &summary.test)];
    let baselines =
        summary.baselines.iter().map(|(name, metrics)| (format!("baseline {}", code(name)), metrics));
    let rows: Vec<_> = own.into_iter().chain(baselines).filter(|(_, metrics)| !metrics.is_empty()).collect();
    let names: Vec<_> = evaluation.metrics.keys().map(|name| code(name)).collect();
    let row = |(label, metrics): (String, &crate::task::Metrics)| {
        let cell = |name| metrics.get(name).map_or("-".into(), |value| format!("{value:.4}"));
        [label].into_iter().chain(evaluation.metrics.keys().map(cell)).collect()
    };
    let header: Vec<_> = [""].into_iter().chain(names.iter().map(String::as_str)).collect();
    let mut parts = vec![
        format!(
            "Of the weights of step {}, picked by {}. The baselines are on the {} examples of the {} split.",
            summary.best_step,
            code(&summary.metric),
            evaluation.examples,
            code(&evaluation.split)
        ),
        table(&header, rows.into_iter().map(row)),
    ];
    parts.extend(evaluation.sampled.as_ref().map(|how| format!("Sampled: {}.", code(how))));
    parts.extend(trained.calibration.as_ref().filter(|own| own.examples > 0).map(|own| {
        format!(
            "`gnn predict` calibrates the probabilities, with a temperature of {:.3} fitted on {} validation \
             examples. The results above are from before that.",
            own.temperature, own.examples
        )
    }));
    parts.join("\n\n")
}
