//! Which columns of a table are an edge's two ends, and which node types they name.

use indexmap::IndexMap;

use super::columns::{is_id, words};
use super::sheet::{Profile, Sheet};
use crate::data::plan::IMPLICIT_TYPE;
use crate::data::table::{Wanted, plain};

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
pub fn type_named(name: &str) -> Option<String> {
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

pub fn usual_ends(sheet: &Sheet) -> Option<[&Profile; 2]> {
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

/// Two columns that refer to other tables or are called ids, or else the first two.
pub fn other_ends<'a>(sheet: &'a Sheet, keys: &[&Profile]) -> Option<[&'a Profile; 2]> {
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

pub struct Nodes<'a> {
    pub sheet: &'a Sheet,
    pub id: &'a Profile,
}

/// The types of each end: several where its ids are spread over several tables.
pub fn end_types(sheet: &Sheet, ends: [&Profile; 2], nodes: &IndexMap<String, Nodes>) -> [Vec<String>; 2] {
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
