//! Lists of row numbers on the card: building them, turning them around, and summing over them.

use std::cell::RefCell;

use super::card::Card;
use super::dense::{Count, Output};
use super::embed::Words;
use super::launch::{Arguments, Record, THREADS, WARP, args, argument, cells};
use super::memory::Buffer;
use crate::error::Result;
use crate::graph::Lists;
use crate::ops::{Handle, Rows};

/// As in `kernels/sums.cuh` and `kernels/order.cu`.
const PIECE: usize = 64;
const SCAN_ROUND: usize = 8 * THREADS;
const SORT_TILE: usize = 512;
const MOST_DIGIT_BITS: u32 = 9;

/// `Rows` of `kernels/common.cuh`. Without `offsets` there is one list, and without `items` item i is i.
#[derive(Clone)]
pub struct RowLists {
    pub offsets: Buffer,
    pub items: Buffer,
    pub lists: Count,
    pub total: Count,
    /// No list is longer.
    pub longest: usize,
}

argument! {
    RowLists: |rows, packed| packed.record(args![rows.offsets, rows.items, rows.lists, rows.total]);
}

/// What is known of the order of some rows. The more, the cheaper it is to sum gradients into them.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Order {
    Any,
    /// Each list is strictly ascending.
    Ascending,
    /// So are all of them together.
    Distinct,
}

/// What a [`Rows`] holds. It keeps what backward passes derive from it, as a batch may serve many steps.
pub struct Picked {
    pub rows: RowLists,
    pub order: Order,
    inverse: RefCell<Option<RowLists>>,
    pub words: RefCell<Option<Words>>,
}

impl RowLists {
    pub fn one(items: Buffer, total: &Count) -> Self {
        Self {
            offsets: Buffer::default(),
            items,
            lists: Count::exact(1),
            total: total.clone(),
            longest: total.bound,
        }
    }

    pub fn every(total: &Count) -> Self {
        Self::one(Buffer::default(), total)
    }

    /// The same lists, of their own positions.
    pub fn positions(&self) -> Self {
        Self { items: Buffer::default(), ..self.clone() }
    }

    /// Whether a thread per list could hold up a launch.
    pub fn has_hubs(&self) -> bool {
        self.longest.min(self.total.bound) > 3 * PIECE
    }

    pub fn pieces(&self) -> usize {
        self.total.bound.div_ceil(PIECE)
    }

    pub fn into_rows(self, order: Order) -> Rows {
        Rows(Handle::new(Picked {
            rows: self,
            order,
            inverse: RefCell::default(),
            words: RefCell::default(),
        }))
    }
}

impl Order {
    pub fn of(lists: &Lists) -> Self {
        let ascends = |list: &[u32]| list.is_sorted_by(|a, b| a < b);
        match () {
            _ if ascends(&lists.items) => Self::Distinct,
            _ if lists.iter().all(ascends) => Self::Ascending,
            _ => Self::Any,
        }
    }
}

impl Rows {
    pub(super) fn on_card(&self) -> &Picked {
        self.0.get()
    }
}

impl Card {
    pub fn send_lists(&self, lists: &Lists) -> Result<RowLists> {
        let [offsets, items] = self.send_all([&lists.offsets, &lists.items])?;
        let longest = lists.iter().map(<[u32]>::len).max().unwrap_or(0);
        Ok(RowLists {
            offsets,
            items,
            lists: Count::exact(lists.count()),
            total: Count::exact(lists.items.len()),
            longest,
        })
    }

    /// Writes `count + 1` running totals of the numbers, or of their set bits. `out` may be `numbers`.
    pub fn running_totals(&self, numbers: &Buffer, count: &Count, as_bits: bool, out: &Buffer) -> Result<()> {
        let places = count.bound + 1;
        // A few rounds of one block are quicker than a second launch.
        let share = if places <= 4 * SCAN_ROUND { places } else { places.div_ceil(1024) };
        let share = share.next_multiple_of(SCAN_ROUND);
        let blocks = places.div_ceil(share);
        let (numbers, sums) =
            (Record(args![*numbers, *count, share, as_bits]), self.allocate_if(blocks > 1, blocks)?);
        self.launch_grid("sum_shares", [blocks - 1, 1], args![numbers, sums])?;
        self.launch_grid("running_totals", [blocks, 1], args![numbers, sums, *out])
    }

    /// For each number below `lists`, the positions at which `keys` holds it, in ascending order.
    pub fn invert(&self, keys: &Buffer, total: &Count, lists: &Count) -> Result<RowLists> {
        let bits = lists.bound.max(2).next_power_of_two().ilog2();
        let digit_bits = bits.div_ceil(bits.div_ceil(MOST_DIGIT_BITS));
        let (digits, tiles) = (1usize << digit_bits, total.bound.div_ceil(SORT_TILE));
        let counts = self.allocate(digits * tiles + 1)?;
        let (mut keys, mut items) = (keys.clone(), Buffer::default());
        for shift in (0..bits).step_by(digit_bits as usize) {
            let sorted = (self.allocate(total.bound)?, self.allocate(total.bound)?);
            let pass = Record(args![keys, *total, counts, shift, digits, tiles]);
            self.launch("count_digits", tiles * WARP, args![pass])?;
            self.running_totals(&counts, &Count::exact(digits * tiles), false, &counts)?;
            self.launch("move_by_digit", tiles * WARP, args![pass, items, sorted.0, sorted.1])?;
            (keys, items) = sorted;
        }
        let offsets = self.allocate(lists.bound + 1)?;
        self.launch("find_offsets", lists.bound + 1, args![keys, *total, *lists, offsets])?;
        Ok(RowLists { offsets, items, lists: lists.clone(), total: total.clone(), longest: total.bound })
    }

    /// For each of a tensor's `rows`, where `picked` names it.
    pub fn inverse(&self, picked: &Picked, rows: &Count) -> Result<RowLists> {
        let mut kept = picked.inverse.borrow_mut();
        // It is made for the bound, so that it serves any tensor with no more rows than that.
        let inverse = match kept.take().filter(|kept| kept.lists.bound >= rows.bound) {
            Some(inverse) => inverse,
            None => self.invert(&picked.rows.items, &picked.rows.total, &Count::exact(rows.bound))?,
        };
        Ok(RowLists { lists: rows.clone(), ..kept.insert(inverse).clone() })
    }

    /// Launches a kernel that is built on `sum_lists` and takes its `Hubs` last.
    pub fn sum_lists(
        &self,
        kernel: &str,
        lists: &RowLists,
        [width, run]: [usize; 2],
        arguments: Arguments,
    ) -> Result<()> {
        let partials = self.allocate_if(lists.has_hubs(), lists.pieces() * width)?;
        if lists.has_hubs() {
            self.launch(
                kernel,
                cells(lists.pieces(), width, run),
                args![arguments, Record(args![partials, true])],
            )?;
        }
        self.launch(
            kernel,
            cells(lists.lists.bound, width, run),
            args![arguments, Record(args![partials, false])],
        )
    }

    /// Launches a kernel that is built on `sum_slices` and takes its `Slices` last.
    pub fn sum_slices(
        &self,
        kernel: &str,
        lists: &RowLists,
        [width, run]: [usize; 2],
        arguments: Arguments,
    ) -> Result<Slices> {
        // Enough threads to fill a large card, with at least 32 rows each.
        let count = lists.total.bound.div_ceil(32).clamp(1, ((1 << 18) / width.max(64)).max(64));
        let slices = self.slices(lists, count, width)?;
        self.launch(kernel, cells(slices.parts(), width, run), args![arguments, slices])?;
        Ok(slices)
    }

    pub fn slices(&self, lists: &RowLists, count: usize, width: usize) -> Result<Slices> {
        let mut slices = Slices { partials: Buffer::default(), count, lists: lists.clone(), width };
        slices.partials = self.allocate(slices.parts() * width)?;
        Ok(slices)
    }

    /// Sums each list's partial rows.
    pub fn fold(&self, slices: &Slices, out: &Output) -> Result<()> {
        self.fold_two(slices, slices.width, [out, &Output::default()])
    }

    /// The same, where a row's first `split` columns go to one output and the rest to another.
    pub fn fold_two(&self, slices: &Slices, split: usize, [first, second]: [&Output; 2]) -> Result<()> {
        let Slices { lists, width, count, .. } = slices;
        let cells = cells(lists.lists.bound, *width, split | width);
        let team = 1 << (count / 4).min((1 << 18) / cells.max(1)).clamp(1, THREADS).ilog2();
        self.launch("fold", cells * team, args![*lists, *slices, split, *width, *first, *second, team])
    }
}

/// Partial sums of `width` columns, a row for each part of `lists` cut into `count` slices.
pub struct Slices {
    pub partials: Buffer,
    pub count: usize,
    pub lists: RowLists,
    pub width: usize,
}

argument! {
    Slices: |slices, packed| packed.record(args![slices.partials, slices.count]);
}

impl Slices {
    /// Rows that are partial sums already, all of one list.
    pub fn of_rows(partials: Buffer, count: usize, width: usize) -> Self {
        Self { partials, count: count.max(1), lists: RowLists::every(&Count::exact(count)), width }
    }

    pub fn parts(&self) -> usize {
        if self.lists.lists.bound == 0 { 0 } else { self.count + self.lists.lists.bound - 1 }
    }
}
