//! Reverse-mode automatic differentiation.
//!
//! A tracked tensor carries a [`Node`](graph::Node), with an edge to each tracked input of the op that
//! made it. Only the few ops that reach down to the raw tensor record one; all others are composed
//! from those. Their families have the [rules](rule) for what each edge does to a gradient.
//!
//! Invariant: a float that depends on a leaf has a node, unless the user asked to drop it. Where the
//! way back is not recorded, that node is a barrier, at which a backward pass fails.
//!
//! A rule keeps the tensors that it needs as they are, pending or not. So the elementwise ops of a
//! forward pass still fuse, and the backward pass computes them again inside its own kernels.

mod anomaly;
mod backward;
mod checkpoint;
mod custom;
mod gradients;
mod graph;
mod guard;
mod lookups;
mod mode;
mod param;
mod record;
mod rule;
mod tape;
mod windows;

use std::collections::HashMap;
use std::sync::atomic::Ordering;

use twinsor_core::{Site, bail, ensure};

pub use self::anomaly::detect_anomaly;
use self::backward::{Pass, Sink, Targets};
pub use self::checkpoint::checkpoint;
pub use self::gradients::{Gradients, Leaf};
pub(crate) use self::graph::{Edge, EdgeRule, Node};
pub(crate) use self::guard::{Guard, Update};
pub(crate) use self::lookups::Lookup;
pub(crate) use self::mode::{Modes, is_recording, unobserved};
pub use self::mode::{enable_grad, no_grad};
pub use self::param::Param;
pub(crate) use self::rule::{
    EdgeList, Edges, Narrowed, first_order, largest_finite, saved_or, wide,
};
pub(crate) use self::tape::{is_replaying, taped};
use crate::{Result, Tensor};

const SECOND_DERIVATIVE: &str = "it is a gradient, and a second derivative needs `create_graph`";

options! {
    /// The settings of [`Tensor::backward_using`] and [`Tensor::grad`].
    BackwardOptions<'a> {
        /// The gradient of the tensor that the pass starts from. Without one, that must have one element.
        gradient(impl Into<Option<&'a Tensor>>): Option<&'a Tensor> = None;
        /// Whether the graph stays for another pass. By default it does only if one is created.
        retain_graph(bool): Option<bool> = None;
        /// Whether the pass is itself recorded, so that its gradients have gradients.
        create_graph(bool): bool = false;
    }
}

/// [`Tensor::backward`] from `loss`, which hands `hook` the gradient of each of `params` as soon as that is final, with
/// the parameter's position. So work on it can be enqueued while the pass goes on. The gradient of an f16 parameter
/// is still f32 there. The result has the gradients of all other leaves.
///
/// # Errors
/// As for [`Tensor::backward`], or the first of `hook`, which ends the pass.
///
/// ```
/// # use twinsor::{Device, Param, Tensor, backward_with_hook};
/// let param = |value: f32| Param::new(Tensor::new(value, &Device::cpu())?);
/// let params = [param(2.0)?, param(3.0)?];
/// params.iter().for_each(|param| param.set_trainable(true));
/// let mut seen = Vec::new();
/// let others = backward_with_hook(&(params[0].get().square() * params[1].get()), &params, |at, gradient| {
///     seen.push((at, gradient.to_scalar::<f32>()?));
///     Ok(())
/// })?;
/// assert_eq!((seen, others.values().len()), (vec![(1, 4.0), (0, 12.0)], 0));
/// # Ok::<(), twinsor::Error>(())
/// ```
#[doc(alias = "register_hook", alias = "register_post_accumulate_grad_hook")]
#[track_caller]
pub fn backward_with_hook(
    loss: &Tensor,
    params: &[Param],
    mut hook: impl FnMut(usize, Tensor) -> Result<()>,
) -> Result<Gradients> {
    let _call = loss.enter("backward")?;
    let positions: HashMap<_, _> = params.iter().map(|param| param.leaf().id).zip(0..).collect();
    loss.differentiated_into(None, BackwardOptions::default(), &mut |node, gradient| {
        let Some(&position) = positions.get(&node.id) else { return Ok(false) };
        let _users_code = Site::resume(None);
        hook(position, gradient.detach().behind_barrier(SECOND_DERIVATIVE)).map(|()| true)
    })
}

/// # Gradients
///
/// Nothing is recorded unless it depends on [`requires_grad`](Self::requires_grad), or on a [`Param`]
/// that is set to train. A write records as the op that makes a new tensor would.
///
/// ```
/// # use twinsor::{Device, Tensor};
/// let x = Tensor::new([1.0f32, 2.0], &Device::cpu())?.requires_grad();
/// let gradients = (&x * &x).sum(..)?.backward()?;
/// assert_eq!(gradients.get(&x).unwrap().to_vec::<f32>()?, [2.0, 4.0]);
/// # Ok::<(), twinsor::Error>(())
/// ```
impl Tensor {
    /// The same value as a new leaf: a tensor whose gradient [`backward`](Self::backward) finds. The
    /// result fails unless this tensor holds floats and is not [tracked](Self::is_tracked).
    #[track_caller]
    pub fn requires_grad(&self) -> Self {
        self.elementwise("requires_grad", || {
            ensure!(self.dtype().is_float(), DType, "{} has no gradients", self.dtype());
            ensure!(
                !self.is_tracked(),
                Argument,
                "the tensor is tracked already, and a new leaf would cut its graph: use \
                 `retain_grad` to get its gradient too, or `detach` it first to start afresh"
            );
            Ok(self.detach().at(Node::leaf(self, None)))
        })
    }

    /// This tensor, whose gradient [`backward`](Self::backward) now returns beside those of the
    /// leaves. The result fails unless it is [tracked](Self::is_tracked).
    ///
    /// ```
    /// # use twinsor::{Device, Tensor};
    /// let x = Tensor::new([3.0f32], &Device::cpu())?.requires_grad();
    /// let hidden = (&x * 2.0).retain_grad();
    /// let gradients = hidden.square().backward()?;
    /// assert_eq!(gradients.get(&hidden).unwrap().to_scalar::<f32>()?, 12.0);
    /// assert_eq!(gradients.get(&x).unwrap().to_scalar::<f32>()?, 24.0);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn retain_grad(&self) -> Self {
        self.elementwise("retain_grad", || {
            let Some(node) = self.node().filter(|_| self.is_tracked()) else {
                bail!(Argument, "the tensor is not tracked: `requires_grad` makes it a leaf");
            };
            node.is_retained.store(true, Ordering::Relaxed);
            Ok(self.clone())
        })
    }

    /// The same value, through which no gradient flows.
    #[doc(alias = "stop_gradient")]
    pub fn detach(&self) -> Self {
        Self::from_raw(self.raw().clone())
    }

    /// Whether a gradient can flow from this tensor to a leaf.
    pub fn is_tracked(&self) -> bool {
        self.node().is_some_and(|node| !node.is_barrier())
    }

    /// The gradient of this tensor's one element, for each leaf that it depends on. This enqueues the
    /// work and does not wait for it. It frees what was recorded, and records nothing itself.
    ///
    /// # Errors
    /// If there are more elements or fewer, the tensor is not tracked, an earlier call has freed a
    /// part of the way to a leaf, or a step fails. Also if a gradient would be incomplete: if the
    /// tensor depends on a gradient that was found without `create_graph`, on
    /// an iterative solver, or on a kernel without a rule. [`detach`](Self::detach) makes a constant of such a value.
    #[track_caller]
    pub fn backward(&self) -> Result<Gradients> {
        let _call = self.enter("backward")?;
        self.differentiated(None, BackwardOptions::default())
    }

    /// [`backward`](Self::backward) from a tensor of any shape, whose own gradient is `gradient`.
    ///
    /// # Errors
    /// As for [`backward`](Self::backward), or if `gradient` has another shape or device.
    #[doc(alias = "vjp")]
    #[track_caller]
    pub fn backward_with(&self, gradient: &Self) -> Result<Gradients> {
        let _call = self.enter("backward_with")?;
        self.differentiated(None, BackwardOptions::default().gradient(gradient))
    }

    /// [`backward`](Self::backward) with `options`, which can keep the graph or create one.
    ///
    /// # Errors
    /// As for [`backward_with`](Self::backward_with).
    ///
    /// ```
    /// # use twinsor::{BackwardOptions, Device, Tensor};
    /// let x = Tensor::new(3.0f32, &Device::cpu())?.requires_grad();
    /// let shared = x.square();
    /// let first = shared.backward_using(BackwardOptions::default().retain_graph(true))?;
    /// let second = shared.square().backward()?;
    /// assert_eq!(format!("{} {}", first.get(&x).unwrap(), second.get(&x).unwrap()), "6.0 108.0");
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "retain_graph", alias = "create_graph")]
    #[track_caller]
    pub fn backward_using(&self, options: BackwardOptions<'_>) -> Result<Gradients> {
        let _call = self.enter("backward_using")?;
        self.differentiated(None, options)
    }

    /// The gradients of just `inputs`, which may be any tracked tensors. This is `torch.autograd.grad`.
    ///
    /// # Errors
    /// As for [`backward_with`](Self::backward_with), or if this tensor does not depend on an input.
    ///
    /// ```
    /// # use twinsor::{BackwardOptions, Device, Tensor};
    /// let x = Tensor::new([1.0f32, 2.0], &Device::cpu())?.requires_grad();
    /// let recorded = BackwardOptions::default().create_graph(true);
    /// let [slope] = x.pow(3).sum(..)?.grad([&x], recorded)?;
    /// let [curvature] = slope.sum(..)?.grad([&x], recorded)?;
    /// assert_eq!(format!("{slope} {curvature}"), "[ 3. 12.] [ 6. 12.]");
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn grad<const N: usize>(
        &self,
        inputs: [&Self; N],
        options: BackwardOptions<'_>,
    ) -> Result<[Self; N]> {
        let _call = self.enter("grad")?;
        let gradients = self.gradients_of(&inputs, options)?;
        Ok(std::array::from_fn(|place| gradients[place].clone()))
    }

    fn gradients_of(&self, inputs: &[&Self], options: BackwardOptions<'_>) -> Result<Vec<Self>> {
        let own = self.precise_gradients(inputs, options)?.into_iter().zip(inputs);
        Ok(enable_grad(|| own.map(|(gradient, input)| gradient.to_dtype(input.dtype())).collect()))
    }

    /// The gradient of each of `inputs`, before any is rounded to f16.
    pub(crate) fn precise_gradients(
        &self,
        inputs: &[&Self],
        options: BackwardOptions<'_>,
    ) -> Result<Vec<Self>> {
        let nodes = Vec::from_iter(inputs.iter().filter_map(|input| input.node().cloned()));
        self.gradients_at(inputs, options)?.of_nodes(&nodes)
    }

    /// A pass that goes no further than `inputs`.
    pub(crate) fn gradients_at(
        &self,
        inputs: &[&Self],
        options: BackwardOptions<'_>,
    ) -> Result<Gradients> {
        let mut nodes = Vec::new();
        for (place, input) in inputs.iter().enumerate() {
            input.raw().status()?;
            ensure!(
                input.is_tracked(),
                Argument,
                "input {place} is not tracked: see `requires_grad`"
            );
            nodes.extend(input.node().cloned());
        }
        let first_open = nodes.iter().map(|node| node.id + 1).min().unwrap_or(u64::MAX);
        self.differentiated(Some(Targets { nodes: &nodes, first_open }), options)
    }

    fn differentiated(
        &self,
        targets: Option<Targets<'_>>,
        options: BackwardOptions<'_>,
    ) -> Result<Gradients> {
        self.differentiated_into(targets, options, &mut |_, _| Ok(false))
    }

    fn differentiated_into(
        &self,
        targets: Option<Targets<'_>>,
        options: BackwardOptions<'_>,
        sink: Sink<'_>,
    ) -> Result<Gradients> {
        let shape = self.shape();
        let gradient = match options.gradient {
            Some(gradient) => {
                self.raw().accepts(gradient.raw())?;
                let given = gradient.shape();
                ensure!(
                    shape == given,
                    Shape,
                    "the gradient has the shape {given:?}, not {shape:?}"
                );
                gradient.clone()
            }
            None if self.numel() == 1 => Self::ones(shape, self.dtype(), self.device())?,
            None => bail!(
                Shape,
                "needs one element, not the shape {shape:?}: reduce it, or use `backward_with`"
            ),
        };
        let pass = Pass {
            targets,
            keeps_graph: options.retain_graph.unwrap_or(options.create_graph),
            creates_graph: options.create_graph,
            detects_nan: Modes::current().detects_nan,
        };
        let mut gradients = pass.run_into(self.node(), &gradient, sink)?;
        if !options.create_graph && self.records() {
            gradients.put_behind_barrier();
        }
        Ok(gradients)
    }
}
