//! A conversation that keeps its cache between turns.

use std::ops::ControlFlow;
use std::time::Duration;

use web_time::Instant;

use super::{Detokenizer, Message, Role, Tokenizer};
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
        let mut turn = self.begin_reply(prompt, limit)?;
        while let Some(text) = turn.next_text()?
            && show(&text).is_continue()
        {}
        Ok(turn.finish())
    }

    /// The same as a stream of text, which can be awaited.
    ///
    /// # Errors
    /// As for [`reply`](Self::reply).
    pub fn begin_reply(&mut self, prompt: &str, limit: usize) -> Result<Turn<'_, 'a>> {
        let start = Instant::now();
        let mut messages = [&self.messages[..], &[Message::new(Role::User, prompt)]].concat();
        let (tokens, forgotten) = self.fitted(&mut messages)?;
        let (generation, cached_tokens) = self.generation(&tokens, limit)?;
        let reply = Reply {
            end: End::Stopped,
            forgotten,
            cached_tokens,
            prompt_tokens: tokens.len() - cached_tokens,
            prompt_time: Duration::ZERO,
            tokens: 0,
            time: Duration::ZERO,
        };
        let (detokenizer, content) = (self.tokenizer.detokenizer(), String::new());
        Ok(Turn {
            chat: self,
            messages,
            tokens,
            generation,
            detokenizer,
            content,
            reply,
            limit,
            start,
            is_sound: true,
        })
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

/// A reply that is being written. It joins its conversation when it is [finished](Self::finish), and not if it is
/// dropped.
///
/// ```no_run
/// # async fn ask(chat: &mut twinsor_models::text::Chat<'_>) -> twinsor_models::Result<()> {
/// let mut turn = chat.begin_reply("Why is the sky blue?", 200)?;
/// while let Some(text) = turn.next_async().await? {
///     print!("{text}");
/// }
/// println!("\n{} tokens", turn.finish().tokens);
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Turn<'c, 'a> {
    chat: &'c mut Chat<'a>,
    /// The conversation up to the reply.
    messages: Vec<Message>,
    /// Those of the messages, and of the reply so far.
    tokens: Vec<u32>,
    generation: Generation<'a>,
    detokenizer: Detokenizer<'a>,
    content: String,
    /// It counts as stopped until it has ended.
    reply: Reply,
    limit: usize,
    start: Instant,
    /// Whether each token that was asked for has come, so that the cache can be kept.
    is_sound: bool,
}

impl Turn<'_, '_> {
    /// The text of the next token, which may be empty, until the reply has ended. Nothing blocks. If the future is
    /// dropped while it waits, the reply is stopped.
    ///
    /// # Errors
    /// If the device fails. Then the reply is stopped too.
    pub async fn next_async(&mut self) -> Result<Option<String>> {
        if !self.begin_token() {
            return Ok(None);
        }
        let token = self.generation.next_async().await.transpose()?;
        self.end_token(token).map(Some)
    }

    /// The same, with a wait for the device.
    fn next_text(&mut self) -> Result<Option<String>> {
        if !self.begin_token() {
            return Ok(None);
        }
        let token = self.generation.next().transpose()?;
        self.end_token(token).map(Some)
    }

    /// Whether there may be another.
    fn begin_token(&mut self) -> bool {
        self.reply.end == End::Stopped && std::mem::take(&mut self.is_sound)
    }

    /// The text that `token` completes, or all that was held back if the reply ends here.
    fn end_token(&mut self, token: Option<u32>) -> Result<String> {
        if let Some(token) = token {
            self.tokens.push(token);
            self.reply.count_token(self.start.elapsed());
        }
        let (text, end) = match token {
            Some(token) if !self.chat.tokenizer.is_end(token) => {
                (self.detokenizer.push(token)?, End::Stopped)
            }
            Some(_) => (self.detokenizer.rest()?, End::Finished),
            None if self.reply.tokens < self.limit => {
                (self.detokenizer.rest()?, End::ContextIsFull)
            }
            None => (self.detokenizer.rest()?, End::Limit),
        };
        self.content += &text;
        (self.reply.end, self.is_sound) = (end, true);
        Ok(text)
    }

    /// What it has taken so far.
    pub fn reply(&self) -> &Reply {
        &self.reply
    }

    /// Adds the prompt and the text that has been given to the conversation. A reply that has not ended is stopped.
    pub fn finish(self) -> Reply {
        let Self { chat, mut messages, tokens, generation, content, reply, is_sound, .. } = self;
        let (cache, sampler) = generation.finish();
        messages.push(Message::new(Role::Assistant, content));
        (chat.messages, chat.sampler, chat.cache) =
            (messages, sampler, is_sound.then_some((cache, tokens)));
        reply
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
