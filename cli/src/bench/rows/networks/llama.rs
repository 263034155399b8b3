//! Llama 3 with seeded weights, at a billion parameters or at eight.

use std::cell::RefCell;
use std::collections::HashMap;

use twinsor::nn::{Init, Module};
use twinsor::{BlockFormat, DType, Device, Generator, Keep, QuantizedMatrix, Tensor, f16};
use twinsor_models::decoding::Cache;
use twinsor_models::llama::{Config, Llama};

use super::{random_below, tolerance};
use crate::Result;
use crate::bench::workload::{Amount, Workload, compare};

/// The most tokens of an untimed prompt in one pass.
const CHUNK: usize = 2048;

pub fn eight_billion() -> Config {
    let mut config = Config::default();
    (config.hidden_size, config.intermediate_size, config.head_dim) = (4096, 14_336, 128);
    (config.num_hidden_layers, config.tie_word_embeddings) = (32, false);
    config
}

/// What a row times.
#[derive(Clone, Copy, PartialEq)]
pub enum Timed {
    /// The sizes are the batch, the tokens in the cache, and the steps.
    Steps,
    /// They are the batch and the tokens.
    Prompt,
}

pub struct Pass {
    model: Llama,
    cache: RefCell<Cache>,
    /// `[batch, tokens]`.
    prompt: Tensor,
    /// How many of its tokens stay in the cache between calls.
    past: usize,
    steps: usize,
    timed: Timed,
}

impl Pass {
    pub fn set_up(
        (config, format, timed): (Config, Option<BlockFormat>, Timed),
        sizes: &[usize],
        dtype: DType,
        device: &Device,
    ) -> Result<Box<dyn Workload>> {
        let (batch, length, steps) = (sizes[0], sizes[1], sizes.get(2).copied().unwrap_or(1));
        let model = seeded(&config, format, dtype, device)?;
        let prompt = random_below(config.vocab_size, &[batch, length], device)?;
        let past = if timed == Timed::Steps { length - 1 } else { 0 };
        let mut cache = model.cache(length.saturating_add(steps));
        for start in (0..past).step_by(CHUNK) {
            model
                .next_logits(&prompt.narrow(1, start, CHUNK.min(past - start))?, &mut cache)?
                .realize()?;
        }
        Ok(Box::new(Self { model, cache: cache.into(), prompt, past, steps, timed }))
    }
}

impl Workload for Pass {
    /// Gives the last logits, and the text that they follow. Each step takes the likeliest tokens of the one before.
    fn run(&self) -> Result<Vec<Tensor>> {
        let cache = &mut self.cache.borrow_mut();
        cache.truncate(self.past);
        let unseen = self.prompt.narrow(1, self.past, self.prompt.size(1)? - self.past)?;
        let (mut logits, mut text) =
            (self.model.next_logits(&unseen, cache)?, vec![self.prompt.clone()]);
        for _ in 1..self.steps {
            text.push(logits.argmax(Keep(-1))?);
            logits = self.model.next_logits(&text[text.len() - 1], cache)?;
        }
        Ok(vec![logits, Tensor::cat(&text, 1)?])
    }

    /// The device reads the first text again the other way, and so with other kernels: all at once if it was read in
    /// steps, and else with a step at its end. The reference, which is far too slow for that, repeats one step.
    fn check(&self, results: &[Tensor]) -> Result<()> {
        let (logits, text) = (results[0].narrow(0, 0, 1)?, results[1].narrow(0, 0, 1)?);
        let (length, tolerance) = (text.size(1)?, 5.0 * tolerance(logits.dtype()));
        let mut cache = self.model.cache(length);
        if self.timed == Timed::Prompt && length > 1 {
            self.model.next_logits(&text.narrow(1, 0, length - 1)?, &mut cache)?.realize()?;
        }
        let again = self
            .model
            .next_logits(&text.narrow(1, cache.len(), length - cache.len())?, &mut cache)?;
        compare(&logits, &again, tolerance, 0.0)?;

        let first = text.narrow(1, 0, 1)?;
        let own = self.model.forward(&first)?.to_device(&Device::cpu())?;
        self.model.to_device(&Device::cpu())?;
        compare(&own, &self.model.forward(&first.to_device(&Device::cpu())?)?, tolerance, 0.0)
    }

    fn amount(&self) -> Amount {
        match self.timed {
            Timed::Steps => Amount::Units(self.steps, "step"),
            Timed::Prompt => Amount::Units(self.prompt.numel(), "token"),
        }
    }
}

/// Quantized matrices of one shape hold the same rows, but each in an order and in memory of its own.
fn seeded(
    config: &Config,
    format: Option<BlockFormat>,
    dtype: DType,
    device: &Device,
) -> Result<Llama> {
    let (model, generator) =
        (Llama::new(config, &Init::new(dtype, &Device::cpu(), 0))?, Generator::new(3));
    let mut made = HashMap::new();
    for parameter in model.parameters() {
        match (&parameter.shape()[..], format) {
            (&[rows, columns], Some(format)) => {
                let shape = [rows, columns];
                let matrix =
                    made.remove(&shape).map_or_else(|| random_blocks(shape, format, device), Ok)?;
                let matrix = matrix.select_rows(&Tensor::randperm(rows, device, &generator)?)?;
                parameter.replace_quantized(&matrix, dtype)?;
                made.insert(shape, matrix);
            }
            (shape @ [_, _], None) => {
                parameter.replace(&(Tensor::randn(shape, dtype, device, &generator)? * 0.02))?
            }
            (shape, _) => parameter.replace(&Tensor::ones(shape, dtype, device)?)?,
        }
    }
    drop(made);
    let model = model.fold()?;
    super::realize(&model)?;
    device.release_idle_memory();
    Ok(model)
}

/// Random codes and multipliers, with factors that make the weights a few hundredths and their mean about 0. The
/// factors take either sign in turn, since the codes' own small mean would grow through the layers past what f16 holds.
fn random_blocks(
    shape: [usize; 2],
    format: BlockFormat,
    device: &Device,
) -> Result<QuantizedMatrix> {
    let factors: &[f32] = match format {
        BlockFormat::Q8_0 => &[2e-4],
        BlockFormat::Q4_0 => &[4e-3],
        BlockFormat::Q4_K => &[1e-4, 7.5e-4],
        _ => return Err(format!("no row has weights in {format}").into()),
    };
    let factors = [1.0, -1.0].map(|sign| {
        Vec::from_iter(factors.iter().flat_map(|&it| f16::from_f32(sign * it).to_le_bytes()))
    });
    let count = shape[0] * shape[1] / format.block_len() * format.block_bytes();
    let mut bytes: Vec<u8> =
        Tensor::randint(0..256, [count], DType::U8, device, &Generator::new(4))?.to_vec()?;
    for (block, factors) in bytes.chunks_exact_mut(format.block_bytes()).zip(factors.iter().cycle())
    {
        block[..factors.len()].copy_from_slice(factors);
    }
    Ok(QuantizedMatrix::from_blocks(&bytes, shape, format, device)?)
}
