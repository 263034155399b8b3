//! Dropout.

use twinsor_core::{Site, ensure};

use super::parts::RngState;
use super::{Init, Layer, Mode, module};
use crate::{AttentionOptions, DType, Result, Tensor};

/// In training mode, sets each element to 0 with some probability, and scales the others up to keep
/// the mean. In eval mode it does nothing.
///
/// The layer has its own random numbers, which are the same on every device, and which a
/// checkpoint saves.
///
/// ```
/// # use twinsor::nn::{Dropout, Init, Layer, Module};
/// # use twinsor::{DType, Device, Tensor};
/// let dropout = Dropout::new(0.5, &Init::new(DType::F32, &Device::cpu(), 0))?;
/// let ones = Tensor::ones([100], DType::F32, &Device::cpu())?;
/// assert_eq!(dropout.forward(&ones)?.unique()?.to_string(), "[1.]");
/// dropout.train();
/// assert_eq!(dropout.forward(&ones)?.unique()?.to_string(), "[0. 2.]");
/// # Ok::<(), twinsor::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Dropout {
    probability: f64,
    whole_channels: bool,
    rng: RngState,
    mode: Mode,
}

module!(Dropout { rng = "", mode; probability, whole_channels });

impl Dropout {
    /// A layer that drops each element with this `probability`.
    ///
    /// # Errors
    /// If `probability` is not in `0..=1`.
    #[track_caller]
    pub fn new(probability: f64, init: &Init) -> Result<Self> {
        let _call = Site::enter("Dropout::new");
        ensure!(
            (0.0..=1.0).contains(&probability),
            Argument,
            "the probability {probability} is not in 0..=1"
        );
        Ok(Self { probability, whole_channels: false, rng: init.rng(), mode: Mode::default() })
    }

    /// The layer that drops whole channels of `[batch, channels, ..]`.
    #[doc(alias = "Dropout1d", alias = "Dropout2d", alias = "Dropout3d")]
    #[must_use]
    pub fn whole_channels(self) -> Self {
        Self { whole_channels: true, ..self }
    }

    /// Attention, with this layer's dropout on its weights.
    pub(super) fn attention(
        &self,
        [query, key, value]: [&Tensor; 3],
        options: AttentionOptions<'_>,
    ) -> Result<Tensor> {
        if !self.is_active() {
            return query.scaled_dot_product_attention(key, value, options);
        }
        self.rng.with(|source| {
            query.scaled_dot_product_attention(
                key,
                value,
                options.dropout((self.probability, source)),
            )
        })
    }

    fn is_active(&self) -> bool {
        self.probability > 0.0 && self.mode.is_training()
    }
}

impl Layer for Dropout {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let _call = x.enter("Dropout::forward")?;
        if !self.is_active() {
            return Ok(x.clone());
        }
        ensure!(x.dtype().is_float(), DType, "needs floats, not {}", x.dtype());
        let mut shape = x.shape().to_vec();
        if self.whole_channels {
            ensure!(x.rank() >= 2, Shape, "the input {shape:?} is not [batch, channels, ..]");
            shape[2..].fill(1);
        }
        let draws = self.rng.with(|source| Tensor::rand(shape, DType::F32, x.device(), source))?;
        let gain = if self.probability < 1.0 { 1.0 / (1.0 - self.probability) } else { 0.0 };
        draws.ge(self.probability).if_else(x * gain, 0).checked()
    }
}
