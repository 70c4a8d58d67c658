//! DGL's `CSVDataset`: `meta.yaml` names a table per node type, per relation, and for the graphs.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::{Yaml, YamlLoader};

use super::{lacks, only_split, with_tables};
use crate::config::limits::CONFIG_BYTES;
use crate::config::{
    Config, EdgeTable, Feature, FeatureKind, Files, Format, GraphTable, Layout, Names, NodeTable, TaskKind,
};
use crate::data::parser::Reading;
use crate::data::plan::{Plan, field};
use crate::data::source::{Field, Role, Source};
use crate::data::table::{Table, Wanted, open_text, plain};
use crate::data::{Schema, Split};
use crate::error::{Error, IoContext, Result};

const MASKS: [(&str, Split); 4] = [
    ("train_mask", Split::Train),
    ("val_mask", Split::Valid),
    ("valid_mask", Split::Valid),
    ("test_mask", Split::Test),
];

pub fn is_in(folder: &Path) -> bool {
    folder.join("meta.yaml").is_file()
}

struct Meta {
    path: PathBuf,
    yaml: Yaml,
    delimiter: Option<char>,
}

/// One entry of `meta.yaml`, with what the start of its file shows.
struct Entry {
    file: Option<Files>,
    /// Its graph column, if the file has one.
    graph: Option<String>,
    /// The columns called `feat…` that are not empty.
    features: IndexMap<String, Feature>,
    labelled: bool,
}

impl Meta {
    fn read(folder: &Path) -> Result<Self> {
        if !is_in(folder) {
            return Err(lacks(folder, "meta.yaml", "a DGL CSVDataset"));
        }
        let (path, mut text) = (folder.join("meta.yaml"), String::new());
        open_text(&path, None)?.take(CONFIG_BYTES as u64 + 1).read_to_string(&mut text).reading(&path)?;
        if text.len() > CONFIG_BYTES || !is_modest(&text) {
            return Err(Error::input("it is too long, or too deeply nested, for a data set's description")
                .in_file(&path)
                .hint("DGL's guide to CSVDataset gives the keys of meta.yaml"));
        }
        let documents = YamlLoader::load_from_str(&text).map_err(|e| {
            Error::input(e.info()).at(&path, e.marker().line() as u64).hint("correct the YAML")
        })?;
        let yaml = documents.into_iter().next().unwrap_or(Yaml::Null);
        // pandas, which DGL reads with, also takes the two characters `\t` for a tab.
        let delimiter = yaml["separator"]
            .as_str()
            .and_then(|mark| if mark == "\\t" { Some('\t') } else { mark.parse().ok() });
        Ok(Self { path, yaml, delimiter })
    }

    fn wrong(&self, cause: &str) -> Error {
        Error::input(cause).in_file(&self.path).hint("DGL's guide to CSVDataset gives the keys of meta.yaml")
    }

    fn list(&self, key: &str) -> Result<&Vec<Yaml>> {
        self.yaml[key].as_vec().ok_or_else(|| self.wrong(&format!("`{key}` is missing, or is not a list")))
    }

    fn entry(&self, yaml: &Yaml, id: &str, label: &str) -> Result<Entry> {
        let name = text(&yaml["file_name"]).ok_or_else(|| self.wrong("an entry has no `file_name`"))?;
        let path = self.path.with_file_name(name);
        let format = Format { delimiter: self.delimiter, ..Format::default() };
        let table = Table::open(&path, &format, &[Wanted::named("id", id)])?;
        let filled = |at: usize| table.sample().column(at).find(|cell| !cell.is_empty());
        let feature = |(at, name): (usize, &String)| {
            let kind =
                if filled(at)?.contains([',', '[']) { FeatureKind::Vector } else { FeatureKind::Number };
            (plain(name).starts_with("feat") && name != label).then(|| (name.clone(), kind.into()))
        };
        let graph = column(yaml, "graph_id");
        Ok(Entry {
            file: Some(Files::One(path)),
            graph: table.find(&Wanted::named("graph", &graph))?.map(|_| graph),
            features: table.names().iter().enumerate().filter_map(feature).collect(),
            labelled: table.find(&Wanted::named("label", label))?.is_some(),
        })
    }
}

/// The loader recurses into every list, and copies all that an alias stands for. Faults are left to it.
fn is_modest(text: &str) -> bool {
    const DEEPEST: usize = 32;
    let (mut parser, mut size) = (Parser::new_from_str(text), 0);
    let (mut open, mut anchored) = (Vec::new(), HashMap::new());
    while open.len() <= DEEPEST && size <= CONFIG_BYTES {
        match parser.next_token().map(|(event, _)| event) {
            Ok(Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _)) => open.push((anchor, size)),
            Ok(Event::SequenceEnd | Event::MappingEnd) => {
                anchored.extend(open.pop().map(|(anchor, start)| (anchor, size - start)));
            }
            Ok(Event::Scalar(value, _, anchor, _)) => {
                anchored.insert(anchor, value.len());
                size += value.len();
            }
            Ok(Event::Alias(anchor)) => size += anchored.get(&anchor).unwrap_or(&0),
            Ok(Event::StreamEnd) | Err(_) => return true,
            Ok(_) => {}
        }
        size += 1;
    }
    false
}

fn text(yaml: &Yaml) -> Option<String> {
    yaml.as_str().map(String::from).or(yaml.as_i64().map(|number| number.to_string()))
}

/// The name that an entry gives to the column that is usually called `usual`.
fn column(yaml: &Yaml, usual: &str) -> String {
    text(&yaml[format!("{usual}_field").as_str()]).unwrap_or(usual.into())
}

/// DGL calls the one type of a plain graph `_V`, and its one relation `_E`.
fn name(yaml: &Yaml, usual: &str) -> String {
    text(yaml).filter(|name| name != "_V" && name != "_E").unwrap_or(usual.into())
}

pub fn plan(layout: &Layout, config: &Config, stored: Option<&Schema>) -> Result<(Config, Plan)> {
    let (meta, kind) = (Meta::read(&layout.path)?, config.task.kind);
    let label =
        config.task.label.as_ref().and_then(|names| names.as_slice().first()).map_or("label", String::as_str);
    let delimiter = meta.delimiter;
    let (mut nodes, mut edges, mut labelled) = (IndexMap::new(), IndexMap::new(), Vec::new());

    for yaml in meta.list("node_data")? {
        let (name, id) = (name(&yaml["ntype"], "node"), column(yaml, "node_id"));
        let Entry { file, graph, features, labelled: has_label } = meta.entry(yaml, &id, label)?;
        labelled.extend((has_label && kind == TaskKind::Node).then(|| name.clone()));
        if nodes
            .insert(
                name,
                NodeTable { file, id: Some(id), graph, features, delimiter, ..NodeTable::default() },
            )
            .is_some()
        {
            return Err(meta.wrong("two entries of `node_data` have the same `ntype`"));
        }
    }
    let triple = |yaml: &Yaml| {
        [(0, "node"), (1, "edge"), (2, "node")].map(|(at, usual)| name(&yaml["etype"][at], usual))
    };
    let triples: Vec<_> = meta.list("edge_data")?.iter().map(triple).collect();
    for (yaml, triple) in meta.list("edge_data")?.iter().zip(&triples) {
        let shared = triples.iter().filter(|other| other[1] == triple[1]).count() > 1;
        let (name, src) = (if shared { triple.join(":") } else { triple[1].clone() }, column(yaml, "src_id"));
        let Entry { file, graph, features, labelled: has_label } = meta.entry(yaml, &src, label)?;
        labelled.extend((has_label && kind == TaskKind::Edge).then(|| name.clone()));
        let [from, to] = [0, 2].map(|at| Some(Names::One(triple[at].clone())));
        let (src, dst) = (Some(src), Some(column(yaml, "dst_id")));
        let table =
            EdgeTable { file, from, to, src, dst, graph, features, delimiter, ..EdgeTable::default() };
        if edges.insert(name, table).is_some() {
            return Err(meta.wrong("two entries of `edge_data` have the same `etype`"));
        }
    }

    let mut config = with_tables(config, nodes, edges)?;
    let graphs = &meta.yaml["graph_data"];
    if kind == TaskKind::Graph && graphs.as_hash().is_some() {
        let id = column(graphs, "graph_id");
        config.graphs = Some(GraphTable {
            file: meta.entry(graphs, &id, label)?.file,
            id: Some(id),
            delimiter,
            ..GraphTable::default()
        });
    }
    if kind != TaskKind::Link {
        config.task.label.get_or_insert(Names::One(label.into()));
    }
    if !labelled.is_empty() {
        config.task.target.get_or_insert(Names::Many(labelled));
    }
    let mut plan = Plan::new(&config, stored)?;
    if only_split(layout, &config, true)? && config.task.split.is_none() {
        add_masks(&mut plan, kind);
    }
    Ok((config, plan))
}

/// Masks count on the tables that the task labels, and in a link task on every relation.
fn add_masks(plan: &mut Plan, kind: TaskKind) {
    let is_labelled = |source: &&mut Source| source.fields.iter().any(|field| field.role == Role::Label);
    let nodes = plan.nodes.iter_mut().flat_map(|nodes| &mut nodes.source).filter(is_labelled);
    let edges = plan
        .edges
        .iter_mut()
        .map(|edges| &mut edges.source)
        .filter(|source| kind == TaskKind::Link || is_labelled(source));
    for source in nodes.chain(edges).chain(plan.graphs.iter_mut().map(|graphs| &mut graphs.source)) {
        source.fields.extend(
            MASKS.map(|(name, split)| Field {
                optional: true,
                ..field(name, Role::Mask(split), Reading::Flag)
            }),
        );
    }
}
