//! What a backward pass returns.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use twinsor_core::{Site, bail, ensure};

use self::sealed::{Identified, Identity};
use super::backward::added;
use super::{Node, Param, SECOND_DERIVATIVE};
use crate::{Result, Tensor};

/// The gradient of each leaf that a loss depends on, with that leaf's shape, dtype and device.
///
/// There are no second derivatives. A backward pass through a gradient is an error, unless that is
/// [detached](Tensor::detach).
#[derive(Clone, Default)]
#[must_use]
pub struct Gradients(pub(super) BTreeMap<(u64, u64), Tensor>);

/// What can have a gradient: a [`Param`], or a tensor that [`Tensor::requires_grad`] or
/// [`Tensor::retain_grad`] returned.
pub trait Leaf: Identified {}

mod sealed {
    pub struct Identity(pub(super) Option<super::Arc<super::Node>>);

    pub trait Identified {
        fn identity(&self) -> Identity;
    }
}

impl Leaf for Tensor {}
impl Identified for Tensor {
    fn identity(&self) -> Identity {
        Identity(self.node().filter(|node| node.keeps_gradient()).cloned())
    }
}

impl Leaf for Param {}
impl Identified for Param {
    fn identity(&self) -> Identity {
        Identity(Some(self.leaf()))
    }
}

impl Gradients {
    /// The gradient of `leaf`, unless the loss does not depend on it.
    pub fn get(&self, leaf: &impl Leaf) -> Option<&Tensor> {
        self.0.get(&leaf.identity().0?.key())
    }

    /// Sets the gradient of `leaf`.
    ///
    /// # Errors
    /// If a tensor is no leaf, or `gradient` has failed or differs from it in shape, dtype or device.
    #[track_caller]
    pub fn insert(&mut self, leaf: &impl Leaf, gradient: Tensor) -> Result<()> {
        let _call = gradient.enter("Gradients::insert")?;
        let Some(leaf) = leaf.identity().0 else {
            bail!(Argument, "the tensor is not one that `requires_grad` returned");
        };
        check_alike(&leaf, &gradient)?;
        let kept = gradient.detach().without_gradient(&[&gradient], SECOND_DERIVATIVE);
        self.0.insert(leaf.key(), kept);
        Ok(())
    }

    /// Adds `other` to these, as for a batch that is run in parts.
    ///
    /// # Errors
    /// If a sum cannot be computed. Then nothing has changed.
    #[track_caller]
    pub fn accumulate(&mut self, other: Self) -> Result<()> {
        let _call = Site::enter("Gradients::accumulate");
        let sum = |(id, term)| {
            let sum = added(self.0.get(&id).cloned(), term)?;
            sum.realize().map(|()| (id, sum))
        };
        let sums: Vec<_> = other.0.into_iter().map(sum).collect::<Result<_>>()?;
        self.0.extend(sums);
        Ok(())
    }

    /// Whether `param` has a gradient from before its value was last replaced.
    pub(crate) fn are_stale_for(&self, param: &Param) -> bool {
        let (origin, id) = param.leaf().key();
        self.0.range((origin, 0)..(origin, id)).next().is_some()
    }

    /// Every gradient, in the order that the leaves were made. Loading, converting or moving a
    /// parameter does not change its place.
    pub fn values(&self) -> impl ExactSizeIterator<Item = &Tensor> {
        self.0.values()
    }

    /// [`values`](Self::values), to be changed.
    pub fn values_mut(&mut self) -> impl ExactSizeIterator<Item = &mut Tensor> {
        self.0.values_mut()
    }
}

impl fmt::Debug for Gradients {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.values()).finish()
    }
}

/// Refuses a `tensor` that cannot stand for the value of `leaf`, or for its gradient.
pub(super) fn check_alike(leaf: &Node, tensor: &Tensor) -> Result<()> {
    let Node { shape, dtype, device, .. } = leaf;
    ensure!(tensor.shape() == &shape[..], Shape, "needs {shape:?}, not {:?}", tensor.shape());
    ensure!(tensor.dtype() == *dtype, DType, "needs {dtype}, not {}", tensor.dtype());
    ensure!(
        tensor.device() == device,
        Device,
        "needs a tensor on {device}, not {}",
        tensor.device()
    );
    Ok(())
}
