//! What a picture shows, by ResNet, on the device that `TWINSOR_DEVICE` names or else the best.
//!
//! ```text
//! cargo run --release -p twinsor-models --example classify -- photo.jpg
//! ```

#[path = "../common/mod.rs"]
mod common;
mod picture;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use common::{Float, Result};
use picture::Preprocessing;
use serde::Deserialize;
use twinsor::io::save_safetensors;
use twinsor::nn::Layer;
use twinsor::{DType, Device};
use twinsor_models::read_config;
use twinsor_models::resnet::ResNet;

const IMAGENET_CLASSES: &str = include_str!("imagenet-classes.txt");
const SHOWN: usize = 5;

/// Prints the five likeliest classes of a picture.
#[derive(Parser)]
#[command(name = "classify")]
struct Arguments {
    /// Which of timm's networks to download
    #[arg(long, default_value = "resnet18", conflicts_with = "model")]
    network: Network,
    /// A timm ResNet's folder, with config.json and model.safetensors
    #[arg(long, value_name = "DIR")]
    model: Option<PathBuf>,
    /// What the model computes in
    #[arg(long, default_value = "f32")]
    dtype: Float,
    /// Also save the network's `input` and its `logits` in this safetensors file
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// A JPEG or PNG file
    image: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Network {
    /// timm/resnet18.a1_in1k
    Resnet18,
    /// timm/resnet50.a1_in1k
    Resnet50,
}

/// What timm's `config.json` says beside the network's shape.
#[derive(Deserialize)]
struct Usage {
    pretrained_cfg: Preprocessing,
    label_names: Option<Vec<String>>,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let run = |device: Device| classify(&arguments, &device, &mut io::stdout().lock());
    common::exit(Device::best().map_err(Into::into).and_then(run))
}

fn classify(arguments: &Arguments, device: &Device, out: &mut dyn Write) -> Result<()> {
    let picture = picture::open(&arguments.image)?;
    eprintln!("running on {device}");
    let repository = match arguments.network {
        Network::Resnet18 => "timm/resnet18.a1_in1k",
        Network::Resnet50 => "timm/resnet50.a1_in1k",
    };
    let source = common::source(arguments.model.clone(), repository)?;
    let settings = source.file("config.json")?;
    let config = read_config(&settings)?;
    let usage: Usage = read_config(&settings)?;
    let input = usage.pretrained_cfg.apply(&picture, device)?;
    let resnet = ResNet::load(&config, &common::weights(&source, arguments.dtype, device)?)?;

    let logits = resnet.forward(&input.to_dtype(arguments.dtype.into()))?.to_dtype(DType::F32);
    if let Some(path) = &arguments.save {
        save_safetensors(path, [("input", &input), ("logits", &logits)], &BTreeMap::new())?;
    }
    let names = usage.label_names.unwrap_or_else(|| default_names(config.num_classes));
    let (probabilities, classes) = logits.softmax(-1)?.topk(SHOWN.min(config.num_classes), -1)?;
    for (probability, class) in
        probabilities.to_vec::<f32>()?.into_iter().zip(classes.to_vec::<i32>()?)
    {
        let name = names.get(class as usize).cloned().unwrap_or_else(|| format!("class {class}"));
        writeln!(out, "{:5.1}%  {name}", 100.0 * probability)?;
    }
    Ok(())
}

/// ImageNet's names, if there are as many classes as it has.
fn default_names(classes: usize) -> Vec<String> {
    let lines = IMAGENET_CLASSES.lines().filter(|line| !line.starts_with('#'));
    let names: Vec<_> = lines.map(String::from).collect();
    if names.len() == classes { names } else { Vec::new() }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use twinsor::Tensor;
    use twinsor::io::TensorFile;

    use super::*;

    const TINY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tiny-resnet50");

    fn run(words: &[&str]) -> Result<String> {
        let (mut out, words) = (Vec::new(), [&["classify", "--model", TINY], words].concat());
        classify(&Arguments::try_parse_from(words)?, &Device::cpu(), &mut out)?;
        Ok(String::from_utf8(out)?)
    }

    /// Pillow rounds between its two passes, and JPEG decoders differ, by a level or two of 255.
    #[test]
    fn pictures_become_the_inputs_of_timm() -> Result<()> {
        let (folder, cpu) = (tempfile::tempdir()?, Device::cpu());
        let saved = folder.path().join("saved").display().to_string();
        let inputs = TensorFile::open(format!("{TINY}/pictures/inputs.safetensors"))?;
        assert_eq!(inputs.entries().len(), 5);
        for (name, expected) in inputs.load_all(&cpu)? {
            let said = run(&["--save", &saved, &format!("{TINY}/pictures/{name}")])?;
            assert_eq!(said.lines().filter(|line| line.contains("%  kind ")).count(), SHOWN);
            let input = TensorFile::open(&saved)?.load("input", &cpu)?;
            let levels = (input - expected).abs().amax(..)?.to_scalar::<f32>()? * 0.225 * 255.0;
            assert!(levels < 3.5, "{name} is off by {levels} levels");
        }
        Ok(())
    }

    /// The input for a picture, with one of the tiny model's settings changed.
    fn input_with(key: &str, value: Value, name: &str) -> Result<Tensor> {
        let (mut config, file): (Value, _) =
            (read_config(format!("{TINY}/config.json"))?, tempfile::NamedTempFile::new()?);
        config["pretrained_cfg"][key] = value;
        std::fs::write(&file, config.to_string())?;
        let picture = picture::open(format!("{TINY}/pictures/{name}").as_ref())?;
        read_config::<Usage>(file)?.pretrained_cfg.apply(&picture, &Device::cpu())
    }

    #[test]
    fn each_crop_mode_is_that_of_timm() -> Result<()> {
        let inputs = TensorFile::open(format!("{TINY}/pictures/crop-modes.safetensors"))?;
        assert_eq!(inputs.entries().len(), 4);
        for (case, expected) in inputs.load_all(&Device::cpu())? {
            let (mode, name) = case.split_once('/').unwrap();
            let input = input_with("crop_mode", json!(mode), name)?;
            let levels = (input - expected).abs().amax(..)?.to_scalar::<f32>()? * 0.225 * 255.0;
            assert!(levels < 3.5, "{case} is off by {levels} levels");
        }
        Ok(())
    }

    #[test]
    fn a_setting_that_cannot_be_obeyed_is_named() {
        for (key, value) in [
            ("crop_mode", json!("random")),
            ("std", json!([0.2, 0, 0.2])),
            ("std", json!([-0.2, 0.2, 0.2])),
            ("mean", json!([1e99, 0, 0])),
            ("crop_pct", json!(0)),
            ("input_size", json!([3, 0, 0])),
            ("interpolation", json!("nearest")),
        ] {
            let error = input_with(key, value, "grey.png").unwrap_err().to_string();
            assert!(error.contains(&format!("{key}`")), "{error}");
        }
    }

    #[test]
    fn imagenet_has_its_names() {
        let names = default_names(1000);
        assert_eq!([&names[0], &names[281], &names[999]], ["tench", "tabby", "toilet tissue"]);
        assert!(default_names(10).is_empty());
    }

    #[test]
    fn a_picture_that_is_cut_short_is_refused() -> Result<()> {
        let folder = tempfile::tempdir()?;
        for name in ["turned.jpg", "alpha.png"] {
            let (whole, cut) =
                (std::fs::read(format!("{TINY}/pictures/{name}"))?, folder.path().join(name));
            for length in [0, 1, whole.len() / 2, whole.len() - 100] {
                std::fs::write(&cut, &whole[..length])?;
                let error = run(&[&cut.display().to_string()]).unwrap_err().to_string();
                assert!(error.starts_with("cannot read"), "{name} at {length}: {error}");
            }
        }
        Ok(())
    }

    #[test]
    fn a_file_that_is_no_picture_is_named() {
        for file in ["Cargo.toml", "nonesuch.png"] {
            let error = run(&[file]).unwrap_err();
            assert!(error.to_string().starts_with(&format!("cannot read {file}: ")), "{error}");
        }
    }
}
