//! Low-rank adaptation (Hu et al., 2021).

use std::collections::HashSet;

use twinsor_core::{Site, bail, ensure};

use super::{Dropout, Init, Initializer, Layer, Linear, Module, module};
use crate::autocast::Autocast;
use crate::{Param, Result, Tensor};

options! {
    /// The settings of a [`Lora`], whose defaults are those of PEFT.
    LoraOptions {
        /// The inner size of the two matrices.
        rank(usize): usize = 8;
        /// The update is scaled by `alpha / rank`.
        alpha(f64): f64 = 8.0;
        /// The probability that each input of the adapter is dropped in training.
        dropout(f64): f64 = 0.0;
    }
}

/// What an adapter adds to the output of a [`Linear`]: `x · aᵀ · bᵀ * alpha / rank`. Its parameters have PEFT's names.
///
/// It has the dtype of its [`Init`], whatever that of the layer, so f32 adapters train on 16-bit or quantized weights.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Lora {
    /// `[rank, inputs]`.
    pub a: Param,
    /// `[outputs, rank]`. It starts as zeros, so a new adapter changes nothing.
    pub b: Param,
    /// The update is scaled by `alpha / rank`.
    pub alpha: f64,
    dropout: Dropout,
}

module!(Lora { a = "lora_A.weight", b = "lora_B.weight", dropout = "lora_dropout"; alpha });

impl Lora {
    /// An adapter that fits `layer`, for [`Linear::set_lora`].
    ///
    /// # Errors
    /// If the rank is 0, `alpha` is not finite, the probability is not in `0..=1`, or `init` is for another device.
    #[track_caller]
    pub fn new(layer: &Linear, options: LoraOptions, init: &Init) -> Result<Self> {
        let (_call, LoraOptions { rank, alpha, dropout }) = (Site::enter("Lora::new"), options);
        ensure!(rank > 0, Argument, "the rank must be 1 or more");
        ensure!(alpha.is_finite(), Argument, "alpha must be finite, not {alpha}");
        let (shape, device) = (layer.weight.shape(), layer.weight.device());
        let (inputs, outputs) = match (&shape[..], layer.is_transposed()) {
            (&[outputs, inputs], false) | (&[inputs, outputs], true) => (inputs, outputs),
            _ => bail!(Shape, "the weight {shape:?} is no matrix"),
        };
        let given = init.device();
        ensure!(
            device == *given,
            Device,
            "the layer is on {device}, but the `Init` is for {given}"
        );
        Ok(Self {
            a: init.for_fan(&[rank, inputs], inputs)?,
            b: init.param([outputs, rank], Initializer::Constant(0.0))?,
            alpha,
            dropout: Dropout::new(dropout, init)?,
        })
    }

    /// The inner size of the two matrices.
    pub fn rank(&self) -> usize {
        self.a.shape().first().copied().unwrap_or(1)
    }

    /// What the adapter adds to the layer's weight, as `[outputs, inputs]`.
    pub(super) fn weight(&self) -> Result<Tensor> {
        (self.b.get().matmul(&self.a.get())? * self.scale()).checked()
    }

    fn scale(&self) -> f64 {
        self.alpha / self.rank() as f64
    }
}

impl Layer for Lora {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let (cast, x) = (Autocast::of_layer(), self.dropout.forward(x)?);
        let inner = cast.linear(&x.to_dtype(self.a.dtype()), &self.a.get(), None)?;
        (cast.linear(&inner, &self.b.get(), None)? * self.scale()).checked()
    }
}

/// [`Module::add_lora`].
pub(super) fn add(
    module: &(impl Module + ?Sized),
    targets: &[&str],
    options: LoraOptions,
    init: &Init,
) -> Result<()> {
    let layers = module.named_linears();
    let is_named = |name: &str, target: &str| {
        name.strip_suffix(target).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    ensure!(!targets.is_empty(), Argument, "no layer is named");
    for target in targets {
        let mut seen = HashSet::new();
        let kinds = layers.iter().filter_map(|(name, _)| name.rsplit('.').next());
        ensure!(
            layers.iter().any(|(name, _)| is_named(name, target)),
            Argument,
            "no `Linear` is named `{target}`: their names end in {:?}",
            Vec::from_iter(kinds.filter(|&kind| seen.insert(kind)).take(12))
        );
    }
    let mut adapters = Vec::new();
    for (name, layer) in
        layers.iter().filter(|(name, _)| targets.iter().any(|it| is_named(name, it)))
    {
        ensure!(layer.lora().is_none(), Argument, "`{name}` has an adapter already");
        adapters.push((layer, Lora::new(layer, options, init)?));
    }

    let earlier: HashSet<_> =
        layers.iter().flat_map(|(_, layer)| layer.lora().parameters()).collect();
    module
        .parameters()
        .iter()
        .filter(|it| !earlier.contains(it))
        .for_each(|it| it.set_trainable(false));
    adapters.into_iter().for_each(|(layer, lora)| layer.set_lora(Some(lora)));
    Ok(())
}
