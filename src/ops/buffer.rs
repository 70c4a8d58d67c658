//! Main-memory buffers that are reused from step to step: fresh pages cost more than the arithmetic.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

/// A cache line, so that no vector load straddles two.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Line([f32; 16]);

thread_local! {
    static FREE: RefCell<Vec<Box<[Line]>>> = const { RefCell::new(Vec::new()) };
}

pub struct Buffer {
    lines: Box<[Line]>,
    len: usize,
}

impl Buffer {
    /// The values are left over from earlier use.
    pub fn new(len: usize) -> Self {
        let need = len.div_ceil(16);
        let lines = FREE.with_borrow_mut(|free| {
            let at = free.partition_point(|lines| lines.len() < need);
            if free.get(at).is_some_and(|lines| lines.len() <= 2 * need + 64) {
                return free.remove(at);
            }
            // One that this request has outgrown would otherwise stay for ever.
            if at > 0 && 2 * free[at - 1].len() > need {
                free.remove(at - 1);
            }
            // Sampled batches vary a little in size. Pages that are never touched cost nothing.
            bytemuck::zeroed_slice_box(need + need / 8)
        });
        Self { lines, len }
    }
}

/// Gives back this thread's unused buffers, between phases whose sizes differ.
pub fn release() {
    FREE.take();
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let lines = std::mem::take(&mut self.lines);
        // While a thread ends its list may be gone, and then the buffer is simply freed.
        let _ = FREE.try_with(|free| {
            let mut free = free.borrow_mut();
            let at = free.partition_point(|other| other.len() < lines.len());
            free.insert(at, lines);
        });
    }
}

impl Deref for Buffer {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        &bytemuck::cast_slice(&self.lines)[..self.len]
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut bytemuck::cast_slice_mut(&mut self.lines)[..self.len]
    }
}
