//! Tensors, rows and batches in main memory, as the `cpu` and `burn` back ends both keep them.

use std::cell::RefCell;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use rayon::prelude::*;

use super::buffer::Buffer;
use super::{Batch, Block, Handle, Rows, Tensor};
use crate::data::Matrix;
use crate::graph::Lists;
use crate::sample;

enum Storage {
    Own(Buffer),
    Table(Matrix),
}

/// A tensor whose values are left over from earlier use, for an operation to overwrite.
pub fn dirty(rows: usize, cols: usize) -> Tensor {
    Tensor::new(rows, cols, Storage::Own(Buffer::new(rows * cols)))
}

pub fn zeros(rows: usize, cols: usize) -> Tensor {
    let mut tensor = dirty(rows, cols);
    tensor.host_mut().par_chunks_mut(1 << 16).for_each(|values| values.fill(0.0));
    tensor
}

pub fn copy(values: &[f32], rows: usize, cols: usize) -> Tensor {
    let mut tensor = dirty(rows, cols);
    tensor.host_mut().copy_from_slice(values);
    tensor
}

pub fn table(matrix: &Matrix) -> Tensor {
    Tensor::new(matrix.rows(), matrix.cols(), Storage::Table(matrix.clone()))
}

impl Tensor {
    pub(super) fn host(&self) -> &[f32] {
        match self.storage.get() {
            Storage::Own(buffer) => buffer,
            Storage::Table(matrix) => matrix.values(),
        }
    }

    /// Copies first if the values are shared.
    pub(super) fn host_mut(&mut self) -> &mut [f32] {
        if !self.is_sole_owner() {
            self.storage = copy(self.host(), self.rows, self.cols).storage;
        }
        match self.storage.get_mut() {
            Some(Storage::Own(buffer)) => buffer,
            _ => unreachable!("a copy has one owner"),
        }
    }

    pub(super) fn is_sole_owner(&mut self) -> bool {
        matches!(self.storage.get_mut(), Some(Storage::Own(_)))
    }
}

enum RowStorage {
    Own(Lists),
    Part(Arc<sample::Block>, fn(&sample::Block) -> &Lists),
}

pub fn rows(lists: Lists) -> Rows {
    Rows(Handle::new(RowStorage::Own(lists)))
}

impl Rows {
    pub(super) fn host(&self) -> &Lists {
        match self.0.get() {
            RowStorage::Own(lists) => lists,
            RowStorage::Part(block, part) => part(block),
        }
    }
}

impl Block {
    pub(super) fn host(&self) -> &sample::Block {
        self.edges.get::<Arc<sample::Block>>()
    }
}

pub fn block(block: Arc<sample::Block>) -> Block {
    let part = |part| Rows(Handle::new(RowStorage::Part(block.clone(), part)));
    let (own, sources, queries) = (part(|b| &b.own), part(|b| &b.sources), part(|b| &b.queries));
    Block { own, sources, queries, edges: Handle::new(block) }
}

pub fn batch(batch: sample::Batch) -> Batch {
    Batch {
        inputs: batch.inputs.map(|inputs| inputs.into_iter().map(rows).collect()),
        blocks: batch.blocks.into_iter().map(block).collect(),
        seeds: rows(batch.seeds),
        candidates: batch.candidates.map(rows),
    }
}

/// The marks of a back end whose work is done when its calls return.
#[derive(Default)]
pub struct Clock(RefCell<Vec<f64>>);

impl Clock {
    pub fn mark(&self) {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        self.0.borrow_mut().push(START.elapsed().as_secs_f64());
    }

    pub fn take(&self) -> Vec<f64> {
        self.0.take()
    }
}

pub fn processor() -> String {
    let cpus = sysinfo::RefreshKind::nothing().with_cpu(sysinfo::CpuRefreshKind::nothing());
    let system = sysinfo::System::new_with_specifics(cpus).ok();
    let first = system.as_ref().and_then(|system| system.cpus().first());
    first.map_or("unknown processor", |cpu| cpu.brand().trim()).into()
}

/// The [`Backend`](super::Backend) methods that only move data, for a type with a `clock: Clock`.
macro_rules! host_storage {
    () => {
        fn hardware(&self) -> String {
            $crate::ops::host::processor()
        }

        fn mark(&self) -> Result<()> {
            self.clock.mark();
            Ok(())
        }

        fn take_marks(&self) -> Result<Vec<f64>> {
            Ok(self.clock.take())
        }

        fn upload(&self, values: &[f32], rows: usize, cols: usize) -> Result<Tensor> {
            Ok($crate::ops::host::copy(values, rows, cols))
        }

        fn zeros(&self, rows: usize, cols: usize) -> Result<Tensor> {
            Ok($crate::ops::host::zeros(rows, cols))
        }

        fn download(&self, tensor: &Tensor) -> Result<Vec<f32>> {
            Ok(tensor.host().to_vec())
        }

        fn features(&self, matrix: &$crate::data::Matrix) -> Result<Tensor> {
            Ok($crate::ops::host::table(matrix))
        }

        fn bags(&self, rows: &std::sync::Arc<$crate::data::SparseRows>) -> Result<Bags> {
            Ok(Bags(Handle::new(rows.clone())))
        }

        fn rows(&self, lists: $crate::graph::Lists) -> Result<Rows> {
            Ok($crate::ops::host::rows(lists))
        }

        fn graph(&self, adjacency: &std::sync::Arc<$crate::graph::Adjacency>) -> Result<Resident> {
            Ok(Resident(Handle::new(adjacency.clone())))
        }

        fn block(&self, block: &std::sync::Arc<$crate::sample::Block>) -> Result<$crate::ops::Block> {
            Ok($crate::ops::host::block(block.clone()))
        }

        fn samples_on_host(&self) -> bool {
            true
        }

        fn sample(&self, graph: &Resident, request: &$crate::sample::Request) -> Result<Batch> {
            let graph = graph.0.get::<std::sync::Arc<$crate::graph::Adjacency>>();
            Ok($crate::ops::host::batch($crate::sample::sample(graph, request)))
        }
    };
}
pub(super) use host_storage;

impl super::Bags {
    pub(super) fn host(&self) -> &crate::data::SparseRows {
        self.0.get::<Arc<crate::data::SparseRows>>()
    }
}
