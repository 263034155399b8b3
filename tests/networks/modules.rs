//! Users' own modules: names, modes, conversion and loading.

use std::collections::BTreeMap;

use twinsor::io::TensorFile;
use twinsor::nn::{
    self, BatchNorm, Buffer, Init, Initializer, Layer, Linear, LoadOptions, Mode, Module,
};
use twinsor::{DType, Device, Param, Result, Tensor};

use crate::{assert_fails, common, cpu, init, noise};

struct Net {
    blocks: Vec<Linear>,
    shortcut: Option<(Linear, (), BatchNorm)>,
    absent: Option<Linear>,
    r#type: Param,
    tied: Param,
    positions: Buffer,
    mode: Mode,
}

nn::module!(Net { blocks = "h", shortcut, absent, r#type, tied, positions, mode });

fn net(init: &Init) -> Result<Net> {
    let blocks = vec![Linear::new(2, 3, init)?, Linear::new(3, 2, init)?.without_bias()];
    Ok(Net {
        tied: blocks[0].weight.clone(),
        blocks,
        shortcut: Some((Linear::new(2, 2, init)?.without_bias(), (), BatchNorm::new(2, init)?)),
        absent: None,
        r#type: init.param([4], Initializer::Normal { mean: 0.0, std: 1.0 })?,
        positions: Buffer::new(Tensor::full([3], 5, DType::I32, init.device())?)?,
        mode: Mode::default(),
    })
}

/// The state of another net of the same shape.
fn other_state() -> Result<BTreeMap<String, Tensor>> {
    net(&Init::new(DType::F32, &Device::cpu(), 99))?.state_dict()
}

/// Every element, to compare.
fn printed(state: &BTreeMap<String, Tensor>) -> String {
    let read = |x: &Tensor| x.to_dtype(DType::F32).to_vec::<f32>().unwrap();
    state.iter().map(|(name, x)| format!("{name} {:?}\n", read(x))).collect()
}

#[test]
fn parts_have_pytorchs_names_and_tied_ones_count_once() -> Result<()> {
    let net = net(&init(&cpu()))?;
    let names: Vec<_> = net.named_parameters().into_iter().map(|(name, _)| name).collect();
    let learned = "h.0.weight h.0.bias h.1.weight shortcut.0.weight shortcut.2.weight \
                   shortcut.2.bias type";
    assert_eq!(names.join(" "), learned);
    let others: Vec<_> =
        net.state_dict()?.into_keys().filter(|name| !names.contains(name)).collect();
    let kept = "positions shortcut.2.num_batches_tracked shortcut.2.running_mean \
                shortcut.2.running_var tied";
    assert_eq!(others.join(" "), kept);

    struct Twice(Linear);
    impl Module for Twice {
        fn visit(&self, visitor: &mut nn::Visitor) {
            visitor.part("", &self.0).part("bias", &self.0.weight);
        }
    }
    assert_fails(Twice(net.blocks[0].clone()).state_dict(), "two parts are named `bias`");
    Ok(())
}

#[test]
fn a_module_records_only_in_training() -> Result<()> {
    let device = cpu();
    let (net, x) = (net(&init(&device))?, noise(&[2], 0, &device)?);
    let state = || {
        Ok::<_, twinsor::Error>((net.mode.is_training(), net.blocks[0].forward(&x)?.is_tracked()))
    };
    net.load_state_dict(&other_state()?, LoadOptions::default())?;
    assert_eq!(state()?, (false, false));
    net.train();
    assert_eq!(state()?, (true, true));
    assert!(!net.positions.is_trainable() && !net.state_dict()?["type"].is_tracked());
    net.load_state_dict(&other_state()?, LoadOptions::default())?;
    assert_eq!(state()?, (true, true));
    net.blocks.set_trainable(false);
    assert_eq!(state()?, (true, false));
    net.eval();
    assert_eq!(state()?, (false, false));
    Ok(())
}

#[test]
fn a_module_moves_to_a_dtype_and_a_device() -> Result<()> {
    let (net, elsewhere) = (net(&init(&cpu()))?, common::targets().last().unwrap().open());
    let before = net.state_dict()?;
    net.to_dtype(DType::BF16)?;
    net.to_device(&elsewhere)?;
    assert_eq!(net.tied, net.blocks[0].weight);
    for (name, now) in net.state_dict()?.iter().filter(|(name, _)| !name.ends_with("tracked")) {
        let dtype = if name == "positions" { DType::I32 } else { DType::BF16 };
        assert_eq!((now.dtype(), now.device()), (dtype, &elsewhere), "{name}");
        assert!(now.to_device(before[name].device())?.equal(&before[name].to_dtype(dtype))?);
    }
    assert_fails(net.to_dtype(DType::I8), "floats, not in i8");
    Ok(())
}

#[test]
fn a_file_loads_without_random_numbers_or_a_second_copy() -> Result<()> {
    let (folder, device) = (tempfile::tempdir().unwrap(), cpu());
    let (path, saved) = (folder.path().join("net.safetensors"), net(&init(&cpu()))?);
    saved.save(&path)?;
    let net = net(&Init::new(DType::F32, &device, 2))?;
    net.load(&TensorFile::open(&path)?, LoadOptions::default())?;
    let stats = device.stats();
    assert_eq!((stats.launches, stats.peak_bytes_in_use), (0, stats.bytes_in_use));
    assert_eq!(printed(&net.state_dict()?), printed(&saved.state_dict()?));
    Ok(())
}

#[test]
fn a_load_names_what_does_not_fit_and_changes_nothing() -> Result<()> {
    let net = net(&init(&cpu()))?;
    let before = printed(&net.state_dict()?);
    let load = |change: &dyn Fn(&mut BTreeMap<String, Tensor>) -> Option<Tensor>| {
        let mut state = other_state()?;
        change(&mut state);
        net.load_state_dict(&state, LoadOptions::default())
    };
    let zeros = |size: usize, dtype| Tensor::zeros(size, dtype, &Device::cpu()).unwrap();
    let with = |name: &str, x: Tensor| load(&|state| state.insert(name.into(), x.clone()));
    assert_fails(load(&|state| state.remove("h.1.weight")), "it lacks `h.1.weight`");
    assert_fails(with("type", zeros(5, DType::F32)), "`type` has the shape [5], not [4]");
    assert_fails(with("type", zeros(4, DType::I8)), "`type` holds i8");
    assert_fails(with("extra", zeros(1, DType::F32)), "unexpected keys `extra`");
    assert_fails(with("type", zeros(4, DType::F32) + zeros(3, DType::F32)), "do not broadcast");
    assert_fails(net.load_state_dict(&BTreeMap::new(), LoadOptions::default()), ", and 4 more");
    assert_eq!(printed(&net.state_dict()?), before);

    // A tied parameter needs one name, and batch norm does without its count.
    load(&|state| state.remove("h.0.weight").and(state.remove("shortcut.2.num_batches_tracked")))?;
    assert_eq!(printed(&net.state_dict()?), printed(&other_state()?));
    Ok(())
}

#[test]
fn running_out_of_memory_changes_nothing() -> Result<()> {
    let device = Device::builder("cpu").memory_limit(100_000).build()?;
    let layers = |init: &Init| {
        Ok::<_, twinsor::Error>([Linear::new(90, 90, init)?, Linear::new(90, 90, init)?])
    };
    let net = layers(&init(&device))?;
    let before = printed(&net.state_dict()?);
    let state = layers(&Init::new(DType::F32, &Device::cpu(), 99))?.state_dict()?;
    assert_fails(net.load_state_dict(&state, LoadOptions::default()), "limit");
    assert_fails(net.to_dtype(DType::F64), "limit");
    assert_eq!(printed(&net.state_dict()?), before);
    assert_eq!(net[0].weight.dtype(), DType::F32);
    Ok(())
}

#[test]
fn options_say_how_names_differ_and_what_may_be_passed_over() -> Result<()> {
    let layer = Linear::new(2, 3, &Init::new(DType::F16, &cpu(), 0))?;
    let (bias, source) = (layer.state_dict()?["bias"].clone(), other_state()?);
    let rename = |name: &str| name.replace("bias", "beta").replace("weight", "0.weight");
    let options = LoadOptions::default().prefix("h.").rename(&rename);
    assert_fails(layer.load_state_dict(&source, options.allow_missing(true)), "`h.0.bias`");
    assert_fails(layer.load_state_dict(&source, options.allow_unexpected(true)), "`h.beta`");
    let passed =
        layer.load_state_dict(&source, options.allow_missing(true).allow_unexpected(true))?;
    assert_eq!(passed.missing, ["h.beta"]);
    assert_eq!(passed.unexpected, ["h.0.bias", "h.1.weight"]);
    let state = layer.state_dict()?;
    assert!(state["bias"].equal(&bias)?);
    assert!(
        state["weight"].to_device(&Device::cpu())?.equal(&source["tied"].to_dtype(DType::F16))?
    );
    Ok(())
}
