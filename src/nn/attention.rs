//! Multi-head attention.

use twinsor_core::{Site, ensure};

use super::{Dropout, Init, Initializer, KvCache, Layer, Linear, module};
use crate::autocast::Autocast;
use crate::{AttentionOptions, Causal, DType, Param, Result, Tensor};

/// [`Tensor::scaled_dot_product_attention`] between learned projections: PyTorch's
/// `MultiheadAttention` with `batch_first=True`.
///
/// Inputs and outputs are `[batch, tokens, features]`. A mask broadcasts to
/// `[batch, heads, queries, keys]`. PyTorch has both senses of a mask of bools, so here it says
/// which it has: [`visible`](AttentionOptions::visible) or [`hidden`](AttentionOptions::hidden).
/// Padding has a [mask](AttentionOptions::key_padding_mask) of its own, of `[batch, keys]`.
///
/// ```
/// # use twinsor::nn::{Init, KvCache, MultiheadAttention};
/// # use twinsor::{AttentionOptions, Causal, DType, Device, Generator, Tensor, s};
/// let attention = MultiheadAttention::new(16, 4, 0.0, &Init::new(DType::F32, &Device::cpu(), 0))?;
/// let x = Tensor::randn([1, 5, 16], DType::F32, &Device::cpu(), &Generator::new(1))?;
/// let at_once = attention.forward(&x, AttentionOptions::default().causal(Causal::TopLeft))?;
///
/// let mut cache = KvCache::new();
/// attention.forward_cached(&x.slice(s![.., ..4])?, &mut cache, None)?;
/// let last = attention.forward_cached(&x.slice(s![.., 4..])?, &mut cache, None)?;
/// assert!((last - at_once.slice(s![.., 4..])?).abs().amax(..)?.to_scalar::<f32>()? < 1e-6);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MultiheadAttention {
    /// The projections to queries, keys and values, one under another: `[3 * features, features]`.
    pub in_proj_weight: Param,
    /// Their biases: `[3 * features]`.
    pub in_proj_bias: Option<Param>,
    /// The projection of the joined heads.
    pub out_proj: Linear,
    dropout: Dropout,
    features: usize,
    heads: usize,
}

module!(MultiheadAttention { in_proj_weight, in_proj_bias, out_proj, dropout; features, heads });

impl MultiheadAttention {
    /// A layer that splits `features` among `heads`. In training mode it drops each attention weight
    /// with the probability `dropout`.
    ///
    /// # Errors
    /// If `heads` does not divide `features`, `dropout` is not in `0..=1`, or the dtype is no float.
    #[track_caller]
    pub fn new(features: usize, heads: usize, dropout: f64, init: &Init) -> Result<Self> {
        let _call = Site::enter("MultiheadAttention::new");
        let divides = heads > 0 && features.is_multiple_of(heads);
        ensure!(divides, Argument, "{heads} heads do not divide {features} features");
        let (rows, zeros) = (features.saturating_mul(3), Initializer::Constant(0.0));
        let mut out_proj = Linear::new(features, features, init)?;
        out_proj.bias = Some(init.param([features], zeros)?);
        Ok(Self {
            in_proj_weight: init
                .param([rows, features], Initializer::XavierUniform { gain: 1.0 })?,
            in_proj_bias: Some(init.param([rows], zeros)?),
            out_proj,
            dropout: Dropout::new(dropout, init)?,
            features,
            heads,
        })
    }

    /// The layer without the biases of its projections.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { in_proj_bias: None, out_proj: self.out_proj.without_bias(), ..self }
    }

    /// Self-attention: each token of `x` attends to the tokens of `x`.
    ///
    /// # Errors
    /// If `x` or a mask has the wrong shape, or bools are given as a plain `mask`.
    #[track_caller]
    pub fn forward(&self, x: &Tensor, options: AttentionOptions<'_>) -> Result<Tensor> {
        let _call = x.enter("MultiheadAttention::forward")?;
        let all = self.project(x, 0, 3)?;
        self.mix([&all.select(0, 0)?, &all.select(0, 1)?, &all.select(0, 2)?], options)
    }

    /// Cross-attention: each token of `query` attends to the tokens of `key`, and takes from those
    /// of `value`.
    ///
    /// # Errors
    /// If the shapes do not fit.
    #[track_caller]
    pub fn forward_cross(
        &self,
        query: &Tensor,
        key: &Tensor,
        value: &Tensor,
        options: AttentionOptions<'_>,
    ) -> Result<Tensor> {
        let _call = query.enter_with("MultiheadAttention::forward_cross", [key, value])?;
        let project = |x, which| self.project(x, which, 1)?.select(0, 0);
        self.mix([&project(query, 0)?, &project(key, 1)?, &project(value, 2)?], options)
    }

    /// Causal self-attention for the tokens `x` that follow those in `cache`, which gains them.
    /// `options` may be `None`, and their masks cover the old keys and the new.
    ///
    /// # Errors
    /// If `x` or a mask has the wrong shape, or `options` ask for [`Causal::TopLeft`]. Then the cache
    /// has the tokens that it had.
    #[track_caller]
    pub fn forward_cached<'a>(
        &self,
        x: &Tensor,
        cache: &mut KvCache,
        options: impl Into<AttentionOptions<'a>>,
    ) -> Result<Tensor> {
        let _call = x.enter("MultiheadAttention::forward_cached")?;
        self.decode(x, cache, options.into())
    }

    fn decode(
        &self,
        x: &Tensor,
        cache: &mut KvCache,
        options: AttentionOptions<'_>,
    ) -> Result<Tensor> {
        ensure!(
            options.causal != Some(Causal::TopLeft),
            Argument,
            "new tokens follow the cached ones, so their causal mask is `Causal::BottomRight`"
        );
        let (all, earlier) = (self.project(x, 0, 3)?, cache.len());
        let query = all.select(0, 0)?;
        let (keys, values) = cache.append_joined(&all.narrow(0, 1, 2)?)?;
        let options = options.causal(Causal::BottomRight);
        self.mix([&query, &keys, &values], options).inspect_err(|_| cache.truncate(earlier))
    }

    /// `count` of the three projections from the `first` on, in one product, as
    /// `[count, batch, heads, tokens, head_dim]`.
    fn project(&self, x: &Tensor, first: usize, count: usize) -> Result<Tensor> {
        let Self { features, heads, .. } = *self;
        let shape = x.shape();
        let fits = matches!(shape, &[_, _, given] if given == features);
        ensure!(fits, Shape, "the input {shape:?} is not [batch, tokens, {features}]");
        let rows = |param: &Param| match count {
            3 => Ok(param.get()),
            _ => param.get().narrow(0, first * features, count * features),
        };
        let bias = self.in_proj_bias.as_ref().map(rows).transpose()?;
        let projected =
            Autocast::of_layer().linear(x, &rows(&self.in_proj_weight)?, bias.as_ref())?;
        projected.unflatten(2, [count, heads, features / heads])?.permute([2, 0, 3, 1, 4])
    }

    fn mix(&self, operands: [&Tensor; 3], options: AttentionOptions<'_>) -> Result<Tensor> {
        ensure!(
            options.mask.is_none_or(|mask| mask.dtype() != DType::Bool),
            Argument,
            "a mask of bools must say its sense: give it as `hidden` if it is true where a key is \
             hidden, as in PyTorch's `MultiheadAttention`, or as `visible` if it is true where a key \
             is seen"
        );
        let mixed = self.dropout.attention(operands, options)?;
        self.out_proj.forward(&mixed.transpose(1, 2)?.flatten(2, 3)?)
    }
}
