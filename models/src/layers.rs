//! The layers that models share, with PyTorch's parameter names and layouts.

use serde::Deserialize;
use twinsor::Tensor;

use crate::{Result, Weights};

pub struct Linear {
    weight: Tensor,
    bias: Tensor,
}

impl Linear {
    pub fn load(weights: &Weights, inputs: usize, outputs: usize) -> Result<Self> {
        let weight = weights.get("weight", &[outputs, inputs])?;
        Ok(Self { weight, bias: weights.get("bias", &[outputs])? })
    }

    /// One layer whose outputs are those of `parts`, side by side: one product instead of several.
    pub fn joined(parts: &[Self]) -> Result<Self> {
        let (weights, biases): (Vec<_>, Vec<_>) =
            parts.iter().map(|part| (&part.weight, &part.bias)).unzip();
        Ok(Self { weight: Tensor::cat(&weights, 0)?, bias: Tensor::cat(&biases, 0)? })
    }

    pub fn forward(&self, x: &Tensor) -> Result<Tensor> {
        Ok(x.linear(&self.weight, Some(&self.bias))?)
    }
}

pub struct LayerNorm {
    weight: Tensor,
    bias: Tensor,
    eps: f64,
}

impl LayerNorm {
    pub fn load(weights: &Weights, width: usize, eps: f64) -> Result<Self> {
        // Checkpoints that began in TensorFlow keep its names.
        let [weight, bias] =
            if weights.contains("gamma") { ["gamma", "beta"] } else { ["weight", "bias"] };
        Ok(Self { weight: weights.get(weight, &[width])?, bias: weights.get(bias, &[width])?, eps })
    }

    pub fn forward(&self, x: &Tensor) -> Result<Tensor> {
        Ok(x.layer_norm(self.weight.shape(), Some(&self.weight), Some(&self.bias), self.eps)?)
    }
}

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
