//! Limits on what is read, far above real use, so that a wrong file is refused before it fills the
//! memory. docs/troubleshooting.md lists them.

/// A config, or a layout's own description.
pub const CONFIG_BYTES: usize = 4 << 20;
/// A row of a text table, and so also a cell.
pub const ROW_BYTES: usize = 16 << 20;
/// The columns of a table, and the numbers in a vector.
pub const COLUMNS: usize = 100_000;
/// Rows are numbered in 32 bits, with one value kept for "none".
pub const ROWS: usize = u32::MAX as usize / 2 - 1;
/// A compressed file may unpack to this much, or else to [`UNPACKED_TIMES`] its own size.
pub const UNPACKED_BYTES: u64 = 256 << 20;
pub const UNPACKED_TIMES: u64 = 300;

/// What a compressed file of this size may unpack to.
pub fn unpacked(packed: u64) -> u64 {
    packed.saturating_mul(UNPACKED_TIMES).max(UNPACKED_BYTES)
}
