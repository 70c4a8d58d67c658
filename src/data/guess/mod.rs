//! From a user's files to a config that trains, for `gnn init`.

mod columns;
mod ends;
mod files;
mod render;
mod sheet;
mod tables;
mod task;

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use sheet::Sheet;

use super::source::Source;
use super::table::Wanted;
use super::{Dataset, Relation, giveaway, is_symmetric, layouts};
use crate::config::{Config, Layout, LayoutKind, TaskKind};
use crate::error::Result;

/// A config, and the guesses behind it.
#[derive(Default)]
pub struct Draft {
    pub config: Config,
    /// Each with the table that it is about, such as `nodes.paper`, or with none.
    pub notes: Vec<(String, String)>,
}

/// What each of a draft's tables holds, and the columns that have a use already.
#[derive(Default)]
struct Sheets {
    nodes: IndexMap<String, (Sheet, Vec<String>)>,
    edges: IndexMap<String, (Sheet, Vec<String>)>,
    graphs: Option<(Sheet, Vec<String>)>,
}

impl Draft {
    fn note(&mut self, place: &str, note: impl Into<String>) {
        self.notes.push((place.into(), note.into()));
    }
}

pub fn guess(paths: &[PathBuf]) -> Result<Draft> {
    let mut draft = Draft::default();
    // The files of a layout may be named one by one, as a shell's `*` does.
    let folder_of = |path: &PathBuf| match path.parent() {
        _ if path.is_dir() => path.clone(),
        Some(parent) if parent != Path::new("") => parent.into(),
        _ => ".".into(),
    };
    let folders: Vec<_> = paths.iter().map(folder_of).collect();
    let folder = folders.first().filter(|first| {
        folders.iter().all(|other| other == *first) && paths.iter().all(|path| path.exists())
    });
    if let Some((folder, (kind, task))) =
        folder.and_then(|folder| Some((folder, layouts::recognise(folder)?)))
    {
        layout(folder, kind, task, &mut draft)?;
    } else {
        let found = files::find(paths)?;
        found.notes.iter().for_each(|note| draft.note("", note));
        task::choose(&mut tables::arrange(&found, &mut draft)?, &mut draft);
    }
    // If the draft does not load, the user learns why once it is a file with lines to point at.
    if let Ok(data) = tracing::subscriber::with_default(tracing::subscriber::NoSubscriber::new(), || {
        super::load(&draft.config, None)
    }) {
        refine(&data, &mut draft);
    }
    Ok(draft)
}

fn layout(folder: &Path, kind: LayoutKind, task: TaskKind, draft: &mut Draft) -> Result<()> {
    let mut layout = Layout { layout: kind, path: folder.into(), split: None };
    draft.config.task.kind = task;
    if matches!(kind, LayoutKind::Ogb | LayoutKind::Tu) {
        let splits = layouts::splits(folder);
        layout.split = splits.first().filter(|_| kind == LayoutKind::Ogb && task != TaskKind::Link).cloned();
        if layout.split.is_some() {
            draft.note("data", format!("`split` may be {}, or \"none\" for a random one", splits.join(", ")));
        }
        draft.note("data", "the layout says where its features and labels are");
        draft.config.data = Some(layout);
        return Ok(());
    }

    let read = |name: &str, source: &Source, keys: &[&Option<String>]| -> Result<_> {
        let wanted: Vec<_> = keys.iter().copied().flatten().map(|key| Wanted::named("id", key)).collect();
        let sheet = Sheet::read(name, &source.parts, &wanted, source.filter.as_ref())?;
        let special = sheet.columns.iter().map(|column| &column.name).filter(|name| name.starts_with(':'));
        let taken = keys.iter().copied().flatten().chain(special).cloned().collect();
        Ok((sheet, taken))
    };
    let (mut sheets, (_, plan)) = (Sheets::default(), layouts::plan(&layout, &draft.config, None)?);
    for (nodes, source) in plan.nodes.iter().filter_map(|nodes| Some((nodes, nodes.source.as_ref()?))) {
        sheets
            .nodes
            .insert(nodes.name.clone(), read(&nodes.name, source, &[&nodes.table.id, &nodes.table.graph])?);
    }
    for edges in &plan.edges {
        let keys = [&edges.table.src, &edges.table.dst, &edges.table.graph];
        sheets.edges.insert(edges.name.clone(), read(&edges.name, &edges.source, &keys)?);
    }
    draft.config.task.kind = TaskKind::Graph;
    if let Some(graphs) = layouts::plan(&layout, &draft.config, None).ok().and_then(|(_, plan)| plan.graphs) {
        sheets.graphs = Some(read("graphs", &graphs.source, &[&graphs.id])?);
    }
    draft.config.data = Some(layout);
    task::choose(&mut sheets, draft);
    Ok(())
}

/// The guesses that need the whole graph.
fn refine(data: &Dataset, draft: &mut Draft) {
    /// Fewer edges than this fall into a pattern by chance.
    const FEWEST: usize = 20;
    let ascending = |relation: &Relation| {
        let ids = &data.nodes[relation.from].ids;
        let mut pairs = relation.src.iter().zip(&relation.dst);
        pairs.all(|(&src, &dst)| super::features::by_value(ids.name(src), ids.name(dst)).is_le())
    };
    for name in draft.config.edges.keys().cloned().collect::<Vec<_>>() {
        let own = data
            .relations
            .iter()
            .zip(data.schema.relations.values())
            .filter(|(_, schema)| schema.table == name);
        let own: Vec<_> = own.map(|(relation, _)| relation).collect();
        // Rows with features, times or labels are events of their own, which mirroring would double.
        let is_plain = |relation: &Relation| {
            relation.features.is_none() && relation.marks.time.is_none() && relation.marks.labels.is_none()
        };
        let why = match own[..] {
            [only] if only.undirected || only.from != only.to || only.src.len() < FEWEST => continue,
            [only] if is_plain(only) && is_symmetric(&only.src, &only.dst) => {
                "every edge is listed both ways"
            }
            [only] if ascending(only) => "every edge is listed from its smaller id",
            _ => continue,
        };
        draft.config.edges[&name].undirected = true;
        draft.note(&format!("edges.{name}"), format!("undirected, since {why}"));
    }
    for found in giveaway::find(data) {
        let features = match found.table.split_once('.') {
            Some(("nodes", name)) => draft.config.nodes.get_mut(name).map(|table| &mut table.features),
            other => {
                other.and_then(|(_, name)| draft.config.edges.get_mut(name)).map(|table| &mut table.features)
            }
        };
        let verdict = if features.and_then(|features| features.shift_remove(&found.feature)).is_some() {
            "so it is not used"
        } else {
            "so check it"
        };
        let what = found.only.map_or("the label".into(), |class| format!("the label {class:?}"));
        draft.note(&found.table, format!("`{}` gives {what} away, {verdict}", found.feature));
    }
}
