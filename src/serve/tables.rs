//! An export's own graph: ids, encoded features and edges, without labels or splits.
//!
//! Invariant: reading checks every length and index, since the kernels trust them and the folder may be
//! a stranger's.

use std::sync::Arc;

use bytemuck::Pod;
use indexmap::IndexMap;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};

use crate::data::{Dataset, Features, Graphs, Ids, Marks, Matrix, NodeType, Relation, SparseRows};
use crate::error::{Error, Result};
use crate::run::files;
use crate::run::sealed::{Draft, Sealed};
use crate::task::Outline;

const NAMES: &str = "graph.json";
const ARRAYS: &str = "graph.safetensors";

#[derive(Deserialize, Serialize)]
struct Names {
    /// Whether these are not the tables that the model was trained on.
    changed: bool,
    /// By relation.
    aliases: Vec<Vec<String>>,
    /// By node type, unless the model's vectors have just these ids.
    ids: IndexMap<String, Vec<String>>,
    graphs: Option<Vec<String>>,
}

trait Value: Pod {
    const DTYPE: Dtype;
}

impl Value for u32 {
    const DTYPE: Dtype = Dtype::U32;
}

impl Value for f32 {
    const DTYPE: Dtype = Dtype::F32;
}

impl Value for f64 {
    const DTYPE: Dtype = Dtype::F64;
}

fn view<T: Value>(values: &[T]) -> TensorView<'_> {
    TensorView::new(T::DTYPE, vec![values.len()], bytemuck::cast_slice(values)).expect("it has that length")
}

pub fn write(draft: &mut Draft, data: &Dataset, outline: &Outline, changed: bool) -> Result<()> {
    let listed = |ids: &Ids| ids.iter().map(String::from).collect::<Vec<_>>();
    let mut ids: IndexMap<_, _> =
        data.nodes.iter().map(|nodes| (nodes.name.clone(), listed(&nodes.ids))).collect();
    ids.retain(|name, ids| outline.ids.get(name) != Some(ids));
    let aliases = data.relations.iter().map(|relation| relation.aliases.clone()).collect();
    let graphs = data.graphs.as_ref().map(|graphs| listed(&graphs.ids));
    draft.add(NAMES, &files::to_json(&Names { changed, aliases, ids, graphs }))?;

    let rejected: Vec<(Vec<_>, Vec<_>)> =
        data.relations.iter().map(|own| own.rejected.iter().copied().unzip()).collect();
    let mut views = Vec::new();
    for (at, NodeType { features: Features { dense, sparse }, graph, .. }) in data.nodes.iter().enumerate() {
        let parts = [
            ("dense", dense.as_ref().map(|dense| view(dense.values()))),
            ("offsets", sparse.as_ref().map(|rows| view(&rows.offsets))),
            ("columns", sparse.as_ref().map(|rows| view(&rows.columns))),
            ("values", sparse.as_ref().map(|rows| view(&rows.values))),
            ("graph", graph.as_deref().map(view)),
        ];
        views.extend(parts.map(|(part, view)| Some((format!("nodes.{at}.{part}"), view?))));
    }
    for (at, (relation, rejected)) in data.relations.iter().zip(&rejected).enumerate() {
        let parts = [
            ("src", Some(view(&relation.src))),
            ("dst", Some(view(&relation.dst))),
            ("rejected_src", Some(view(&rejected.0))),
            ("rejected_dst", Some(view(&rejected.1))),
            ("features", relation.features.as_ref().map(|features| view(features.values()))),
            ("time", relation.marks.time.as_deref().map(view)),
        ];
        views.extend(parts.map(|(part, view)| Some((format!("edges.{at}.{part}"), view?))));
    }
    draft.add(ARRAYS, &safetensors::serialize(views.into_iter().flatten(), None).map_err(Error::failure)?)
}

/// The arrays of one table. Each read fails with the array's name.
struct Arrays<'a>(&'a SafeTensors<'a>, String);

impl Arrays<'_> {
    fn read<T: Value>(&self, part: &str, is_sound: impl Fn(&[T]) -> bool) -> Result<Vec<T>, String> {
        let name = format!("{}.{part}", self.1);
        let view = self.0.tensor(&name).ok().filter(|view| view.dtype() == T::DTYPE);
        view.map(|view| bytemuck::pod_collect_to_vec(view.data()))
            .filter(|values| is_sound(values))
            .ok_or(name)
    }

    fn indices(&self, part: &str, count: Option<usize>, bound: usize) -> Result<Vec<u32>, String> {
        self.read(part, |all: &[u32]| {
            count.is_none_or(|count| all.len() == count) && all.iter().all(|&at| (at as usize) < bound)
        })
    }

    fn numbers(&self, part: &str, count: usize) -> Result<Vec<f32>, String> {
        self.read(part, |all: &[f32]| all.len() == count && all.iter().all(|value| value.is_finite()))
    }

    fn matrix(&self, part: &str, rows: usize, cols: usize) -> Result<Option<Matrix>, String> {
        let read = || Ok(Matrix::new(self.numbers(part, rows.saturating_mul(cols))?, rows, cols));
        (cols > 0).then(read).transpose()
    }

    fn sparse(&self, rows: usize, width: usize) -> Result<Arc<SparseRows>, String> {
        let columns = self.indices("columns", None, width)?;
        let offsets = self.read("offsets", |all: &[u32]| {
            let is_row = |ends: &[u32]| {
                columns
                    .get(ends[0] as usize..ends[1] as usize)
                    .is_some_and(|row| row.is_sorted_by(|a, b| a < b))
            };
            all.len() == rows + 1
                && all[0] == 0
                && all[rows] as usize == columns.len()
                && all.windows(2).all(is_row)
        })?;
        Ok(Arc::new(SparseRows { width, offsets, values: self.numbers("values", columns.len())?, columns }))
    }

    fn ends(&self, prefix: &str, [from, to]: [usize; 2]) -> Result<(Vec<u32>, Vec<u32>), String> {
        let src = self.indices(&format!("{prefix}src"), None, from)?;
        let dst = self.indices(&format!("{prefix}dst"), Some(src.len()), to)?;
        Ok((src, dst))
    }
}

/// The graph, and whether it is not the one that the model was trained on.
pub fn read(folder: &Sealed, outline: &Outline, has_graphs: bool) -> Result<(Dataset, bool)> {
    let (names, bytes): (Names, _) = (folder.json(NAMES)?, folder.read(ARRAYS)?);
    let tensors = SafeTensors::deserialize(&bytes).map_err(|e| folder.unsound(ARRAYS, e.to_string()))?;
    let data = assemble(&names, &tensors, outline, has_graphs)
        .map_err(|name| folder.unsound(ARRAYS, format!("`{name}` is missing, or does not fit the rest")))?;
    Ok((data, names.changed))
}

fn assemble(
    names: &Names,
    tensors: &SafeTensors,
    outline: &Outline,
    has_graphs: bool,
) -> Result<Dataset, String> {
    let (schema, mut data) = (&outline.schema, Dataset::default());
    let distinct = |name: String, listed: Option<&Vec<String>>| {
        let ids = listed.map(|listed| (listed.iter().collect::<Ids>(), listed.len()));
        ids.filter(|(ids, count)| ids.len() == *count).map(|(ids, _)| ids).ok_or(name)
    };
    let graphs = has_graphs.then(|| distinct("graphs".into(), names.graphs.as_ref())).transpose()?;
    for (at, (name, own)) in schema.nodes.iter().enumerate() {
        let ids = distinct(format!("ids.{name}"), names.ids.get(name).or(outline.ids.get(name)))?;
        let (arrays, rows, width) =
            (Arrays(tensors, format!("nodes.{at}")), ids.len(), own.sparse_columns().len());
        let features = Features {
            dense: arrays.matrix("dense", rows, own.dense_columns().len())?,
            sparse: (width > 0).then(|| arrays.sparse(rows, width)).transpose()?,
        };
        let graph =
            graphs.as_ref().map(|graphs| arrays.indices("graph", Some(rows), graphs.len())).transpose()?;
        data.nodes.push(NodeType { name: name.clone(), ids, features, graph, marks: Marks::default() });
    }
    for (at, (name, own)) in schema.relations.iter().enumerate() {
        let arrays = Arrays(tensors, format!("edges.{at}"));
        let [from, to] =
            [&own.from, &own.to].map(|end| schema.nodes.get_index_of(end).expect("the outline was checked"));
        let counts = [from, to].map(|end| data.nodes[end].ids.len());
        let ((src, dst), rejected) = (arrays.ends("", counts)?, arrays.ends("rejected_", counts)?);
        let is_timed = tensors.tensor(&format!("edges.{at}.time")).is_ok();
        let times = |all: &[f64]| all.len() == src.len() && all.iter().all(|time| time.is_finite());
        data.relations.push(Relation {
            name: name.clone(),
            aliases: names.aliases.get(at).cloned().unwrap_or_default(),
            from,
            to,
            undirected: own.undirected,
            features: arrays.matrix("features", src.len(), schema.edge_columns(name).len())?,
            marks: Marks {
                time: is_timed.then(|| arrays.read("time", times)).transpose()?,
                ..Marks::default()
            },
            rejected: rejected.0.into_iter().zip(rejected.1).collect(),
            src,
            dst,
        });
    }
    Ok(Dataset { graphs: graphs.map(|ids| Graphs { ids, marks: Marks::default() }), ..data })
}
