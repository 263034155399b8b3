//! What the transformers share.

use serde::Deserialize;
use serde_json::{Value, json};
use twinsor::Tensor;

use crate::settings::{Settings, wrong};
use crate::{Error, Result};

/// An activation function, by its name in a `config.json`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    Gelu,
    #[serde(alias = "gelu_pytorch_tanh")]
    GeluNew,
    Relu,
}

impl Activation {
    pub fn forward(self, x: &Tensor) -> Tensor {
        match self {
            Self::Gelu => x.gelu(),
            Self::GeluNew => x.gelu_tanh(),
            Self::Relu => x.relu(),
        }
    }
}

/// Refuses the relatives of `model_type`, whose parameters would load and then give wrong answers.
/// That comes first, since another kind of model has other keys too.
pub fn check_kind(settings: &Settings, model_type: &str) -> Result<()> {
    if let Some(other) = settings.or::<Option<String>>("model_type", None)?
        && other != model_type
    {
        let fault = format!("by its `model_type`, the model is a `{other}`, not a `{model_type}`");
        return Err(Error::Config(fault));
    }
    let classes = settings.or::<Option<Settings>>("auto_map", None)?.unwrap_or_default().0;
    if let Some((_, class)) = classes.iter().find(|(role, _)| role.starts_with("AutoModel")) {
        return Err(Error::Config(format!(
            "by its `auto_map`, the model is the custom code {class}"
        )));
    }
    settings.require("add_cross_attention", false, "cross-attention is not supported")?;
    settings.require("pruned_heads", json!({}), "pruned heads are not supported")?;
    settings.require("quantization_config", Value::Null, "quantized weights are not supported")
}

/// The `eps` of the layer norms, which stands under `key`.
pub fn read_eps(settings: &Settings, key: &str, default: f64) -> Result<f64> {
    match settings.or(key, default)? {
        eps if eps >= 0.0 && (eps as f32).is_finite() => Ok(eps),
        eps => Err(wrong(key, format_args!("{eps:?}"), "it must be finite and not negative")),
    }
}

/// `heads` stands under `key`.
pub fn check_heads(width: usize, key: &str, heads: usize) -> Result<()> {
    match width.checked_rem(heads) {
        Some(0) => Ok(()),
        _ => {
            Err(wrong(key, heads, &format!("{heads} heads cannot share a hidden size of {width}")))
        }
    }
}

/// Query, key and value as views of the one product that makes them: `[batch, length, 3 * width]`
/// becomes `[3, batch, heads, length, head_dim]`.
pub fn split_heads(projected: &Tensor, heads: usize) -> twinsor::Result<Tensor> {
    let (batch, length) = (projected.size(0)?, projected.size(1)?);
    let parts = projected.reshape([batch, length, 3, heads, projected.size(2)? / 3 / heads])?;
    parts.permute([2, 0, 3, 1, 4])
}

/// `[batch, heads, length, head_dim]` as `[batch, length, width]`.
pub fn join_heads(attended: &Tensor) -> twinsor::Result<Tensor> {
    attended.transpose(1, 2)?.flatten(2, 3)
}
