//! What the driver offers, and why it may offer nothing.

use std::fmt;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use cudarc::driver::{DriverError, result};

use crate::error::{Error, Result};

/// The CUDA version that brought the PTX version in `kernels/`, and the first driver series to have it.
const OLDEST_DRIVER: (Version, u32) = (Version(11, 7), 515);
const OLDEST_CARD: Version = Version(7, 0);
pub(super) const USE_CPU: &str = "or use `--device cpu`";

/// A CUDA version or a compute capability.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub i32, pub i32);

#[derive(Clone, Debug)]
pub struct CardInfo {
    pub index: u32,
    pub name: String,
    pub capability: Version,
    pub bytes: usize,
}

/// The newest CUDA version that the installed driver supports.
pub fn driver() -> Result<Version> {
    // SAFETY: it only opens the driver's library. Every other call into cudarc panics without one.
    if !unsafe { sys::is_culib_present() } {
        return Err(no_driver("libcuda.so.1 was not found"));
    }
    let mut number = 0;
    // SAFETY: the pointer is to a live integer, and this call needs no `cuInit`.
    unsafe { sys::cuDriverGetVersion(&mut number) }.result().map_err(explain)?;
    Ok(Version(number / 1000, number % 1000 / 10))
}

/// The visible cards, of which there is at least one.
pub fn cards() -> Result<Vec<CardInfo>> {
    let version = driver()?;
    if version < OLDEST_DRIVER.0 {
        let cause = format!("the NVIDIA driver is too old: it supports CUDA {version}");
        return Err(Error::failure(cause).hint(newer_driver()));
    }
    let count = result::init().and_then(|()| result::device::get_count()).map_err(explain)?;
    if count == 0 {
        return Err(no_card());
    }
    (0..count).map(|index| describe(index).map_err(explain)).collect()
}

/// The card with this index, if the kernels can run on it.
pub(super) fn choose(index: u32) -> Result<CardInfo> {
    let cards = cards()?;
    let Some(card) = cards.get(index as usize) else {
        let names: Vec<_> =
            cards.iter().map(|card| format!("`cuda:{}` ({})", card.index, card.name)).collect();
        let masked = mask().map(|mask| format!("; {mask}, and the cards it lets through count from 0"));
        return Err(Error::input(format!("there is no card `cuda:{index}`")).hint(format!(
            "choose from {}{}",
            names.join(", "),
            masked.unwrap_or_default()
        )));
    };
    if card.capability < OLDEST_CARD {
        let cause = format!("the {} is too old: its compute capability is {}", card.name, card.capability);
        return Err(Error::failure(cause).hint(format!(
            "use a card of capability {OLDEST_CARD} or higher (V100, T4 or later), {USE_CPU}"
        )));
    }
    Ok(card.clone())
}

fn describe(index: i32) -> Result<CardInfo, DriverError> {
    let device = result::device::get(index)?;
    // SAFETY: `device` came from the driver, here and below.
    let attribute = |which| unsafe { result::device::get_attribute(device, which) };
    let capability = Version(
        attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
        attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
    );
    let bytes = unsafe { result::device::total_mem(device) }?;
    Ok(CardInfo { index: index as u32, name: result::device::get_name(device)?, capability, bytes })
}

/// A driver's error code as a cause and a remedy.
pub(super) fn explain(error: DriverError) -> Error {
    let failure = |cause: &str, hint: &str| Error::failure(cause).hint(format!("{hint}, {USE_CPU}"));
    match error.0 {
        CUresult::CUDA_ERROR_STUB_LIBRARY => {
            Error::failure("the libcuda.so in use is the CUDA toolkit's stub")
                .hint(format!("take its `stubs` folder out of LD_LIBRARY_PATH, {USE_CPU}"))
        }
        CUresult::CUDA_ERROR_NO_DEVICE => no_card(),
        CUresult::CUDA_ERROR_INVALID_DEVICE if mask().is_some() => no_card(),
        CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION => {
            Error::failure("the NVIDIA driver is too old for the kernels").hint(newer_driver())
        }
        CUresult::CUDA_ERROR_JIT_COMPILER_NOT_FOUND => no_driver("libnvidia-ptxjitcompiler.so.1 is missing"),
        CUresult::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH | CUresult::CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE => {
            failure(
                "the NVIDIA driver's library does not match its kernel module",
                "reboot after a driver update, and keep any `compat` folder out of LD_LIBRARY_PATH",
            )
        }
        CUresult::CUDA_ERROR_DEVICE_UNAVAILABLE => failure(
            "the card is reserved by another program",
            "see `nvidia-smi`, and pick a free one with `--device cuda:N`",
        ),
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => failure(
            "the card is full: there is no room even for the kernels",
            "see what holds its memory with `nvidia-smi`, and pick a free one with `--device cuda:N`",
        ),
        code => {
            let words = error.error_string().map(|words| words.to_string_lossy()).unwrap_or_default();
            failure(
                &format!("the NVIDIA driver failed with {code:?}: {words}"),
                "check the card with `gnn doctor`",
            )
        }
    }
}

fn no_driver(detail: &str) -> Error {
    Error::failure(format!("no NVIDIA driver is installed ({detail})")).hint(format!(
        "install driver {} or newer (in a container, start it with `--gpus all`), {USE_CPU}",
        OLDEST_DRIVER.1
    ))
}

fn newer_driver() -> String {
    format!("install driver {} (CUDA {}) or newer, {USE_CPU}", OLDEST_DRIVER.1, OLDEST_DRIVER.0)
}

fn mask() -> Option<String> {
    std::env::var_os("CUDA_VISIBLE_DEVICES").map(|mask| format!("CUDA_VISIBLE_DEVICES is {mask:?}"))
}

fn no_card() -> Error {
    match mask() {
        Some(mask) => Error::failure(format!("no card is visible: {mask}"))
            .hint(format!("unset it or set it to an index from `nvidia-smi -L`, {USE_CPU}")),
        None => Error::failure("the NVIDIA driver finds no card")
            .hint(format!("check that `nvidia-smi` lists one (a cluster job must ask for it), {USE_CPU}")),
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}
