//! Tensors on the card, and where their gradients go.

use super::card::Card;
use super::launch::{args, argument, cells};
use super::memory::Buffer;
use crate::error::Result;
use crate::ops::{Gradients, Tensor, Var};

/// A number that sampling left on the card, or else `bound` itself.
#[derive(Clone, Default)]
pub struct Count {
    pub at: Buffer,
    pub bound: usize,
}

/// What a backward pass must know of an input, without keeping its values.
#[derive(Clone)]
pub struct Shape {
    pub rows: Count,
    pub cols: usize,
    pub var: Var,
}

#[derive(Clone)]
pub struct Dense {
    pub values: Buffer,
    pub shape: Shape,
}

/// Where a kernel puts a result: over what is there, or added to it. The default is nowhere.
#[derive(Clone, Default)]
pub struct Output {
    pub values: Buffer,
    pub adds: bool,
}

argument! {
    Count: |count, packed| packed.record(args![count.at, count.bound]);
    Dense: |dense, packed| dense.values.pack(packed);
    Output: |output, packed| packed.record(args![output.values, output.adds]);
}

struct Storage {
    values: Buffer,
    rows_at: Buffer,
}

impl Count {
    pub fn exact(count: usize) -> Self {
        Self { at: Buffer::default(), bound: count }
    }

    pub fn is_exact(&self) -> bool {
        self.at.is_null()
    }

    /// The better known of two counts of the same rows.
    pub fn tighter(&self, other: &Self) -> Self {
        std::cmp::min_by_key(self, other, |count| (count.bound, !count.is_exact())).clone()
    }
}

impl Shape {
    pub fn new(rows: &Count, cols: usize) -> Self {
        Self { rows: rows.clone(), cols, var: Var::CONSTANT }
    }

    pub fn exact(rows: usize, cols: usize) -> Self {
        Self::new(&Count::exact(rows), cols)
    }

    pub fn words(&self) -> usize {
        self.rows.bound * self.cols
    }

    /// The threads of a kernel with one per vector of columns.
    pub fn cells(&self) -> usize {
        cells(self.rows.bound, self.cols, self.cols)
    }
}

impl Dense {
    pub fn of(tensor: &Tensor) -> Self {
        let Storage { values, rows_at } = tensor.storage.get();
        let rows = Count { at: rows_at.clone(), bound: tensor.rows };
        Self { values: values.clone(), shape: Shape { rows, cols: tensor.cols, var: tensor.var } }
    }

    /// Stands for an argument that was not given.
    pub fn or_null(tensor: Option<Tensor>) -> Self {
        tensor.map_or_else(|| Self { values: Buffer::default(), shape: Shape::exact(0, 0) }, Self::from)
    }

    pub fn output(&self) -> Output {
        Output { values: self.values.clone(), adds: false }
    }

    pub fn tensor(&self) -> Tensor {
        let Shape { rows, cols, .. } = &self.shape;
        Tensor::new(rows.bound, *cols, Storage { values: self.values.clone(), rows_at: rows.at.clone() })
    }
}

/// Gives the tensor up, so that the result may turn out to be the values' sole owner.
impl From<Tensor> for Dense {
    fn from(tensor: Tensor) -> Self {
        Self::of(&tensor)
    }
}

impl Card {
    pub fn dense(&self, rows: &Count, cols: usize) -> Result<Dense> {
        let shape = Shape::new(rows, cols);
        Ok(Dense { values: self.allocate(shape.words())?, shape })
    }

    /// A result of `spent`'s shape, in its place if nobody else holds it.
    pub fn dense_over(&self, spent: &Dense, rows: &Count) -> Result<Dense> {
        let rows = rows.tighter(&spent.shape.rows);
        match spent.values.is_sole_owner() {
            true => Ok(Dense { values: spent.values.clone(), shape: Shape::new(&rows, spent.shape.cols) }),
            false => self.dense(&rows, spent.shape.cols),
        }
    }

    pub fn download(&self, dense: &Dense) -> Result<Vec<f32>> {
        let Shape { rows, cols, .. } = &dense.shape;
        let count = if rows.is_exact() { rows.bound } else { self.fetch::<u32>(&rows.at, 1)?[0] as usize };
        assert!(count <= rows.bound, "a batch outgrew its bound");
        self.fetch(&dense.values, count * cols)
    }

    /// out = share · x
    pub fn scaled(&self, x: &Dense, share: f32, out: &Output) -> Result<()> {
        let Shape { rows, cols, .. } = &x.shape;
        self.launch("mix", x.shape.cells(), args![*x, share, Buffer::default(), 0f32, *rows, *cols, *out])
    }

    /// Makes `tensor` the sole owner of its values, and gives them to be written.
    pub fn unshare(&self, tensor: &mut Tensor) -> Result<Buffer> {
        if !tensor.storage.get_mut::<Storage>().is_some_and(|storage| storage.values.is_sole_owner()) {
            let shared = Dense::of(tensor);
            let copy = self.dense(&shared.shape.rows, tensor.cols)?;
            self.scaled(&shared, 1.0, &copy.output())?;
            tensor.storage = copy.tensor().storage;
        }
        Ok(tensor.storage.get::<Storage>().values.clone())
    }

    /// Where the gradient of `input` goes, if it needs one. The kernel must write every row.
    pub fn gradient(&self, gradients: &mut Gradients, input: &Shape) -> Result<Option<Output>> {
        Ok(match gradients.slot(input.var) {
            None => None,
            Some(Some(sum)) => Some(Output { values: self.unshare(sum)?, adds: true }),
            Some(slot) => {
                let fresh = self.dense(&input.rows, input.cols)?;
                *slot = Some(fresh.tensor());
                Some(fresh.output())
            }
        })
    }

    /// The same, for a kernel that writes only some rows, each once.
    pub fn sparse_gradient(&self, gradients: &mut Gradients, input: &Shape) -> Result<Option<Output>> {
        let output = self.gradient(gradients, input)?;
        if let Some(Output { values, adds: false }) = &output {
            self.clear(values, input.words())?;
        }
        Ok(output)
    }

    /// Adds share · dy to the gradient of `input`, without a copy where it can.
    pub fn pass_on(&self, gradients: &mut Gradients, input: &Shape, dy: &Dense, share: f32) -> Result<()> {
        if share == 1.0
            && let Some(slot @ None) = gradients.slot(input.var)
        {
            *slot = Some(dy.tensor());
        } else if let Some(dx) = self.gradient(gradients, input)? {
            self.scaled(dy, share, &dx)?;
        }
        Ok(())
    }
}
