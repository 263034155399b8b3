//! The layers whose weight is a matrix.

use twinsor_core::{Site, ensure};

use super::parts::{Part, Shared};
use super::{Init, Initializer, Layer, Lora, Module, Visitor, module};
use crate::autocast::Autocast;
use crate::{Param, Result, Tensor, no_grad};

const STANDARD_NORMAL: Initializer = Initializer::Normal { mean: 0.0, std: 1.0 };

/// [`Tensor::linear`] with a learned weight and bias: from `[.., inputs]` to `[.., outputs]`.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[doc(alias = "Dense")]
pub struct Linear {
    /// `[outputs, inputs]`. It may be [quantized](Param::replace_quantized).
    pub weight: Param,
    /// `[outputs]`.
    pub bias: Option<Param>,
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
        Ok(Self { weight, bias: Some(init.for_fan(&[outputs], inputs)?), lora: Shared::new(None) })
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
        let merged = no_grad(|| lora.weight().map(|update| self.weight.get() + update))?;
        self.weight.set(&merged.to_dtype(self.weight.dtype()))?;
        self.set_lora(None);
        Ok(())
    }
}

impl Layer for Linear {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let cast = Autocast::of_layer();
        let bias = self.bias.as_ref().map(|bias| cast.narrow(&bias.get()).into_owned());
        let y = match self.weight.quantized() {
            Some(weight) => weight.linear(&cast.narrow(x), bias.as_ref()),
            None => cast.linear(x, &self.weight.get(), bias.as_ref()),
        }?;
        let Some(lora) = self.lora() else { return Ok(y) };
        let dtype = y.dtype();
        (y + lora.forward(x)?).to_dtype(dtype).checked()
    }
}

/// [`Tensor::embedding`] with a learned table: from integers of any shape to `[.., features]`.
///
/// ```
/// # use twinsor::nn::{Embedding, Init, Linear, Module};
/// # use twinsor::{DType, Device};
/// let init = Init::new(DType::F32, &Device::cpu(), 0);
/// let tokens = Embedding::new(100, 8, &init)?;
/// let mut head = Linear::new(8, 100, &init)?.without_bias();
/// head.weight = tokens.weight.clone(); // tied
/// assert_eq!((tokens, head).parameters().len(), 1);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Embedding {
    /// `[rows, features]`. It may be [quantized](Param::replace_quantized).
    pub weight: Param,
    padding: Option<usize>,
}

module!(Embedding { weight; padding });

impl Embedding {
    /// A table of standard normal numbers.
    ///
    /// # Errors
    /// If the dtype is no float, or the table is too large for the device.
    #[track_caller]
    pub fn new(rows: usize, features: usize, init: &Init) -> Result<Self> {
        let _call = Site::enter("Embedding::new");
        Ok(Self { weight: init.param([rows, features], STANDARD_NORMAL)?, padding: None })
    }

    /// A table whose row `padding` starts as zeros and gets no gradient.
    ///
    /// # Errors
    /// As for [`new`](Self::new), or if there is no such row.
    #[doc(alias = "padding_idx")]
    #[track_caller]
    pub fn with_padding(rows: usize, features: usize, padding: usize, init: &Init) -> Result<Self> {
        let _call = Site::enter("Embedding::with_padding");
        ensure!(padding < rows, Index, "the padding row {padding} is not among {rows} rows");
        let table = init.tensor(&[rows, features], STANDARD_NORMAL)?;
        let weight = Param::new(table.coordinates(0)?.eq(padding).if_else(0, table))?;
        Ok(Self { weight, padding: Some(padding) })
    }
}

impl Layer for Embedding {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let _call = Site::enter("embedding");
        if let Some(table) = self.weight.quantized() {
            return table.embedding(x, self.weight.dtype());
        }
        let rows = x.embedding(&self.weight.get())?;
        match self.padding {
            Some(padding) if rows.is_tracked() => {
                x.eq(padding).unsqueeze(-1)?.if_else(rows.detach(), rows).checked()
            }
            _ => Ok(rows),
        }
    }
}
