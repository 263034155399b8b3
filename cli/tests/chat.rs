//! `twinsor chat`, on the tiny model that `scripts/make_tiny_llama.py` wrote.

use std::io::Write;
use std::process::{Command, Output, Stdio};

use twinsor::nn::{Init, Initializer, LoraOptions, Module};
use twinsor::{DType, Device};
use twinsor_models::llama::Llama;

const MODEL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../models/tests/tiny-llama/chat");

/// The system prompt, and then the prompts and the greedy replies of transformers in turn.
fn conversation() -> Vec<String> {
    twinsor_models::read_config(format!("{MODEL}/conversation.json")).unwrap()
}

fn chat(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_twinsor"));
    command.arg("chat").args(arguments).env("TWINSOR_DEVICE", "cpu").env("HF_HUB_OFFLINE", "1");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Whether it succeeds with `input` on stdin, and its stdout and stderr.
fn run(command: &mut Command, input: &str) -> (bool, String, String) {
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(matches!(status.code(), Some(0 | 1)), "{status}: {stderr}");
    (status.success(), stdout, stderr)
}

#[test]
fn a_prompt_gets_just_its_reply_from_any_form_of_the_model() {
    let (said, gguf) = (conversation(), format!("{MODEL}/model.gguf"));
    let flags = ["--greedy", "--tokens", "12", "--system", &said[0], "--prompt", &said[1]];
    for model in [&[MODEL][..], &[MODEL, "--quantize", "q8_0"], &[&gguf], &[MODEL, "model.gguf"]] {
        let (succeeds, reply, figures) = run(chat(model).args(flags), "");
        assert!(succeeds && figures.contains("12 of reply"), "{figures}");
        assert_eq!(reply, format!("{}\n", said[2]));
    }
}

#[test]
fn a_conversation_runs_clean_under_the_twin() {
    let said = conversation();
    let mut command =
        chat(&[MODEL, "model.gguf", "--greedy", "--tokens", "12", "--system", &said[0]]);
    let (succeeds, replies, figures) = run(
        command.env("TWINSOR_DEVICE", "opencl+wgpu"),
        &format!("\u{feff}{}\r\n\n{}", said[1], said[3]),
    );
    assert!(succeeds, "{figures}");
    assert_eq!(replies, format!("{}\n{}\n", said[2], said[4]));
}

#[test]
fn a_seed_repeats_its_reply() {
    let reply =
        |seed| run(&mut chat(&[MODEL, "--prompt", "a", "--tokens", "9", "--seed", seed]), "").1;
    assert_eq!(reply("1"), reply("1"));
    assert_ne!(reply("1"), reply("2"));
}

#[cfg(unix)]
#[test]
fn ctrl_c_stops_a_reply_and_not_the_conversation() {
    use std::io::Read;

    // The penalty keeps the model from the token that ends a reply, which the prompt holds.
    let mut child = chat(&[
        MODEL,
        "--greedy",
        "--repeat-penalty",
        "1e9",
        "--tokens",
        "30",
        "--device",
        "opencl+wgpu",
    ])
    .spawn()
    .unwrap();
    child.stdin.take().unwrap().write_all(b"Hi\nAgain\n").unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -INT {}", child.id())])
            .status()
            .unwrap()
            .success()
    );
    let Output { status, stderr, .. } = child.wait_with_output().unwrap();
    let figures = String::from_utf8(stderr).unwrap();
    let turns: Vec<_> = figures.lines().filter(|line| line.contains("of reply")).collect();
    assert!(status.success() && turns.len() == 2, "{figures}");
    assert!(turns[0].contains("stopped") && !turns[1].contains("stopped"), "{figures}");
}

#[test]
fn what_cannot_be_done_is_explained() {
    for (arguments, limit, cause) in [
        (&["nowhere.gguf"][..], "", "is no file or folder"),
        (&["owner/model"], "", "HF_HUB_OFFLINE is set"),
        (&["owner/model:file.gguf"], "", "cannot download file.gguf of owner/model"),
        (&[env!("CARGO_MANIFEST_DIR")], "", "has no config.json"),
        (&[&format!("{MODEL}/model.safetensors")], "", "name its folder"),
        (&[MODEL, "--top-p", "2"], "", "top-p must be from 0 to 1"),
        (&[MODEL], "280KiB", "with --dtype f16, or"),
        (&[MODEL], "100KiB", "it takes a smaller model"),
    ] {
        let (succeeds, reply, error) =
            run(chat(arguments).args(["--prompt", "a"]).env("TWINSOR_MEMORY_LIMIT", limit), "");
        assert!(!succeeds && reply.is_empty() && error.contains(cause), "{error}");
    }
}

#[test]
fn an_adapter_changes_the_reply_of_either_form_alike() -> twinsor_models::Result<()> {
    let (device, folder) = (Device::cpu(), tempfile::tempdir().unwrap());
    let init = Init::new(DType::F32, &device, 0);
    let llama = Llama::new(&twinsor_models::read_config(format!("{MODEL}/config.json"))?, &init)?;
    llama.add_lora(&["q_proj", "o_proj"], LoraOptions::default(), &init)?;
    let normal = Initializer::Normal { mean: 0.0, std: 0.3 };
    llama.trainable_parameters().iter().try_for_each(|param| init.reset(param, normal))?;
    twinsor_models::adapter::save(&llama, folder.path(), MODEL)?;

    let (said, adapter) = (conversation(), folder.path().to_str().unwrap());
    let flags =
        ["--greedy", "--tokens", "12", "--system", &said[0], "--prompt", &said[1], "--adapter"];
    let [plain, gguf] = [&[MODEL][..], &[MODEL, "model.gguf"]]
        .map(|model| run(chat(model).args(flags).arg(adapter), ""));
    assert!(plain.0 && gguf.0, "{plain:?} {gguf:?}");
    assert_eq!(plain.1, gguf.1);
    assert_ne!(plain.1, format!("{}\n", said[2]));
    assert!(run(chat(&[MODEL]).args(flags).arg("nowhere"), "").2.contains("nowhere is no folder"));
    Ok(())
}
