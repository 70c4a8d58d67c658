//! One card: its context, its one stream, the loaded kernels and the clock.
//!
//! Invariant: all work, allocations and frees go to that stream in the order of the calls. So a buffer
//! may be dropped as soon as the last launch that uses it has been issued.

use std::cell::{Cell, RefCell};
use std::ffi::CString;
use std::rc::Rc;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUevent_flags};
use cudarc::driver::{DriverError, result};
use foldhash::HashMap;

use super::memory::Spares;
use super::pinned::Staging;
use super::survey::{CardInfo, Version, explain};
use crate::error::Result;

macro_rules! ptx {
    ($name:literal) => {
        concat!(include_str!(concat!("../../../kernels/", $name, ".ptx")), "\0")
    };
}

const MODULES: [&str; 6] = [
    ptx!("attend.sm70"),
    ptx!("order.sm70"),
    ptx!("pointwise.sm70"),
    ptx!("rank.sm70"),
    ptx!("rows.sm70"),
    ptx!("sample.sm70"),
];
const MATMUL: &str = ptx!("matmul.sm70");
const MATMUL_ON_TENSOR_CORES: &str = ptx!("matmul.sm80");

/// Cloning shares it. It is tied to its thread, on which its context is current.
#[derive(Clone)]
pub struct Card(Rc<State>);

pub struct State {
    pub info: CardInfo,
    pub stream: sys::CUstream,
    pub kernels: HashMap<&'static str, sys::CUfunction>,
    /// Whether the driver allocates in stream order. Some virtual GPUs do not.
    pub has_pool: bool,
    pub staging: RefCell<Staging>,
    pub spares: Spares,
    pub bytes: Cell<usize>,
    pub peak_bytes: Cell<usize>,
    device: sys::CUdevice,
    modules: Vec<sys::CUmodule>,
    marks: RefCell<Vec<Event>>,
    /// The last mark taken, with its time.
    latest: RefCell<Option<(Event, f64)>>,
}

impl std::ops::Deref for Card {
    type Target = State;

    fn deref(&self) -> &State {
        &self.0
    }
}

impl Card {
    pub fn open(info: CardInfo) -> Result<Self, DriverError> {
        let device = result::device::get(info.index as i32)?;
        // SAFETY: `device` came from the driver; from here on, dropping `state` releases the context.
        let context = unsafe { result::primary_ctx::retain(device) }?;
        let matmul = if info.capability >= Version(8, 0) { MATMUL_ON_TENSOR_CORES } else { MATMUL };
        let mut state = State {
            info,
            stream: result::stream::null(),
            kernels: HashMap::default(),
            has_pool: false,
            staging: RefCell::default(),
            spares: Spares::new(),
            bytes: Cell::new(0),
            peak_bytes: Cell::new(0),
            device,
            modules: Vec::new(),
            marks: RefCell::default(),
            latest: RefCell::default(),
        };
        // SAFETY: every handle came from the driver, and each PTX text ends in a zero byte.
        unsafe {
            result::ctx::set_current(context)?;
            state.stream = result::stream::create(result::stream::StreamKind::NonBlocking)?;
            state.has_pool =
                result::device::get_attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)?
                    != 0;
            if state.has_pool {
                // By default the pool hands its free memory back at every wait, and must map it anew.
                let (pool, mut keep) = (result::device::get_default_mem_pool(device)?, u64::MAX);
                let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
                result::mem_pool::set_attribute(pool, threshold, (&raw mut keep).cast())?;
            }
            for text in MODULES.into_iter().chain([matmul]) {
                let module = result::module::load_data(text.as_ptr().cast())?;
                state.modules.push(module);
                for name in text.split(".entry ").skip(1).filter_map(|rest| rest.split('(').next()) {
                    let symbol = CString::new(name).expect("a kernel's name has no zero byte");
                    state.kernels.insert(name, result::module::get_function(module, symbol)?);
                }
            }
        }
        state.staging = RefCell::new(Staging::new()?);
        Ok(Self(Rc::new(state)))
    }

    pub fn mark(&self) -> Result<()> {
        let event = Event::new(CUevent_flags::CU_EVENT_DEFAULT).map_err(explain)?;
        event.record(self)?;
        self.marks.borrow_mut().push(event);
        Ok(())
    }

    pub fn take_marks(&self) -> Result<Vec<f64>> {
        let mut latest = self.latest.borrow_mut();
        let time = |event: Event| {
            event.wait()?;
            // Each is timed from the one before, as the driver's milliseconds are only an `f32`.
            let seconds = match &*latest {
                // SAFETY: both events are alive, recorded and finished.
                Some((last, at)) => {
                    at + f64::from(unsafe { result::event::elapsed(last.0, event.0) }.map_err(explain)?) / 1e3
                }
                None => 0.0,
            };
            *latest = Some((event, seconds));
            Ok(seconds)
        };
        self.marks.take().into_iter().map(time).collect()
    }
}

impl State {
    pub fn wait(&self) -> Result<()> {
        // SAFETY: the stream lives as long as `self`.
        unsafe { result::stream::synchronize(self.stream) }.map_err(explain)
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.spares.take_all().for_each(|address| self.free(address));
        // Nothing can be done about a failure here, and the driver frees everything at exit.
        _ = self.wait();
        drop((self.staging.take(), self.marks.take(), self.latest.take()));
        // SAFETY: the stream is idle, and no buffer is left, as each holds the card.
        unsafe {
            self.modules.iter().for_each(|&module| _ = result::module::unload(module));
            if !self.stream.is_null() {
                _ = result::stream::destroy(self.stream);
            }
            _ = result::primary_ctx::release(self.device);
        }
    }
}

pub struct Event(sys::CUevent);

impl Event {
    pub fn new(flags: CUevent_flags) -> Result<Self, DriverError> {
        result::event::create(flags).map(Self)
    }

    pub fn record(&self, card: &Card) -> Result<()> {
        // SAFETY: the event and the stream are alive.
        unsafe { result::event::record(self.0, card.stream) }.map_err(explain)
    }

    /// Returns at once if the event was never recorded.
    pub fn wait(&self) -> Result<()> {
        // SAFETY: the event is alive.
        unsafe { result::event::synchronize(self.0) }.map_err(explain)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is alive, and the driver lets a pending one be destroyed.
        _ = unsafe { result::event::destroy(self.0) };
    }
}
