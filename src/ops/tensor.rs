//! Values that live wherever their back end keeps them.

use std::any::Any;
use std::rc::Rc;

use super::Var;

/// Something that only the back end that made it can read. Cloning shares it.
#[derive(Clone)]
pub struct Handle(Rc<dyn Any>);

impl Handle {
    pub fn new(value: impl Any) -> Self {
        Self(Rc::new(value))
    }

    pub fn get<T: Any>(&self) -> &T {
        self.0.downcast_ref().expect("a handle goes back to the back end that made it")
    }

    /// `None` while another clone is alive.
    pub fn get_mut<T: Any>(&mut self) -> Option<&mut T> {
        Rc::get_mut(&mut self.0)?.downcast_mut()
    }
}

/// A row-major `f32` matrix. Cloning shares it; an operation that is given the only clone may write
/// its result over it, so pass a tensor by value where it is not needed again.
#[derive(Clone)]
pub struct Tensor {
    /// On a card, where rows come from sampling, this is only an upper bound: the true count stays there.
    pub rows: usize,
    pub cols: usize,
    pub storage: Handle,
    pub var: Var,
}

impl Tensor {
    pub fn new(rows: usize, cols: usize, storage: impl Any) -> Self {
        Self { rows, cols, storage: Handle::new(storage), var: Var::CONSTANT }
    }
}

/// [`Lists`](crate::graph::Lists) of row numbers. Each list is a *group*.
#[derive(Clone)]
pub struct Rows(pub Handle);

/// [`SparseRows`](crate::data::SparseRows).
#[derive(Clone)]
pub struct Bags(pub Handle);

/// An [`Adjacency`](crate::graph::Adjacency).
#[derive(Clone)]
pub struct Resident(pub Handle);

/// A [`sample::Block`](crate::sample::Block), with the row lists that linear maps read.
#[derive(Clone)]
pub struct Block {
    pub own: Rows,
    pub sources: Rows,
    pub queries: Rows,
    pub edges: Handle,
}

pub type Batch = crate::sample::Batch<Rows, Block>;
