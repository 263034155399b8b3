//! Whether a model fits a device, and if not, what would.

use indicatif::HumanBytes;
use twinsor::{BlockFormat, DType, Device};
use twinsor_models::{Error, Weights};

use super::model::Model;
use crate::Result;

/// The tokens of a short conversation, which the cache must have room for.
const LEAST_CONTEXT: u64 = 1024;

pub struct Budget<'a> {
    model: &'a Model,
    weights: Weights,
    dtype: DType,
    device: &'a Device,
}

impl<'a> Budget<'a> {
    pub fn new(
        model: &'a Model,
        dtype: DType,
        format: Option<BlockFormat>,
        device: &'a Device,
    ) -> Result<Self> {
        let weights = Weights::new(model.file.clone(), dtype, device)?.quantized(format);
        Ok(Self { model, weights, dtype, device })
    }

    pub fn weights(&self) -> &Weights {
        &self.weights
    }

    pub fn weights_size(&self) -> HumanBytes {
        HumanBytes(self.weights.bytes())
    }

    /// Refuses a model that cannot fit, before any of it is loaded.
    pub fn check(&self) -> Result<()> {
        match self.capacity() {
            Some(capacity) if self.needed() > capacity => Err(self.advice()?.into()),
            _ => Ok(()),
        }
    }

    /// `error`, with what would help if memory has run out.
    pub fn explain(&self, error: Error) -> Box<dyn std::error::Error> {
        match (error, self.advice()) {
            (Error::Tensor(error @ twinsor::Error::OutOfMemory(_)), Ok(advice)) => {
                format!("out of memory: {}; {advice}", error.details().message()).into()
            }
            (error, _) => error.into(),
        }
    }

    fn capacity(&self) -> Option<u64> {
        self.device
            .memory_limit()
            .map(|limit| limit as u64)
            .into_iter()
            .chain(self.device.info().memory)
            .min()
    }

    fn cache_bytes(&self) -> u64 {
        (self.model.config.cache_bytes(self.dtype.bits()) as u64).saturating_mul(LEAST_CONTEXT)
    }

    fn needed(&self) -> u64 {
        self.weights.bytes().saturating_add(self.cache_bytes())
    }

    fn advice(&self) -> Result<String> {
        let half = if self.dtype == DType::F32 { DType::F16 } else { self.dtype };
        let choices = [
            ("--dtype f16", half, None),
            ("--quantize q8_0", self.dtype, Some(BlockFormat::Q8_0)),
            ("--quantize q4_0", self.dtype, Some(BlockFormat::Q4_0)),
        ];
        let mut smaller = Vec::new();
        for (flag, dtype, format) in choices {
            let other = Budget::new(self.model, dtype, format, self.device)?;
            if other.weights.bytes() < self.weights.bytes() / 10 * 9
                && self.capacity().is_none_or(|room| other.needed() <= room)
            {
                smaller.push(format!("{} with {flag}", other.weights_size()));
            }
        }
        let room = self
            .capacity()
            .map_or("does not say what it has".into(), |room| format!("has {}", HumanBytes(room)));
        let remedy = match &smaller[..] {
            [] => "it takes a smaller model, or a file with fewer bits for each weight".into(),
            _ => format!("the weights would take {}", smaller.join(", or ")),
        };
        Ok(format!(
            "the model needs {} for its weights and {} for each {LEAST_CONTEXT} tokens, and {} {room}: {remedy}",
            self.weights_size(),
            HumanBytes(self.cache_bytes()),
            self.device
        ))
    }
}
