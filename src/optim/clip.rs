//! Gradient clipping. The clipped gradients stay pending, so they are computed inside the updates.

use std::collections::HashSet;

use twinsor_core::dtype::widened;
use twinsor_core::{Site, bail, ensure};

use crate::{Gradients, Param, Result, Tensor};

/// Scales the gradients of `params` so that their joint Euclidean norm is at most `max_norm`, and
/// gives the norm that they had, in f32 or better. Nothing is read from the device.
///
/// A gradient that is not finite stays so, and an optimiser then skips the step.
///
/// # Errors
/// If `max_norm` is negative or NaN, none of `params` has a gradient, or they are on several
/// devices.
///
/// ```
/// # use twinsor::{Device, Param, Tensor, optim};
/// let weight = Param::new(Tensor::new([3.0f32, 4.0], &Device::cpu())?)?;
/// weight.set_trainable(true);
/// let mut gradients = weight.get().square().sum(..)?.backward()?;
/// let norm = optim::clip_grad_norm(&mut gradients, &[weight.clone()], 1.0)?;
/// assert_eq!(format!("{norm} {}", gradients.get(&weight).unwrap()), "10.0 [0.6 0.8]");
/// # Ok::<(), twinsor::Error>(())
/// ```
#[track_caller]
pub fn clip_grad_norm(
    gradients: &mut Gradients,
    params: &[Param],
    max_norm: f64,
) -> Result<Tensor> {
    let _call = Site::enter("optim::clip_grad_norm");
    let chosen = chosen(gradients, params, max_norm)?;
    let squares =
        |(_, gradient): &(_, Tensor)| gradient.to_dtype(widened(gradient.dtype())).square().sum(..);
    let total = chosen[1..]
        .iter()
        .try_fold(squares(&chosen[0])?, |total, next| (total + squares(next)?).checked())?;
    let norm = total.sqrt();
    let scale = (max_norm / (&norm + 1e-6)).clamp_max(1.0);
    Tensor::realize_all(&[&norm, &scale])?;
    for (param, gradient) in chosen {
        gradients.set_precise(param, &(&gradient * &scale).to_dtype(gradient.dtype()))?;
    }
    Ok(norm)
}

/// Clamps each element of the gradients of `params` to `-limit..=limit`.
///
/// # Errors
/// If `limit` is negative or NaN, or none of `params` has a gradient.
#[track_caller]
pub fn clip_grad_value(gradients: &mut Gradients, params: &[Param], limit: f64) -> Result<()> {
    let _call = Site::enter("optim::clip_grad_value");
    let chosen = chosen(gradients, params, limit)?;
    chosen
        .iter()
        .try_for_each(|&(param, ref old)| gradients.set_precise(param, &old.clamp(-limit, limit)))
}

/// Each of `params` that has a gradient, once, with that gradient. There is at least one.
fn chosen<'a>(
    gradients: &Gradients,
    params: &'a [Param],
    limit: f64,
) -> Result<Vec<(&'a Param, Tensor)>> {
    ensure!(limit >= 0.0, Argument, "the limit must be 0 or more, not {limit}");
    let mut seen = HashSet::new();
    let distinct = params.iter().filter(|&param| seen.insert(param));
    let chosen: Vec<_> =
        distinct.filter_map(|param| Some((param, gradients.precise(param)?.clone()))).collect();
    if chosen.is_empty() {
        bail!(Argument, "none of the {} parameters has a gradient", params.len());
    }
    Ok(chosen)
}
