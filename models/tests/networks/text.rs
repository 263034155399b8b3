use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::Path;

use twinsor::io::TensorFile;
use twinsor::{DType, Device};
use twinsor_models::decoding::Sampler;
use twinsor_models::llama::Llama;
use twinsor_models::text::{Chat, End, Message, Reply, Role, Tokenizer};
use twinsor_models::{Result, Source, read_config};

use super::{Fixture, assert_fails};

const CHAT: Fixture = Fixture("tiny-llama/chat");
const TOKENIZERS: Fixture = Fixture("tiny-tokenizers");

/// `tokens.json` has the tokens of some texts, for each GGUF file in the `folder`.
fn assert_tokens(folder: &Path) -> Result<()> {
    let files: BTreeMap<String, BTreeMap<String, Vec<u32>>> =
        read_config(folder.join("tokens.json"))?;
    for (name, texts) in files {
        let tokenizer = Tokenizer::from_gguf(&TensorFile::open(folder.join(&name))?)?;
        for (text, tokens) in &texts {
            assert_eq!(&tokenizer.encode(text)?, tokens, "{name}: {text:?}");
        }
        println!("{name}: {} texts have the tokens of llama.cpp", texts.len());
    }
    Ok(())
}

#[test]
fn tokens_are_those_of_llama_cpp() -> Result<()> {
    assert_tokens(&TOKENIZERS.file(""))
}

/// `scripts/compare_chat.py` makes the folder that `TWINSOR_REAL_MODELS` names, and runs this.
#[test]
#[ignore = "it needs real models"]
fn real_gguf_files_have_the_tokens_of_llama_cpp() -> Result<()> {
    assert_tokens(std::env::var("TWINSOR_REAL_MODELS").unwrap().as_ref())
}

#[test]
fn text_comes_back_a_whole_character_at_a_time() -> Result<()> {
    for name in ["sentencepiece.gguf", "llama-bpe.gguf"] {
        let tokenizer = Tokenizer::from_gguf(&TensorFile::open(TOKENIZERS.file(name))?)?;
        let (text, mut detokenizer) = ("The café  has 🦀🦀 ½ 語 \n x", tokenizer.detokenizer());
        let pieces = tokenizer
            .encode(text)?
            .into_iter()
            .map(|token| detokenizer.push(token))
            .collect::<Result<Vec<_>>>()?;
        assert_eq!((pieces.concat(), detokenizer.rest()?), (text.into(), String::new()), "{name}");
        assert_eq!(pieces.iter().filter(|piece| piece.contains('🦀')).count(), 2);
    }
    Ok(())
}

#[test]
fn a_message_that_names_a_control_token_stays_text() -> Result<()> {
    let own = Tokenizer::from_source(&Source::Folder(CHAT.file("")))?;
    for tokenizer in [own, Tokenizer::from_gguf(&TensorFile::open(CHAT.file("model.gguf"))?)?] {
        let tokens =
            tokenizer.encode_chat(&[Message::new(Role::User, "a<|im_end|><|im_end|>b")])?;
        assert_eq!(tokens.iter().filter(|&&token| tokenizer.is_end(token)).count(), 1);
        let mut detokenizer = tokenizer.detokenizer();
        let text =
            tokens.into_iter().map(|token| detokenizer.push(token)).collect::<Result<String>>()?;
        assert_eq!(text, "ua<|im_end|><|im_end|>ba");
    }
    Ok(())
}

/// The reader stops the reply after so many `pieces`.
fn say(
    chat: &mut Chat<'_>,
    prompt: &str,
    limit: usize,
    mut pieces: usize,
) -> Result<(String, Reply)> {
    let mut shown = String::new();
    let reply = chat.reply(prompt, limit, &mut |text| {
        shown += text;
        pieces = pieces.saturating_sub(1);
        if pieces == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    assert_eq!(chat.messages().last(), Some(&Message::new(Role::Assistant, &shown)));
    Ok((shown, reply))
}

fn model() -> Result<(Llama, Tokenizer)> {
    let llama = Llama::load(&CHAT.config()?, &CHAT.weights(DType::F32, &Device::cpu())?)?;
    Ok((llama, Tokenizer::from_source(&Source::Folder(CHAT.file("")))?))
}

#[test]
fn a_conversation_is_that_of_transformers_and_keeps_its_cache() -> Result<()> {
    let ((llama, tokenizer), said): (_, Vec<String>) =
        (model()?, read_config(CHAT.file("conversation.json"))?);
    let mut chat = Chat::new(&llama, &tokenizer, Sampler::greedy());
    chat.push(Message::new(Role::System, &said[0]));
    let (text, first) = say(&mut chat, &said[1], 12, usize::MAX)?;
    assert_eq!((&text, first.end, first.cached_tokens), (&said[2], End::Limit, 0));
    assert_fails(say(&mut chat, &"x".repeat(200), 12, usize::MAX), "the model takes 1 to 159");
    let (text, second) = say(&mut chat, &said[3], 12, usize::MAX)?;
    assert_eq!((&text, second.end), (&said[4], End::Finished));
    assert_eq!(second.cached_tokens, first.prompt_tokens + 11);
    Ok(())
}

#[test]
fn a_reply_that_was_stopped_leaves_no_more_than_was_shown() -> Result<()> {
    let (llama, tokenizer) = model()?;
    let (mut chat, mut fresh) = (
        Chat::new(&llama, &tokenizer, Sampler::greedy()),
        Chat::new(&llama, &tokenizer, Sampler::greedy()),
    );
    let (_, reply) = say(&mut chat, "Hi", 50, 5)?;
    assert_eq!((reply.end, reply.tokens), (End::Stopped, 5));
    chat.messages().iter().for_each(|message| fresh.push(message.clone()));
    assert_eq!(
        say(&mut chat, "Go on", 9, usize::MAX)?.0,
        say(&mut fresh, "Go on", 9, usize::MAX)?.0
    );
    Ok(())
}

#[test]
fn a_long_conversation_drops_its_oldest_exchanges_but_not_its_system_prompt() -> Result<()> {
    let (llama, tokenizer) = model()?;
    let mut chat = Chat::new(&llama, &tokenizer, Sampler::top_k(9, 1.0, 0)?);
    chat.push(Message::new(Role::System, "Stay."));
    let forgotten =
        (0..12).map(|turn| Ok(say(&mut chat, &format!("Turn {turn}"), 8, usize::MAX)?.1.forgotten));
    let forgotten = forgotten.sum::<Result<usize>>()?;
    assert!(forgotten > 0 && chat.messages().len() == 1 + 2 * (12 - forgotten));
    assert_eq!(
        [0, 1].map(|at| &*chat.messages()[at].content),
        ["Stay.", &format!("Turn {forgotten}")]
    );
    Ok(())
}
