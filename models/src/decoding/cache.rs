//! What a model remembers of a batch of texts, and where new tokens stand in them.

use twinsor::nn::KvCache;
use twinsor::{AttentionOptions, Causal, DType, Device, Tensor};

use crate::{Error, Result};

/// The keys and values of the tokens that a model has seen, from its method `cache`.
#[derive(Clone, Debug)]
pub struct Cache {
    layers: Vec<KvCache>,
    tokens: usize,
    /// `[batch, 1]`.
    padding: Option<Tensor>,
}

impl Cache {
    pub(crate) fn new(layers: usize, tokens: usize) -> Self {
        Self { layers: vec![KvCache::with_capacity(tokens); layers], tokens: 0, padding: None }
    }

    /// The cache for a ragged batch, whose sequences each begin with so many tokens of `padding`. No token
    /// attends to those, and positions count from the first after them.
    ///
    /// # Errors
    /// If the cache is not empty.
    pub fn left_padded(self, padding: &[u32], device: &Device) -> Result<Self> {
        if !self.is_empty() {
            return Err(Error::Input("only an empty cache can be given padding".into()));
        }
        if padding.iter().all(|&count| count == 0) {
            return Ok(Self { padding: None, ..self });
        }
        let counts = Tensor::from_slice(padding, [padding.len(), 1], device)?.to_dtype(DType::I32);
        counts.realize()?;
        Ok(Self { padding: Some(counts), ..self })
    }

    /// The number of tokens so far.
    pub fn len(&self) -> usize {
        self.tokens
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.tokens == 0
    }

    /// Forgets all tokens after the first `len`. That mends a cache whose last tokens were not in the
    /// vocabulary.
    pub fn truncate(&mut self, len: usize) {
        self.tokens = self.tokens.min(len);
        self.layers.iter_mut().for_each(|layer| layer.truncate(len));
    }

    /// Has `run` add `tokens` to each of so many `layers`. If it fails, they are as they were.
    pub(crate) fn extend(
        &mut self,
        tokens: &Tensor,
        [layers, context]: [usize; 2],
        run: impl FnOnce(&Span, &mut [KvCache]) -> Result<Tensor>,
    ) -> Result<Tensor> {
        if self.layers.len() != layers {
            return Err(Error::Input("the cache is of another model".into()));
        }
        let span =
            Span { padding: self.padding.clone(), ..Span::new(tokens, self.tokens, context)? };
        if let Some(padding) = span.padding.as_ref().filter(|it| it.shape()[0] != tokens.shape()[0])
        {
            let (held, given) = (padding.shape()[0], tokens.shape()[0]);
            return Err(Error::Input(format!("the cache is for {held} sequences, not {given}")));
        }
        let states = run(&span, &mut self.layers).inspect_err(|_| self.truncate(span.past))?;
        self.tokens += span.length;
        Ok(states)
    }
}

/// The places of the tokens of one pass.
pub(crate) struct Span {
    /// How many tokens come before them.
    pub past: usize,
    pub length: usize,
    padding: Option<Tensor>,
    device: Device,
}

/// The keys that the tokens of a pass attend to, beside that none sees a later one.
#[derive(Clone)]
pub(crate) struct Mask {
    /// The first that any of them sees.
    first: usize,
    visible: Option<Tensor>,
}

impl Span {
    /// That of `tokens`, which follow `past` others in a model that takes `context` in all.
    pub fn new(tokens: &Tensor, past: usize, context: usize) -> Result<Self> {
        let shape = tokens.shape();
        let &[_, length @ 1..=usize::MAX] = shape else {
            let fault = format!("the tokens must be [batch, length] and not empty, not {shape:?}");
            return Err(Error::Input(fault));
        };
        if past + length > context {
            return Err(Error::Input(format!(
                "the model takes {context} tokens, not {}",
                past + length
            )));
        }
        Ok(Self { past, length, padding: None, device: tokens.device().clone() })
    }

    pub fn is_padded(&self) -> bool {
        self.padding.is_some()
    }

    /// Each token's position in its text: `[batch or 1, length]`.
    pub fn positions(&self) -> Result<Tensor> {
        let places = self.places(self.past)?.unsqueeze(0)?;
        Ok(self.padding.as_ref().map_or(places.clone(), |padding| (places - padding).clamp_min(0)))
    }

    /// The mask for tokens that each see the latest `window`, themselves included, or else all.
    pub fn mask(&self, window: Option<usize>) -> Result<Mask> {
        let window = window.filter(|&window| window < self.past + self.length);
        let first = window.map_or(0, |window| (self.past + 1).saturating_sub(window));
        let mut visible = Vec::new();
        if let Some(padding) = &self.padding {
            visible.push(self.places(first)?.ge(padding).unsqueeze(1)?.unsqueeze(1)?);
        }
        if let Some(window) = window.filter(|_| self.length > 1) {
            visible.push(self.places(first)?.gt(self.places(self.past)?.unsqueeze(1)? - window));
        }
        let visible = visible.into_iter().reduce(|a, b| a & b);
        visible.iter().try_for_each(Tensor::realize)?;
        Ok(Mask { first, visible })
    }

    /// The places from `first` to the last token's.
    fn places(&self, first: usize) -> Result<Tensor> {
        Ok(Tensor::arange(first, self.past + self.length, 1, DType::I32, &self.device)?)
    }
}

impl Mask {
    /// Causal attention. `joined` is `[2, batch, heads, tokens, depth]`: the new keys and values, which join any
    /// that `cache` has.
    pub fn attend(
        &self,
        query: &Tensor,
        joined: &Tensor,
        cache: Option<&mut KvCache>,
    ) -> twinsor::Result<Tensor> {
        let (mut keys, mut values) = match cache {
            Some(cache) => cache.append_joined(joined)?,
            None => (joined.select(0, 0)?, joined.select(0, 1)?),
        };
        if self.first > 0 {
            let seen = keys.size(2)? - self.first;
            (keys, values) =
                (keys.narrow(2, self.first, seen)?, values.narrow(2, self.first, seen)?);
        }
        let options =
            AttentionOptions::default().causal(Causal::BottomRight).visible(self.visible.as_ref());
        query.scaled_dot_product_attention(&keys, &values, options)
    }
}
