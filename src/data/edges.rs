//! Reads an edge table. Known ids are looked up on all threads; new ones are numbered in file order.

use hashbrown::HashMap;
use indexmap::IndexSet;
use rayon::prelude::*;

use super::cells::quoted;
use super::ids::NONE;
use super::nodes::{empty_id, scoped};
use super::plan::{EdgePlan, Plan};
use super::raw::{RawEdges, RawNodes, RawRelation};
use super::table::{Rows, Wanted};
use super::{Ids, Texts};
use crate::config::{Config, TaskKind};
use crate::error::{Error, Result, nearest};
use crate::par::carve;

/// The node types that one end of a table's edges may have.
struct End<'a> {
    types: &'a [usize],
    /// With several types: their ids end to end, and where each type's begin.
    shared: Option<(Ids, Vec<u32>)>,
    /// Whether an id that is not known yet is a new node.
    open: bool,
}

impl<'a> End<'a> {
    fn new(types: &'a [usize], key: &str, config: &Config, plan: &Plan, nodes: &[RawNodes]) -> Result<Self> {
        if let [only] = types {
            return Ok(Self { types, shared: None, open: plan.nodes[*only].source.is_none() });
        }
        let (mut ids, mut firsts) = (Ids::default(), Vec::new());
        for &at in types {
            firsts.push(ids.len() as u32);
            if let Some(id) = nodes[at].ids.iter().find(|id| (ids.len() as u32) != ids.intern(id)) {
                let other = types.iter().find(|&&other| nodes[other].ids.find(id).is_some()).unwrap_or(&at);
                let cause = format!(
                    "{} is an id of both `{}` and `{}`",
                    quoted(id),
                    nodes[*other].name,
                    nodes[at].name
                );
                return Err(config
                    .error(key, cause)
                    .hint("types in one list share their ids, so each id may be in only one"));
            }
        }
        Ok(Self { types, shared: Some((ids, firsts)), open: false })
    }

    fn ids<'s>(&'s self, nodes: &'s [RawNodes]) -> &'s Ids {
        self.shared.as_ref().map_or(&nodes[self.types[0]].ids, |(ids, _)| ids)
    }

    /// The type and the node that a number in [`End::ids`] stands for.
    #[inline]
    fn node(&self, number: u32) -> (usize, u32) {
        let Some((_, firsts)) = &self.shared else { return (self.types[0], number) };
        let at = firsts.partition_point(|&first| first <= number) - 1;
        (self.types[at], number - firsts[at])
    }
}

/// One block's rows, those that `where` turns away among them.
#[derive(Default)]
struct Block {
    /// Source and destination, numbered within their types.
    ends: Vec<[u32; 2]>,
    /// Each row's place in `relations`. Empty if the table has just one.
    codes: Vec<u32>,
    /// The table's numbers for the block's relations.
    relations: Vec<u32>,
    /// Empty without `where`.
    keep: Vec<bool>,
}

/// A [`Block`] with what only the blocks before it can settle.
#[derive(Default)]
struct Parsed {
    block: Block,
    /// The ids that the ends of [`NONE`] stand for, in order.
    new: Texts,
    /// The block's relations: each is its place in `names`, if a column gives it, and its two types.
    relations: IndexSet<(Option<u32>, [usize; 2]), foldhash::fast::FixedState>,
    names: Ids,
}

impl Block {
    /// The (relation, ends) of the rows that `where` keeps, or of the others.
    fn rows(&self, kept: bool) -> impl Iterator<Item = (u32, [u32; 2])> {
        let rows = if kept { self.ends.len() } else { self.keep.len() };
        let relation = |row: usize| self.codes.get(row).map_or(0, |&code| self.relations[code as usize]);
        (0..rows)
            .filter(move |&row| self.keep.get(row).is_none_or(|&keep| keep == kept))
            .map(move |row| (relation(row), self.ends[row]))
    }
}

struct Reader<'a> {
    plan: &'a Plan,
    edges: &'a EdgePlan,
    ends: [End<'a>; 2],
    within_graphs: bool,
    /// Whether the table holds one relation.
    single: bool,
}

pub fn read_edges(
    edges: &EdgePlan,
    config: &Config,
    plan: &Plan,
    nodes: &mut Vec<RawNodes>,
) -> Result<RawEdges> {
    let table = &edges.table;
    let end = |types, end| End::new(types, &format!("edges.{}.{end}", edges.name), config, plan, nodes);
    let ends = [end(&edges.from, "from")?, end(&edges.to, "to")?];
    let single = table.relation.is_none() && edges.from.len() + edges.to.len() == 2;
    let reader = Reader { plan, edges, ends, within_graphs: config.task.kind == TaskKind::Graph, single };
    let mut keys = vec![Wanted::src(table.src.as_ref()), Wanted::dst(table.dst.as_ref())];
    keys.extend(table.relation.iter().map(|column| Wanted::named("relation", column)));
    keys.extend(table.graph.iter().map(|column| Wanted::named("graph", column)));

    let mut raw = RawEdges { name: edges.name.clone(), undirected: table.undirected, ..RawEdges::default() };
    if single {
        let (from, to) = (edges.from[0], edges.to[0]);
        raw.relations.push(RawRelation { name: edges.name.clone(), from, to, rejected: Vec::new() });
    }
    let (mut names, mut places, mut blocks) = (Ids::default(), HashMap::new(), Vec::new());
    let merge = |nodes: &mut Vec<RawNodes>, _: &Rows, mut parsed: Parsed| {
        if !parsed.new.is_empty() {
            reader
                .ends
                .iter()
                .filter(|end| end.open)
                .for_each(|end| end.ids(nodes).expect(parsed.new.iter()));
            let new = parsed
                .block
                .ends
                .as_flattened_mut()
                .iter_mut()
                .enumerate()
                .filter(|(_, number)| **number == NONE);
            for ((at, number), id) in new.zip(parsed.new.iter()) {
                *number = nodes[reader.ends[at % 2].types[0]].ids.intern(id);
            }
        }
        for (name, [from, to]) in parsed.relations {
            let name = name.map(|name| names.intern(parsed.names.name(name)));
            let add = || {
                let name = name.map_or(edges.name.as_str(), |name| names.name(name)).into();
                raw.relations.push(RawRelation { name, from, to, rejected: Vec::new() });
                raw.relations.len() as u32 - 1
            };
            parsed.block.relations.push(*places.entry((name, from, to)).or_insert_with(add));
        }
        blocks.push(parsed.block);
        Ok(())
    };
    raw.columns =
        edges.source.read(&keys, nodes, |nodes, rows, keep| reader.parse(nodes, rows, keep), merge)?;
    join(&mut raw, blocks, single);
    Ok(raw)
}

/// Lays the blocks' rows end to end.
fn join(raw: &mut RawEdges, blocks: Vec<Block>, single: bool) {
    for (relation, ends) in blocks.iter().flat_map(|block| block.rows(false)) {
        raw.relations[relation as usize].rejected.push(ends.into());
    }
    let sizes: Vec<_> = blocks.par_iter().map(|block| block.ends.len() - block.rows(false).count()).collect();
    raw.src = column(&blocks, &sizes, |_, [src, _]| src);
    raw.dst = column(&blocks, &sizes, |_, [_, dst]| dst);
    raw.relation = if single { Vec::new() } else { column(&blocks, &sizes, |relation, _| relation) };
}

/// `value(relation, ends)` for each row that is kept. `sizes` counts those of each block.
fn column(blocks: &[Block], sizes: &[usize], value: impl Fn(u32, [u32; 2]) -> u32 + Sync) -> Vec<u32> {
    let mut values = vec![0; sizes.iter().sum()];
    (carve(&mut values, sizes.iter().copied()), blocks).into_par_iter().for_each(|(values, block)| {
        block.rows(true).enumerate().for_each(|(at, (relation, ends))| values[at] = value(relation, ends));
    });
    values
}

impl Reader<'_> {
    fn parse(&self, nodes: &[RawNodes], rows: &Rows, keep: Option<Vec<bool>>) -> Result<Parsed> {
        let table = &self.edges.table;
        let graph = table.graph.as_ref().map(|_| 2 + usize::from(table.relation.is_some()));
        let local: [Vec<_>; 2] = [0, 1].map(|end| {
            let named =
                |column| rows.column(column).zip(rows.column(end)).map(|(graph, id)| scoped(Some(graph), id));
            graph.into_iter().flat_map(named).collect()
        });
        let ids: [Vec<&str>; 2] = [0, 1].map(|end| {
            if graph.is_some() {
                local[end].iter().map(|id| &**id).collect()
            } else {
                rows.column(end).collect()
            }
        });
        let found = [0, 1].map(|end| self.ends[end].ids(nodes).find_all(&ids[end]));

        let mut parsed = Parsed::default();
        parsed.block.ends.reserve_exact(rows.len());
        for row in 0..rows.len() {
            let pair = [found[0][row], found[1][row]];
            if pair.contains(&NONE) {
                let unknown = |end: &usize| pair[*end] == NONE;
                let bad =
                    (0..2).filter(unknown).find(|&end| !self.ends[end].open || ids[end][row].is_empty());
                match bad {
                    // A row that does not count need not name known nodes.
                    Some(_) if keep.as_ref().is_some_and(|keep| !keep[row]) => continue,
                    Some(end) => return Err(self.unknown(nodes, rows, row, end, ids[end][row])),
                    None => (0..2).filter(unknown).for_each(|end| parsed.new.push(ids[end][row])),
                }
            } else if self.within_graphs {
                let graph = |end: usize| {
                    let (at, node) = self.ends[end].node(pair[end]);
                    nodes[at].graph.as_ref().map(|graphs| graphs[node as usize])
                };
                if graph(0) != graph(1) {
                    let cause = format!(
                        "{} and {} are in different graphs",
                        quoted(ids[0][row]),
                        quoted(ids[1][row])
                    );
                    return Err(rows.at(
                        row,
                        Error::input(cause).hint("in a graph task, an edge stays within one graph"),
                    ));
                }
            }
            let [(from, src), (to, dst)] = [0, 1].map(|end| self.ends[end].node(pair[end]));
            parsed.block.ends.push([src, dst]);
            parsed.block.keep.extend(keep.as_ref().map(|keep| keep[row]));
            if !self.single {
                let name = table.relation.as_ref().map(|_| rows.cell(row, 2));
                if name == Some("") {
                    return Err(empty_id(rows, row, "relation"));
                }
                let relation = (name.map(|name| parsed.names.intern(name)), [from, to]);
                parsed.block.codes.push(parsed.relations.insert_full(relation).0 as u32);
            }
        }
        Ok(parsed)
    }

    fn unknown(&self, nodes: &[RawNodes], rows: &Rows, row: usize, end: usize, id: &str) -> Error {
        if id.is_empty() {
            return empty_id(rows, row, ["source", "destination"][end]);
        }
        let (types, key) = (self.ends[end].types, format!("[edges.{}]", self.edges.name));
        let cause = match (types, &self.plan.nodes[types[0]].source) {
            ([at], Some(source)) => format!("{} {} is not in {}", nodes[*at].name, quoted(id), source.name()),
            _ => format!("{} is not an id of any type in `{}`", quoted(id), ["from", "to"][end]),
        };
        let hint = match (0..nodes.len()).find(|&at| nodes[at].ids.find(id).is_some()) {
            Some(at) if self.ends[1 - end].types.contains(&at) => {
                format!("it is a {} id; are `from` and `to` swapped in {key}?", nodes[at].name)
            }
            Some(at) => {
                format!("it is a {} id; is `{}` right in {key}?", nodes[at].name, ["from", "to"][end])
            }
            None if id.starts_with(['#', '%']) => {
                format!("if this line is a comment, set `comments = true` in {key}")
            }
            None => near_id(id, self.ends[end].ids(nodes))
                .unwrap_or("add the node to its table, or remove this row".into()),
        };
        rows.at(row, Error::input(cause).hint(hint))
    }
}

/// A hint that names the id which was probably meant.
pub fn near_id(id: &str, ids: &Ids) -> Option<String> {
    /// Likeness takes time to judge, and the user is waiting for an error.
    const COMPARED: usize = 300_000;
    if let Ok(number) = id.parse::<f64>() {
        let same = ids.iter().find(|other| other.parse() == Ok(number))?;
        return Some(format!(
            "ids are text, and {} is spelt differently; write it the same way in both tables",
            quoted(same)
        ));
    }
    let alike =
        ids.iter().take(COMPARED).filter(|other| id.len() < 200 && other.len().abs_diff(id.len()) < 8);
    nearest(id, alike, 1).first().map(|near| format!("did you mean {}?", quoted(near)))
}
