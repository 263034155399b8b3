//! Finding out whether a device that a driver lists can build and run a kernel at all.

use std::sync::Mutex;

use twinsor_core::device::Options;
use twinsor_core::expr::Binary;
use twinsor_core::wait::IS_BROWSER;
use twinsor_core::{RawDevice, RawTensor, ensure, lock};

use super::discovery::Choice;
use crate::{DType, DeviceInfo, Error, Result};

/// Each device is probed once.
static PROBED: Mutex<Vec<(&DeviceInfo, Result<()>)>> = Mutex::new(Vec::new());

/// The first of `choices` that works.
///
/// # Errors
/// If one has no memory left. It will work later, and the next one may be far slower.
pub(super) fn first_working(choices: impl Iterator<Item = Choice>) -> Result<Option<Choice>> {
    for choice in choices {
        let Choice::Driven { info, .. } = choice else { return Ok(Some(choice)) };
        // A browser has tried its adapter, and could not wait for a probe.
        if IS_BROWSER {
            return Ok(Some(choice));
        }
        let mut probed = lock(&PROBED);
        let works = match probed.iter().find(|(known, _)| known.spec == info.spec) {
            Some((_, outcome)) => outcome.is_ok(),
            None => {
                let outcome = match open(choice) {
                    Err(error @ Error::OutOfMemory(_)) => return Err(error),
                    opened => opened.and_then(|device| run_a_kernel(&device)),
                };
                probed.push((info, outcome.clone()));
                outcome.is_ok()
            }
        };
        if works {
            return Ok(Some(choice));
        }
    }
    Ok(None)
}

/// The devices that have failed, and why.
pub(super) fn failures() -> Vec<(DeviceInfo, Error)> {
    let probed = lock(&PROBED);
    let failure = |(info, outcome): &(&DeviceInfo, Result<()>)| {
        Some((DeviceInfo::clone(info), outcome.clone().err()?))
    };
    probed.iter().filter_map(failure).collect()
}

/// A private device, so that no user's counters show the probe, with a buffer ready in its pool.
fn open(choice: Choice) -> Result<RawDevice> {
    let options = Options::default();
    let device = RawDevice::new(choice.open(&options)?, options);
    device.allocate(1)?;
    Ok(device)
}

fn run_a_kernel(device: &RawDevice) -> Result<()> {
    let counts = RawTensor::positions(&[3], device)?.cast(DType::U32)?;
    let found = counts.with(Binary::Mul, 7)?.to_vec::<u32>()?;
    ensure!(found == [0, 7, 14], Driver, "a kernel gave {found:?} for [0, 7, 14]");
    Ok(())
}
