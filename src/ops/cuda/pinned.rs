//! Page-locked main memory, through which every copy to and from the card goes.

use std::ffi::c_void;

use cudarc::driver::sys::{self, CUevent_flags};
use cudarc::driver::{DriverError, result};

use super::card::{Card, Event};
use crate::error::Result;

pub struct Pinned {
    pub start: *mut c_void,
    bytes: usize,
}

impl Pinned {
    pub fn new(bytes: usize) -> Result<Self, DriverError> {
        // SAFETY: the driver's fresh pages are only ever handed out as bytes.
        Ok(Self { start: unsafe { result::malloc_host(bytes, sys::CU_MEMHOSTALLOC_DEVICEMAP) }?, bytes })
    }

    pub fn part(&mut self, from: usize, bytes: usize) -> &mut [u8] {
        assert!(from + bytes <= self.bytes);
        // SAFETY: the range is inside the allocation, as asserted.
        unsafe { std::slice::from_raw_parts_mut(self.start.cast::<u8>().add(from), bytes) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: its owners wait for the stream first.
        _ = unsafe { result::free_host(self.start) };
    }
}

/// A ring of page-locked memory, from which the card copies while the host runs ahead.
#[derive(Default)]
pub struct Staging {
    /// Each part, and the end of the last copy that used it.
    parts: Vec<(Pinned, Event)>,
    current: usize,
    used: usize,
}

impl Staging {
    /// The host waits only when it is three parts of uploads ahead of the card.
    const PARTS: usize = 4;
    const PART_BYTES: usize = 4 << 20;

    pub fn new() -> Result<Self, DriverError> {
        let part =
            |_| Ok((Pinned::new(Self::PART_BYTES)?, Event::new(CUevent_flags::CU_EVENT_DISABLE_TIMING)?));
        Ok(Self {
            parts: (0..Self::PARTS).map(part).collect::<Result<_, DriverError>>()?,
            current: 0,
            used: 0,
        })
    }

    /// Up to `bytes` that no pending copy uses.
    pub fn reserve(&mut self, card: &Card, bytes: usize) -> Result<&mut [u8]> {
        if self.used == Self::PART_BYTES {
            self.parts[self.current].1.record(card)?;
            (self.current, self.used) = ((self.current + 1) % Self::PARTS, 0);
            self.parts[self.current].1.wait()?;
        }
        let (from, bytes) = (self.used, bytes.min(Self::PART_BYTES - self.used));
        self.used += bytes.next_multiple_of(256);
        Ok(self.parts[self.current].0.part(from, bytes))
    }
}
