//! Operations that pick, score and pool rows, on `kernels/rows.cu`.

use super::card::Card;
use super::dense::{Count, Dense, Shape};
use super::launch::{args, cells, team};
use super::lists::{Order, RowLists};
use super::memory::Buffer;
use crate::config::Pool;
use crate::error::Result;
use crate::ops::{Gradients, Rows, Tape, Tensor};

/// The rows of a gradient that one block of `collect` owns.
const COLLECTED: usize = 32;

impl Card {
    pub fn gather(&self, tape: &mut Tape, x: Dense, rows: &Rows) -> Result<Tensor> {
        let (lists, input) = (&rows.on_card().rows, x.shape.clone());
        let y = self.dense(&lists.total, input.cols)?;
        self.launch("gather", y.shape.cells(), args![x, *lists, input.cols, y])?;
        let (card, rows) = (self.clone(), rows.clone());
        Ok(tape.record(y.tensor(), &[input.var], move |dy, gradients| {
            let (dy, picked, width) = (Dense::from(dy), rows.on_card(), input.cols);
            if picked.order == Order::Distinct {
                let all = RowLists::one(picked.rows.items.clone(), &picked.rows.total);
                return card.collect(gradients, &input, &dy.values, &all, None);
            }
            let Some(dx) = card.gradient(gradients, &input)? else { return Ok(()) };
            let inverse = card.inverse(picked, &input.rows)?;
            card.sum_lists("gather_backward", &inverse, [width; 2], args![dy, inverse, width, dx])
        }))
    }

    /// Adds dy[i] to the gradient of row rows_i of `input`, for strictly ascending lists. With
    /// `(vectors, run)` it undoes [`Card::scale`] on the way.
    pub fn collect(
        &self,
        gradients: &mut Gradients,
        input: &Shape,
        dy: &Buffer,
        rows: &RowLists,
        scaled: Option<(&Buffer, usize)>,
    ) -> Result<()> {
        let Some(dx) = self.gradient(gradients, input)? else { return Ok(()) };
        let (vectors, run) = scaled.map_or((Buffer::default(), 1), |(vectors, run)| (vectors.clone(), run));
        let blocks = input.rows.bound.div_ceil(COLLECTED);
        self.launch_grid("collect", [blocks, 1], args![*dy, *rows, vectors, input.cols, run, input.rows, dx])
    }

    pub fn concat(&self, tape: &mut Tape, parts: Vec<Dense>) -> Result<Tensor> {
        let (ends, width) = (self.allocate(parts.len())?, parts[0].shape.cols);
        let inputs: Vec<_> = parts.iter().map(|part| part.shape.clone()).collect();
        let mut rows = Count::exact(inputs.iter().map(|input| input.rows.bound).sum());
        if !inputs.iter().all(|input| input.rows.is_exact()) {
            rows.at = ends.skip(parts.len() - 1);
        }
        let y = self.dense(&rows, width)?;
        for (index, part) in parts.into_iter().enumerate() {
            // Even an empty part notes where it ends.
            let threads = part.shape.cells().max(1);
            self.launch(
                "concat",
                threads,
                args![y, ends, index, part.shape.rows, width, part.output(), false],
            )?;
        }
        let (card, vars) = (self.clone(), inputs.iter().map(|input| input.var).collect::<Vec<_>>());
        Ok(tape.record(y.tensor(), &vars, move |dy, gradients| {
            let dy = Dense::from(dy);
            for (index, input) in inputs.iter().enumerate() {
                if let Some(dx) = card.gradient(gradients, input)? {
                    card.launch(
                        "concat",
                        input.cells(),
                        args![dy, ends, index, input.rows, width, dx, true],
                    )?;
                }
            }
            Ok(())
        }))
    }

    pub fn scale(&self, x: &Dense, rows: &RowLists, vectors: &Dense, cols: usize) -> Result<Dense> {
        let (width, y) = (x.shape.cols, self.dense(&rows.total, cols)?);
        let run = width / cols;
        let threads = if run == 1 { y.shape.cells() } else { y.shape.words() * team(run) };
        self.launch("scale", threads, args![*x, *rows, *vectors, width, run, team(run), y])?;
        Ok(y)
    }

    pub fn scale_backward(
        &self,
        gradients: &mut Gradients,
        [x, vectors]: [&Dense; 2],
        rows: &RowLists,
        dy: &Dense,
    ) -> Result<()> {
        let (width, run) = (x.shape.cols, x.shape.cols / dy.shape.cols);
        if let Some(dvectors) = self.gradient(gradients, &vectors.shape)? {
            let columns = [width, if run == 1 { width } else { run }];
            self.fold(
                &self.sum_slices("scale_backward", rows, columns, args![*x, *rows, *dy, width, run])?,
                &dvectors,
            )?;
        }
        self.collect(gradients, &x.shape, &dy.values, rows, Some((&vectors.values, run)))
    }

    pub fn dot(&self, tape: &mut Tape, queries: Dense, x: Dense, rows: &Rows, each: usize) -> Result<Tensor> {
        let (lists, width) = (&rows.on_card().rows, x.shape.cols);
        let y = self.dense(&queries.shape.rows, each)?;
        self.launch(
            "dot",
            lists.total.bound * team(width),
            args![queries, x, *lists, each, width, team(width), y],
        )?;
        let (card, rows) = (self.clone(), rows.clone());
        Ok(tape.record(y.tensor(), &[queries.shape.var, x.shape.var], move |dy, gradients| {
            let (dy, picked) = (Dense::from(dy), rows.on_card());
            if let Some(dqueries) = card.gradient(gradients, &queries.shape)? {
                let arguments = args![dy, x, picked.rows, queries.shape.rows, each, width, dqueries];
                card.launch("dot_queries_backward", queries.shape.cells(), arguments)?;
            }
            let Some(dx) = card.gradient(gradients, &x.shape)? else { return Ok(()) };
            let inverse = card.inverse(picked, &x.shape.rows)?;
            card.sum_lists(
                "dot_rows_backward",
                &inverse,
                [width; 2],
                args![dy, queries, inverse, each, width, dx],
            )
        }))
    }

    pub fn pool(&self, tape: &mut Tape, x: Dense, rows: RowLists, pool: Pool) -> Result<Tensor> {
        let kind: u32 = match pool {
            Pool::Mean => 0,
            Pool::Sum => 1,
            Pool::Max => 2,
        };
        let (input, width) = (x.shape.clone(), x.shape.cols);
        let y = self.dense(&rows.lists, width)?;
        self.sum_lists("pool", &rows, [width; 2], args![x, rows, width, kind, y])?;
        let winners = self.allocate_if(pool == Pool::Max && input.var.needs_gradient(), y.shape.words())?;
        if !winners.is_null() {
            self.sum_lists("pool_winners", &rows, [width; 2], args![x, rows, width, y, winners])?;
        }
        let card = self.clone();
        Ok(tape.record(y.tensor(), &[input.var], move |dy, gradients| {
            let Some(dx) = card.sparse_gradient(gradients, &input)? else { return Ok(()) };
            let threads = cells(rows.total.bound, width, width);
            card.launch("pool_backward", threads, args![Dense::from(dy), rows, width, kind, winners, dx])
        }))
    }
}
