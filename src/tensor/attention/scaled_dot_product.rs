//! Scaled dot-product attention.

use twinsor_core::dtype::widened;
use twinsor_core::layout::broadcast_shapes;
use twinsor_core::op::Attention;
use twinsor_core::{Shape, bail, ensure, raw};

use super::gradient;
use crate::autocast::Autocast;
use crate::{DType, Generator, Result, Tensor};

/// How a causal mask, which hides later keys, lines up queries with keys. The two agree where there
/// are as many of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Causal {
    /// The first query sees only the first key. This is PyTorch's `is_causal`.
    TopLeft,
    /// The last query sees every key, as new tokens do against a cache.
    BottomRight,
}

options! {
    /// The settings of [`Tensor::scaled_dot_product_attention`]. Any of the masks may be given
    /// together, and a key is hidden if one of them hides it.
    AttentionOptions<'a> {
        /// A mask that broadcasts to `[.., heads, queries, keys]`. Floats are added to the scores.
        /// Bools mean what [`visible`](Self::visible) does, as in PyTorch's function. Its
        /// `MultiheadAttention` reads them the other way, so [ours](crate::nn::MultiheadAttention)
        /// refuses them here.
        mask(impl Into<Option<&'a Tensor>>): Option<&'a Tensor> = None;
        /// Bools of a mask's shape, which are true where a query sees a key.
        visible(impl Into<Option<&'a Tensor>>): Option<&'a Tensor> = None;
        /// Bools of a mask's shape, which are true where a key is hidden from a query. This is the
        /// `attn_mask` of PyTorch's `MultiheadAttention`.
        hidden(impl Into<Option<&'a Tensor>>): Option<&'a Tensor> = None;
        /// Bools of `[batch.., keys]`, which are true at padding. Such a key is hidden from every
        /// query of every head. Floats are added to the scores instead.
        key_padding_mask(impl Into<Option<&'a Tensor>>): Option<&'a Tensor> = None;
        /// Hides later keys, besides any that a mask hides.
        causal(impl Into<Option<Causal>>): Option<Causal> = None;
        /// What the dot products are multiplied by. The default is `1 / sqrt(head_dim)`.
        scale(f64): Option<f64> = None;
        /// The probability that each weight is dropped, and what decides it. The others grow to
        /// make up for it.
        dropout((f64, &'a Generator)): Option<(f64, &'a Generator)> = None;
    }
}

/// No mask, or a [`mask`](AttentionOptions::mask) alone.
impl<'a> From<Option<&'a Tensor>> for AttentionOptions<'a> {
    fn from(mask: Option<&'a Tensor>) -> Self {
        Self::default().mask(mask)
    }
}

/// What the core's attention takes beside its three operands.
#[derive(Clone)]
pub(crate) struct Scoring {
    /// `[batch, heads, queries, keys]`.
    pub mask: Option<Tensor>,
    /// Key `j` is hidden from query `i` where `j > i + diagonal`.
    pub diagonal: Option<isize>,
    pub scale: f64,
    /// `[batch, heads, queries, 1]`, for dropout.
    pub seeds: Option<Tensor>,
    pub threshold: u32,
}

impl Scoring {
    pub fn raw(&self) -> raw::Scoring<'_> {
        let Self { diagonal, scale, threshold, .. } = *self;
        let [mask, seeds] = [&self.mask, &self.seeds].map(|it| it.as_ref().map(Tensor::raw));
        raw::Scoring { mask, diagonal, scale, seeds, threshold }
    }

    /// Whether a gradient is wanted for the mask.
    pub fn learns_mask(&self) -> bool {
        self.mask.as_ref().is_some_and(|mask| mask.node().is_some())
    }
}

/// # Attention
impl Tensor {
    /// `softmax(query · keyᵀ * scale + mask) · value`, where this tensor is the query. A query from
    /// which every key is hidden gives 0.
    ///
    /// The query is `[.., heads, queries, head_dim]`, the key `[.., key heads, keys, head_dim]`, the value
    /// `[.., key heads, keys, width]`, and the result `[.., heads, queries, width]`. Leading axes,
    /// heads included, broadcast and may be left out. With fewer key heads than heads, each serves as
    /// many neighbouring heads (grouped-query attention).
    ///
    /// Scores are kept in f32 or better, and long sequences never have all of theirs in memory.
    ///
    /// # Errors
    /// If the shapes do not fit, an operand is not of floats, or a mask is of integers.
    ///
    /// ```
    /// # use twinsor::{AttentionOptions, Causal, DType, Device, Tensor};
    /// let value = Tensor::new([[1.0f32], [3.0], [8.0]], &Device::cpu())?;
    /// let same = Tensor::ones([3, 4], DType::F32, value.device())?;
    /// let causal = AttentionOptions::default().causal(Causal::TopLeft);
    /// let means = same.scaled_dot_product_attention(&same, &value, causal)?;
    /// assert_eq!(means.to_vec::<f32>()?, [1.0, 2.0, 4.0]);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "sdpa", alias = "attention", alias = "flash_attention")]
    #[track_caller]
    pub fn scaled_dot_product_attention(
        &self,
        key: &Self,
        value: &Self,
        options: AttentionOptions<'_>,
    ) -> Result<Self> {
        let masks = [options.mask, options.visible, options.hidden, options.key_padding_mask];
        let others = [key, value].into_iter().chain(masks.into_iter().flatten());
        let call = self.enter_with("scaled_dot_product_attention", others)?;
        let operands = [self, key, value];
        let sizes = Sizes::of(operands.map(Self::shape))?;
        let Sizes { heads, key_heads, queries, keys, head_dim, width, .. } = sizes;
        for dtype in operands.map(Self::dtype) {
            ensure!(dtype.is_float(), DType, "needs floats, not {dtype}");
        }
        let [query, key, value] = operands.map(|operand| Autocast::of(&call).narrow(operand));
        let dtype = query.dtype().promote(key.dtype()).promote(value.dtype());

        let query = sizes.batched(&query.to_dtype(dtype), [heads, queries, head_dim])?;
        let key = sizes.batched(&key.to_dtype(dtype), [key_heads, keys, head_dim])?;
        let value = sizes.batched(&value.to_dtype(dtype), [key_heads, keys, width])?;
        let dropout = options.dropout.filter(|dropout| dropout.0 != 0.0);
        let probability = dropout.map_or(0.0, |dropout| dropout.0);
        ensure!(
            (0.0..=1.0).contains(&probability),
            Argument,
            "the probability {probability} is not in 0..=1"
        );
        let rows = [query.shape()[0], heads, queries, 1];
        let scoring = Scoring {
            seeds: dropout
                .map(|(_, generator)| generator.words(&rows, query.device()))
                .transpose()?,
            threshold: (probability * f64::from(Attention::DRAWS)).round() as u32,
            mask: sizes.mask(&options, dtype)?,
            diagonal: options.causal.map(|causal| match causal {
                Causal::TopLeft => 0,
                Causal::BottomRight => keys as isize - queries as isize,
            }),
            scale: options.scale.unwrap_or_else(|| (head_dim.max(1) as f64).sqrt().recip()),
        };
        let mut result = query.attended(&key, &value, &scoring)?;
        if 0.0 < probability && probability < 1.0 {
            result = (result / (1.0 - probability)).checked()?;
        }
        let shape = [&sizes.batch[..], &[heads, queries, width]].concat();
        let rank = operands.iter().map(|operand| operand.rank()).fold(2, usize::max);
        result.reshaped(&shape[shape.len() - rank..])
    }

    /// The core's [`Attention`], on its four axes.
    pub(crate) fn attended(&self, key: &Self, value: &Self, scoring: &Scoring) -> Result<Self> {
        let result = Self::from_raw(self.raw().attention([key.raw(), value.raw()], scoring.raw())?);
        let inputs = [self, key, value].into_iter().chain(&scoring.mask);
        Ok(result
            .recorded(inputs, |result| gradient::attention([self, key, value], scoring, result)))
    }
}

/// The sizes of an attention, after broadcasting.
struct Sizes {
    batch: Shape,
    heads: usize,
    key_heads: usize,
    queries: usize,
    keys: usize,
    head_dim: usize,
    width: usize,
}

impl Sizes {
    fn of(shapes: [&[usize]; 3]) -> Result<Self> {
        let [query, key, value] = shapes;
        let misfit = |what: &str| {
            twinsor_core::error!(
                Shape,
                "{what}: the query is {query:?}, the key {key:?} and the value {value:?}"
            )
        };
        let [
            [outer @ .., queries, head_dim],
            [key_outer @ .., keys, key_head_dim],
            [value_outer @ .., values, width],
        ] = shapes
        else {
            return Err(misfit("each operand needs two axes"));
        };
        if head_dim != key_head_dim {
            return Err(misfit("the query and the key differ in their last size"));
        }
        if keys != values {
            return Err(misfit("there are not as many values as keys"));
        }
        let broadcast =
            |a, b| broadcast_shapes(a, b).map_err(|_| misfit("the leading axes do not broadcast"));
        let key_outer = broadcast(key_outer, value_outer)?;
        let (&key_heads, key_batch) = key_outer.split_last().unwrap_or((&1, &[]));
        let (&heads, batch) = outer.split_last().unwrap_or((&1, &[]));
        let heads = if heads == 1 { key_heads } else { heads };
        if !heads.is_multiple_of(key_heads) {
            return Err(misfit("the query's heads are not a multiple of the key's"));
        }
        let (queries, keys, head_dim, width) = (*queries, *keys, *head_dim, *width);
        Ok(Self {
            batch: broadcast(batch, key_batch)?,
            heads,
            key_heads,
            queries,
            keys,
            head_dim,
            width,
        })
    }

    /// `tensor` broadcast to the batch and `last`, with the batch as one axis.
    fn batched(&self, tensor: &Tensor, last: [usize; 3]) -> Result<Tensor> {
        let whole = tensor.broadcast_to([&self.batch[..], &last].concat())?;
        whole.reshaped(&[self.batch.iter().product(), last[0], last[1], last[2]])
    }

    /// All the masks of `options` as the one that the core takes.
    fn mask(&self, options: &AttentionOptions<'_>, dtype: DType) -> Result<Option<Tensor>> {
        for (name, mask) in [("visible", options.visible), ("hidden", options.hidden)] {
            let own = mask.map_or(DType::Bool, Tensor::dtype);
            ensure!(own == DType::Bool, DType, "`{name}` takes bools, not {own}: try `mask.ne(0)`");
        }
        let padding = options.key_padding_mask.map(|mask| self.padding(mask)).transpose()?;
        let hidden = options.hidden.map(Tensor::logical_not);
        let masks = [options.mask, options.visible, hidden.as_ref(), padding.as_ref()];

        let last = [self.heads, self.queries, self.keys];
        let mut joined: Option<Tensor> = None;
        for mask in masks.into_iter().flatten() {
            let (given, scores) = (mask.shape(), [&self.batch[..], &last].concat());
            ensure!(
                broadcast_shapes(given, &scores).is_ok_and(|shape| shape[..] == scores),
                Shape,
                "the mask {given:?} does not broadcast to the scores {scores:?}"
            );
            let mask = match mask.dtype() {
                own if own == DType::Bool || own == dtype => mask.clone(),
                own if own.is_float() => mask.to_dtype(widened(dtype)),
                own => {
                    bail!(DType, "the mask must be of bools or floats, not {own}: try `mask.ne(0)`")
                }
            };
            joined = Some(joined.map_or_else(|| mask.clone(), |earlier| both(&earlier, &mask)));
        }
        joined.map(|mask| self.batched(&mask, last)).transpose()
    }

    /// A key padding mask as a mask of the scores.
    fn padding(&self, mask: &Tensor) -> Result<Tensor> {
        let (given, wanted) = (mask.shape(), [&self.batch[..], &[self.keys]].concat());
        ensure!(given == wanted, Shape, "the key padding mask is {given:?}, not {wanted:?}");
        let spread = mask.reshaped(&[&self.batch[..], &[1, 1, self.keys]].concat())?;
        match mask.dtype() {
            DType::Bool => spread.logical_not().checked(),
            own if own.is_float() => Ok(spread),
            own => bail!(
                DType,
                "the key padding mask must be of bools or floats, not {own}: a tokenizer's \
                 `attention_mask` is 0 at padding, so give `mask.eq(0)`"
            ),
        }
    }
}

/// The mask that does what two masks do.
fn both(a: &Tensor, b: &Tensor) -> Tensor {
    match [a, b].map(|mask| mask.dtype() == DType::Bool) {
        [true, true] => a & b,
        [true, false] => a.if_else(b, f64::NEG_INFINITY),
        [false, true] => both(b, a),
        [false, false] => a.to_dtype(widened(a.dtype())) + b,
    }
}
