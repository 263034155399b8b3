//! Finding the op that first makes a NaN.

use twinsor_core::{Site, bail};

use super::mode::Modes;
use crate::{Result, Tensor};

/// Runs `work` so that an op whose result holds a NaN fails, with its name and its caller's line. So does a
/// backward pass that begins in `work`, with those of the op whose gradient holds one.
///
/// Each op waits for the device, and none is fused. Turn this on to find a fault, and then off again.
///
/// ```
/// # use twinsor::{Device, Tensor, detect_anomaly};
/// let x = Tensor::new([0.0f32, 4.0], &Device::cpu())?.requires_grad();
/// let forward = detect_anomaly(|| (&x - 1.0).log().sum(..));
/// assert!(forward.unwrap_err().to_string().starts_with("log: made a NaN"));
/// let backward = detect_anomaly(|| (x.sqrt() * 0.0).sum(..)?.backward());
/// assert!(backward.unwrap_err().to_string().contains("the gradient of sqrt"));
/// # Ok::<(), twinsor::Error>(())
/// ```
#[doc(alias = "debug_nans", alias = "set_detect_anomaly")]
pub fn detect_anomaly<T>(work: impl FnOnce() -> T) -> T {
    Modes { detects_nan: true, ..Modes::current() }.apply(work)
}

/// `result`, failed if it holds a NaN.
#[cold]
pub(super) fn screened(result: Tensor, inputs: &[&Tensor]) -> Tensor {
    let check = || {
        if !holds_nan(&result)? {
            return Ok(());
        }
        for input in inputs {
            if holds_nan(input)? {
                bail!(
                    Numerical,
                    "was given a NaN, from data, weights or an op outside `detect_anomaly`"
                );
            }
        }
        bail!(Numerical, "made a NaN")
    };
    match check() {
        Ok(()) => result,
        Err(error) => Tensor::from_raw(result.raw().failed(error)),
    }
}

/// Refuses a `gradient` with a NaN, which the rule of the op at `site` gave.
pub(super) fn screen_gradient(gradient: &Tensor, site: Option<Site>) -> Result<()> {
    if holds_nan(gradient)? {
        bail!(Numerical, "the gradient of {} made a NaN", site.map_or("an op", |site| site.op));
    }
    Ok(())
}

fn holds_nan(x: &Tensor) -> Result<bool> {
    if !x.dtype().is_float() || x.numel() == 0 {
        return Ok(false);
    }
    Modes { detects_nan: false, ..Modes::current() }.apply(|| {
        x.realize()?;
        x.isnan().any(..)?.to_scalar()
    })
}
