//! What a backward pass returns.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use twinsor_core::{Site, bail, ensure};

use self::sealed::{Identified, Identity};
use super::backward::added;
use super::{Node, Param, SECOND_DERIVATIVE, enable_grad};
use crate::{DType, Result, Tensor};

/// The gradient of each leaf that a loss depends on, with that leaf's shape, dtype and device.
///
/// A backward pass through a gradient is an error, unless that was found with
/// [`create_graph`](crate::BackwardOptions::create_graph) or is [detached](Tensor::detach).
#[derive(Clone, Default)]
#[must_use]
pub struct Gradients(BTreeMap<(u64, u64), Gradient>);

#[derive(Clone)]
struct Gradient {
    value: Tensor,
    /// For an f16 leaf, the f32 that `value` was rounded from. Optimisers read this.
    unrounded: Option<Tensor>,
}

impl Gradient {
    fn new(gradient: Tensor, dtype: DType) -> Self {
        match gradient.dtype() == dtype {
            true => Self { value: gradient, unrounded: None },
            false => {
                Self { value: enable_grad(|| gradient.to_dtype(dtype)), unrounded: Some(gradient) }
            }
        }
    }

    fn precise(&self) -> &Tensor {
        self.unrounded.as_ref().unwrap_or(&self.value)
    }
}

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
        self.0.get(&leaf.identity().0?.key()).map(|gradient| &gradient.value)
    }

    /// Sets the gradient of `leaf`. An f16 leaf also takes f32, which clipping and optimisers then use unrounded.
    ///
    /// # Errors
    /// If a tensor is no leaf, or `gradient` has failed or differs from it in shape, dtype or device.
    #[track_caller]
    pub fn insert(&mut self, leaf: &impl Leaf, gradient: Tensor) -> Result<()> {
        let _call = gradient.enter("Gradients::insert")?;
        let Some(leaf) = leaf.identity().0 else {
            bail!(Argument, "the tensor is not one that `requires_grad` returned");
        };
        let is_unrounded = gradient.dtype() == leaf.gradient_dtype();
        let rounded = gradient.to_dtype(if is_unrounded { leaf.dtype } else { gradient.dtype() });
        check_alike(&leaf, &rounded)?;
        self.put(&leaf, cut(&gradient));
        Ok(())
    }

    /// Adds `other` to these, as for a batch that is run in parts.
    ///
    /// # Errors
    /// If a sum cannot be computed. Then nothing has changed.
    #[track_caller]
    pub fn accumulate(&mut self, other: Self) -> Result<()> {
        let _call = Site::enter("Gradients::accumulate");
        let sum = |(id, term): (_, Gradient)| {
            let earlier = self.0.get(&id).map(|earlier| earlier.precise().clone());
            let sum = added(earlier, term.precise().clone())?;
            sum.realize().map(|()| (id, Gradient::new(sum, term.value.dtype())))
        };
        let sums: Vec<_> = other.0.into_iter().map(sum).collect::<Result<_>>()?;
        self.0.extend(sums);
        Ok(())
    }

    /// The gradient of `param`, in f32 if that is of f16.
    pub(crate) fn precise(&self, param: &Param) -> Option<&Tensor> {
        self.0.get(&param.leaf().key()).map(Gradient::precise)
    }

    /// Replaces what [`precise`](Self::precise) gives.
    pub(crate) fn set_precise(&mut self, param: &Param, gradient: &Tensor) -> Result<()> {
        gradient.raw().status()?;
        self.put(&param.leaf(), cut(gradient));
        Ok(())
    }

    pub(super) fn put(&mut self, node: &Node, gradient: Tensor) {
        self.0.insert(node.key(), Gradient::new(gradient, node.dtype));
    }

    /// The gradient of each of `nodes`, as the backward pass found it.
    pub(super) fn of_nodes(&self, nodes: &[Arc<Node>]) -> Result<Vec<Tensor>> {
        let find = |(place, node): (usize, &Arc<Node>)| match self.0.get(&node.key()) {
            Some(gradient) => Ok(gradient.precise().clone()),
            None => bail!(Argument, "the tensor does not depend on input {place}"),
        };
        nodes.iter().enumerate().map(find).collect()
    }

    /// Has a backward pass fail at any of these gradients, which were not recorded.
    pub(super) fn put_behind_barrier(&mut self) {
        for Gradient { value, unrounded } in self.0.values_mut() {
            for gradient in unrounded.iter_mut().chain([value]) {
                *gradient = gradient.detach().behind_barrier(SECOND_DERIVATIVE);
            }
        }
    }

    /// Whether `param` has a gradient from before its value was last replaced.
    pub(crate) fn are_stale_for(&self, param: &Param) -> bool {
        let (origin, id) = param.leaf().key();
        self.0.range((origin, 0)..(origin, id)).next().is_some()
    }

    /// Every gradient, in the order that the leaves were made. Loading, converting or moving a
    /// parameter does not change its place.
    pub fn values(&self) -> impl ExactSizeIterator<Item = &Tensor> {
        self.0.values().map(|gradient| &gradient.value)
    }

    /// [`values`](Self::values), to be changed. That of an f16 leaf loses the f32 that it was rounded from.
    pub fn values_mut(&mut self) -> impl ExactSizeIterator<Item = &mut Tensor> {
        self.0.values_mut().map(|gradient| {
            gradient.unrounded = None;
            &mut gradient.value
        })
    }
}

/// A `gradient` that is kept, without the graph that it may have.
fn cut(gradient: &Tensor) -> Tensor {
    gradient.detach().without_gradient(&[gradient], SECOND_DERIVATIVE)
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
