//! The fully connected layer.

use twinsor_core::Site;

use super::parts::{Part, Shared};
use super::{Init, Layer, Lora, Module, Visitor};
use crate::autocast::Autocast;
use crate::{Param, Result, Tensor, no_grad};

/// [`Tensor::linear`] with a learned weight and bias: from `[.., inputs]` to `[.., outputs]`.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[doc(alias = "Dense")]
pub struct Linear {
    /// `[outputs, inputs]`, unless it [is transposed](Self::is_transposed). It may be [quantized](Param::replace_quantized).
    pub weight: Param,
    /// `[outputs]`.
    pub bias: Option<Param>,
    is_transposed: bool,
    lora: Shared<Option<Lora>>,
}

impl Module for Linear {
    fn visit(&self, visitor: &mut Visitor) {
        visitor.push(Part::Linear(self.clone()));
        visitor.part("weight", &self.weight).part("bias", &self.bias).part("", &self.lora());
    }

    fn try_clone(&self) -> Option<Self> {
        Some(self.clone())
    }
}

impl Linear {
    /// A layer whose weight and bias are uniform within `1 / sqrt(inputs)` of 0.
    ///
    /// # Errors
    /// If the dtype is no float, or the weight is too large for the device.
    #[track_caller]
    pub fn new(inputs: usize, outputs: usize, init: &Init) -> Result<Self> {
        let _call = Site::enter("Linear::new");
        let weight = init.for_fan(&[outputs, inputs], inputs)?;
        let bias = Some(init.for_fan(&[outputs], inputs)?);
        Ok(Self { weight, bias, is_transposed: false, lora: Shared::new(None) })
    }

    /// A layer whose `weight` is `[inputs, outputs]`, as that of `Conv1D` is in transformers.
    ///
    /// ```
    /// # use twinsor::nn::{Layer, Linear};
    /// # use twinsor::{Device, Param, Tensor};
    /// let layer = Linear::from_transposed(Param::new(Tensor::new([[1.0f32, 2.0]], &Device::cpu())?)?, None);
    /// assert_eq!(layer.forward(&Tensor::new([3.0f32], &Device::cpu())?)?.to_string(), "[3. 6.]");
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "fan_in_fan_out")]
    pub fn from_transposed(weight: Param, bias: Option<Param>) -> Self {
        Self { weight, bias, is_transposed: true, lora: Shared::new(None) }
    }

    /// Whether the weight is `[inputs, outputs]`. An adapter has the same shapes either way.
    pub fn is_transposed(&self) -> bool {
        self.is_transposed
    }

    /// The layer without its bias.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { bias: None, ..self }
    }

    /// The layer's adapter, if it has one.
    pub fn lora(&self) -> Option<Lora> {
        self.lora.with(|lora| lora.clone())
    }

    /// Gives the layer an adapter, or takes it away. [`Module::add_lora`] does this for a whole model.
    pub fn set_lora(&self, lora: Option<Lora>) {
        self.lora.with(|own| *own = lora);
    }

    /// Adds any adapter to the weight, and takes it away. The layer then runs as fast as before it had one. A
    /// quantized weight becomes a plain one, and a layer that is tied to this one changes too.
    ///
    /// # Errors
    /// If the adapter does not fit the layer, or the device lacks the memory. Then nothing has changed.
    #[doc(alias = "merge_and_unload")]
    #[track_caller]
    pub fn merge_lora(&self) -> Result<()> {
        let _call = Site::enter("Linear::merge_lora");
        let Some(lora) = self.lora() else { return Ok(()) };
        let merged = no_grad(|| Result::Ok(self.weight.get() + self.oriented(lora.weight()?)?))?;
        self.weight.set(&merged.to_dtype(self.weight.dtype()))?;
        self.set_lora(None);
        Ok(())
    }

    /// A `matrix` in the weight's layout as `[outputs, inputs]`, or the reverse.
    #[track_caller]
    fn oriented(&self, matrix: Tensor) -> Result<Tensor> {
        if self.is_transposed { matrix.t() } else { Ok(matrix) }
    }
}

impl Layer for Linear {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let cast = Autocast::of_layer();
        let bias = self.bias.as_ref().map(|bias| cast.narrow(&bias.get()).into_owned());
        let y = match self.weight.quantized().filter(|_| !self.is_transposed) {
            Some(weight) => weight.linear(&cast.narrow(x), bias.as_ref()),
            None => cast.linear(x, &self.oriented(self.weight.get())?, bias.as_ref()),
        }?;
        let Some(lora) = self.lora() else { return Ok(y) };
        let dtype = y.dtype();
        (y + lora.forward(x)?).to_dtype(dtype).checked()
    }
}
