//! Ctrl-C and SIGTERM, which wait for a checkpoint while there is work to lose.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::error::{Error, Kind, Result};

#[derive(Default)]
struct Flags {
    received: Arc<AtomicUsize>,
    /// Whether a signal ends the process at once.
    fatal: Arc<AtomicBool>,
    /// Set by the first Ctrl-C, so that a second one does not wait.
    impatient: Arc<AtomicBool>,
}

/// Holds the signals off until it is dropped.
pub struct Deferred(&'static Flags);

impl Deferred {
    pub fn hold() -> Self {
        static FLAGS: OnceLock<Flags> = OnceLock::new();
        let flags = FLAGS.get_or_init(|| {
            let flags = Flags::default();
            let register = || {
                for signal in [SIGINT, SIGTERM] {
                    flag::register_conditional_shutdown(signal, 128 + signal, flags.fatal.clone())?;
                    flag::register_usize(signal, flags.received.clone(), signal as usize)?;
                }
                flag::register_conditional_shutdown(SIGINT, 128 + SIGINT, flags.impatient.clone())?;
                flag::register(SIGINT, flags.impatient.clone())
            };
            register().expect("these two signals can be handled");
            flags
        });
        flags.fatal.store(false, SeqCst);
        Self(flags)
    }

    pub fn is_pending(&self) -> bool {
        self.0.received.load(SeqCst) != 0
    }

    /// Lets signals through again, and fails with `cause` if one came meanwhile.
    pub fn release(self, cause: impl FnOnce() -> Error) -> Result<()> {
        self.0.fatal.store(true, SeqCst);
        match self.0.received.load(SeqCst) {
            0 => Ok(()),
            signal => Err(Error { kind: Kind::Signal(signal as u8), ..cause() }),
        }
    }
}

impl Drop for Deferred {
    fn drop(&mut self) {
        self.0.fatal.store(true, SeqCst);
    }
}
