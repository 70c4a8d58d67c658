//! Some rows of a table, with the chosen columns as text.

use std::path::PathBuf;

use super::blocks::{Block, line_ends};
use crate::error::Error;

#[derive(Default)]
pub struct Rows {
    pub(super) path: PathBuf,
    pub(super) text: String,
    /// Row-major stretches of `text`.
    pub(super) cells: Vec<(u32, u32)>,
    pub(super) width: usize,
    /// Each row's offset in `block`, or without one, its number in the file from 0.
    pub(super) origins: Vec<u64>,
    pub(super) block: Option<Block>,
    /// The columns that hold lists of numbers. Their cells are stretches of `numbers`.
    pub(super) numeric: Vec<usize>,
    pub(super) numbers: Vec<f32>,
}

impl Rows {
    pub fn len(&self) -> usize {
        self.origins.len()
    }

    pub fn is_empty(&self) -> bool {
        self.origins.is_empty()
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// Without the spaces around it. A list of numbers has no text.
    #[inline]
    pub fn cell(&self, row: usize, column: usize) -> &str {
        if self.numeric.contains(&column) {
            return "";
        }
        let (start, end) = self.cells[row * self.width + column];
        let cell = &self.text[start as usize..end as usize];
        // ASCII spaces are gone already.
        if matches!(cell.as_bytes(), [(0x80..), ..] | [.., (0x80..)]) { cell.trim() } else { cell }
    }

    pub fn column(&self, column: usize) -> impl ExactSizeIterator<Item = &str> + Clone {
        (0..self.len()).map(move |row| self.cell(row, column))
    }

    /// The cell's numbers, if the file stores it as a list of them.
    pub fn numbers(&self, row: usize, column: usize) -> Option<&[f32]> {
        let (start, end) = self.cells[row * self.width + column];
        self.numeric.contains(&column).then(|| &self.numbers[start as usize..end as usize])
    }

    /// The row's line, or its number from 1 in a file that has no lines.
    pub fn line(&self, row: usize) -> u64 {
        let origin = self.origins[row];
        self.block.as_ref().map_or(origin + 1, |block| block.line_at(origin as usize))
    }

    /// Every row's [`Rows::line`], in one pass.
    pub fn lines(&self) -> Vec<u64> {
        let Some(block) = &self.block else { return (0..self.len()).map(|row| self.line(row)).collect() };
        let next = |(at, line): &mut (usize, u64), &origin: &u64| {
            *line += line_ends(&block.bytes[std::mem::replace(at, origin as usize)..origin as usize]);
            Some(*line)
        };
        self.origins.iter().scan((0, block.first_line), next).collect()
    }

    /// Places `error` at a row.
    pub fn at(&self, row: usize, error: Error) -> Error {
        error.at(&self.path, self.line(row))
    }

    pub fn retain(&mut self, keep: &[bool]) {
        let mut flags = keep.iter().flat_map(|keep| std::iter::repeat_n(keep, self.width));
        self.cells.retain(|_| flags.next() == Some(&true));
        let mut flags = keep.iter();
        self.origins.retain(|_| flags.next() == Some(&true));
    }
}
