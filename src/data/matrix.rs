//! Dense `f32` rows, owned or memory-mapped.

use std::sync::Arc;

/// Row-major, and cheap to clone.
#[derive(Clone, Debug)]
pub struct Matrix {
    values: Arc<Vec<f32>>,
    rows: usize,
    cols: usize,
}

impl Matrix {
    pub fn new(values: Vec<f32>, rows: usize, cols: usize) -> Self {
        assert_eq!(values.len(), rows * cols);
        Self { values: Arc::new(values), rows, cols }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn cols(&self) -> usize {
        self.cols
    }

    pub fn values(&self) -> &[f32] {
        &self.values
    }
}
