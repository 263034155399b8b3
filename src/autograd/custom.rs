//! Gradient rules that are given for a value, in place of what was recorded for it.

use std::sync::{Arc, Mutex};

use twinsor_core::{Site, bail, ensure, lock};

use super::rule::first_order;
use super::{Edge, no_grad};
use crate::{Result, Tensor};

/// # Gradient rules of your own
impl Tensor {
    /// The same value, with a gradient rule of your own in place of whatever was recorded: for the
    /// result of a [`Kernel`](crate::Kernel), or for a better formula.
    ///
    /// `rule` takes the result's gradient to one for each of `inputs`, in that input's shape. It runs
    /// at most once, during [`backward`](Self::backward). For a graph that is kept, for second derivatives or
    /// for a list of inputs, use [`with_vjp`](Self::with_vjp).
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
    #[doc(alias = "once_differentiable")]
    #[track_caller]
    pub fn with_gradient<const N: usize>(
        &self,
        inputs: [&Self; N],
        rule: impl FnOnce(&Self) -> Result<[Self; N]> + Send + 'static,
    ) -> Result<Self> {
        const WHY: &str = "a rule of `with_gradient` has no derivative, as one of `with_vjp` does";
        let _call = self.enter("with_gradient")?;
        let (rule, dtype, shapes) = (Mutex::new(Some(rule)), self.dtype(), shapes_of(&inputs));
        let once = move |gradient: &Self, _: &_| {
            let Some(rule) = lock(&rule).take() else {
                bail!(Argument, "a rule of `with_gradient` runs only once: use `with_vjp`");
            };
            let given = gradient.detach().to_dtype(dtype);
            let gradients = users_rule(&shapes, || no_grad(|| rule(&given).map(Vec::from)))?;
            Ok(gradients.iter().map(|gradient| first_order(gradient, WHY)).collect())
        };
        self.rerouted(&inputs, |inputs| Edge::sharing(inputs, Arc::new(once)))
    }

    /// [`with_gradient`](Self::with_gradient) for any number of inputs, with a rule that may run many times. It takes
    /// the result's gradient and the result, and gives the vector-Jacobian product for each input.
    ///
    /// A second derivative is that of the rule. So have it capture clones of the inputs that it needs, and no
    /// [detached](Self::detach) ones.
    ///
    /// # Errors
    /// As for [`with_gradient`](Self::with_gradient).
    ///
    /// ```
    /// # use twinsor::{BackwardOptions, Device, Tensor};
    /// let x = Tensor::new(0.0f32, &Device::cpu())?.requires_grad();
    /// let y = (x.detach() * 3.0).exp().with_vjp(&[&x], |dy, y| Ok(vec![dy * y * 3.0]))?;
    /// let [slope] = y.grad([&x], BackwardOptions::default().create_graph(true))?;
    /// let [curvature] = slope.grad([&x], BackwardOptions::default())?;
    /// assert_eq!(curvature.to_scalar::<f32>()?, 9.0);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "custom_vjp", alias = "Function")]
    #[track_caller]
    pub fn with_vjp(
        &self,
        inputs: &[&Self],
        rule: impl Fn(&Self, &Self) -> Result<Vec<Self>> + Send + Sync + 'static,
    ) -> Result<Self> {
        let _call = self.enter("with_vjp")?;
        let shapes = shapes_of(inputs);
        let rule =
            move |dy: &Self, y: &Self| users_rule(&shapes, || rule(&dy.to_dtype(y.dtype()), y));
        self.rerouted(inputs, |inputs| Edge::jointly_with_result(inputs, self, rule))
    }

    /// [`with_vjp`](Self::with_vjp) for an op of ours, whose rule's errors name the line that called that op.
    pub(crate) fn with_rule<const N: usize>(
        &self,
        inputs: [&Self; N],
        rule: impl Fn(&Self, &Self) -> Result<[Self; N]> + Send + Sync + 'static,
    ) -> Result<Self> {
        self.rerouted(&inputs, |inputs| Edge::jointly_with_result(inputs, self, rule))
    }

    fn rerouted(
        &self,
        inputs: &[&Self],
        edges: impl FnOnce(&[Option<&Self>]) -> Vec<Option<Edge>>,
    ) -> Result<Self> {
        inputs.iter().chain([&self]).try_for_each(|tensor| tensor.raw().status())?;
        let all = || Vec::from_iter(inputs.iter().copied().map(Some));
        self.detach().recorded(inputs.iter().copied(), |_| edges(&all())).checked()
    }
}

fn shapes_of(inputs: &[&Tensor]) -> Vec<Vec<usize>> {
    inputs.iter().map(|input| input.shape().to_vec()).collect()
}

/// What a user's `rule` gives, which must be gradients of these `shapes`.
fn users_rule(
    shapes: &[Vec<usize>],
    rule: impl FnOnce() -> Result<Vec<Tensor>>,
) -> Result<Vec<Tensor>> {
    let gradients = {
        let _users_code = Site::resume(None);
        rule()?
    };
    let (given, wanted) = (gradients.len(), shapes.len());
    ensure!(given == wanted, Argument, "the rule gave {given} gradients for {wanted} inputs");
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
}
