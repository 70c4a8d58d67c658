//! Raw tables to a [`Dataset`]: relations get their names and rows, features and labels their encoding.

use indexmap::IndexMap;
use rayon::prelude::*;

use super::plan::node_target;
use super::raw::{Raw, RawEdges, RawNodes};
use super::source::{Column, Role};
use super::values::{Values, pick};
use super::*;
use crate::config::{Format, Names, TaskKind};
use crate::error::suggest;
use crate::par;

/// A relation with what is not settled until all are known.
struct Pending {
    relation: Relation,
    schema: RelationSchema,
    labels: Vec<Column>,
}

pub fn assemble(raw: Raw, config: &Config, stored: Option<&Schema>) -> Result<Dataset> {
    let mut data = Dataset { schema: stored.cloned().unwrap_or_default(), ..Dataset::default() };
    let names: Vec<_> = raw.nodes.iter().map(|nodes| nodes.name.clone()).collect();
    let target = node_target(config, stored, &names.iter().map(String::as_str).collect::<Vec<_>>())?;
    let mut labels = Vec::new();

    data.nodes = data.schema.nodes.iter().map(|(name, schema)| absent_type(name, schema, config)).collect();
    for (at, nodes) in raw.nodes.into_iter().enumerate() {
        let found = add_nodes(&mut data, nodes, config)?;
        labels.extend((target == Some(at)).then_some(found));
    }
    let mut pending = Vec::new();
    for edges in raw.edges {
        pending.extend(relations_of(edges, &names, &mut data.schema, config)?);
    }
    let mut edge_labels = add_relations(&mut data, pending, config)?;
    if stored.is_none() && data.relations.iter().all(|relation| relation.src.is_empty()) {
        let hint = "check that the files have rows, and that `where` keeps some";
        return Err(config
            .error(if config.data.is_some() { "data" } else { "edges" }, "there are no edges")
            .hint(hint));
    }
    if let Some(mut graphs) = raw.graphs {
        labels.push(take_labels(&mut graphs.columns));
        data.graphs = Some(Graphs { ids: graphs.ids, marks: marks(graphs.columns, config)? });
    }

    let relations = relation_targets(&data, config)?;
    labels.extend(relations.iter().map(|&at| std::mem::take(&mut edge_labels[at])));
    let target = target.map(|at| &names[at]);
    data.schema.target =
        target.into_iter().chain(relations.iter().map(|&at| &data.relations[at].name)).cloned().collect();
    if config.task.kind != TaskKind::Link {
        let format = match (target, relations.first()) {
            (Some(name), _) => config.nodes.get(name).map(|table| table.format()),
            (_, Some(&at)) => config.edges.get(&data.schema.relations[at].table).map(|table| table.format()),
            _ => config.graphs.as_ref().map(|table| table.format()),
        };
        add_labels(&mut data, labels, &format.unwrap_or_default(), config, stored)?;
    }
    data.fingerprints = fingerprint::all(&data);
    Ok(data)
}

fn empty_matrix(cols: usize) -> Option<Matrix> {
    (cols > 0).then(|| Matrix::new(Vec::new(), 0, cols))
}

/// A type that the model knows and these tables lack.
fn absent_type(name: &str, schema: &NodeSchema, config: &Config) -> NodeType {
    let width = schema.sparse_columns().len();
    let sparse = (width > 0).then(|| SparseRows { width, offsets: vec![0], ..SparseRows::default() }.into());
    let features = Features { dense: empty_matrix(schema.dense_columns().len()), sparse };
    let graph = (config.task.kind == TaskKind::Graph).then(Vec::new);
    NodeType { name: name.into(), features, graph, ..NodeType::default() }
}

fn placed(config: &Config, key: String) -> impl Fn(Error) -> Error {
    move |e| Error { hint: e.hint, ..config.error(&key, e.cause) }
}

fn take_labels(columns: &mut Vec<Column>) -> Vec<Column> {
    columns.extract_if(.., |column| column.role == Role::Label).collect()
}

fn marks(columns: Vec<Column>, config: &Config) -> Result<Marks> {
    let mut marks = Marks::default();
    for column in columns {
        match (column.role, column.values) {
            (Role::Time, Values::Numbers(times)) => marks.time = Some(times),
            (Role::Split, Values::Splits(splits)) => marks.split = Some(splits),
            (Role::Mask(split), Values::Numbers(flags)) if flags.contains(&1.0) => {
                let splits = marks.split.get_or_insert_with(|| vec![None; flags.len()]);
                for (row, slot) in splits.iter_mut().enumerate().filter(|(row, _)| flags[*row] == 1.0) {
                    if slot.replace(split).is_some() {
                        let cause =
                            format!("row {} is in `{}` and in another mask too", row + 1, column.name);
                        return Err(config.error("data", cause).hint("put each row in one split at most"));
                    }
                }
            }
            _ => {}
        }
    }
    Ok(marks)
}

/// Returns the type's label columns.
fn add_nodes(data: &mut Dataset, nodes: RawNodes, config: &Config) -> Result<Vec<Column>> {
    let RawNodes { name, ids, graph, matrix, mut columns } = nodes;
    let labels = take_labels(&mut columns);
    let entry = data.schema.nodes.entry(name.clone());
    let at = entry.index();
    let schema = entry.or_insert_with(|| NodeSchema {
        matrix: matrix.as_ref().map(Matrix::cols),
        features: features::fit(&columns),
    });
    for encoder in schema.features.iter().filter(|encoder| encoder.width() == 0) {
        tracing::warn!("feature `{}` of `{name}` is empty in every row", encoder.column);
    }
    let features = features::encode_nodes(schema, &columns, matrix, ids.len())
        .map_err(placed(config, format!("nodes.{name}")))?;
    let graph = graph.filter(|_| config.task.kind == TaskKind::Graph);
    data.nodes.resize_with(data.nodes.len().max(at + 1), NodeType::default);
    data.nodes[at] = NodeType { name, ids, features, graph, marks: marks(columns, config)? };
    Ok(labels)
}

/// Deals a table's rows out to its relations, which come in the order of their names.
fn relations_of(
    edges: RawEdges,
    types: &[String],
    schema: &mut Schema,
    config: &Config,
) -> Result<Vec<Pending>> {
    let RawEdges { name: table, undirected, relations, relation, src, dst, mut columns } = edges;
    let labels = take_labels(&mut columns);
    let encoders = schema.edge_features.entry(table.clone()).or_insert_with(|| features::fit(&columns));
    let features = features::encode_edges(encoders, &columns, src.len())
        .map_err(placed(config, format!("edges.{table}.features")))?;
    let whole = Relation { src, dst, features, marks: marks(columns, config)?, ..Relation::default() };
    let parts = if relations.len() == 1 {
        vec![(whole, labels)]
    } else {
        deal(&whole, &labels, relation, relations.len())
    };
    let mut pending = Vec::new();
    for (raw, (part, labels)) in relations.into_iter().zip(parts) {
        // Between two types, the reverse relation is what carries messages back.
        let undirected = undirected && raw.from == raw.to;
        let (from, to) = (types[raw.from].clone(), types[raw.to].clone());
        let schema = RelationSchema { name: raw.name, table: table.clone(), from, to, undirected };
        pending.push(Pending { relation: Relation { rejected: raw.rejected, ..part }, schema, labels });
    }
    pending.sort_by_cached_key(|Pending { schema, .. }| {
        (schema.name.clone(), schema.from.clone(), schema.to.clone())
    });
    Ok(pending)
}

/// The rows of `all` and of its `labels` that each of `count` relations has, given each row's `relation`.
fn deal(all: &Relation, labels: &[Column], relation: Vec<u32>, count: usize) -> Vec<(Relation, Vec<Column>)> {
    let (offsets, rows) =
        par::group(count, relation.len(), |rows| rows.map(|row| (relation[row], row as u32)));
    let part = |span: &[u32]| {
        let own = &rows[span[0] as usize..span[1] as usize];
        let (time, split) = (all.marks.time.as_ref(), all.marks.split.as_ref());
        let marks =
            Marks { time: time.map(|x| pick(x, own)), split: split.map(|x| pick(x, own)), labels: None };
        let features = all.features.as_ref().map(|matrix| matrix.select(own));
        let label =
            |c: &Column| Column { name: c.name.clone(), role: Role::Label, values: c.values.select(own) };
        let [src, dst] = [&all.src, &all.dst].map(|end| par::map(own.len(), |at| end[own[at] as usize]));
        (Relation { src, dst, features, marks, ..Relation::default() }, labels.iter().map(label).collect())
    };
    offsets.par_windows(2).map(part).collect()
}

/// Puts the relations in the schema's order, and returns the label columns of each.
fn add_relations(data: &mut Dataset, pending: Vec<Pending>, config: &Config) -> Result<Vec<Vec<Column>>> {
    let triple = |schema: &RelationSchema| (schema.from.clone(), schema.name.clone(), schema.to.clone());
    let mut all: IndexMap<_, Option<Pending>> =
        data.schema.relations.values().map(|known| (triple(known), None)).collect();
    for new in pending {
        let RelationSchema { name, table, .. } = new.schema.clone();
        if let Some(Some(other)) = all.insert(triple(&new.schema), Some(new)) {
            return Err(config
                .error(
                    &format!("edges.{table}"),
                    format!("relation `{name}` is in [edges.{}] too", other.schema.table),
                )
                .hint("read both files as one table: file = [\"a.csv\", \"b.csv\"]"));
        }
    }
    let mut uses = IndexMap::<String, usize>::new();
    all.keys().for_each(|(_, name, _)| *uses.entry(name.clone()).or_default() += 1);

    let mut labels = Vec::new();
    for (at, ((from, own, to), found)) in all.into_iter().enumerate() {
        let schema = &mut data.schema;
        let long = format!("{from}:{own}:{to}");
        if let Some(new) = found.as_ref().filter(|_| at == schema.relations.len()) {
            let mut name = if uses[&own] > 1 { long.clone() } else { own.clone() };
            while schema.relations.contains_key(&name) {
                name.push('\'');
            }
            schema.relations.insert(name, new.schema.clone());
        }
        let (name, known) = schema.relations.get_index(at).expect("it was stored, or has just been added");
        let width = schema.edge_features.get(&known.table).into_iter().flatten().map(Encoder::width).sum();
        let table = found.as_ref().map_or(&known.table, |new| &new.schema.table).clone();
        let absent = || (Relation { features: empty_matrix(width), ..Relation::default() }, Vec::new());
        let (relation, columns) = found.map_or_else(absent, |new| (new.relation, new.labels));
        if relation.features.as_ref().map_or(0, Matrix::cols) != width || width > 0 && table != known.table {
            return Err(config
                .error(
                    &format!("edges.{table}"),
                    format!("relation `{name}` has other features than the model was trained on"),
                )
                .hint(format!("call its table [edges.{}]", known.table)));
        }
        let mut aliases = vec![name.clone(), own, table, long];
        aliases = aliases.into_iter().collect::<indexmap::IndexSet<_>>().into_iter().collect();
        let end = |name: &str| schema.nodes.get_index_of(name).expect("types are added before relations");
        let (from, to, undirected) = (end(&from), end(&to), known.undirected);
        data.relations.push(Relation { name: name.clone(), aliases, from, to, undirected, ..relation });
        labels.push(columns);
    }
    Ok(labels)
}

fn relation_targets(data: &Dataset, config: &Config) -> Result<Vec<usize>> {
    if !matches!(config.task.kind, TaskKind::Link | TaskKind::Edge) {
        return Ok(Vec::new());
    }
    let all = 0..data.relations.len();
    let Some(targets) = config.task.target.as_ref().map(Names::as_slice) else { return Ok(all.collect()) };
    let names = || data.relations.iter().map(|relation| relation.name.as_str());
    let known = |target: &&String| data.relations.iter().any(|relation| relation.aliases.contains(target));
    if let Some(unknown) =
        targets.iter().find(|target| !known(target)).or(targets.is_empty().then_some(&String::new()))
    {
        return Err(config
            .error("task.target", format!("there is no relation `{unknown}`"))
            .hint(suggest(unknown, names())));
    }
    Ok(all.filter(|&at| data.relations[at].aliases.iter().any(|alias| targets.contains(alias))).collect())
}

/// `columns` has an entry for each of the schema's targets, or for the graphs.
fn add_labels(
    data: &mut Dataset,
    columns: Vec<Vec<Column>>,
    format: &Format,
    config: &Config,
    stored: Option<&Schema>,
) -> Result<()> {
    let present: Vec<_> = (0..columns.len()).filter(|&at| !columns[at].is_empty()).collect();
    if present.len() < columns.len() && stored.is_none() {
        let name = columns.iter().position(Vec::is_empty).and_then(|at| data.schema.target.get(at));
        return Err(config
            .error(
                "task.label",
                format!(
                    "{} no labels",
                    name.map_or("the graphs have".into(), |name| format!("`{name}` has"))
                ),
            )
            .hint("check `task.label` and `task.target`"));
    }
    if present.is_empty() {
        return Ok(());
    }
    let columns: Vec<_> = columns.into_iter().filter(|columns| !columns.is_empty()).collect();
    let (schema, labels) =
        labels::encode(config, stored.and_then(|schema| schema.labels.as_ref()), &columns, format)?;
    data.schema.labels = Some(schema);
    for (at, labels) in present.into_iter().zip(labels) {
        let name = data.schema.target.get(at);
        let marks = match config.task.kind {
            TaskKind::Graph => data.graphs.as_mut().map(|graphs| &mut graphs.marks),
            TaskKind::Node => {
                data.nodes.iter_mut().find(|nodes| Some(&nodes.name) == name).map(|nodes| &mut nodes.marks)
            }
            _ => data
                .relations
                .iter_mut()
                .find(|edges| Some(&edges.name) == name)
                .map(|edges| &mut edges.marks),
        };
        marks.expect("targets were found in the data").labels = Some(labels);
    }
    Ok(())
}
