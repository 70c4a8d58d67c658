//! Memory that kernels can read, and the copies to and from it. Sizes are in words of four bytes.

use std::any::Any;
use std::cell::RefCell;
use std::ffi::c_void;
use std::rc::Rc;

use bytemuck::Pod;
use cudarc::driver::result;
use cudarc::driver::sys::{self, CUresult};

use super::card::{Card, State};
use super::pinned::Pinned;
use super::survey::{USE_CPU, explain};
use crate::error::{Error, Result};

/// An address that keeps its allocation alive. Cloning shares it, and the default is null.
#[derive(Clone, Default)]
pub struct Buffer {
    address: u64,
    owner: Option<Rc<Allocation>>,
}

struct Allocation {
    // Dropped in this order, so that the context outlives the memory.
    place: Place,
    card: Card,
}

enum Place {
    Card {
        address: u64,
        bytes: usize,
    },
    /// The owner's own memory, page-locked where it lies.
    Locked {
        start: *mut c_void,
        _owner: Box<dyn Any>,
    },
    Copied {
        _pinned: Pinned,
    },
}

impl Buffer {
    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn is_null(&self) -> bool {
        self.owner.is_none()
    }

    pub fn skip(&self, words: usize) -> Self {
        Self { address: self.address + 4 * words as u64, owner: self.owner.clone() }
    }

    /// Whether writing over it would go unseen.
    pub fn is_sole_owner(&self) -> bool {
        let sole = |owner: &Rc<Allocation>| {
            Rc::strong_count(owner) == 1 && matches!(owner.place, Place::Card { .. })
        };
        self.owner.as_ref().is_some_and(sole)
    }
}

impl Card {
    /// Its contents are left over from earlier use.
    pub fn allocate(&self, words: usize) -> Result<Buffer> {
        let mut bytes = 4 * words.max(1);
        let spare = self.spares.class(bytes).and_then(|(size, spares)| {
            bytes = size;
            spares.borrow_mut().pop()
        });
        let address = spare.map_or_else(|| self.ask_driver(bytes), Ok)?;
        self.bytes.set(self.bytes.get() + bytes);
        self.peak_bytes.set(self.peak_bytes.get().max(self.bytes.get()));
        Ok(self.own(address, Place::Card { address, bytes }))
    }

    fn ask_driver(&self, bytes: usize) -> Result<u64> {
        // SAFETY: the stream is alive, and kernels write the memory before anything reads it.
        let address = unsafe {
            if self.has_pool { result::malloc_async(self.stream, bytes) } else { result::malloc_sync(bytes) }
        };
        address.map_err(|error| match error.0 {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => self.full(bytes),
            _ => explain(error),
        })
    }

    /// Null unless it is `wanted`.
    pub fn allocate_if(&self, wanted: bool, words: usize) -> Result<Buffer> {
        if wanted { self.allocate(words) } else { Ok(Buffer::default()) }
    }

    pub fn zeroed(&self, words: usize) -> Result<Buffer> {
        let buffer = self.allocate(words)?;
        self.clear(&buffer, words)?;
        Ok(buffer)
    }

    pub fn clear(&self, buffer: &Buffer, words: usize) -> Result<()> {
        if words == 0 {
            return Ok(());
        }
        // SAFETY: callers pass the size that they allocated.
        unsafe { result::memset_d8_async(buffer.address, 0, 4 * words, self.stream) }.map_err(explain)
    }

    fn own(&self, address: u64, place: Place) -> Buffer {
        Buffer { address, owner: Some(Rc::new(Allocation { card: self.clone(), place })) }
    }

    fn full(&self, wanted: usize) -> Error {
        let megabytes = |bytes: usize| format!("{:.1} MB", bytes as f64 / f64::from(1 << 20));
        Error::failure(format!(
            "the {} is full: gnn holds {} of its {} and needs {} more",
            self.info.name,
            megabytes(self.bytes.get()),
            megabytes(self.info.bytes),
            megabytes(wanted),
        ))
        .hint(format!(
            "lower `train.batch_size`, `train.fanout` or `model.hidden`, stop what else `nvidia-smi` shows on the card, {USE_CPU}"
        ))
    }

    pub fn send<T: Pod>(&self, values: &[T]) -> Result<Buffer> {
        let mut bytes: &[u8] = bytemuck::cast_slice(values);
        let buffer = self.allocate(bytes.len() / 4)?;
        let (mut staging, mut to) = (self.staging.borrow_mut(), buffer.address);
        while !bytes.is_empty() {
            let room = staging.reserve(self, bytes.len())?;
            room.copy_from_slice(bytes.split_off(..room.len()).expect("the room is no larger than asked"));
            // SAFETY: the buffer was sized for these bytes, and `reserve` keeps `room` until the copy is done.
            unsafe { result::memcpy_htod_async(to, room, self.stream) }.map_err(explain)?;
            to += room.len() as u64;
        }
        Ok(buffer)
    }

    /// Several arrays in one copy, as each copy costs microseconds. They are aligned to a word only.
    pub fn send_all<const N: usize>(&self, arrays: [&[u32]; N]) -> Result<[Buffer; N]> {
        let (all, mut end) = (self.send(&arrays.concat())?, 0);
        Ok(arrays.map(|array| {
            end += array.len();
            all.skip(end - array.len())
        }))
    }

    /// Waits for the card.
    pub fn fetch<T: Pod>(&self, buffer: &Buffer, count: usize) -> Result<Vec<T>> {
        let mut values = bytemuck::zeroed_vec(count);
        let mut bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut values);
        let (mut staging, mut from) = (self.staging.borrow_mut(), buffer.address);
        while !bytes.is_empty() {
            let room = staging.reserve(self, bytes.len())?;
            // SAFETY: callers ask for no more than they allocated, and `room` is read only after the wait.
            unsafe { result::memcpy_dtoh_async(room, from, self.stream) }.map_err(explain)?;
            self.wait()?;
            bytes
                .split_off_mut(..room.len())
                .expect("the room is no larger than asked")
                .copy_from_slice(room);
            from += room.len() as u64;
        }
        Ok(values)
    }

    /// Whether constants of this size may live on the card and leave it enough for training.
    pub fn has_room_for(&self, bytes: usize) -> Result<bool> {
        let fits = bytes <= result::mem_get_info().map_err(explain)?.0 / 2;
        if !fits {
            let megabytes = bytes.div_ceil(1 << 20);
            tracing::info!(
                "{megabytes} MB of features stay in main memory, and stream to the card as needed"
            );
        }
        Ok(fits)
    }

    /// Lets kernels read main memory over the bus, so that a batch moves only the rows it uses and the
    /// host need not know which. `values` must stay where they are for as long as `owner` lives.
    pub fn map<T: Pod>(&self, values: &[T], owner: impl Any) -> Result<Buffer> {
        let bytes: &[u8] = bytemuck::cast_slice(values);
        let start = bytes.as_ptr().cast_mut().cast::<c_void>();
        // SAFETY: `owner` keeps the range alive until it is unregistered, and kernels only read it.
        let lock = |flags| unsafe { sys::cuMemHostRegister_v2(start, bytes.len(), flags) }.result().is_ok();
        let mapped = sys::CU_MEMHOSTREGISTER_DEVICEMAP;
        // Kernels load 16 bytes at a time. A mapped file locks only as read-only, which not every card allows.
        let locked = start.addr().is_multiple_of(16)
            && (lock(mapped) || lock(mapped | sys::CU_MEMHOSTREGISTER_READ_ONLY));
        let (start, place) = if locked {
            (start, Place::Locked { start, _owner: Box::new(owner) })
        } else {
            let mut pinned = Pinned::new(bytes.len().max(1)).map_err(|error| {
                Error::failure(format!(
                    "the features fit neither the card nor page-locked memory ({:?})",
                    error.0
                ))
                .hint(format!("use fewer features or a machine with more memory, {USE_CPU}"))
            })?;
            pinned.part(0, bytes.len()).copy_from_slice(bytes);
            (pinned.start, Place::Copied { _pinned: pinned })
        };
        let mut buffer = self.own(0, place);
        // SAFETY: `start` was just locked with DEVICEMAP.
        unsafe { sys::cuMemHostGetDevicePointer_v2(&mut buffer.address, start, 0) }
            .result()
            .map_err(explain)?;
        Ok(buffer)
    }
}

impl State {
    /// A failure here shows again at the next call.
    pub fn free(&self, address: u64) {
        // SAFETY: nothing owns the address any more, and earlier launches finish first.
        unsafe {
            if self.has_pool {
                _ = result::free_async(address, self.stream);
            } else {
                _ = self.wait();
                _ = result::free_sync(address);
            }
        }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let card = &self.card;
        match self.place {
            Place::Card { address, bytes } => {
                card.bytes.set(card.bytes.get() - bytes);
                match card.spares.class(bytes) {
                    Some((_, spares)) => spares.borrow_mut().push(address),
                    None => card.free(address),
                }
            }
            Place::Locked { start, .. } => {
                _ = card.wait();
                // SAFETY: the range was registered, and the stream is idle.
                _ = unsafe { sys::cuMemHostUnregister(start) };
            }
            Place::Copied { .. } => _ = card.wait(),
        }
    }
}

/// Small buffers that are free again, by the logarithm of their size. On a small graph, asking the
/// driver for each would double a step's calls to it. The one stream makes their reuse safe.
pub struct Spares(Vec<RefCell<Vec<u64>>>);

impl Spares {
    const LARGEST: usize = 1 << 20;

    pub fn new() -> Self {
        // A checker of memory sees only the driver's allocations, so for it each buffer must be one.
        let exact = std::env::var_os("GNN_EXACT_BUFFERS").is_some_and(|value| value == "1");
        Self(vec![RefCell::default(); if exact { 0 } else { Self::LARGEST.ilog2() as usize + 1 }])
    }

    /// The size that `bytes` is rounded up to, and the spares of that size.
    fn class(&self, bytes: usize) -> Option<(usize, &RefCell<Vec<u64>>)> {
        let size = bytes.next_power_of_two().max(512);
        self.0.get(size.ilog2() as usize).map(|spares| (size, spares))
    }

    pub fn take_all(&self) -> impl Iterator<Item = u64> {
        self.0.iter().flat_map(RefCell::take)
    }
}
