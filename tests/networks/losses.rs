//! A GPT in each precision, and losses that hold derivatives. All follow PyTorch's losses.

use twinsor::nn::*;
use twinsor::optim::{AdamW, Optimizer};
use twinsor::{
    AttentionOptions, BackwardOptions, Causal, ConvOptions, CrossEntropyOptions, DType, Device,
    Result, Tensor, autocast, s,
};

use crate::answers::Case;
use crate::common::on_each_device;
use crate::{cpu, init};

#[derive(Clone)]
pub struct Block {
    first: LayerNorm,
    attention: MultiheadAttention,
    second: LayerNorm,
    mlp: Sequential,
}

module!(Block { first, attention, second, mlp });

impl Block {
    pub fn new([width, inner]: [usize; 2], dropout: f64, init: &Init) -> Result<Self> {
        let mlp = Sequential::new().then(Linear::new(width, inner, init)?).map(Tensor::gelu);
        Ok(Self {
            first: LayerNorm::new(width, init)?,
            attention: MultiheadAttention::new(width, 2, dropout, init)?,
            second: LayerNorm::new(width, init)?,
            mlp: mlp.then(Linear::new(inner, width, init)?),
        })
    }
}

impl Layer for Block {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let causal = AttentionOptions::default().causal(Causal::TopLeft);
        let x = x + self.attention.forward(&self.first.forward(x)?, causal)?;
        Ok(self.mlp.forward(&self.second.forward(&x)?)? + x)
    }
}

/// Trains from PyTorch's first weights, and compares each step's `loss`.
fn follow(
    case: Case,
    model: &Sequential,
    tolerance: f64,
    loss: impl Fn(usize) -> Result<Tensor>,
) -> Result<()> {
    case.load(model)?;
    model.train();
    let mut optimizer = Optimizer::new(model.parameters(), AdamW::new(0.005))?;
    let mut losses = Vec::new();
    for step in 0..case.get("output.losses", &Device::cpu())?.numel() {
        let loss = loss(step)?;
        optimizer.step(&loss.backward()?)?;
        losses.push(loss.detach());
    }
    assert_eq!(optimizer.skipped_steps()?, 0);
    println!(
        "{}: within {:e}",
        case.0,
        case.check("output.losses", &Tensor::stack(&losses, 0)?, tolerance)
    );
    Ok(())
}

fn gpt(device: &Device) -> Result<()> {
    let (case, init) = (Case("gpt"), &init(device));
    let text = case.get("input.text", device)?;
    for (dtype, tolerance) in [(DType::F32, 1e-5), (DType::F16, 2e-3), (DType::BF16, 2e-2)] {
        let model = Sequential::new()
            .then(Embedding::new(11, 16, init)?)
            .then(Block::new([16, 32], 0.0, init)?)
            .then(Block::new([16, 32], 0.0, init)?)
            .then(LayerNorm::new(16, init)?)
            .then(Linear::new(16, 11, init)?);
        let loss = |step: usize| {
            let batch = text.select(0, step % 2)?;
            let logits = model.forward(&batch.slice(s![.., ..-1])?)?.flatten(0, 1)?;
            assert_eq!(logits.dtype(), dtype);
            logits.cross_entropy(
                &batch.slice(s![.., 1..])?.flatten(0, 1)?,
                CrossEntropyOptions::default(),
            )
        };
        follow(case, &model, tolerance, |step| autocast(dtype, || loss(step)))?;
    }
    Ok(())
}

#[test]
fn a_gpt_follows_pytorch_in_each_precision() -> Result<()> {
    gpt(&cpu())
}

#[test]
#[ignore = "compiles many kernels"]
fn a_gpt_follows_pytorch_on_each_device() {
    on_each_device(gpt);
}

fn slope(y: &Tensor, x: &Tensor) -> Result<Tensor> {
    let [slope] = y.sum(..)?.grad([x], BackwardOptions::default().create_graph(true))?;
    Ok(slope)
}

fn derivatives(device: &Device) -> Result<()> {
    let (case, init) = (Case("penalty"), &init(device));
    let critic = Sequential::new()
        .then(Conv2d::new(1, 3, 3, ConvOptions::default().stride(2), init)?)
        .then(GroupNorm::new(1, 3, init)?)
        .map(|x| x.leaky_relu(0.2))
        .try_map(|x| x.flatten(1, -1))
        .then(Linear::new(27, 1, init)?);
    let images = case.get("input.x", device)?.requires_grad();
    follow(case, &critic, 1e-4, |_| {
        let scores = critic.forward(&images)?;
        let norms = slope(&scores, &images)?.norm(2, [1, 2, 3])?;
        Ok(scores.mean(..)? + (norms - 1.0).square().mean(..)? * 10.0)
    })?;

    let case = Case("physics");
    let hidden = Sequential::new().then(Linear::new(1, 8, init)?).map(Tensor::tanh);
    let field =
        hidden.then(Linear::new(8, 8, init)?).map(Tensor::tanh).then(Linear::new(8, 1, init)?);
    let x = case.get("input.x", device)?.requires_grad();
    follow(case, &field, 1e-5, |_| {
        (slope(&slope(&field.forward(&x)?, &x)?, &x)? + x.sin()).square().mean(..)
    })
}

#[test]
fn a_gradient_penalty_and_a_physics_informed_loss_follow_pytorch() -> Result<()> {
    derivatives(&cpu())
}

#[test]
#[ignore = "compiles many kernels"]
fn losses_of_derivatives_follow_pytorch_on_each_device() {
    on_each_device(derivatives);
}
