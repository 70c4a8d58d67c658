//! The linear map of sparse rows.

use std::cell::RefCell;
use std::sync::Arc;

use super::bounds::Sizes;
use super::card::Card;
use super::dense::{Count, Dense};
use super::launch::{args, argument};
use super::lists::RowLists;
use super::memory::Buffer;
use crate::data::SparseRows;
use crate::error::Result;
use crate::ops::{Bags, Handle, Rows, Tape, Tensor};
use crate::random::Dropout;

/// What a [`Bags`] holds.
struct Table {
    offsets: Buffer,
    columns: Buffer,
    values: Buffer,
    rows: usize,
    sizes: Sizes,
    /// The words of all the bags, once a backward pass has needed them.
    words: RefCell<Option<Words>>,
}

argument! {
    Table: |table, packed| packed.record(args![table.offsets, table.columns, table.values]);
}

/// The entries of some of a table's bags, by column.
#[derive(Clone)]
pub struct Words {
    /// Tells which table they came from.
    table: Buffer,
    words: Buffer,
    by_column: RowLists,
}

impl Card {
    pub fn bags(&self, rows: &Arc<SparseRows>) -> Result<Bags> {
        let (columns, values) = match self.has_room_for(8 * rows.values.len())? {
            true => (self.send(&rows.columns)?, self.send(&rows.values)?),
            false => (self.map(&rows.columns, rows.clone())?, self.map(&rows.values, rows.clone())?),
        };
        Ok(Bags(Handle::new(Table {
            offsets: self.send(&rows.offsets)?,
            columns,
            values,
            rows: rows.offsets.len().saturating_sub(1),
            sizes: Sizes::between(rows.offsets.iter().copied()),
            words: RefCell::default(),
        })))
    }

    pub fn embed(
        &self,
        tape: &mut Tape,
        bags: &Bags,
        picked: Option<&Rows>,
        [weight, bias]: [Dense; 2],
        dropout: Dropout,
    ) -> Result<Tensor> {
        let (table, width) = (bags.0.get::<Table>(), weight.shape.cols);
        let rows = match picked.map(Rows::on_card) {
            Some(picked) => RowLists::one(picked.rows.items.clone(), &picked.rows.total),
            None => RowLists::every(&Count::exact(table.rows)),
        };
        let y = self.dense(&rows.total, width)?;
        self.launch("embed", y.shape.cells(), args![*table, rows, weight, bias, width, dropout, y])?;

        let (card, bags, picked, weight, bias) =
            (self.clone(), bags.clone(), picked.cloned(), weight.shape, bias.shape);
        Ok(tape.record(y.tensor(), &[weight.var, bias.var], move |dy, gradients| {
            let (dy, table) = (Dense::from(dy), bags.0.get::<Table>());
            if let Some(dbias) = card.gradient(gradients, &bias)? {
                card.fold(
                    &card.sum_slices("column_sums", &rows, [width; 2], args![dy, rows, width])?,
                    &dbias,
                )?;
            }
            let Some(dweight) = card.gradient(gradients, &weight)? else { return Ok(()) };
            let mut kept =
                picked.as_ref().map_or(&table.words, |picked| &picked.on_card().words).borrow_mut();
            let found = match kept.take().filter(|kept| kept.table.address() == table.offsets.address()) {
                Some(found) => found,
                None => card.list_words(table, &rows, &weight.rows)?,
            };
            let Words { words, by_column, .. } = kept.insert(found);
            card.sum_lists(
                "embed_backward",
                by_column,
                [width; 2],
                args![dy, *by_column, *words, width, dropout, dweight],
            )
        }))
    }

    fn list_words(&self, table: &Table, rows: &RowLists, columns: &Count) -> Result<Words> {
        let offsets = self.allocate(rows.total.bound + 1)?;
        self.launch("bag_sizes", rows.total.bound, args![*table, *rows, offsets])?;
        self.running_totals(&offsets, &rows.total, false, &offsets)?;
        let total = Count { at: self.allocate(1)?, bound: table.sizes.largest(rows.total.bound, usize::MAX) };
        let (keys, words) = (self.allocate(total.bound)?, self.allocate(3 * total.bound)?);
        self.launch("list_words", total.bound.max(1), args![*table, *rows, offsets, keys, words, total.at])?;
        let by_column = RowLists { longest: rows.total.bound, ..self.invert(&keys, &total, columns)? };
        Ok(Words { table: table.offsets.clone(), words, by_column })
    }
}
