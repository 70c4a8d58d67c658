//! A config's tables, checked against one another and resolved to files and columns.

mod source;

use super::Schema;
use super::parser::Reading;
use super::source::{Field, Role, Source};
use crate::config::{Config, EdgeTable, Files, Names, NodeTable, Objective, TaskKind};
use crate::error::{Result, suggest};

/// The one node type of a config that declares none.
pub const IMPLICIT_TYPE: &str = "node";

pub struct Plan {
    pub nodes: Vec<NodePlan>,
    pub edges: Vec<EdgePlan>,
    pub graphs: Option<GraphPlan>,
}

pub struct NodePlan {
    pub name: String,
    pub table: NodeTable,
    /// Without one, the edges name the nodes.
    pub source: Option<Source>,
}

pub struct EdgePlan {
    pub name: String,
    pub table: EdgeTable,
    pub source: Source,
    pub from: Vec<usize>,
    pub to: Vec<usize>,
}

pub struct GraphPlan {
    pub id: Option<String>,
    pub source: Source,
}

struct Planner<'a> {
    config: &'a Config,
    stored: Option<&'a Schema>,
}

impl Plan {
    pub fn new(config: &Config, stored: Option<&Schema>) -> Result<Self> {
        let planner = Planner { config, stored };
        let task = &config.task;
        if config.edges.is_empty() {
            return Err(config.error("edges", "the config names no edges").hint(
                "add a table such as [edges.links] with `file = \"links.csv\"`, or let `gnn init` write one",
            ));
        }
        if task.kind != TaskKind::Link && task.label.is_none() && stored.is_none() {
            return Err(config
                .error("task", format!("a {} task needs `task.label`", task.kind))
                .hint("under [task], set `label` to the column to predict"));
        }
        if task.label.as_ref().is_some_and(|names| names.as_slice().is_empty()) {
            return Err(config.error("task.label", "`task.label` is empty").hint("name a column"));
        }
        let mut tables = config.nodes.clone();
        if tables.is_empty() {
            let ends = config.edges.values().flat_map(|table| table.from.iter().chain(&table.to));
            tables.extend(ends.flat_map(Names::as_slice).map(|name| (name.clone(), NodeTable::default())));
        }
        if tables.is_empty() {
            let only =
                stored.and_then(|schema| schema.nodes.keys().next().filter(|_| schema.nodes.len() == 1));
            tables.insert(only.map_or(IMPLICIT_TYPE, String::as_str).into(), NodeTable::default());
        }
        let names: Vec<_> = tables.keys().map(String::as_str).collect();
        let target = node_target(config, stored, &names)?;
        let nodes = tables
            .iter()
            .enumerate()
            .map(|(at, (name, table))| planner.nodes(name, table, target == Some(at)));
        let nodes: Vec<_> = nodes.collect::<Result<_>>()?;
        let edges = config.edges.iter().map(|(name, table)| planner.edges(name, table, &nodes));
        let plan = Self { edges: edges.collect::<Result<_>>()?, graphs: planner.graphs()?, nodes };
        let reached =
            |at: &usize| plan.edges.iter().any(|edges| edges.from.contains(at) || edges.to.contains(at));
        if let Some(at) = (0..names.len()).find(|at| plan.nodes[*at].source.is_none() && !reached(at)) {
            return Err(config
                .error(
                    &format!("nodes.{}", names[at]),
                    format!("node type `{}` has no file and no edges", names[at]),
                )
                .hint("give it a `file`, name it in a `from` or `to`, or remove it"));
        }
        Ok(plan)
    }
}

/// Which of the node types a node task labels.
pub fn node_target(config: &Config, stored: Option<&Schema>, names: &[&str]) -> Result<Option<usize>> {
    if config.task.kind != TaskKind::Node {
        return Ok(None);
    }
    let given = config.task.target.as_ref().map(Names::as_slice).or(stored.map(|schema| &schema.target[..]));
    let hint = |typed: &str| suggest(typed, names.iter().copied());
    match given {
        None | Some([]) if names.len() == 1 => Ok(Some(0)),
        Some([name]) => names.iter().position(|other| other == name).map(Some).ok_or_else(|| {
            config.error("task.target", format!("there is no node type `{name}`")).hint(hint(name))
        }),
        _ => Err(config
            .error("task.target", "`task.target` must name the one node type to label")
            .hint(hint(""))),
    }
}

/// How the label columns are read, before the objective is known for sure.
pub fn label_reading(objective: Option<Objective>, columns: usize) -> Reading {
    match (objective, columns) {
        (Some(Objective::Multilabel), 1) => Reading::Classes,
        (Some(Objective::Multilabel), _) => Reading::Flag,
        (None | Some(Objective::Classify), 1) => Reading::Class,
        _ => Reading::Number,
    }
}

impl Planner<'_> {
    fn nodes(&self, name: &str, table: &NodeTable, target: bool) -> Result<NodePlan> {
        let (config, key) = (self.config, format!("nodes.{name}"));
        let graph_task = config.task.kind == TaskKind::Graph;
        let stored = self.stored.and_then(|schema| schema.nodes.get(name));
        let mut plan = NodePlan { name: name.into(), table: table.clone(), source: None };
        let Some(files) = &table.file else {
            let needs = *table != NodeTable::default()
                || graph_task
                || target && self.stored.is_none()
                || stored.is_some_and(|schema| schema.has_features());
            if needs {
                return Err(config
                    .error(&key, format!("node type `{name}` needs a `file`"))
                    .hint(format!("features, labels and graphs come from a table with a row per node: set `file` under [{key}]")));
            }
            return Ok(plan);
        };
        if graph_task && table.graph.is_none() {
            return Err(config
                .error(&key, format!("a graph task needs `{key}.graph`"))
                .hint("set it to the column that says which graph a node is in"));
        }
        if !graph_task && table.graph.is_some() && config.edges.values().all(|edges| edges.graph.is_none()) {
            return Err(config
                .error(
                    &format!("{key}.graph"),
                    format!("`{key}.graph` has no effect in a {} task", config.task.kind),
                )
                .hint("remove it"));
        }
        if let Some(matrix) = table.matrix.as_ref().filter(|path| !path.is_file()) {
            return Err(self.no_file(&format!("{key}.matrix"), matrix));
        }
        let mut source = self.source(&key, files, &table.format(), table.filter.as_deref())?;
        source.fields = self.features(&key, &table.features, stored.map(|schema| &schema.features[..]))?;
        source.fields.extend(table.time.iter().map(|name| field(name, Role::Time, Reading::Time)));
        if target {
            self.mark(&mut source, false)?;
        } else if let Files::Splits { .. } = files {
            return Err(config
                .error(&format!("{key}.file"), format!("the task does not split the nodes of type `{name}`"))
                .hint("list the files instead: file = [\"a.csv\", \"b.csv\"]"));
        }
        plan.source = Some(source);
        Ok(plan)
    }

    fn edges(&self, name: &str, table: &EdgeTable, nodes: &[NodePlan]) -> Result<EdgePlan> {
        let (config, key) = (self.config, format!("edges.{name}"));
        let files = self.files(&key, &table.file)?;
        let mut source = self.source(&key, files, &table.format(), table.filter.as_deref())?;
        let stored = self.stored.and_then(|schema| schema.edge_features.get(name));
        source.fields = self.features(&key, &table.features, stored.map(Vec::as_slice))?;
        source.fields.extend(table.time.iter().map(|name| field(name, Role::Time, Reading::Time)));
        if matches!(config.task.kind, TaskKind::Link | TaskKind::Edge) {
            let targets = config.task.target.as_ref().map(Names::as_slice);
            let named = targets.is_none_or(|targets| targets.iter().any(|target| target == name));
            // Only the rows can tell whether this table has a relation that is the target.
            let may_have = |target: &String| {
                table.relation.is_some() && !config.edges.contains_key(target)
                    || target.contains(&format!(":{name}:"))
            };
            if named || targets.unwrap_or_default().iter().any(may_have) {
                self.mark(&mut source, !named)?;
            }
        } else if let Files::Splits { .. } = files {
            return Err(config
                .error(
                    &format!("{key}.file"),
                    format!("a {} task does not split the edges", config.task.kind),
                )
                .hint("list the files instead: file = [\"a.csv\", \"b.csv\"]"));
        }
        let from = self.end(&format!("{key}.from"), table.from.as_ref(), nodes)?;
        let to = self.end(&format!("{key}.to"), table.to.as_ref(), nodes)?;
        if let Some(&at) =
            from.iter().chain(&to).find(|&&at| nodes[at].source.is_some() && nodes[at].table.graph.is_none())
            && table.graph.is_some()
        {
            return Err(config
                .error(
                    &format!("{key}.graph"),
                    format!("`{key}.graph` needs `nodes.{}.graph` too", nodes[at].name),
                )
                .hint("where ids start again in each graph, every table names its graph column"));
        }
        Ok(EdgePlan { name: name.into(), table: table.clone(), source, from, to })
    }

    fn end(&self, key: &str, given: Option<&Names>, nodes: &[NodePlan]) -> Result<Vec<usize>> {
        let hint = |typed: &str| suggest(typed, nodes.iter().map(|nodes| nodes.name.as_str()));
        let names = given.map_or(&[][..], Names::as_slice);
        if names.is_empty() {
            let missing = || {
                self.config
                    .error(key, format!("`{key}` is needed, as there are several node types"))
                    .hint(hint(""))
            };
            return (nodes.len() == 1).then(|| vec![0]).ok_or_else(missing);
        }
        let find = |name: &String| match nodes.iter().position(|nodes| nodes.name == *name) {
            None => Err(self
                .config
                .error(key, format!("there is no node type `{name}`"))
                .hint(format!("{} (an empty [nodes.{name}] declares a new one)", hint(name)))),
            Some(at) if names.len() > 1 && nodes[at].source.is_none() => Err(self
                .config
                .error(
                    key,
                    format!("node type `{name}` has no file, so nothing says which ids are of that type"),
                )
                .hint("give each type in a list a table of its own")),
            Some(at) => Ok(at),
        };
        let mut types: Vec<_> = names.iter().map(find).collect::<Result<_>>()?;
        types.sort_unstable();
        types.dedup();
        Ok(types)
    }

    fn graphs(&self) -> Result<Option<GraphPlan>> {
        let (config, kind) = (self.config, self.config.task.kind);
        match &config.graphs {
            None if kind == TaskKind::Graph && self.stored.is_none() => Err(config
                .error("task", "a graph task needs a [graphs] table")
                .hint("add [graphs], with the `file` that has each graph's id and label")),
            None => Ok(None),
            Some(_) if kind != TaskKind::Graph => Err(config
                .error("graphs", format!("[graphs] has no effect in a {kind} task"))
                .hint("remove it")),
            Some(table) => {
                let mut source =
                    self.source("graphs", self.files("graphs", &table.file)?, &table.format(), None)?;
                self.mark(&mut source, false)?;
                Ok(Some(GraphPlan { id: table.id.clone(), source }))
            }
        }
    }
}

pub fn field(name: &str, role: Role, reading: Reading) -> Field {
    Field { name: name.into(), role, reading, optional: false }
}
