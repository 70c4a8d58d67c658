//! Everything that launches the matrix product of `kernels/matmul.cu`.

use super::card::Card;
use super::dense::{Dense, Output};
use super::launch::{Record, args};
use super::lists::{Order, RowLists, Slices};
use super::memory::Buffer;
use crate::error::Result;
use crate::ops::{Rows, Tape, Tensor};

pub const TILE: usize = 128;
const STEP: usize = 16;
/// Blocks that keep a large card busy. It is a constant so that sums are cut alike on every card.
const BUSY_BLOCKS: usize = 256;

/// For `i` in list `g`: out[i] = x[rows_i] · weight[g], or with a turned kernel out[rows_i] = x[i] · weight[g]ᵀ.
pub struct Product<'a> {
    pub kernel: &'a str,
    pub x: &'a Buffer,
    pub weight: &'a Buffer,
    pub rows: &'a RowLists,
    pub depth: usize,
    pub cols: usize,
}

/// What only some products have.
#[derive(Default)]
pub struct Extras {
    bias: Buffer,
    /// Cuts the depth into shares of this size, each with an `out` of its own.
    depth_share: Option<usize>,
}

impl Product<'_> {
    fn tiles(&self) -> usize {
        let RowLists { total, lists, .. } = self.rows;
        if total.bound == 0 {
            0
        } else {
            (total.bound.div_ceil(TILE) + lists.bound - 1) * self.cols.div_ceil(TILE)
        }
    }

    pub fn run(&self, card: &Card, out: &Output, extras: Extras) -> Result<()> {
        let Self { x, weight, rows, depth, cols, .. } = *self;
        let share = extras.depth_share.unwrap_or(depth).max(1);
        let product = Record(args![*x, *weight, extras.bias, *rows, *out, depth, cols, share]);
        card.launch_grid(self.kernel, [self.tiles(), depth.div_ceil(share).max(1)], args![product])
    }

    /// For one list of few rows and a great depth, which as one sum would leave most of the card idle.
    fn run_deep(&self, card: &Card, out: &Output) -> Result<()> {
        let share =
            self.depth.div_ceil((BUSY_BLOCKS / self.tiles().max(1)).max(1)).next_multiple_of(STEP).max(256);
        let (shares, words) = (self.depth.div_ceil(share), self.rows.total.bound * self.cols);
        if shares <= 1 || !self.rows.total.is_exact() {
            return self.run(card, out, Extras::default());
        }
        let partials = Output { values: card.allocate(shares * words)?, adds: false };
        self.run(card, &partials, Extras { depth_share: Some(share), ..Extras::default() })?;
        card.fold(&Slices::of_rows(partials.values, shares, words), out)
    }
}

impl Card {
    pub fn linear(
        &self,
        tape: &mut Tape,
        x: Dense,
        rows: Option<&Rows>,
        weight: Dense,
        bias: Dense,
    ) -> Result<Tensor> {
        let (rows, order) = match rows.map(Rows::on_card) {
            Some(picked) => (picked.rows.clone(), picked.order),
            None => (RowLists::every(&x.shape.rows), Order::Distinct),
        };
        let (a, b) = (x.shape.cols, weight.shape.cols);
        assert_eq!(weight.shape.rows.bound, rows.lists.bound * a, "a weight per group");
        let y = self.dense(&rows.total, b)?;
        let product = Product {
            kernel: "product",
            x: &x.values,
            weight: &weight.values,
            rows: &rows,
            depth: a,
            cols: b,
        };
        product.run(self, &y.output(), Extras { bias: bias.values, ..Extras::default() })?;

        let (card, bias) = (self.clone(), bias.shape);
        Ok(tape.record(y.tensor(), &[x.shape.var, weight.shape.var, bias.var], move |dy, gradients| {
            let (dy, Dense { values: x, shape: input }) = (Dense::from(dy), x);
            let outputs = [card.gradient(gradients, &weight.shape)?, card.gradient(gradients, &bias)?];
            card.sum_outer_products(&x, &rows, &dy.values, [a, b], outputs)?;
            drop(x);
            if !input.var.needs_gradient() {
                return Ok(());
            }
            let (kernel, weight) = ("product_turned", &weight.values);
            let back = |out: &Output, rows: &RowLists| {
                let product = Product { kernel, x: &dy.values, weight, rows, depth: b, cols: a };
                product.run(&card, out, Extras::default())
            };
            if order == Order::Distinct {
                let dx = match rows.items.is_null() {
                    true => card.gradient(gradients, &input)?,
                    false => card.sparse_gradient(gradients, &input)?,
                };
                return dx.map_or(Ok(()), |dx| back(&dx, &rows));
            }
            // A row may be in several groups, so each gets its own copy first. Where one tile spans
            // the width, a block has read its rows of dy before it writes them.
            let in_place = a == b && a <= TILE;
            let each =
                if in_place { card.dense_over(&dy, &rows.total)? } else { card.dense(&rows.total, a)? };
            back(&each.output(), &rows.positions())?;
            drop(dy);
            card.collect(gradients, &input, &each.values, &rows, None)
        }))
    }

    /// For each list, Σ x[rows_i]ᵀ dy[i] and Σ dy[i], where they are wanted.
    fn sum_outer_products(
        &self,
        x: &Buffer,
        rows: &RowLists,
        dy: &Buffer,
        [a, b]: [usize; 2],
        [products, sums]: [Option<Output>; 2],
    ) -> Result<()> {
        if products.is_none() && sums.is_none() {
            return Ok(());
        }
        let (tiles, with_sums) = (a.div_ceil(TILE).max(1) * b.div_ceil(TILE), sums.is_some());
        let count = rows.total.bound.div_ceil(TILE).min(BUSY_BLOCKS / tiles.max(1)).max(1);
        let slices = self.slices(rows, count, (a + usize::from(with_sums)) * b)?;
        self.launch_grid(
            "product_over_rows",
            [slices.parts() * tiles, 1],
            args![*x, *dy, *rows, slices, a, b, with_sums],
        )?;
        self.fold_two(&slices, a * b, [&products.unwrap_or_default(), &sums.unwrap_or_default()])
    }

    /// queries · xᵀ
    pub fn dot_with_all(&self, tape: &mut Tape, queries: Dense, x: Dense) -> Result<Tensor> {
        let (rows, width, count) = (RowLists::every(&queries.shape.rows), x.shape.cols, x.shape.rows.bound);
        let y = self.dense(&rows.total, count)?;
        Product {
            kernel: "product_turned",
            x: &queries.values,
            weight: &x.values,
            rows: &rows,
            depth: width,
            cols: count,
        }
        .run(self, &y.output(), Extras::default())?;
        let card = self.clone();
        Ok(tape.record(y.tensor(), &[queries.shape.var, x.shape.var], move |dy, gradients| {
            let dy = Dense::from(dy).values;
            if let Some(dqueries) = card.gradient(gradients, &queries.shape)? {
                Product {
                    kernel: "product",
                    x: &dy,
                    weight: &x.values,
                    rows: &rows,
                    depth: count,
                    cols: width,
                }
                .run_deep(&card, &dqueries)?;
            }
            let dx = card.gradient(gradients, &x.shape)?;
            card.sum_outer_products(&dy, &rows, &queries.values, [count, width], [dx, None])
        }))
    }
}
