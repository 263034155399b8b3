//! One layer: causal self-attention and then a gated feed-forward network (SwiGLU). Each sees its input
//! normalised, and adds to it.

use twinsor::nn::{self, Init, Initializer, KvCache, Layer, Linear, RmsNorm};
use twinsor::{DType, Param, Result, Tensor};

use super::Config;
use super::rope::Rotation;
use crate::decoding::Mask;
use crate::projections::Projections;
use crate::stack::TransformerBlock;
use crate::transformer::join_heads;

#[derive(Clone, Debug)]
pub(super) struct Block {
    attention_norm: RmsNorm,
    pub projections: Projections,
    head_norms: Option<HeadNorms>,
    attention_output: Linear,
    feed_norm: RmsNorm,
    gate: Linear,
    up: Linear,
    down: Linear,
    /// Of queries, and of keys.
    heads: [usize; 2],
}

nn::module!(Block {
    attention_norm = "input_layernorm",
    projections = "self_attn",
    head_norms = "self_attn",
    attention_output = "self_attn.o_proj",
    feed_norm = "post_attention_layernorm",
    gate = "mlp.gate_proj",
    up = "mlp.up_proj",
    down = "mlp.down_proj";
    heads,
});

impl Block {
    pub fn new(config: &Config, init: &Init) -> Result<Self> {
        let linear = |inputs, outputs, has_bias: bool| {
            Linear::new(inputs, outputs, init)
                .map(|layer| if has_bias { layer } else { layer.without_bias() })
        };
        let (width, inner, biases) = (config.hidden_size, config.intermediate_size, config.biases);
        let heads = [config.num_attention_heads, config.num_key_value_heads];
        let [queries, keys] = heads.map(|heads| heads.saturating_mul(config.head_dim));
        let project = |outputs| linear(width, outputs, biases.query_key_value);
        let layers = [project(queries)?, project(keys)?, project(keys)?];
        Ok(Self {
            attention_norm: config.rms_norm(width, init)?,
            projections: Projections::new(["q_proj", "k_proj", "v_proj"], layers),
            head_norms: config
                .normalizes_heads
                .then(|| HeadNorms::new(config, init))
                .transpose()?,
            attention_output: linear(queries, width, biases.attention_output)?,
            feed_norm: config.rms_norm(width, init)?,
            gate: linear(width, inner, biases.feed_forward)?,
            up: linear(width, inner, biases.feed_forward)?,
            down: linear(inner, width, biases.feed_forward)?,
            heads,
        })
    }

    fn attend(
        &self,
        x: &Tensor,
        rotation: Option<&Rotation>,
        mask: &Mask,
        cache: Option<&mut KvCache>,
    ) -> Result<Tensor> {
        // The heads of queries, keys and values stay side by side, so each step is one launch for all.
        let [heads, key_heads] = self.heads;
        let projected = self.projections.forward(x)?;
        let count = heads + 2 * key_heads;
        let mut all = projected.unflatten(2, [count, projected.size(2)? / count])?;
        if let Some(norms) = &self.head_norms {
            all = norms.forward(&all, self.heads)?;
        }
        if let Some(rotation) = rotation {
            all = rotation.apply(&all, heads + key_heads)?;
        }
        all.realize()?;
        let query = all.narrow(2, 0, heads)?.transpose(1, 2)?;
        let joined = all.narrow(2, heads, 2 * key_heads)?.unflatten(2, [2, key_heads])?;
        let attended = mask.attend(&query, &joined.permute([2, 0, 3, 1, 4])?, cache)?;
        self.attention_output.forward(&join_heads(&attended)?)
    }
}

impl TransformerBlock for Block {
    type Context = (Option<Rotation>, Mask);

    fn forward(
        &self,
        x: &Tensor,
        (rotation, mask): &Self::Context,
        cache: Option<&mut KvCache>,
    ) -> Result<Tensor> {
        let x = self.attend(&self.attention_norm.forward(x)?, rotation.as_ref(), mask, cache)? + x;
        let normalized = self.feed_norm.forward(&x)?;
        let inner = self.gate.forward(&normalized)?.silu() * self.up.forward(&normalized)?;
        Ok(self.down.forward(&inner)? + x)
    }
}

/// The RMS norms of each head of queries and of keys.
#[derive(Clone, Debug)]
struct HeadNorms {
    query: Param,
    key: Param,
    eps: f64,
}

nn::module!(HeadNorms { query = "q_norm.weight", key = "k_norm.weight"; eps });

impl HeadNorms {
    fn new(config: &Config, init: &Init) -> Result<Self> {
        let ones = || init.param([config.head_dim], Initializer::Constant(1.0));
        Ok(Self { query: ones()?, key: ones()?, eps: config.eps() })
    }

    /// `x` is `[batch, tokens, heads, features]`: so many heads of queries and of keys, and then the values.
    fn forward(&self, x: &Tensor, [heads, key_heads]: [usize; 2]) -> Result<Tensor> {
        let head = Tensor::arange(0, x.size(2)?, 1, DType::I32, x.device())?.unsqueeze(1)?;
        let normalized = x.rms_norm([x.size(3)?], None, self.eps)?;
        let scaled = normalized * head.lt(heads).if_else(self.query.get(), self.key.get());
        Ok(head.lt(heads + key_heads).if_else(scaled, x))
    }
}
