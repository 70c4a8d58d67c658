//! From what the user typed, or listed in a file, to nodes and relations.

use std::ops::Range;
use std::path::{Path, PathBuf};

use super::Trained;
use crate::config::{Format, TaskKind};
use crate::data::table::Wanted;
use crate::data::{self, Ids, TextTable, Texts};
use crate::error::{Error, Result, nearest, suggest};
use crate::nn::End;

#[derive(Default)]
pub struct Asked {
    pub src: Option<String>,
    pub dst: Option<String>,
    pub input: Option<PathBuf>,
    pub relation: Option<String>,
    pub node_type: Option<String>,
    /// The end to predict, where nothing else says it.
    pub end: Option<End>,
}

/// Nodes are numbered within their types.
pub enum Question {
    /// For a relation, the end that is open and the nodes at the other.
    Around(Vec<(usize, End, Range<u32>)>),
    /// (relation, src, dst)
    Pairs(Vec<(usize, u32, u32)>),
    /// Nodes or graphs.
    Examples(Vec<u32>),
}

impl Question {
    pub fn pairs(&self) -> &[(usize, u32, u32)] {
        if let Self::Pairs(pairs) = self { pairs } else { &[] }
    }
}

fn refuse(option: &str, is_given: bool, because: &str) -> Result<()> {
    if is_given {
        return Err(Error::input(format!("{option} has no effect {because}")).hint("leave it out"));
    }
    Ok(())
}

impl Trained {
    pub fn question(&self, asked: &Asked) -> Result<Question> {
        let kind = self.config.task.kind;
        if matches!(kind, TaskKind::Node | TaskKind::Graph) {
            let because = format!("in a {kind} task");
            refuse("--dst", asked.dst.is_some(), &because)?;
            refuse("--relation", asked.relation.is_some(), &because)?;
            refuse("--end", asked.end.is_some(), &because)?;
            return self.examples(asked).map(Question::Examples);
        }
        let relations = self.named(asked.relation.as_deref(), &self.targets())?;
        let among = |end: End| self.starting_at(asked.node_type.as_deref(), &relations, end);
        match (&asked.src, &asked.dst, &asked.input) {
            (Some(src), Some(dst), _) => {
                let sources = self.anchors(src, &among(End::Dst)?, End::Dst)?;
                let reached: Vec<_> = sources.iter().map(|&(relation, _)| relation).collect();
                let both = self.anchors(dst, &reached, End::Src)?.into_iter().flat_map(|(relation, dst)| {
                    sources.iter().filter(move |own| own.0 == relation).map(move |own| (relation, own.1, dst))
                });
                Ok(Question::Pairs(both.collect()))
            }
            (Some(id), ..) | (_, Some(id), _) => {
                let end = if asked.src.is_some() { End::Dst } else { End::Src };
                Ok(Question::Around(singly(self.anchors(id, &among(end)?, end)?, end).collect()))
            }
            (.., Some(file)) => self.listed(file, asked.end, among),
            _ => {
                let end = asked.end.unwrap_or(End::Dst);
                let all = |at| (at, end, 0..self.data.nodes[self.anchor_type(at, end)].ids.len() as u32);
                Ok(Question::Around(among(end)?.into_iter().map(all).collect()))
            }
        }
    }

    pub fn node_type(&self, name: &str) -> Result<usize> {
        let names = || self.data.nodes.iter().map(|nodes| nodes.name.as_str());
        let unknown = || Error::input(format!("there is no node type `{name}`")).hint(suggest(name, names()));
        names().position(|own| own == name).ok_or_else(unknown)
    }

    /// The type of the node that is given when `end` is asked for.
    fn anchor_type(&self, relation: usize, end: End) -> usize {
        let relation = &self.data.relations[relation];
        if end == End::Dst { relation.from } else { relation.to }
    }

    fn named(&self, name: Option<&str>, among: &[usize]) -> Result<Vec<usize>> {
        let (relations, Some(name)) = (&self.data.relations, name) else { return Ok(among.into()) };
        let with = |has: &dyn Fn(usize) -> bool| {
            Some(among.iter().copied().filter(|&at| has(at)).collect::<Vec<_>>())
                .filter(|all| !all.is_empty())
        };
        // A table's name stands for all its relations, unless one of them has that name.
        with(&|at| relations[at].name == name)
            .or_else(|| with(&|at| relations[at].aliases.iter().any(|alias| alias == name)))
            .ok_or_else(|| {
                Error::input(format!("the model does not predict a relation `{name}`"))
                    .hint(suggest(name, among.iter().map(|&at| relations[at].name.as_str())))
            })
    }

    /// Those of `relations` whose given end has this type.
    fn starting_at(&self, node_type: Option<&str>, relations: &[usize], end: End) -> Result<Vec<usize>> {
        let Some(name) = node_type else { return Ok(relations.into()) };
        let node_type = self.node_type(name)?;
        let fitting = relations.iter().copied().filter(|&at| self.anchor_type(at, end) == node_type);
        Some(fitting.collect::<Vec<_>>()).filter(|all| !all.is_empty()).ok_or_else(|| {
            let (given, fix) = if end == End::Dst { ("source", "src") } else { ("destination", "dst") };
            Error::input(format!("no relation asked for has a `{name}` as its {given}"))
                .hint(format!("check --type, or ask for the other end with --end {fix}"))
        })
    }

    /// The node with this id, in each of the relations that has one at its given end.
    fn anchors(&self, id: &str, relations: &[usize], end: End) -> Result<Vec<(usize, u32)>> {
        let nodes = |relation| &self.data.nodes[self.anchor_type(relation, end)];
        let found: Vec<_> = relations.iter().filter_map(|&at| Some((at, nodes(at).ids.find(id)?))).collect();
        if !found.is_empty() {
            return Ok(found);
        }
        let types: indexmap::IndexMap<_, _> =
            relations.iter().map(|&at| (&*nodes(at).name, &nodes(at).ids)).collect();
        Err(self.unknown(id, &types.into_iter().collect::<Vec<_>>()))
    }

    fn unknown(&self, id: &str, tables: &[(&str, &Ids)]) -> Error {
        let kinds: Vec<_> = tables.iter().map(|&(name, _)| name).collect();
        let error = Error::input(format!("there is no {} {id:?}", kinds.join(" or ")));
        let ids = || tables.iter().flat_map(|(_, ids)| ids.iter());
        let number = id.trim().parse::<f64>().ok();
        let mut near: Vec<_> =
            ids().filter(|other| number.is_some() && other.parse().ok() == number).collect();
        if let Some(nodes) =
            self.data.nodes.iter().find(|nodes| near.is_empty() && nodes.ids.find(id).is_some())
        {
            return error.hint(format!("it is the id of a {}, which does not fit here", nodes.name));
        }
        if near.is_empty() {
            near = nearest(id, ids().filter(|other| other.len().abs_diff(id.len()) < 16), 3);
        }
        let near: Vec<_> = near.iter().take(3).map(|id| format!("{id:?}")).collect();
        match near.is_empty() {
            true => error.hint("for a new one, name tables that have it with --data CONFIG"),
            false => error.hint(format!("did you mean {}?", near.join(" or "))),
        }
    }

    /// The names that a file's columns of sources, of destinations and of plain ids may have.
    fn column_names(&self) -> [Vec<String>; 3] {
        let (config, edges) = (&self.config, || self.config.edges.values());
        let with = |usual: Wanted, own: Vec<&String>| {
            let usual = usual.usual.iter().filter(|name| !name.is_empty() && !name.starts_with("Unnamed"));
            usual.map(|name| name.to_string()).chain(own.into_iter().cloned()).collect()
        };
        let (nodes, graph) = (config.nodes.values(), "graph".to_string());
        let ids = match config.task.kind {
            TaskKind::Graph => {
                let own = config.graphs.iter().flat_map(|table| &table.id);
                own.chain(nodes.flat_map(|table| &table.graph)).chain([&graph]).collect()
            }
            _ => nodes.flat_map(|table| &table.id).chain(self.data.schema.nodes.keys()).collect(),
        };
        [
            with(Wanted::src(None), edges().flat_map(|table| &table.src).collect()),
            with(Wanted::dst(None), edges().flat_map(|table| &table.dst).collect()),
            with(Wanted::id(None), ids),
        ]
    }

    /// The file, and which of its columns hold sources, destinations and plain ids.
    fn read_list(&self, file: &Path) -> Result<(TextTable, [Option<Texts>; 3])> {
        let names = self.column_names();
        let table = data::read_table(
            file,
            &Format::default(),
            &names.iter().flatten().map(String::as_str).collect::<Vec<_>>(),
        )?;
        let columns = names.map(|names| names.iter().find_map(|name| table.column(name)).cloned());
        if table.names.len() > 1 || columns.iter().any(Option::is_some) {
            return Ok((table, columns));
        }
        // A bare list, whose first line is an id like the rest.
        let table =
            data::read_table(file, &Format { columns: Some(vec!["id".into()]), ..Format::default() }, &[])?;
        let ids = table.column("id").cloned();
        Ok((table, [None, None, ids]))
    }

    fn listed(
        &self,
        file: &Path,
        end: Option<End>,
        among: impl Fn(End) -> Result<Vec<usize>>,
    ) -> Result<Question> {
        let (table, columns) = self.read_list(file)?;
        let (ids, open) = match columns {
            [Some(ids), None, _] => (ids, End::Dst),
            [None, Some(ids), _] => (ids, End::Src),
            [None, None, Some(ids)] => (ids, end.unwrap_or(End::Dst)),
            _ => {
                refuse("--end", end.is_some(), "on a file of pairs")?;
                return data::read_edges(file, &self.config, &self.data, &among(End::Dst)?)
                    .map(Question::Pairs);
            }
        };
        refuse(
            "--end",
            end.is_some_and(|end| end != open),
            "when the file's column names the end that is given",
        )?;
        let (relations, named, mut all) = (among(open)?, table.column("relation"), Vec::new());
        for (row, id) in ids.iter().enumerate() {
            let name = named.map(|names| names.get(row)).filter(|name| !name.is_empty());
            let anchors = self.named(name, &relations).and_then(|own| self.anchors(id, &own, open));
            all.extend(singly(anchors.map_err(|e| e.at(file, table.lines[row]))?, open));
        }
        Ok(Question::Around(all))
    }

    fn examples(&self, asked: &Asked) -> Result<Vec<u32>> {
        let (name, ids) = match &self.data.graphs {
            Some(graphs) => ("graph", &graphs.ids),
            None => (&*self.data.nodes[self.targets()[0]].name, &self.data.nodes[self.targets()[0]].ids),
        };
        if let Some(other) = asked.node_type.as_ref().filter(|&other| other != name) {
            return Err(Error::input(format!("the model labels each {name}, and no `{other}`"))
                .hint("leave out --type"));
        }
        let find = |id: &str| ids.find(id).ok_or_else(|| self.unknown(id, &[(name, ids)]));
        let Some(file) = &asked.input else {
            return asked
                .src
                .as_deref()
                .map_or_else(|| Ok((0..ids.len() as u32).collect()), |id| Ok(vec![find(id)?]));
        };
        let (table, [src, _, id]) = self.read_list(file)?;
        let listed = id.or(src).ok_or_else(|| {
            Error::input("there is no column `id`").in_file(file).hint("give the column of ids that name")
        })?;
        listed.iter().zip(&table.lines).map(|(id, &line)| find(id).map_err(|e| e.at(file, line))).collect()
    }
}

fn singly(anchors: Vec<(usize, u32)>, end: End) -> impl Iterator<Item = (usize, End, Range<u32>)> {
    anchors.into_iter().map(move |(relation, node)| (relation, end, node..node + 1))
}
