//! A learned table of vectors.

use twinsor_core::{Site, ensure};

use super::{Init, Initializer, Layer, module};
use crate::{Param, Result, Tensor};

const STANDARD_NORMAL: Initializer = Initializer::Normal { mean: 0.0, std: 1.0 };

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
