//! Layers in a row.

use std::fmt;
use std::sync::Arc;

use super::{Layer, Module, Visitor, module};
use crate::deep_copy::is_copying;
use crate::{Result, Tensor};

/// Layers that run one after another. Each is named by its position, functions included, as in
/// PyTorch.
///
/// ```
/// # use twinsor::nn::{Init, Layer, Linear, Module, Sequential};
/// # use twinsor::{DType, Device, Tensor};
/// let init = Init::new(DType::F32, &Device::cpu(), 0);
/// let net = Sequential::new()
///     .try_map(|x| x.flatten(1, -1))
///     .then(Linear::new(64, 32, &init)?)
///     .map(Tensor::relu)
///     .then(Linear::new(32, 10, &init)?);
/// assert_eq!(net.forward(&Tensor::ones([5, 8, 8], DType::F32, init.device())?)?.shape(), [5, 10]);
/// assert!(net.state_dict()?.keys().eq(["1.bias", "1.weight", "3.bias", "3.weight"]));
/// # Ok::<(), twinsor::Error>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct Sequential {
    layers: Vec<Arc<dyn AnyLayer>>,
}

module!(Sequential { layers = "" });

impl Sequential {
    /// No layers: it gives its input back.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends a layer.
    pub fn then(mut self, layer: impl Layer + Send + Sync + 'static) -> Self {
        self.layers.push(Arc::new(layer));
        self
    }

    /// Appends an elementwise function, such as an activation.
    pub fn map(self, function: impl Fn(&Tensor) -> Tensor + Send + Sync + 'static) -> Self {
        self.try_map(move |x| function(x).checked())
    }

    /// Appends a function that can fail. Parameters that it captures are not the module's.
    pub fn try_map(
        self,
        function: impl Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Self {
        self.then(Function(function))
    }
}

impl Layer for Sequential {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        // Each input is dropped before the next layer runs, so a product can take what follows it.
        let mut x = x.clone();
        for layer in &self.layers {
            x = layer.forward(&x)?;
        }
        Ok(x)
    }
}

impl Clone for Sequential {
    fn clone(&self) -> Self {
        let clone = |layer: &Arc<dyn AnyLayer>| {
            is_copying()
                .then(|| AnyLayer::cloned(&**layer))
                .flatten()
                .unwrap_or_else(|| layer.clone())
        };
        Self { layers: self.layers.iter().map(clone).collect() }
    }
}

trait AnyLayer: Layer + Send + Sync {
    fn cloned(&self) -> Option<Arc<dyn AnyLayer>>;
}

impl<L: Layer + Send + Sync + 'static> AnyLayer for L {
    fn cloned(&self) -> Option<Arc<dyn AnyLayer>> {
        Some(Arc::new(self.try_clone()?))
    }
}

impl fmt::Debug for Sequential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shapes = self.named_parameters().into_iter().map(|(name, param)| (name, param.shape()));
        f.write_str("Sequential ")?;
        f.debug_map().entries(shapes).finish()
    }
}

struct Function<F>(F);

impl<F> Module for Function<F> {
    fn visit(&self, _: &mut Visitor) {}
}

impl<F: Fn(&Tensor) -> Result<Tensor>> Layer for Function<F> {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        (self.0)(x)
    }
}
