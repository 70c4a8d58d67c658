//! Chooses the back end.

use std::rc::Rc;

use super::Backend;
use super::burn::Burn;
use super::cpu::Cpu;
use crate::config::Device;
use crate::error::{Error, Result};

pub fn open(device: Device) -> Result<Rc<dyn Backend>> {
    match device {
        Device::Auto | Device::Cpu => Ok(Rc::new(Cpu::default())),
        Device::Burn => Ok(Rc::new(Burn::default())),
        Device::Cuda(_) => Err(Error::input("the cuda back end is not built yet")),
    }
}
