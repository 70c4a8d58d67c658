//! Which tables hold nodes, edges and graphs, and which node types an edge table joins.

use std::io::Read;

use indexmap::IndexMap;

use super::columns::{is_id, words};
use super::files::Found;
use super::sheet::{Profile, Sheet};
use super::{Draft, Sheets};
use crate::config::{EdgeTable, Files, GraphTable, Names, NodeTable};
use crate::data::layouts::stem;
use crate::data::npy;
use crate::data::plan::IMPLICIT_TYPE;
use crate::data::table::{Wanted, open_text, plain};
use crate::error::{Error, Result};

/// Names of an edge's two ends that say nothing of their type.
const PAIRS: [[&str; 2]; 10] = [
    ["u", "v"],
    ["a", "b"],
    ["i", "j"],
    ["node1", "node2"],
    ["subject", "object"],
    ["sender", "receiver"],
    ["sender", "recipient"],
    ["parent", "child"],
    ["citing", "cited"],
    ["follower", "followee"],
];
const GRAPH: [&str; 2] = ["graph", "graph_id"];

fn singular(name: &str) -> String {
    match name {
        _ if name.ends_with("ies") && !["movies", "species", "series"].contains(&name) => {
            name.replace("ies", "y")
        }
        "species" | "series" => name.into(),
        _ if name.len() > 3 && !name.ends_with("ss") => name.strip_suffix('s').unwrap_or(name).into(),
        _ => name.into(),
    }
}

/// The node type that a table's or a column's name speaks of, if any.
fn type_named(name: &str) -> Option<String> {
    let idle = |word: &String| {
        let ends = Wanted::src(None)
            .names()
            .chain(Wanted::dst(None).names())
            .chain(PAIRS.into_iter().flatten())
            .any(|end| plain(end) == *word);
        ends && word != "subject"
            || ["", "id", "node", "nodes", "vertices", "start", "end", "edges"].contains(&word.as_str())
    };
    let bare = |word: String| {
        let word = word.trim_end_matches(|c: char| c.is_ascii_digit());
        ["user", "item", "movie"]
            .into_iter()
            .find(|known| word.strip_suffix("id") == Some(known))
            .unwrap_or(word)
            .to_owned()
    };
    let words: Vec<_> = words(name).into_iter().map(bare).filter(|word| !idle(word)).collect();
    (!words.is_empty()).then(|| singular(&words.join("_")))
}

fn usual_ends(sheet: &Sheet) -> Option<[&Profile; 2]> {
    let usual = |wanted: Wanted| sheet.named(wanted.usual);
    let paired = |[src, dst]: [&str; 2]| {
        let end = |name: &str| sheet.named(&[name, &format!("{name}_id")]);
        Some([end(src)?, end(dst)?])
    };
    let usual = usual(Wanted::src(None)).zip(usual(Wanted::dst(None))).map(<[_; 2]>::from);
    // A node table may have columns such as `source` and `target` too, but they do not hold the same values.
    let is_nodes = |[src, dst]: &[&Profile; 2]| {
        src.values.len().max(dst.values.len()) <= 10 && sheet.rows > 100 && src.share_in(&[dst]) == 0.0
    };
    usual.or_else(|| PAIRS.into_iter().find_map(paired)).filter(|ends| !is_nodes(ends))
}

/// The column that names each row, if the table can be one of nodes or graphs.
fn id_of(sheet: &Sheet) -> Option<&Profile> {
    let named = sheet.named(&["id", "node_id"]).filter(|id| id.is_unique() || sheet.named(&GRAPH).is_some());
    let unique = || sheet.columns.iter().filter(|column| column.is_unique());
    let called_id = || unique().find(|column| is_id(column) && !column.name.is_empty());
    named
        .or_else(called_id)
        .or_else(|| {
            sheet
                .columns
                .iter()
                .take(2)
                .rfind(|column| column.is_unique() && (column.name.is_empty() || column.numbers().is_none()))
                .and(unique().next())
        })
        .or_else(|| sheet.columns.first().filter(|first| first.is_unique()))
}

/// Two columns that refer to other tables or are called ids, or else the first two.
fn other_ends<'a>(sheet: &'a Sheet, keys: &[&Profile]) -> Option<[&'a Profile; 2]> {
    let full = || {
        sheet.columns.iter().filter(|column| {
            !column.name.is_empty() && column.filled() == column.rows && plain(&column.name) != "id"
        })
    };
    let refers = |column: &&Profile| {
        is_id(column)
            || keys.iter().any(|key| {
                plain(&key.name) == plain(&column.name)
                    || column.numbers().is_none() && column.share_in(&[key]) > 0.9
            })
    };
    let mut found: Vec<_> = full().filter(refers).collect();
    found.extend(full().filter(|column| {
        !refers(column) && column.numbers().is_none_or(|all| all.iter().all(|x| x.fract() == 0.0))
    }));
    let mut ends = <[_; 2]>::try_from(found.get(..2)?).ok()?;
    ends.sort_by_key(|end| sheet.columns.iter().position(|column| std::ptr::eq(column, *end)));
    Some(ends)
}

struct Nodes<'a> {
    sheet: &'a Sheet,
    id: &'a Profile,
}

/// Fills in the draft's tables, and returns the sheet behind each.
pub fn arrange(found: &Found, draft: &mut Draft) -> Result<Sheets> {
    let (mut nodes, mut edges, mut graphs, mut unsure) = (IndexMap::new(), Vec::new(), None, Vec::new());
    let has_members =
        found.sheets.iter().any(|sheet| sheet.named(&GRAPH).is_some_and(|graph| !graph.is_unique()));
    for sheet in found.sheets.iter().filter(|sheet| sheet.rows > 0) {
        let own = sheet.named(&GRAPH).filter(|graph| graph.is_unique());
        match (usual_ends(sheet), id_of(sheet)) {
            (Some(ends), _) => edges.push((sheet, ends)),
            (_, Some(id))
                if has_members
                    && (own.is_some() || sheet.name.contains("graph") && sheet.named(&GRAPH).is_none()) =>
            {
                graphs = Some((sheet, own.unwrap_or(id)));
            }
            (_, Some(id)) => {
                let name = type_named(&sheet.name).or(type_named(&id.name)).unwrap_or(IMPLICIT_TYPE.into());
                nodes.insert(
                    if nodes.contains_key(&name) { sheet.name.clone() } else { name },
                    Nodes { sheet, id },
                );
            }
            _ => unsure.push(sheet),
        }
    }
    // A table of events may number its rows, and every node may have just one edge.
    let events = |nodes: &Nodes, others: &[&Profile]| {
        let keys = nodes.sheet.columns.iter().filter(|column| is_id(column) && !column.is_unique()).count();
        keys > 1
            && others
                .iter()
                .all(|column| plain(&column.name) != plain(&nodes.id.name) || plain(&column.name) == "id")
    };
    if edges.is_empty() && unsure.is_empty() {
        let ids: Vec<_> = nodes.values().map(|nodes| nodes.id).collect();
        let others =
            |own: &Profile| ids.iter().copied().filter(|id| !std::ptr::eq(*id, own)).collect::<Vec<_>>();
        let only = nodes.len() == 1;
        unsure.extend(
            nodes
                .extract_if(.., |_, nodes| only || events(nodes, &others(nodes.id)))
                .map(|(_, nodes)| nodes.sheet),
        );
    }
    let keys: Vec<_> = nodes.values().map(|nodes| nodes.id).collect();
    for sheet in unsure {
        match other_ends(sheet, &keys) {
            Some(ends) => edges.push((sheet, ends)),
            None => draft
                .note("", format!("table `{}` is left out: it has neither an id nor two ends", sheet.name)),
        }
    }
    if edges.is_empty() {
        return Err(Error::input("none of these files is a table of edges")
            .hint("an edge table has a row per edge, with a column for each end, such as `src` and `dst`"));
    }

    let mut sheets = Sheets::default();
    let ends: Vec<_> = edges.iter().map(|(sheet, ends)| end_types(sheet, *ends, &nodes)).collect();
    let local_ids = edges.iter().all(|(sheet, _)| sheet.named(&GRAPH).is_some())
        && nodes.values().any(|nodes| !nodes.id.is_unique());
    for (name, Nodes { sheet, id }) in &nodes {
        if !ends.iter().flatten().flatten().any(|end| end == name) {
            draft.note("", format!("table `{}` is left out: no edge names its ids", sheet.name));
            continue;
        }
        let graph =
            sheet.named(&GRAPH).filter(|_| graphs.is_some() || local_ids).map(|graph| graph.name.clone());
        let (file, id, columns) =
            (sheet.files.clone(), given(id, Wanted::id(None), sheet), sheet.headerless.clone());
        draft
            .config
            .nodes
            .insert(name.clone(), NodeTable { file, id, graph, columns, ..NodeTable::default() });
        let taken = [Some(nodes[name].id.name.clone()), draft.config.nodes[name].graph.clone()];
        sheets.nodes.insert(name.clone(), ((*sheet).clone(), taken.into_iter().flatten().collect()));
    }
    for name in ends.iter().flatten().flatten().filter(|name| !nodes.contains_key(*name)) {
        if draft.config.nodes.insert(name.clone(), NodeTable::default()).is_none() {
            draft.note(&format!("nodes.{name}"), "no table: these are the ids that the edges name");
        }
    }
    let typed = draft.config.nodes.len() > 1;
    for ((sheet, columns), types) in edges.into_iter().zip(ends) {
        let name = if draft.config.edges.contains_key(&sheet.name) {
            format!("{}_{}", sheet.name, draft.config.edges.len() + 1)
        } else {
            sheet.name.clone()
        };
        let (mut table, taken) = edge_table(sheet, columns, local_ids, &format!("edges.{name}"), draft);
        let names = |mut types: Vec<String>| {
            typed.then(|| if types.len() == 1 { Names::One(types.remove(0)) } else { Names::Many(types) })
        };
        [table.from, table.to] = types.map(names);
        draft.config.edges.insert(name.clone(), table);
        sheets.edges.insert(name, (sheet.clone(), taken));
    }
    if let Some((sheet, id)) = graphs {
        let name = Some(id.name.clone()).filter(|name| name != "id");
        draft.config.graphs =
            Some(GraphTable { file: sheet.files.clone(), id: name, ..GraphTable::default() });
        sheets.graphs = Some((sheet.clone(), vec![id.name.clone()]));
    }
    add_matrices(found, &sheets, draft);
    Ok(sheets)
}

/// The column's name, unless loading would find it without being told.
fn given(column: &Profile, wanted: Wanted, sheet: &Sheet) -> Option<String> {
    let usual = wanted.usual[0];
    Some(column.name.clone())
        .filter(|name| name != usual && !(name.is_empty() && sheet.named(&[usual]).is_none()))
}

/// The table, and the columns that it has found a use for.
fn edge_table(
    sheet: &Sheet,
    [src, dst]: [&Profile; 2],
    local_ids: bool,
    key: &str,
    draft: &mut Draft,
) -> (EdgeTable, Vec<String>) {
    let mut table = EdgeTable {
        file: sheet.files.clone(),
        columns: sheet.headerless.clone(),
        src: given(src, Wanted::src(None), sheet),
        dst: given(dst, Wanted::dst(None), sheet),
        graph: sheet.named(&GRAPH).filter(|_| local_ids).map(|graph| graph.name.clone()),
        ..EdgeTable::default()
    };
    let mut taken: Vec<_> = [Some(src), Some(dst), sheet.named(&GRAPH)]
        .into_iter()
        .flatten()
        .map(|column| column.name.clone())
        .collect();
    if sheet.headerless.is_some() {
        draft.note(key, "the file has no header, so `columns` is a guess");
    }
    let directions = |column: &&Profile| {
        column.values.iter().all(|cell| ["directed", "undirected", "mutual"].contains(&plain(cell).as_str()))
    };
    if let Some(kind) = sheet.named(&["type"]).filter(directions) {
        table.undirected = kind.values.iter().all(|cell| plain(cell) != "directed");
        draft.note(key, format!("`{}` is Gephi's direction, not a relation", kind.name));
        taken.push(kind.name.clone());
    } else if let Some(Files::One(path)) = &sheet.files {
        let mut start = [0; 14];
        table.undirected = open_text(path, None).is_ok_and(|mut text| text.read_exact(&mut start).is_ok())
            && start.eq_ignore_ascii_case(b"# undirected g");
    }
    let names = [
        "relation",
        "rel",
        "predicate",
        "relationship",
        "edge_type",
        "etype",
        "relation_type",
        "type",
        "interaction",
    ];
    let is_relation = |column: &&Profile| {
        !taken.contains(&column.name) && column.filled() == column.rows && column.values.len() <= 5000
    };
    table.relation = sheet.named(&names).filter(is_relation).map(|column| column.name.clone());
    taken.extend(table.relation.clone());
    (table, taken)
}

/// The types of each end: several where its ids are spread over several tables.
fn end_types(sheet: &Sheet, ends: [&Profile; 2], nodes: &IndexMap<String, Nodes>) -> [Vec<String>; 2] {
    let in_name: Vec<_> = words(&sheet.name).iter().map(|word| singular(word)).collect();
    // `paper_author` speaks of two types, if one of them is known.
    let by_file = |end: usize| {
        let ends = [in_name.first()?, in_name.last().filter(|_| in_name.len() > 1)?];
        ends.iter().any(|name| nodes.contains_key(*name)).then(|| ends[end].clone())
    };
    let names = [0, 1].map(|end| type_named(&ends[end].name).filter(|_| usual_ends(sheet).is_none()));
    let table_of = |end: usize| {
        let (column, name) = (ends[end], names[end].clone().or(by_file(end)));
        // A table too large to profile whole shows only some of its ids.
        let share = |nodes: &Nodes| {
            (column.share_in(&[nodes.id]) * nodes.sheet.rows as f64 / nodes.id.rows as f64).min(1.0)
        };
        let called = |(own, nodes): &(&String, &Nodes)| {
            name.as_ref() == Some(own) || names[end].is_some() && plain(&nodes.id.name) == plain(&column.name)
        };
        if let Some((own, _)) = nodes.iter().filter(called).find(|(_, nodes)| share(nodes) > 0.5) {
            return vec![own.clone()];
        }
        let all: Vec<_> = nodes.iter().filter(|(_, nodes)| share(nodes) > 0.0).collect();
        let apart = all
            .iter()
            .enumerate()
            .all(|(at, (_, a))| all[..at].iter().all(|(_, b)| a.id.share_in(&[b.id]) == 0.0));
        if all.len() > 1
            && apart
            && column.share_in(&all.iter().map(|(_, nodes)| nodes.id).collect::<Vec<_>>()) == 1.0
        {
            return all.iter().map(|(own, _)| (*own).clone()).collect();
        }
        // Of the tables that have all of its ids, the smallest. Ids that count from 0 are in any larger such table.
        let best = all
            .iter()
            .max_by(|a, b| share(a.1).total_cmp(&share(b.1)).then(b.1.sheet.rows.cmp(&a.1.sheet.rows)));
        let by_chance = |nodes: &Nodes| {
            column.is_counting() && (2 * column.values.len() < nodes.sheet.rows || share(nodes) < 1.0)
        };
        let enough = if name.is_some() { 0.9 } else { 0.5 };
        let best = best.filter(|(_, nodes)| share(nodes) > enough && !(name.is_some() && by_chance(nodes)));
        best.map(|(own, _)| vec![(*own).clone()]).unwrap_or_default()
    };
    let mut types = [0, 1].map(table_of);
    let overlap = ends[0].share_in(&[ends[1]]).max(ends[1].share_in(&[ends[0]]));
    let alike = names[0] == names[1] && by_file(0).is_none() || overlap > 0.3 && ends[0].numbers().is_none();
    for end in [0, 1] {
        if types[end].is_empty() {
            let other = (names[end].is_none() && !types[1 - end].is_empty() && overlap == 0.0)
                .then(|| sheet.name.clone());
            let own = if alike {
                names[0].clone().filter(|_| names[0] == names[1])
            } else {
                names[end].clone().or(by_file(end))
            };
            let name =
                own.or(other.filter(|name| *name != types[1 - end][0])).unwrap_or(IMPLICIT_TYPE.into());
            types[end] = vec![if nodes.contains_key(&name) { format!("other_{name}") } else { name }];
        }
    }
    types
}

/// Gives each matrix to the node table with as many rows, and the likest name.
fn add_matrices(found: &Found, sheets: &Sheets, draft: &mut Draft) {
    for path in &found.matrices {
        let header = npy::map(path).map(|(_, header)| header).ok();
        let is_input = !words(&stem(path))
            .iter()
            .any(|word| ["y", "label", "labels", "mask", "target"].contains(&word.as_str()));
        let fits = |(name, (sheet, _)): &(&String, &(Sheet, _))| {
            header.as_ref().is_some_and(|header| header.rows == sheet.rows && header.cols > 1)
                && is_input
                && draft.config.nodes[*name].matrix.is_none()
        };
        match sheets.nodes.iter().filter(fits).max_by_key(|(name, _)| stem(path).contains(*name)) {
            Some((name, _)) => draft.config.nodes[name].matrix = Some(path.clone()),
            None => draft.note(
                "",
                format!(
                    "{} is left out: it is no matrix of features for one of the node tables",
                    path.display()
                ),
            ),
        }
    }
}
