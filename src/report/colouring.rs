//! What the colours of a map stand for.

use indexmap::IndexMap;

use super::html::{COLOURS, colour, figure};
use crate::config::{FeatureKind, Objective};
use crate::task::Problem;

const REST: &str = "color:var(--rest)";
/// The ordered colours that style.css defines as `--s0` and on.
const SHADES: usize = 5;

pub struct Colouring {
    pub by: String,
    /// A style and a name.
    pub legend: Vec<(String, String)>,
    /// Each point's entry in the legend, and its own value.
    pub points: Vec<(usize, String)>,
}

impl Colouring {
    pub fn of_examples(problem: &Problem, examples: &[u32]) -> Self {
        let (truth, examples) = (problem.labels(), examples.iter().copied());
        let labels = |example| {
            let has = truth.names.iter().enumerate().filter(|&(at, _)| truth.value(example, at) == 1.0);
            Some(has.map(|(_, name)| name.as_str()).collect::<Vec<_>>().join(" | "))
                .filter(|names| !names.is_empty())
        };
        match truth.objective {
            Objective::Classify => {
                Self::named("true class", examples.map(|own| truth.names[truth.class(own) as usize].clone()))
            }
            Objective::Multilabel => {
                Self::named("true labels", examples.map(|own| labels(own).unwrap_or("no label".into())))
            }
            Objective::Regress => {
                Self::ordered(&truth.names[0], &examples.map(|own| truth.value(own, 0)).collect::<Vec<_>>())
            }
        }
    }

    /// By type; with one type, by its first category; and failing that, by degree.
    pub fn of_nodes(problem: &Problem, nodes: &[u32]) -> Self {
        let (data, each) = (&problem.data, nodes.iter().copied());
        if data.nodes.len() > 1 {
            return Self::named(
                "node type",
                each.map(|node| data.nodes[problem.edges.type_of(node)].name.clone()),
            );
        }
        Self::by_category(problem, nodes).unwrap_or_else(|| {
            Self::ordered("degree", &each.map(|node| problem.graph.degree(node) as f64).collect::<Vec<_>>())
        })
    }

    fn by_category(problem: &Problem, nodes: &[u32]) -> Option<Self> {
        let (schema, rows) = (&problem.data.schema.nodes[0], problem.data.nodes[0].features.sparse.as_ref()?);
        let encoder = schema.features.iter().find(|encoder| encoder.feature.kind == FeatureKind::Category)?;
        let names = Some(encoder.column_names()).filter(|names| names.len() > 1)?;
        let first = schema.sparse_columns().windows(names.len()).position(|columns| columns == names)?;
        let value = |&node: &u32| {
            let columns =
                &rows.columns[rows.offsets[node as usize] as usize..rows.offsets[node as usize + 1] as usize];
            let name = columns.iter().find_map(|&column| names.get((column as usize).checked_sub(first)?));
            name.map_or("none", |name| &name[encoder.column.len() + 1..]).to_owned()
        };
        Some(Self::named(&format!("the feature {}", encoder.column), nodes.iter().map(value)))
    }

    /// The commonest names get a colour each.
    fn named(by: &str, names: impl Iterator<Item = String>) -> Self {
        let (names, mut counts): (Vec<_>, _) = (names.collect(), IndexMap::<String, usize>::new());
        names.iter().for_each(|name| *counts.entry(name.clone()).or_default() += 1);
        counts.sort_by(|a, a_count, b, b_count| b_count.cmp(a_count).then(a.cmp(b)));
        let mut legend: Vec<_> =
            counts.keys().take(COLOURS).enumerate().map(|(at, name)| (colour(at), name.clone())).collect();
        legend.extend(
            (counts.len() > COLOURS).then(|| (REST.into(), format!("{} more", counts.len() - COLOURS))),
        );
        let point = |name: String| (counts.get_index_of(&name).map_or(COLOURS, |at| at.min(COLOURS)), name);
        Self { by: by.into(), legend, points: names.into_iter().map(point).collect() }
    }

    /// A shade for each fifth of the values. NaN is unknown.
    fn ordered(by: &str, values: &[f64]) -> Self {
        let mut sorted: Vec<_> = values.iter().copied().filter(|value| !value.is_nan()).collect();
        sorted.sort_by(f64::total_cmp);
        let mut floors: Vec<_> =
            (0..SHADES).filter_map(|at| sorted.get(at * sorted.len() / SHADES)).collect();
        floors.dedup();
        let number = |value: &f64| if value.fract() == 0.0 { value.to_string() } else { figure(Some(value)) };
        let shade = |at: usize| format!("color:var(--s{})", at * (SHADES - 1) / (floors.len() - 1).max(1));
        let mut legend: Vec<_> = floors
            .iter()
            .enumerate()
            .map(|(at, floor)| (shade(at), format!("from {}", number(floor))))
            .collect();
        legend.extend((sorted.len() < values.len()).then(|| (REST.into(), "unknown".into())));
        let point = |value: &f64| match floors.partition_point(|&floor| floor <= value) {
            0 => (floors.len(), "unknown".into()),
            above => (above - 1, format!("{by} {}", number(value))),
        };
        Self { by: by.into(), points: values.iter().map(point).collect(), legend }
    }
}
