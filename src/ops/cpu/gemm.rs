//! The matrix product. The right factor is packed into panels once; the left one is read where it
//! lies, a value at a time, which makes gathering its rows and scattering the result's free.
//!
//! Invariant: each result is one chain of multiply-adds over the inner index, whatever tile it is in.

use pulp::Simd;
use rayon::prelude::*;

use super::simd::{Isa, prefetch, vectorized};
use super::work::GRAIN;
use crate::ops::buffer::Buffer;

/// Rows in a tile. With 2 vectors a row it fills 16 registers, and with 4 it fills 32.
pub const TILE: usize = 6;
/// The values of the right factor that stay in the second-level cache while the rows go by.
const RESIDENT: usize = 48 * 1024;

/// A matrix as the product reads it: [i, k] is `values[row(i) * stride + k * step]`.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub values: &'a [f32],
    pub rows: RowSet<'a>,
    pub stride: usize,
    pub step: usize,
}

#[derive(Clone, Copy)]
pub enum RowSet<'a> {
    Run { first: usize, len: usize },
    Listed(&'a [u32]),
}

impl<'a> RowSet<'a> {
    pub fn first(len: usize) -> Self {
        Self::Run { first: 0, len }
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        match self {
            Self::Run { len, .. } => len,
            Self::Listed(rows) => rows.len(),
        }
    }

    #[inline(always)]
    pub fn get(self, i: usize) -> usize {
        match self {
            Self::Run { first, .. } => first + i,
            Self::Listed(rows) => rows[i] as usize,
        }
    }

    pub fn slice(self, part: std::ops::Range<usize>) -> Self {
        match self {
            Self::Run { first, .. } => Self::Run { first: first + part.start, len: part.len() },
            Self::Listed(rows) => Self::Listed(&rows[part]),
        }
    }
}

impl<'a> View<'a> {
    pub fn rows(values: &'a [f32], cols: usize, rows: RowSet<'a>) -> Self {
        Self { values, rows, stride: cols, step: 1 }
    }

    #[inline(always)]
    fn address(&self, i: usize) -> *const f32 {
        self.values.as_ptr().wrapping_add(self.rows.get(i) * self.stride)
    }
}

/// Where a product goes: row `i` begins at `(rows.get(i) - first) * stride` in `values`.
pub struct Output<'a> {
    pub values: &'a mut [f32],
    pub rows: RowSet<'a>,
    pub first: usize,
    pub stride: usize,
    pub start: Start<'a>,
}

/// What the product is added to.
#[derive(Clone, Copy)]
pub enum Start<'a> {
    Zero,
    Bias(&'a [f32]),
    Itself,
}

impl<'a> Output<'a> {
    pub fn all(values: &'a mut [f32], cols: usize, start: Start<'a>) -> Self {
        Self { rows: RowSet::first(values.len() / cols), values, first: 0, stride: cols, start }
    }
}

/// A right factor `[depth, cols]`, as panels `[depth, panel]`. The last is padded to whole vectors.
pub struct Packed {
    values: Buffer,
    depth: usize,
    cols: usize,
    lanes: usize,
    panel: usize,
}

impl Packed {
    /// Room for up to `depth` rows.
    pub fn empty(isa: Isa, depth: usize, cols: usize) -> Self {
        fn panel<S: Simd>(_: S) -> usize {
            S::F32_LANES * if S::REGISTER_COUNT >= 32 { 4 } else { 2 }
        }
        let (lanes, panel) = (isa.lanes(), vectorized!(isa, |simd| panel(simd)));
        Self { values: Buffer::new(depth * cols.next_multiple_of(lanes)), depth, cols, lanes, panel }
    }

    /// Fills it from row-major `[_, cols]`.
    pub fn fill(&mut self, isa: Isa, matrix: &[f32]) {
        self.depth = matrix.len() / self.cols;
        vectorized!(isa, |simd| self.fill_with(simd, matrix));
    }

    #[inline(always)]
    fn fill_with<S: Simd>(&mut self, simd: S, matrix: &[f32]) {
        let (depth, panel, vectors) =
            (self.depth, self.panel / S::F32_LANES, self.cols.div_ceil(S::F32_LANES));
        let packed = S::as_mut_simd_f32s(&mut self.values).0;
        let (whole, rest) = (vectors / panel, vectors % panel);
        for (k, row) in matrix.chunks_exact(self.cols).enumerate() {
            let (row, tail) = S::as_simd_f32s(row);
            let (mut at, mut left, mut panels) = (k * if whole > 0 { panel } else { rest }, panel, 0);
            for &vector in row {
                packed[at] = vector;
                (at, left) = (at + 1, left - 1);
                if left == 0 {
                    (left, panels) = (panel, panels + 1);
                    at = panels * panel * depth + k * if panels < whole { panel } else { rest };
                }
            }
            if !tail.is_empty() {
                packed[at] = simd.partial_load_f32s(tail);
            }
        }
    }

    /// Fills it from the transpose of row-major `[cols, depth]`.
    pub fn fill_transposed(&mut self, matrix: &[f32]) {
        let (depth, panel) = (self.depth, self.panel);
        let panels = self.values.par_chunks_mut(depth * panel).zip(matrix.par_chunks(depth * panel));
        panels.with_min_len(GRAIN.div_ceil(depth * panel)).for_each(|(packed, rows)| {
            let width = packed.len() / depth;
            if rows.len() < packed.len() {
                packed.fill(0.0);
            }
            for (col, row) in rows.chunks_exact(depth).enumerate() {
                packed.chunks_exact_mut(width).zip(row).for_each(|(packed, &value)| packed[col] = value);
            }
        });
    }

    /// How many columns to take at a time so that they stay in the cache: a multiple of the panel.
    pub fn resident_cols(&self) -> usize {
        (RESIDENT / (self.depth * self.panel).max(1)).max(1) * self.panel
    }

    /// The columns from `first`, a multiple of the panel, to at most `first + len`.
    pub fn columns(&self, first: usize, len: usize) -> Right<'_> {
        assert_eq!(first % self.panel, 0);
        Right { packed: self, first, cols: len.min(self.cols - first) }
    }

    pub fn all(&self) -> Right<'_> {
        self.columns(0, self.cols)
    }
}

#[derive(Clone, Copy)]
pub struct Right<'a> {
    packed: &'a Packed,
    first: usize,
    pub cols: usize,
}

/// output = start + left · right. Meanwhile it fetches the rows of `ahead`, each of so many values.
pub fn product(isa: Isa, left: View, right: Right, mut output: Output, ahead: &[(View, usize)]) {
    vectorized!(isa, |simd| tiles(simd, left, right, &mut output, ahead));
}

#[inline(always)]
fn tiles<S: Simd>(simd: S, left: View, right: Right, output: &mut Output, ahead: &[(View, usize)]) {
    let Packed { depth, lanes, panel, .. } = *right.packed;
    let (rows, cols, resident) = (left.rows.len(), right.cols, right.packed.resident_cols());
    assert!(lanes == S::F32_LANES && rows == output.rows.len() && depth > 0);
    let (packed, padded) = (&right.packed.values[..], right.packed.cols.next_multiple_of(lanes));
    let (out, out_len) = (output.values.as_mut_ptr(), output.values.len());
    let calls = rows.div_ceil(TILE) * cols.div_ceil(panel);
    let (ahead_per_call, mut fetched) =
        (ahead.first().map_or(0, |(view, _)| view.rows.len().div_ceil(calls.max(1))), 0);

    let lasts = [left.values.len().checked_sub((depth - 1) * left.step + 1), out_len.checked_sub(cols)];
    let places = Places { left, out, rows: output.rows, first: output.first, stride: output.stride, lasts };
    if rows == 0 {
        return;
    }
    for block in (0..cols).step_by(resident) {
        let block = block..cols.min(block + resident);
        let lines_per_panel = depth.min(1024).div_ceil(16).div_ceil(block.len().div_ceil(panel));
        let mut next = places.of(0);
        for first in (0..rows).step_by(TILE) {
            let (height, (a, c)) =
                (TILE.min(rows - first), std::mem::replace(&mut next, places.of(first + TILE)));
            let mut line = if left.step == 1 { 0 } else { depth };
            for col in block.clone().step_by(panel) {
                let width = panel.min(cols - col);
                for _ in 0..lines_per_panel {
                    if line < depth {
                        next.0.iter().for_each(|a| prefetch(a.wrapping_add(line), 1));
                        line += 16;
                    }
                }
                if left.step == 1 {
                    next.1
                        .iter()
                        .for_each(|c| prefetch(c.wrapping_add(col), S::F32_LANES * S::REGISTER_COUNT / 8));
                }
                for (view, len) in ahead {
                    for i in fetched..view.rows.len().min(fetched + ahead_per_call) {
                        prefetch(view.address(i), *len);
                    }
                }
                fetched += ahead_per_call;

                let vectors = panel.min(padded - right.first - col) / lanes;
                let b = S::as_simd_f32s(&packed[(right.first + col) * depth..][..depth * vectors * lanes]).0;
                let tile = Tile { a, step: left.step, c, height, col, width, start: output.start };
                // SAFETY: the rows of `a` and `c` were checked against their slices in `Places::of`.
                unsafe {
                    match vectors {
                        1 => tile.multiply::<S, 1>(simd, b),
                        3 if S::REGISTER_COUNT >= 32 => tile.multiply::<S, 3>(simd, b),
                        4 if S::REGISTER_COUNT >= 32 => tile.multiply::<S, 4>(simd, b),
                        _ => tile.multiply::<S, 2>(simd, b),
                    }
                }
            }
        }
    }
}

/// Where the rows of a product's left factor and of its output lie.
struct Places<'a> {
    left: View<'a>,
    out: *mut f32,
    rows: RowSet<'a>,
    first: usize,
    stride: usize,
    /// The last place in each at which a whole row can begin.
    lasts: [Option<usize>; 2],
}

impl Places<'_> {
    /// Those of the tile from row `first` on. A short tile repeats its last row, and stores it once.
    #[inline(always)]
    fn of(&self, first: usize) -> ([*const f32; TILE], [*mut f32; TILE]) {
        let (mut a, mut c) = ([self.left.values.as_ptr(); TILE], [self.out; TILE]);
        for r in 0..TILE {
            let i = (first + r).min(self.rows.len() - 1);
            let (from, to) =
                (self.left.rows.get(i) * self.left.stride, (self.rows.get(i) - self.first) * self.stride);
            assert!(Some(from) <= self.lasts[0] && Some(to) <= self.lasts[1]);
            (a[r], c[r]) = (a[r].wrapping_add(from), c[r].wrapping_add(to));
        }
        (a, c)
    }
}

struct Tile<'a> {
    a: [*const f32; TILE],
    step: usize,
    c: [*mut f32; TILE],
    height: usize,
    col: usize,
    width: usize,
    start: Start<'a>,
}

impl Tile<'_> {
    /// # Safety
    /// Each row of `a` must hold `b.len() / N` values `step` apart, and each of `c` `col + width`.
    #[inline(always)]
    unsafe fn multiply<S: Simd, const N: usize>(&self, simd: S, b: &[S::f32s]) {
        let mut sums = [[simd.splat_f32s(0.0); N]; TILE];
        let mut at = 0;
        for b in b.as_chunks::<N>().0 {
            for (sums, a) in sums.iter_mut().zip(self.a) {
                // SAFETY: the caller vouches for the rows of `a`.
                let a = simd.splat_f32s(unsafe { *a.add(at) });
                for v in 0..N {
                    sums[v] = simd.mul_add_e_f32s(a, b[v], sums[v]);
                }
            }
            at += self.step;
        }
        if self.width < N * S::F32_LANES || self.height < TILE {
            // SAFETY: the caller vouches for the rows of `c`.
            return unsafe {
                self.store_ragged(bytemuck::cast_slice({ sums }.as_flattened()), N * S::F32_LANES)
            };
        }
        // SAFETY: the caller vouches for the rows of `c`, and a whole tile is as wide as `N` vectors.
        let place = |r: usize| unsafe { self.c[r].add(self.col).cast::<[S::f32s; N]>() };
        match self.start {
            Start::Zero => {}
            Start::Bias(bias) => {
                let bias = S::as_simd_f32s(&bias[self.col..][..N * S::F32_LANES]).0;
                for sums in &mut sums {
                    for v in 0..N {
                        sums[v] = simd.add_f32s(sums[v], bias[v]);
                    }
                }
            }
            Start::Itself => {
                for (r, sums) in sums.iter_mut().enumerate() {
                    // SAFETY: see `place`.
                    let old = unsafe { place(r).read_unaligned() };
                    for v in 0..N {
                        sums[v] = simd.add_f32s(sums[v], old[v]);
                    }
                }
            }
        }
        for (r, sums) in sums.into_iter().enumerate() {
            // SAFETY: see `place`.
            unsafe { place(r).write_unaligned(sums) };
        }
    }

    /// Stores a tile that is short or narrow. Masked stores are slower than this on AMD processors.
    ///
    /// # Safety
    /// Each row of `c` must hold `col + width` values.
    #[inline(always)]
    unsafe fn store_ragged(&self, sums: &[f32], stride: usize) {
        for (c, sums) in self.c.iter().zip(sums.chunks_exact(stride)).take(self.height) {
            // SAFETY: the caller vouches for the row, and only one is borrowed at a time.
            let c = unsafe { std::slice::from_raw_parts_mut(c.add(self.col), self.width) };
            let (fours, ones) = c.as_chunks_mut::<4>();
            for (at, c) in fours.iter_mut().enumerate() {
                self.store(c, sums, 4 * at);
            }
            for (at, c) in ones.iter_mut().enumerate() {
                self.store(std::array::from_mut(c), sums, 4 * fours.len() + at);
            }
        }
    }

    #[inline(always)]
    fn store<const N: usize>(&self, c: &mut [f32; N], sums: &[f32], at: usize) {
        let start = match self.start {
            Start::Zero => [0.0; N],
            Start::Bias(bias) => {
                *bias[self.col + at..].first_chunk().expect("a bias is as wide as the output")
            }
            Start::Itself => *c,
        };
        let sums = &sums[at..][..N];
        *c = std::array::from_fn(|i| sums[i] + start[i]);
    }
}

/// total (+)= leftᵀ · right, where `left` has `cols` columns and `right` is row-major `[_, right_cols]`.
/// If `total` has a row to spare, that gets the sums of the columns of `right`.
pub fn product_over_rows(
    isa: Isa,
    left: View,
    cols: usize,
    right: &[f32],
    right_cols: usize,
    total: &mut [f32],
    mut fresh: bool,
) {
    const DEPTH: usize = 128;
    // An odd number of cache lines a row, or a column's values would all fall in a few cache sets.
    let stride = ((cols + 1).div_ceil(16) | 1) * 16;
    let (mut copy, mut packed) = (Buffer::new(DEPTH * stride), Packed::empty(isa, DEPTH, right_cols));
    let rows = left.rows.len();
    if fresh && rows == 0 {
        total.fill(0.0);
    }
    for first in (0..rows).step_by(DEPTH) {
        let (end, next_end) = (rows.min(first + DEPTH), rows.min(first + 2 * DEPTH));
        for (i, copy) in (first..end).zip(copy.chunks_exact_mut(stride)) {
            copy[..cols].copy_from_slice(&left.values[left.rows.get(i) * left.stride..][..cols]);
            copy[cols] = 1.0;
        }
        packed.fill(isa, &right[first * right_cols..end * right_cols]);
        let ahead = [
            (View { rows: left.rows.slice(end..next_end), ..left }, cols),
            (View::rows(right, right_cols, RowSet::Run { first: end, len: next_end - end }), right_cols),
        ];
        let transposed =
            View { values: &copy, rows: RowSet::first(total.len() / right_cols), stride: 1, step: stride };
        let start = if std::mem::take(&mut fresh) { Start::Zero } else { Start::Itself };
        product(isa, transposed, packed.all(), Output::all(total, right_cols, start), &ahead);
    }
}
