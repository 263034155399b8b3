//! Models as a browser runs them: from bytes or in pieces, and with no wait for the device.

use std::fs;
use std::future::poll_fn;
use std::pin::pin;

use twinsor::io::TensorFile;
use twinsor::{BlockFormat, DType, Device};
use twinsor_core::wait::without_blocking;
use twinsor_models::bert::Bert;
use twinsor_models::decoding::Sampler;
use twinsor_models::llama::{Config, Llama};
use twinsor_models::{Files, Pooling, Result, Weights, parse_config};

use super::common::targets;
use super::source::{Remote, awaited};
use super::{Fixture, assert_close, assert_fails};

const LLAMA: Fixture = Fixture("tiny-llama/llama");
const BERT: Fixture = Fixture("tiny-bert");

/// What `future` gives if any wait for a device is an error.
fn as_in_a_browser<T>(future: impl Future<Output = Result<T>> + Send) -> Result<T> {
    let mut future = pin!(future);
    awaited(poll_fn(|context| without_blocking(|| future.as_mut().poll(context))))
}

fn files(fixture: Fixture) -> Files {
    let paths = fs::read_dir(fixture.file("")).unwrap().map(|file| file.unwrap().path());
    paths
        .filter(|path| path.is_file())
        .map(|path| Remote::of(&path))
        .map(|it| (it.name, it.bytes))
        .collect()
}

async fn load_gguf(source: &Remote, device: &Device) -> Result<Llama> {
    let weights = Weights::new(TensorFile::open_async(source).await?, DType::F32, device)?;
    Llama::load_async(&Config::from_gguf_async(weights.file(), source).await?, &weights, source)
        .await
}

#[test]
fn a_llama_loads_a_tensor_at_a_time() -> Result<()> {
    let [gguf, safetensors] =
        ["model.gguf", "model.safetensors"].map(|it| Remote::of(&LLAMA.file(it)));
    let config = parse_config("config.json", &files(LLAMA)["config.json"])?;
    for device in targets().iter().map(|target| target.open()) {
        let quantized = as_in_a_browser(async {
            let weights =
                Weights::new(TensorFile::open_async(&safetensors).await?, DType::F32, &device)?;
            safetensors.take_reads();
            Llama::load_async(&config, &weights.quantized(BlockFormat::Q8_0), &safetensors).await
        })?;
        assert_eq!(safetensors.take_reads().len(), LLAMA.checkpoint()?.entries().len());
        let answers = LLAMA.answers(&device)?;
        for llama in [quantized, as_in_a_browser(load_gguf(&gguf, &device))?] {
            assert_close(&llama.forward(&answers["tokens"])?, &answers["logits"], 1e-4)?;
            let generate =
                || llama.generate(&[1, 5, 9], 20, Sampler::top_k(5, 1.0, 0)?.repeat_penalty(1.1)?);
            let tokens = as_in_a_browser(async {
                let (mut generation, mut tokens) = (generate()?, Vec::new());
                while let Some(token) = generation.next_async().await {
                    tokens.push(token?);
                }
                Ok(tokens)
            })?;
            assert_eq!(tokens, generate()?.collect::<Result<Vec<_>>>()?);
        }
    }
    let failing = Remote { patience: 6, ..Remote::of(&LLAMA.file("model.gguf")) };
    assert_fails(awaited(load_gguf(&failing, &Device::cpu())), "the network is down");
    Ok(())
}

#[test]
fn bert_embeds_from_bytes() -> Result<()> {
    let mut files = files(BERT);
    assert_fails(
        parse_config::<Config>("odd.json", b"\xFF"),
        "cannot read odd.json: it is not UTF-8",
    );
    assert_eq!(Pooling::from_files(&files)?, Pooling::default());
    files.insert("1_Pooling/config.json".into(), br#"{"pooling_mode": "cls"}"#.into());
    let pooling = Pooling::from_files(&files)?;
    assert_ne!(pooling, Pooling::default());
    for device in targets().iter().map(|target| target.open()) {
        let tokens = twinsor::Tensor::new([[2, 7, 3]], &device)?;
        let embed = |bert: Bert| bert.embed_with(&tokens, &tokens.ones_like()?, &pooling);
        let found = as_in_a_browser(async {
            let file = TensorFile::from_bytes("model.safetensors", &*files["model.safetensors"])?;
            let config = parse_config("config.json", &files["config.json"])?;
            let bert = Bert::load(&config, &Weights::new(file, DType::F32, &device)?)?;
            Ok(embed(bert)?.to_vec_async::<f32>().await?)
        })?;
        let expected = embed(Bert::load(&BERT.config()?, &BERT.weights(DType::F32, &device)?)?)?;
        assert_eq!(found, expected.to_vec::<f32>()?);
    }
    Ok(())
}

#[cfg(feature = "text")]
#[test]
fn a_reply_streams_and_can_be_stopped_or_forgotten() -> Result<()> {
    use twinsor_models::text::{Chat, End, Message, Role, Tokenizer};

    /// The reader stops after so many `pieces`.
    async fn say(chat: &mut Chat<'_>, prompt: &str, pieces: usize) -> Result<(String, End)> {
        let (mut turn, mut text) = (chat.begin_reply(prompt, 12)?, String::new());
        while turn.reply().tokens < pieces
            && let Some(piece) = turn.next_async().await?
        {
            text += &piece;
        }
        Ok((text, turn.finish().end))
    }

    let fixture = Fixture("tiny-llama/chat");
    let (files, gguf) = (files(fixture), Remote::of(&fixture.file("model.gguf")));
    let said: Vec<String> = parse_config("conversation.json", &files["conversation.json"])?;
    let tokenizer = Tokenizer::from_files(&files)?;
    assert_fails(Tokenizer::from_files(&Files::new()), "tokenizer.json");
    for device in targets().iter().map(|target| target.open()) {
        as_in_a_browser(async {
            let llama = load_gguf(&gguf, &device).await?;
            let mut chat = Chat::new(&llama, &tokenizer, Sampler::greedy());
            chat.push(Message::new(Role::System, &said[0]));
            assert_eq!(say(&mut chat, &said[1], usize::MAX).await?, (said[2].clone(), End::Limit));
            chat.begin_reply("Never mind", 12)?.next_async().await?;
            assert_eq!(
                say(&mut chat, &said[3], usize::MAX).await?,
                (said[4].clone(), End::Finished)
            );
            for pieces in [0, 1] {
                let (text, end) = say(&mut chat, "Hi", pieces).await?;
                assert_eq!((end, &chat.messages().last().unwrap().content), (End::Stopped, &text));
            }
            Ok(())
        })?;
    }
    Ok(())
}
