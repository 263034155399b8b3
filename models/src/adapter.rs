//! LoRA adapters in the files of PEFT: a folder with `adapter_config.json` and `adapter_model.safetensors`.
//!
//! ```no_run
//! # use twinsor::nn::{Init, LoraOptions, Module};
//! # use twinsor_models::{Source, adapter, llama::Llama};
//! # fn run(llama: &Llama, other: &Llama, init: &Init) -> twinsor_models::Result<()> {
//! llama.add_lora(&["q_proj", "v_proj"], LoraOptions::default(), init)?;
//! // Train it, and then:
//! adapter::save(llama, "my-adapter", "HuggingFaceTB/SmolLM2-135M-Instruct")?;
//! adapter::load(other, &Source::Folder("my-adapter".into()), init)?;
//! # Ok(())
//! # }
//! ```

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use twinsor::io::{TensorFile, save_safetensors};
use twinsor::nn::{Init, LoadOptions, Lora, LoraOptions, Module};

use crate::settings::{Settings, wrong};
use crate::{Error, Result, Source, bert, gpt2, read_config};

const CONFIG: &str = "adapter_config.json";
const WEIGHTS: &str = "adapter_model.safetensors";
/// What PEFT puts before the model's names.
const PREFIX: &str = "base_model.model.";

/// Writes the adapters of `model` to `folder`, which is made if need be. `base` names the model that they adapt, as
/// transformers would find it.
///
/// # Errors
/// If there is no adapter, they differ in rank or alpha, or a file cannot be written.
pub fn save(model: &(impl Module + ?Sized), folder: impl AsRef<Path>, base: &str) -> Result<()> {
    // GPT-2 has the names of transformers' base model, but PEFT will look for those of its language model.
    let is_gpt2 = model.submodule(gpt2::NAMING.table).is_ok();
    let scope = if is_gpt2 { gpt2::NAMING.prefix } else { "" };
    let task = (is_gpt2 || model.submodule("lm_head").is_ok()).then_some("CAUSAL_LM");
    let layers = model.named_linears();
    let adapters = Vec::from_iter(
        layers.iter().filter_map(|(name, layer)| Some((format!("{scope}{name}"), layer.lora()?))),
    );
    let Some((_, first)) = adapters.first() else {
        return Err(Error::Input("the model has no adapter to save".into()));
    };
    let mut tensors = BTreeMap::new();
    for (name, lora) in &adapters {
        if (lora.rank(), lora.alpha) != (first.rank(), first.alpha) {
            return Err(Error::Input(format!(
                "`{name}` has another rank or alpha than the first adapter"
            )));
        }
        tensors.extend(
            lora.state_dict()?.into_iter().map(|(own, it)| (format!("{PREFIX}{name}.{own}"), it)),
        );
    }
    let config = json!({
        "peft_type": "LORA",
        "task_type": task,
        "base_model_name_or_path": base,
        "r": first.rank(),
        "lora_alpha": first.alpha,
        "fan_in_fan_out": layers.iter().any(|(_, layer)| layer.is_transposed()),
        "target_modules": Vec::from_iter(adapters.iter().map(|(name, _)| name)),
    });

    let folder = folder.as_ref();
    let unwritable = |cause| Error::File(format!("cannot write to {}: {cause}", folder.display()));
    fs::create_dir_all(folder).map_err(unwritable)?;
    save_safetensors(
        folder.join(WEIGHTS),
        tensors,
        &BTreeMap::from([("format".into(), "pt".into())]),
    )?;
    fs::write(folder.join(CONFIG), format!("{config:#}\n")).map_err(unwritable)
}

/// Gives `model` the adapters of `source`, in the dtype of `init`, in place of any that those layers have. Nothing is
/// frozen by this.
///
/// # Errors
/// If a file is missing, a tensor fits no layer, or a setting asks for more than plain LoRA. Then nothing has changed.
pub fn load(model: &(impl Module + ?Sized), source: &Source, init: &Init) -> Result<()> {
    let options = options_of(&read_config(source.file(CONFIG)?)?)?;
    let file = TensorFile::open(source.file(WEIGHTS)?)?;
    let (mut layers, mut adapters) = (BTreeMap::new(), BTreeMap::new());
    for (name, layer) in model.named_linears() {
        // The adapter may have been trained within a model that has a head.
        let scopes = ["", gpt2::NAMING.prefix, bert::NAMING.prefix];
        let mut keys = scopes.into_iter().map(|scope| format!("{PREFIX}{scope}{name}"));
        if let Some(key) = keys.find(|key| file.contains(&format!("{key}.lora_A.weight"))) {
            adapters.insert(key.clone(), Lora::new(&layer, options, init)?);
            layers.insert(key, layer);
        }
    }
    adapters.load(&file, LoadOptions::default())?;
    if adapters.is_empty() {
        return Err(Error::Config(format!("{WEIGHTS} of {source} is empty")));
    }
    layers
        .values()
        .zip(adapters.into_values())
        .for_each(|(layer, lora)| layer.set_lora(Some(lora)));
    Ok(())
}

fn options_of(settings: &Settings) -> Result<LoraOptions> {
    let plain = [
        ("peft_type", json!("LORA")),
        ("bias", json!("none")),
        ("use_dora", json!(false)),
        ("use_qalora", json!(false)),
        ("lora_bias", json!(false)),
        ("rank_pattern", json!({})),
        ("alpha_pattern", json!({})),
        ("modules_to_save", json!([])),
        ("target_parameters", json!([])),
    ];
    let variants = [
        "alora_invocation_tokens",
        "arrow_config",
        "astra_config",
        "kasa_config",
        "layer_replication",
        "monteclora_config",
        "use_bdlora",
    ];
    for (key, usual) in plain.into_iter().chain(variants.map(|key| (key, Value::Null))) {
        settings.require(key, usual, "only plain LoRA is implemented")?;
    }
    if let Value::String(start) = settings.or("init_lora_weights", Value::Null)?
        && !["gaussian", "eva", "orthogonal"].contains(&&*start)
    {
        return Err(wrong(
            "init_lora_weights",
            start,
            "such an adapter needs changed base weights",
        ));
    }
    let (rank, alpha): (usize, f64) = (settings.or("r", 8)?, settings.or("lora_alpha", 8.0)?);
    // Rank-stabilised LoRA divides by the root of the rank.
    let alpha =
        if settings.or("use_rslora", false)? { alpha * (rank as f64).sqrt() } else { alpha };
    Ok(LoraOptions::default().rank(rank).alpha(alpha).dropout(settings.or("lora_dropout", 0.0)?))
}
