//! A conversation that keeps its cache between turns.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use super::{Message, Role, Tokenizer};
use crate::Result;
use crate::decoding::{Cache, Generation, LanguageModel, Sampler};

/// A conversation with a model.
///
/// Each turn writes all of it by the chat template, which may word earlier turns anew. The model computes only the
/// tokens from the first that its cache lacks.
#[derive(Debug)]
pub struct Chat<'a> {
    model: &'a dyn LanguageModel,
    tokenizer: &'a Tokenizer,
    sampler: Sampler,
    messages: Vec<Message>,
    /// With the text whose first tokens it holds.
    cache: Option<(Cache, Vec<u32>)>,
}

/// Why a reply ends where it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum End {
    /// The model had no more to say.
    Finished,
    /// It has as many tokens as were allowed.
    Limit,
    /// The model takes no more tokens.
    ContextIsFull,
    /// Its reader asked for that.
    Stopped,
}

/// What a turn took.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reply {
    /// Why it ended.
    pub end: End,
    /// The oldest exchanges that were dropped to make room in the context.
    pub forgotten: usize,
    /// The tokens before it that were in the cache.
    pub cached_tokens: usize,
    /// Those that were not.
    pub prompt_tokens: usize,
    /// The time until its first token.
    pub prompt_time: Duration,
    /// Its own tokens, with any that ended it.
    pub tokens: usize,
    /// The time from the first of those to the last.
    pub time: Duration,
}

impl<'a> Chat<'a> {
    /// One in which nothing has been said.
    pub fn new(model: &'a dyn LanguageModel, tokenizer: &'a Tokenizer, sampler: Sampler) -> Self {
        Self { model, tokenizer, sampler, messages: Vec::new(), cache: None }
    }

    /// Adds a message without asking for a reply: a system prompt, or an earlier turn.
    pub fn push(&mut self, message: Message) {
        self.messages.push(message);
    }

    /// What has been said.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Says `prompt` as the user, and has the model reply in up to `limit` tokens. `show` gets the text of each as it
    /// comes, which may be none, and can stop the reply.
    ///
    /// Once the conversation fills three quarters of the context, its oldest exchanges are dropped.
    ///
    /// # Errors
    /// If the template refuses the conversation, the prompt alone fills the context, or the device fails. Then the
    /// conversation is as it was.
    pub fn reply(
        &mut self,
        prompt: &str,
        limit: usize,
        show: &mut dyn FnMut(&str) -> ControlFlow<()>,
    ) -> Result<Reply> {
        let start = Instant::now();
        let mut messages = [&self.messages[..], &[Message::new(Role::User, prompt)]].concat();
        let (mut tokens, forgotten) = self.fitted(&mut messages)?;
        let (mut generation, cached_tokens) = self.generation(&tokens, limit)?;
        let mut reply = Reply {
            end: End::Limit,
            forgotten,
            cached_tokens,
            prompt_tokens: tokens.len() - cached_tokens,
            prompt_time: Duration::ZERO,
            tokens: 0,
            time: Duration::ZERO,
        };

        let (mut detokenizer, mut content) = (self.tokenizer.detokenizer(), String::new());
        while reply.end == End::Limit
            && let Some(token) = generation.next().transpose()?
        {
            tokens.push(token);
            reply.count_token(start.elapsed());
            if self.tokenizer.is_end(token) {
                reply.end = End::Finished;
            } else {
                let text = detokenizer.push(token)?;
                content += &text;
                reply.end = if show(&text).is_break() { End::Stopped } else { End::Limit };
            }
        }
        if reply.end == End::Limit && reply.tokens < limit {
            reply.end = End::ContextIsFull;
        }
        if reply.end != End::Stopped {
            let rest = detokenizer.rest()?;
            // It is over whatever the reader says.
            let _ = show(&rest);
            content += &rest;
        }
        let (cache, sampler) = generation.finish();
        messages.push(Message::new(Role::Assistant, content));
        (self.messages, self.sampler, self.cache) = (messages, sampler, Some((cache, tokens)));
        Ok(reply)
    }

    /// The tokens of `messages`, and how many exchanges were dropped from those. Dropping any spoils the cache, so
    /// half of the context is freed at once.
    fn fitted(&self, messages: &mut Vec<Message>) -> Result<(Vec<u32>, usize)> {
        let (mut room, mut forgotten) = (self.model.context() / 4 * 3, 0);
        loop {
            let tokens = self.tokenizer.encode_chat(messages)?;
            let prompts: Vec<_> =
                (0..messages.len()).filter(|&at| messages[at].role == Role::User).collect();
            if tokens.len() <= room || prompts.len() < 2 {
                return Ok((tokens, forgotten));
            }
            room = self.model.context() / 2;
            let count = ((prompts.len() - 1) * (tokens.len() - room) / tokens.len()).max(1);
            messages.drain(prompts[0]..prompts[count]);
            forgotten += count;
        }
    }

    /// What follows `tokens`, and how many of those the cache has.
    fn generation(&mut self, tokens: &[u32], limit: usize) -> Result<(Generation<'a>, usize)> {
        let sampler = self.sampler.clone();
        // A prompt that is about to be refused does not cost the cache.
        let Some((mut cache, seen)) = self.cache.take_if(|_| tokens.len() < self.model.context())
        else {
            return Ok((Generation::new(self.model, tokens, limit, sampler)?, 0));
        };
        let shared = seen.iter().zip(tokens).take_while(|(a, b)| a == b).count();
        cache.truncate(shared.min(tokens.len().saturating_sub(1)));
        let cached = cache.len();
        Ok((Generation::resume(self.model, cache, tokens, limit, sampler)?, cached))
    }
}

impl Reply {
    fn count_token(&mut self, elapsed: Duration) {
        if self.tokens == 0 {
            self.prompt_time = elapsed;
        }
        (self.tokens, self.time) = (self.tokens + 1, elapsed - self.prompt_time);
    }
}
