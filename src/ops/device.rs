//! Chooses the back end.

use std::rc::Rc;

use super::Backend;
use super::burn::Burn;
use super::cpu::Cpu;
use super::cuda::{self, Cuda};
use super::selftest::{self, Depth};
use crate::config::Device;
use crate::error::{Error, Result};

/// Only `auto` falls back to the CPU, and it says why.
pub fn open(device: Device) -> Result<Rc<dyn Backend>> {
    let (backend, refusal) = choose(device)?;
    if let Some(refusal) = refusal {
        tracing::info!("using the CPU, as {}", refusal.cause);
    }
    Ok(backend)
}

/// The back end, and what kept `auto` off the GPU.
pub fn choose(device: Device) -> Result<(Rc<dyn Backend>, Option<Error>)> {
    Ok(match device {
        Device::Cpu => (Rc::new(Cpu::default()), None),
        Device::Burn => (Rc::new(Burn::default()), None),
        Device::Cuda(index) => (Rc::new(tested(index)?), None),
        Device::Auto => match first_working() {
            Ok(card) => (Rc::new(card), None),
            Err(refusal) => (Rc::new(Cpu::default()), Some(refusal)),
        },
    })
}

/// If no card works, the first one's reason.
fn first_working() -> Result<Cuda> {
    let count = cuda::cards()?.len() as u32;
    tested(0).or_else(|first| (1..count).find_map(|index| tested(index).ok()).ok_or(first))
}

fn tested(index: u32) -> Result<Cuda> {
    let card = Cuda::open(index)?;
    if let Some(wrong) = selftest::run(&card, Depth::Quick)?.into_iter().find(|outcome| !outcome.passed) {
        let operation = wrong.name.split([' ', ',']).next().unwrap_or_default();
        let cause = format!("the kernels give wrong results on the {} (in `{operation}`)", card.hardware());
        return Err(
            Error::failure(cause).hint("report it with the output of `gnn doctor`, and use `--device cpu`")
        );
    }
    card.forget_peak();
    Ok(card)
}
