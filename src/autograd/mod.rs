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

mod backward;
mod gradients;
mod graph;
mod guard;
mod lookups;
mod param;
mod rule;
mod windows;

use std::cell::Cell;
use std::sync::atomic::Ordering;

use twinsor_core::{Site, bail, ensure};

pub use self::gradients::{Gradients, Leaf};
use self::graph::JointRule;
pub(crate) use self::graph::{Edge, EdgeRule, Node};
pub(crate) use self::guard::{Guard, Update};
pub(crate) use self::lookups::Lookup;
pub use self::param::Param;
pub(crate) use self::rule::{EdgeList, Edges, wide};
use crate::{Result, Tensor};

const SECOND_DERIVATIVE: &str = "it is a gradient, and there are no second derivatives";

thread_local! {
    static RECORDING: Cell<bool> = const { Cell::new(true) };
}

/// Runs `work` without recording gradients on this thread.
///
/// ```
/// # use twinsor::{Device, Tensor, no_grad};
/// let x = Tensor::new([1.0f32], &Device::cpu())?.requires_grad();
/// assert!(x.exp().is_tracked());
/// assert!(!no_grad(|| x.exp()).is_tracked());
/// # Ok::<(), twinsor::Error>(())
/// ```
#[doc(alias = "inference_mode")]
pub fn no_grad<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            RECORDING.set(self.0);
        }
    }
    let _restore = Restore(RECORDING.replace(false));
    work()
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
    /// tensor depends on another gradient, on an iterative solver, or on a kernel without a rule.
    /// [`detach`](Self::detach) makes a constant of such a value.
    #[track_caller]
    pub fn backward(&self) -> Result<Gradients> {
        let _call = self.enter("backward")?;
        ensure!(
            self.numel() == 1,
            Shape,
            "needs one element, not the shape {:?}: reduce it, or use `backward_with`",
            self.shape()
        );
        self.backward_with(&Self::ones(self.shape(), self.dtype(), self.device())?)
    }

    /// [`backward`](Self::backward) from a tensor of any shape, whose own gradient is `gradient`.
    ///
    /// # Errors
    /// As for [`backward`](Self::backward), or if `gradient` has another shape or device.
    #[doc(alias = "vjp")]
    #[track_caller]
    pub fn backward_with(&self, gradient: &Self) -> Result<Gradients> {
        let _call = self.enter_with("backward_with", [gradient])?;
        let (shape, given) = (self.shape(), gradient.shape());
        ensure!(shape == given, Shape, "the gradient has the shape {given:?}, not {shape:?}");
        let mut gradients =
            no_grad(|| backward::run(self, gradient.to_dtype(self.dtype()).detach()))?;
        for gradient in gradients.values_mut() {
            *gradient = gradient.detach().without_gradient(&[self], SECOND_DERIVATIVE);
        }
        Ok(gradients)
    }

    /// The same value, with a gradient rule of your own in place of whatever was recorded: for the
    /// result of a [`Kernel`](crate::Kernel), or for a better formula.
    ///
    /// `rule` takes the result's gradient to one for each of `inputs`, in that input's shape. It runs
    /// at most once, during [`backward`](Self::backward).
    ///
    /// # Errors
    /// If this tensor or an input has failed. An error of the rule comes out of `backward`.
    ///
    /// ```
    /// # use twinsor::{Device, Tensor};
    /// let x = Tensor::new([0.3f32, 1.8], &Device::cpu())?.requires_grad();
    /// let rounded = x.round().with_gradient([&x], |gradient| Ok([gradient.clone()]))?;
    /// let gradients = (rounded * 3.0).sum(..)?.backward()?;
    /// assert_eq!(gradients.get(&x).unwrap().to_vec::<f32>()?, [3.0, 3.0]);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "custom_vjp", alias = "Function")]
    #[track_caller]
    pub fn with_gradient<const N: usize>(
        &self,
        inputs: [&Self; N],
        rule: impl FnOnce(&Self) -> Result<[Self; N]> + Send + 'static,
    ) -> Result<Self> {
        let _call = self.enter("with_gradient")?;
        self.with_rule(inputs, |gradient| {
            let _users_code = Site::resume(None);
            rule(gradient)
        })
    }

    /// [`with_gradient`](Self::with_gradient) for an op of ours, whose rule's errors name the line that
    /// called that op.
    pub(crate) fn with_rule<const N: usize>(
        &self,
        inputs: [&Self; N],
        rule: impl FnOnce(&Self) -> Result<[Self; N]> + Send + 'static,
    ) -> Result<Self> {
        self.with_joint_rule(&inputs, Box::new(|gradient| rule(gradient).map(Vec::from)))
    }

    fn with_joint_rule(&self, inputs: &[&Self], rule: JointRule) -> Result<Self> {
        inputs.iter().chain([&self]).try_for_each(|tensor| tensor.raw().status())?;
        Ok(self.detach().recorded(inputs.iter().copied(), |_| {
            let shapes: Vec<_> = inputs.iter().map(|input| input.shape().to_vec()).collect();
            let checked = move |gradient: &Self| {
                let gradients = rule(gradient)?;
                for (place, (gradient, shape)) in gradients.iter().zip(shapes).enumerate() {
                    gradient.raw().status()?;
                    let given = gradient.shape();
                    ensure!(
                        given == shape,
                        Shape,
                        "the rule gave {given:?} for input {place}, whose shape is {shape:?}"
                    );
                }
                Ok(gradients)
            };
            Edge::sharing(&inputs.iter().copied().map(Some).collect::<Vec<_>>(), Box::new(checked))
        }))
    }

    /// This result of an op that has no gradient rule, for the reason `why`. If it depends on a leaf
    /// through `inputs`, a backward pass that reaches it fails.
    pub(crate) fn without_gradient(self, inputs: &[&Self], why: &'static str) -> Self {
        if !inputs.iter().any(|input| input.records()) || !self.dtype().is_float() {
            return self;
        }
        let barrier = Node::barrier(&self, why);
        self.at(barrier)
    }

    /// Whether the result of an op on this tensor needs a node.
    pub(crate) fn records(&self) -> bool {
        self.node().is_some() && RECORDING.get()
    }

    /// This result of an op on `inputs`, with the `edges` that lead back to them if those are wanted.
    pub(crate) fn recorded<'a, E: IntoIterator<Item = Option<Edge>>>(
        self,
        inputs: impl IntoIterator<Item = &'a Self>,
        edges: impl FnOnce(&Self) -> E,
    ) -> Self {
        // The only integers with a node are quantized values, whose barrier outlasts a view of them.
        let passes_on =
            |x: &Self| x.records() && (self.dtype().is_float() || x.dtype() == self.dtype());
        if !inputs.into_iter().any(passes_on) {
            return self;
        }
        let edges = edges(&self).into_iter().flatten().collect();
        self.with_edges(edges)
    }

    fn with_edges(self, mut edges: Vec<Edge>) -> Self {
        let node = if edges.iter().all(|edge| edge.input.is_barrier()) {
            let Some(edge) = edges.pop() else { return self };
            edge.input
        } else {
            Node::op(&self, edges)
        };
        self.at(node)
    }

    /// Notes a write that was not recorded, for the reason `why`.
    pub(crate) fn end_tracking(&mut self, why: &'static str) {
        if self.is_tracked() {
            *self = self.detach().at(Node::barrier(self, why));
        }
    }
}
