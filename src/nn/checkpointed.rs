//! Activation checkpointing of a layer.

use super::{Layer, Module, Visitor};
use crate::{Result, Tensor, checkpoint};

/// A layer that keeps only its input for the backward pass, which runs it again: see [`checkpoint`]. Its parameters
/// keep their names.
///
/// ```
/// # use twinsor::nn::{Checkpointed, Init, Layer, Linear, Module, Sequential};
/// # use twinsor::{DType, Device, Tensor};
/// let init = Init::new(DType::F32, &Device::cpu(), 0);
/// let block = Checkpointed(Sequential::new().then(Linear::new(4, 4, &init)?).map(Tensor::gelu));
/// block.train();
/// let loss = block.forward(&Tensor::ones([4], DType::F32, init.device())?)?.sum(..)?;
/// assert_eq!(loss.backward()?.named(&block)[0].0, "0.weight");
/// # Ok::<(), twinsor::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Checkpointed<L>(
    /// The layer. If it is not `Clone`, put it in an `Arc`.
    pub L,
);

impl<L: Module> Module for Checkpointed<L> {
    fn visit(&self, visitor: &mut Visitor) {
        self.0.visit(visitor);
    }

    fn try_clone(&self) -> Option<Self> {
        self.0.try_clone().map(Self)
    }
}

impl<L: Layer + Clone + Send + Sync + 'static> Layer for Checkpointed<L> {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let (layer, x) = (self.0.clone(), x.clone());
        checkpoint(move || layer.forward(&x))
    }
}
