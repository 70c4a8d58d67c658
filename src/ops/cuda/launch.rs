//! Launching kernels: their arguments as C lays them out, and the grids that `kernels/common.cuh` expects.
//!
//! A kernel trusts its arguments, so this module is private to the back end, whose operations size
//! every buffer from the counts that they pass. The emulator checks each access and each argument list.

use std::ffi::c_void;
use std::ptr::{null_mut, without_provenance_mut};

use cudarc::driver::sys;

use super::card::Card;
use super::memory::Buffer;
use super::survey::explain;
use crate::error::{Error, Result};
use crate::random::{Dropout, Key};

pub const THREADS: usize = 256;
pub const WARP: usize = 32;

/// A list of arguments, which may hold other such lists.
macro_rules! args {
    ($($argument:expr),* $(,)?) => {
        &[$(&$argument as &dyn $crate::ops::cuda::launch::Argument),*] as $crate::ops::cuda::launch::Arguments
    };
}
pub(super) use args;

pub type Arguments<'a> = &'a [&'a dyn Argument];

pub trait Argument {
    fn pack(&self, packed: &mut Packed);
}

pub struct Packed(Vec<u8>);

impl Packed {
    fn align(&mut self, to: usize) {
        self.0.resize(self.0.len().next_multiple_of(to), 0);
    }

    fn number(&mut self, bytes: &[u8]) {
        self.align(bytes.len());
        self.0.extend_from_slice(bytes);
    }

    /// A C struct that holds a pointer or a `u64`.
    pub fn record(&mut self, fields: Arguments) {
        self.align(8);
        fields.pack(self);
        self.align(8);
    }
}

/// Arguments that the kernel takes as one struct.
pub struct Record<'a>(pub Arguments<'a>);

macro_rules! argument {
    ($($type:ty: |$value:ident, $packed:ident| $body:expr;)*) => {
        $(impl $crate::ops::cuda::launch::Argument for $type {
            fn pack(&self, $packed: &mut $crate::ops::cuda::launch::Packed) {
                let $value = self;
                $body
            }
        })*
    };
}
pub(super) use argument;

argument! {
    u32: |value, packed| packed.number(&value.to_ne_bytes());
    u64: |value, packed| packed.number(&value.to_ne_bytes());
    f32: |value, packed| packed.number(&value.to_ne_bytes());
    usize: |value, packed| u32::try_from(*value).expect("rows and widths are below 2³²").pack(packed);
    bool: |value, packed| u32::from(*value).pack(packed);
    Buffer: |buffer, packed| buffer.address().pack(packed);
    Key: |key, packed| key.bits().pack(packed);
    Dropout: |dropout, packed| packed.record(args![dropout.key, dropout.threshold, dropout.scale]);
    Arguments<'_>: |list, packed| list.iter().for_each(|argument| argument.pack(packed));
    Record<'_>: |record, packed| packed.record(record.0);
}

/// How many floats a thread takes of a row whose columns belong together in runs of `run`.
pub fn vector(run: usize) -> usize {
    if run.is_multiple_of(4) { 4 } else { 1 }
}

/// The threads that `for_each_cell` needs.
pub fn cells(rows: usize, width: usize, run: usize) -> usize {
    rows * (width / vector(run))
}

/// The lanes that share a sum over `run` columns.
pub fn team(run: usize) -> usize {
    1 << (run / vector(run)).clamp(1, WARP).ilog2()
}

impl Card {
    pub fn launch(&self, kernel: &str, threads: usize, arguments: Arguments) -> Result<()> {
        self.launch_grid(kernel, [threads.div_ceil(THREADS), 1], arguments)
    }

    pub fn launch_grid(&self, kernel: &str, [x, y]: [usize; 2], arguments: Arguments) -> Result<()> {
        // The driver refuses an empty grid.
        if x * y == 0 {
            return Ok(());
        }
        if x > i32::MAX as usize || y > u16::MAX as usize {
            return Err(Error::failure(format!("the batch is too large for one launch of `{kernel}`"))
                .hint("lower `train.batch_size` or `train.fanout`"));
        }
        let mut packed = Packed(Vec::with_capacity(512));
        arguments.pack(&mut packed);
        let mut size = packed.0.len();
        let mut extra: [*mut c_void; 5] = [
            without_provenance_mut(sys::CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT as usize),
            packed.0.as_mut_ptr().cast(),
            without_provenance_mut(sys::CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT as usize),
            (&raw mut size).cast(),
            without_provenance_mut(sys::CU_LAUNCH_PARAM_END_AS_INT as usize),
        ];
        let (function, x, y, threads) = (self.kernels[kernel], x as u32, y as u32, THREADS as u32);
        // SAFETY: see the module's note. The driver copies the arguments before it returns.
        unsafe {
            sys::cuLaunchKernel(
                function,
                x,
                y,
                1,
                threads,
                1,
                1,
                0,
                self.stream,
                null_mut(),
                extra.as_mut_ptr(),
            )
        }
        .result()
        .map_err(explain)
    }
}
