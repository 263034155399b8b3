//! A vocabulary, with the way that its model expects a conversation to be written.

use std::fmt::{self, Display};

use tokenizers::normalizers::{NormalizerWrapper, Replace, Sequence};

use super::template::{Message, Role, Template};
use crate::{Error, Result};

/// A noncharacter. It breaks up the name of a control token within a message, and is dropped once those
/// have been looked for.
const BREAK: &str = "\u{FDD0}";

/// A model's tokenizer and its chat template.
pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    pub(super) template: Option<Template>,
    /// What every text begins with, whether or not its template says so.
    pub(super) first: Option<u32>,
    /// The tokens that end a reply.
    pub(super) ends: Vec<u32>,
    /// The names of the control tokens.
    controls: Vec<String>,
}

pub(super) fn invalid(cause: impl Display) -> Error {
    Error::Config(format!("the tokenizer is invalid: {cause}"))
}

impl Tokenizer {
    pub(super) fn new(mut inner: tokenizers::Tokenizer) -> Result<Self> {
        inner.with_padding(None).with_truncation(None).map_err(invalid)?;
        let added = inner.get_added_tokens_decoder().into_values();
        let controls = added.filter(|token| token.special).map(|token| token.content).collect();
        let mending = NormalizerWrapper::from(Replace::new(BREAK, "").map_err(invalid)?);
        let steps = [mending].into_iter().chain(inner.get_normalizer().cloned()).collect();
        inner.with_normalizer(Some(Sequence::new(steps)));
        Ok(Self { inner, template: None, first: None, ends: Vec::new(), controls })
    }

    /// The tokens of `text`, with any that the model expects at its start. A control token's name, such as
    /// `<|im_end|>`, is that token.
    ///
    /// # Errors
    /// If the tokenizer cannot take the text.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        self.tokens_of(text, true)
    }

    /// The tokens of a conversation, up to where the assistant's next reply begins. What a message says stays
    /// text, even if it names a control token. A model without a chat template gets the messages one after another.
    ///
    /// # Errors
    /// If the template refuses the messages, as some do a system prompt.
    pub fn encode_chat(&self, messages: &[Message]) -> Result<Vec<u32>> {
        let escaped = messages
            .iter()
            .map(|message| Message::new(message.role, self.escaped(&message.content)));
        let messages: Vec<_> = escaped.collect();
        match &self.template {
            Some(template) => self.tokens_of(&template.render(&messages)?, false),
            None => {
                self.encode(&String::from_iter(messages.into_iter().map(|message| message.content)))
            }
        }
    }

    /// The tokens that the model would write, after [`encode_chat`](Self::encode_chat) of `messages`, to give `reply`
    /// and end it: what it is trained to predict.
    ///
    /// # Errors
    /// If there is no chat template, or it does not write a reply after its prompt and then a token that ends it.
    pub fn encode_reply(&self, messages: &[Message], reply: &str) -> Result<Vec<u32>> {
        let prompt = self.encode_chat(messages)?;
        let whole =
            self.encode_chat(&[messages, &[Message::new(Role::Assistant, reply)]].concat())?;
        let rest = whole.strip_prefix(&prompt[..]).unwrap_or_default();
        match rest.iter().position(|&token| self.is_end(token)) {
            Some(end) => Ok(rest[..=end].to_vec()),
            None => Err(Error::Input(format!(
                "the model has no chat template that writes the reply \"{reply:.40}\" after its prompt, and ends it"
            ))),
        }
    }

    fn tokens_of(&self, text: &str, adds_tokens: bool) -> Result<Vec<u32>> {
        let encoded = self.inner.encode_fast(text, adds_tokens);
        let encoded =
            encoded.map_err(|cause| Error::Input(format!("cannot tokenize the text: {cause}")))?;
        let first = self.first.filter(|first| encoded.get_ids().first() != Some(first));
        Ok(first.into_iter().chain(encoded.get_ids().iter().copied()).collect())
    }

    fn escaped(&self, text: &str) -> String {
        self.controls.iter().fold(text.into(), |text: String, name| match name.chars().next() {
            Some(first) if text.contains(name) => {
                text.replace(name, &format!("{first}{BREAK}{}", &name[first.len_utf8()..]))
            }
            _ => text,
        })
    }

    /// Whether the model says how a conversation is written. One that does not only continues texts.
    pub fn has_chat_template(&self) -> bool {
        self.template.is_some()
    }

    /// Whether `token` ends a reply.
    pub fn is_end(&self, token: u32) -> bool {
        self.ends.contains(&token)
    }

    pub(super) fn token_named(&self, name: &str) -> Option<u32> {
        self.inner.token_to_id(name)
    }

    /// What turns tokens into text as they come.
    pub fn detokenizer(&self) -> Detokenizer<'_> {
        Detokenizer { inner: &self.inner, tokens: Vec::new(), given: 0 }
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tokenizer({} tokens)", self.inner.get_vocab_size(true))
    }
}

/// Turns tokens into text, without the control tokens. They may stand for bytes, so one character may take several.
#[derive(Debug)]
pub struct Detokenizer<'a> {
    inner: &'a tokenizers::Tokenizer,
    /// Those of the text that was given last, and then those that are held back. A decoder may drop the space
    /// that a text begins with, so a token is never decoded alone.
    tokens: Vec<u32>,
    /// How many have been given.
    given: usize,
}

impl Detokenizer<'_> {
    /// The text that `token` completes, which may be none.
    ///
    /// # Errors
    /// If the tokenizer cannot decode it.
    pub fn push(&mut self, token: u32) -> Result<String> {
        self.tokens.push(token);
        let text = self.rest()?;
        if text.is_empty() || text.ends_with(char::REPLACEMENT_CHARACTER) {
            return Ok(String::new());
        }
        self.tokens.drain(..self.given);
        self.given = self.tokens.len();
        Ok(text)
    }

    /// What is held back, with U+FFFD for bytes that make no character.
    ///
    /// # Errors
    /// As for [`push`](Self::push).
    pub fn rest(&self) -> Result<String> {
        let decode = |tokens: &[u32]| self.inner.decode(tokens, true).map_err(invalid);
        match decode(&self.tokens)?.strip_prefix(&decode(&self.tokens[..self.given])?) {
            Some(rest) => Ok(rest.into()),
            // A stray byte has spoiled those before it.
            None => decode(&self.tokens[self.given..]),
        }
    }
}
