//! Texts, a token at a time.
//!
//! Each token is chosen on the device and feeds the next step there. Reading one waits for all that
//! is queued, so steps are queued in rounds, and the host waits once a round.

use std::collections::VecDeque;
use std::iter::repeat_n;
use std::time::Duration;

use twinsor::{DType, Keep, Tensor, no_grad};
use web_time::Instant;

use super::{Cache, LanguageModel, Sampler};
use crate::{Error, Result};

/// Rounds grow until they take about this long, which a reader does not notice.
const ROUND: Duration = Duration::from_millis(20);
/// The most tokens of prompts in one pass, over the whole batch. A pass takes memory for each.
const CHUNK: usize = 2048;
/// The most new tokens that a cache makes room for before they come.
const ROOM_AHEAD: usize = 1024;

/// The tokens that follow several prompts: at each step, one for each. It ends after an error.
#[derive(Debug)]
pub struct BatchGeneration<'a> {
    model: &'a dyn LanguageModel,
    sampler: Sampler,
    cache: Cache,
    /// What the model has yet to see: the prompts, and then the latest tokens.
    unseen: Tensor,
    repeats: Repeats,
    /// The steps that have not been queued.
    left: usize,
    /// The steps in the next round.
    round: usize,
    ready: VecDeque<Vec<u32>>,
}

/// The steps that are queued together.
struct Round {
    start: Instant,
    /// The steps that were left before it.
    left: usize,
    /// The tokens of each step, as they are read.
    chosen: Vec<Vec<i32>>,
}

/// The tokens that a repeat penalty falls on.
#[derive(Debug)]
enum Repeats {
    Ignored,
    /// Until the first logits tell how many tokens there are.
    Prompts(Vec<Vec<u32>>),
    /// Bools of `[batch, vocabulary]`.
    Seen(Tensor),
}

impl<'a> BatchGeneration<'a> {
    /// Up to `count` tokens after each of `prompts`, which may differ in length. There are fewer if the longest
    /// fills the context first.
    ///
    /// # Errors
    /// If there is no prompt, or one is empty or leaves no room in the context.
    pub fn new(
        model: &'a dyn LanguageModel,
        prompts: &[impl AsRef<[u32]>],
        count: usize,
        sampler: Sampler,
    ) -> Result<Self> {
        let prompts: Vec<_> = prompts.iter().map(AsRef::as_ref).collect();
        let longest = prompts.iter().map(|prompt| prompt.len()).max().unwrap_or(0);
        let padding: Vec<_> =
            prompts.iter().map(|prompt| (longest - prompt.len()) as u32).collect();
        let cache =
            model.cache(longest + count.min(ROOM_AHEAD)).left_padded(&padding, &model.device())?;
        Self::resume(model, cache, &prompts, count, sampler)
    }

    /// `cache` holds the first tokens of the `texts`, with their padding, but not the last.
    fn resume(
        model: &'a dyn LanguageModel,
        cache: Cache,
        texts: &[&[u32]],
        count: usize,
        sampler: Sampler,
    ) -> Result<Self> {
        let (lengths, most) = (texts.iter().map(|text| text.len()), model.context());
        let (shortest, longest) = (lengths.clone().min().unwrap_or(0), lengths.max().unwrap_or(0));
        if shortest == 0 || longest >= most {
            let (length, most) = (if shortest == 0 { 0 } else { longest }, most.saturating_sub(1));
            let fault = format!("the prompt has {length} tokens, and the model takes 1 to {most}");
            return Err(Error::Input(fault));
        }
        let unseen = texts.iter().flat_map(|text| {
            repeat_n(0, longest - text.len()).chain(text.iter().copied()).skip(cache.len())
        });
        let shape = [texts.len(), longest - cache.len()];
        Ok(Self {
            model,
            unseen: Tensor::from_slice(&unseen.collect::<Vec<u32>>(), shape, &model.device())?,
            repeats: match sampler.penalizes() {
                true => Repeats::Prompts(texts.iter().map(|text| text.to_vec()).collect()),
                false => Repeats::Ignored,
            },
            sampler,
            cache,
            left: count.min(most - longest),
            round: 1,
            ready: VecDeque::new(),
        })
    }

    /// [`next`](Iterator::next), without blocking. If the future is dropped while it waits, the text ends.
    pub async fn next_async(&mut self) -> Option<Result<Vec<u32>>> {
        if self.needs_round() {
            let mut round = self.begin_round();
            let read = async {
                let reads = self.queue(&round)?;
                for read in reads.iter().map(Tensor::to_vec_async).collect::<Vec<_>>() {
                    round.chosen.push(read.await?);
                }
                self.end_round(round)
            };
            if let Err(error) = read.await {
                return Some(Err(error));
            }
        }
        self.ready.pop_front().map(Ok)
    }

    fn needs_round(&self) -> bool {
        self.ready.is_empty() && self.left > 0
    }

    fn run_round(&mut self) -> Result<()> {
        let mut round = self.begin_round();
        round.chosen = self.queue(&round)?.iter().map(Tensor::to_vec).collect::<Result<_, _>>()?;
        self.end_round(round)
    }

    /// No steps are left until it ends well.
    fn begin_round(&mut self) -> Round {
        Round { start: Instant::now(), left: std::mem::take(&mut self.left), chosen: Vec::new() }
    }

    /// The tokens of each of its steps.
    fn queue(&mut self, round: &Round) -> Result<Vec<Tensor>> {
        (0..self.round.min(round.left)).map(|_| no_grad(|| self.step())).collect()
    }

    fn end_round(&mut self, Round { start, left, chosen }: Round) -> Result<()> {
        let checked = |tokens: Vec<i32>| tokens.into_iter().map(u32::try_from).collect();
        let overflow = "the model's values have overflowed f16: run it in bf16 or f32";
        let ready: Result<_, _> = chosen.into_iter().map(checked).collect();
        self.ready = ready.map_err(|_| Error::Input(overflow.into()))?;
        self.left = left - self.ready.len();
        if start.elapsed() < ROUND / 2 {
            self.round *= 2;
        }
        Ok(())
    }

    /// Queues the choice of the next tokens, which are -1 where their logits have overflowed.
    fn step(&mut self) -> Result<Tensor> {
        let chunk = CHUNK.div_ceil(self.unseen.size(0)?);
        while let rest @ 1.. = self.unseen.size(1)?.saturating_sub(chunk) {
            // Nothing reads these logits, so they are never computed.
            drop(self.model.next_logits(&self.unseen.narrow(1, 0, chunk)?, &mut self.cache)?);
            self.unseen = self.unseen.narrow(1, chunk, rest)?;
        }
        let logits = self.model.next_logits(&self.unseen, &mut self.cache)?;
        self.unseen = self.sampler.choose(&logits, self.repeats.seen(&logits, &self.unseen)?)?;
        if logits.dtype() != DType::F16 {
            return Ok(self.unseen.clone());
        }
        let checked = logits.amax(Keep(-1))?.isfinite().if_else(&self.unseen, -1);
        checked.realize()?;
        Ok(checked)
    }
}

impl Repeats {
    /// Those for `logits`, which follow the `latest` tokens.
    fn seen(&mut self, logits: &Tensor, latest: &Tensor) -> Result<Option<&Tensor>> {
        let (vocabulary, device) = (logits.size(1)?, logits.device());
        let seen = match self {
            Self::Ignored => return Ok(None),
            Self::Seen(seen) => {
                &*seen | Tensor::arange(0, vocabulary, 1, DType::I32, device)?.eq(latest)
            }
            Self::Prompts(prompts) => {
                let mut seen = vec![false; logits.numel()];
                for (row, prompt) in seen.chunks_exact_mut(vocabulary).zip(prompts) {
                    let tokens = prompt.iter().map(|&token| token as usize);
                    tokens.filter(|&token| token < vocabulary).for_each(|token| row[token] = true);
                }
                Tensor::from_slice(&seen, logits.shape(), device)?
            }
        };
        seen.realize()?;
        *self = Self::Seen(seen);
        Ok(if let Self::Seen(seen) = self { Some(seen) } else { None })
    }
}

impl Iterator for BatchGeneration<'_> {
    type Item = Result<Vec<u32>>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.needs_round()
            && let Err(error) = self.run_round()
        {
            return Some(Err(error));
        }
        self.ready.pop_front().map(Ok)
    }
}

/// The tokens that follow a prompt. It ends after an error.
#[derive(Debug)]
pub struct Generation<'a>(BatchGeneration<'a>);

impl<'a> Generation<'a> {
    /// Up to `count` tokens that follow `prompt`: fewer if the context is full first. Nothing is
    /// computed until the first is asked for, and the token that ends a text does not stop it.
    ///
    /// # Errors
    /// If the prompt is empty, or leaves no room in the context.
    pub fn new(
        model: &'a dyn LanguageModel,
        prompt: &[u32],
        count: usize,
        sampler: Sampler,
    ) -> Result<Self> {
        BatchGeneration::new(model, &[prompt], count, sampler).map(Self)
    }

    /// The same with a `cache` that holds the prompt's first tokens, which are not computed again.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn resume(
        model: &'a dyn LanguageModel,
        mut cache: Cache,
        prompt: &[u32],
        count: usize,
        sampler: Sampler,
    ) -> Result<Self> {
        cache.truncate(prompt.len().saturating_sub(1));
        BatchGeneration::resume(model, cache, &[prompt], count, sampler).map(Self)
    }

    /// [`next`](Iterator::next), without blocking. If the future is dropped while it waits, the text ends.
    pub async fn next_async(&mut self) -> Option<Result<u32>> {
        Some(self.0.next_async().await?.map(|tokens| tokens[0]))
    }

    /// Ends the text. The cache holds the prompt and the tokens that have been given but the last, if any were;
    /// and the sampler's draws go on where they were.
    pub fn finish(self) -> (Cache, Sampler) {
        let BatchGeneration { mut cache, sampler, ready, .. } = self.0;
        cache.truncate(cache.len() - ready.len());
        (cache, sampler)
    }
}

impl Iterator for Generation<'_> {
    type Item = Result<u32>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.0.next()?.map(|tokens| tokens[0]))
    }
}
