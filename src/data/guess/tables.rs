//! Which tables hold nodes, edges and graphs.

use std::io::Read;

use indexmap::IndexMap;

use super::columns::{is_id, words};
use super::ends::{Nodes, end_types, other_ends, type_named, usual_ends};
use super::files::Found;
use super::sheet::{Profile, Sheet};
use super::{Draft, Sheets};
use crate::config::{EdgeTable, Files, GraphTable, Names, NodeTable};
use crate::data::layouts::stem;
use crate::data::npy;
use crate::data::plan::IMPLICIT_TYPE;
use crate::data::table::{Wanted, open_text, plain};
use crate::error::{Error, Result};

const GRAPH: [&str; 2] = ["graph", "graph_id"];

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
