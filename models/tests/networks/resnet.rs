use serde_json::json;
use twinsor::nn::{Init, Layer, LoadOptions, Module};
use twinsor::{DType, Device, Generator, Tensor};
use twinsor_models::Result;
use twinsor_models::resnet::{Config, ResNet};

use crate::{Fixture, assert_close, assert_fails, common, counting_device, launches};

const BASIC: Fixture = Fixture("tiny-resnet18");
const BOTTLENECK: Fixture = Fixture("tiny-resnet50");

fn load(tiny: Fixture, dtype: DType, device: &Device) -> Result<ResNet> {
    ResNet::load(&tiny.config()?, &tiny.weights(dtype, device)?)
}

fn check_logits(tiny: Fixture, dtype: DType, tolerance: f32, device: &Device) -> Result<()> {
    let case = tiny.answers(device)?;
    let logits = load(tiny, dtype, device)?.forward(&case["images"].to_dtype(dtype))?;
    assert_eq!(logits.dtype(), dtype);
    assert_close(&logits, &case["logits"], tolerance)
}

#[test]
fn every_device_agrees_with_timm() -> Result<()> {
    for target in common::targets() {
        check_logits(BASIC, DType::F32, 2e-5, &target.open())?;
    }
    check_logits(BOTTLENECK, DType::F32, 2e-5, &Device::cpu())?;
    check_logits(BOTTLENECK, DType::F16, 1e-2, &Device::cpu())
}

#[test]
fn with_its_batch_norms_it_agrees_in_both_modes() -> Result<()> {
    let cpu = Device::cpu();
    let filled = ResNet::new(&BASIC.config()?, &Init::new(DType::F32, &cpu, 0))?;
    filled.load(&BASIC.checkpoint()?, LoadOptions::default())?;
    for (tiny, resnet) in [(BASIC, filled), (BOTTLENECK, load(BOTTLENECK, DType::F32, &cpu)?)] {
        let case = tiny.answers(&cpu)?;
        let images = case["images"].to_dtype(DType::F32);
        assert_close(&resnet.forward(&images)?, &case["logits"], 2e-5)?;

        resnet.train();
        let loss = resnet.forward(&images)?.cross_entropy(&case["labels"], Default::default())?;
        assert_close(&loss, &case["loss"], 2e-5)?;
        let (name, scale) = &resnet.named_parameters()[1];
        assert_eq!(name, "bn1.weight");
        assert_close(loss.backward()?.get(scale).unwrap(), &case["gradient"], 1e-4)?;
    }
    Ok(())
}

/// Beside the convolutions there is one launch for the max pool, one for the mean and one for the last layer.
#[test]
fn a_folded_convolution_is_one_launch() -> Result<()> {
    let device = counting_device()?;
    for (tiny, convolutions) in [(BASIC, 1 + 5 * 2 + 4), (BOTTLENECK, 1 + 5 * 3 + 4)] {
        for dtype in [DType::F32, DType::F16] {
            let resnet = load(tiny, dtype, &device)?;
            let images = tiny.answers(&device)?["images"].to_dtype(dtype);
            images.realize()?;
            let count = launches(&device, || Ok(resnet.forward(&images)?))?;
            assert_eq!(count, convolutions + 3, "{} in {dtype}", tiny.0);
        }
    }
    Ok(())
}

#[test]
fn the_papers_networks_have_their_sizes() -> Result<()> {
    let init = Init::new(DType::F32, &Device::cpu(), 0);
    for (depth, count) in [(18, 11_689_512), (50, 25_557_032), (152, 60_192_808)] {
        let parameters = ResNet::new(&Config::with_depth(depth)?, &init)?.parameters();
        let sizes = parameters.iter().map(|parameter| parameter.shape().iter().product::<usize>());
        assert_eq!(sizes.sum::<usize>(), count);
    }
    Ok(())
}

#[test]
fn a_deep_random_network_keeps_its_signal_within_f16() -> Result<()> {
    let (mut config, cpu) = (Config::with_depth(50)?, Device::cpu());
    config.channels = [8; 4];
    let resnet = ResNet::new(&config, &Init::new(DType::F16, &cpu, 0))?.fold()?;
    let images = Tensor::randn([2, 3, 16, 16], DType::F16, &cpu, &Generator::new(1))?;
    let logits = resnet.forward(&images)?.to_dtype(DType::F32);
    let apart = (logits.select(0, 0)? - logits.select(0, 1)?).abs().amax(..)?.to_scalar::<f32>()?;
    assert!((0.01..100.0).contains(&apart), "{apart}");
    Ok(())
}

#[test]
fn a_config_that_does_not_fit_is_explained() -> Result<()> {
    let weights = BASIC.weights(DType::F32, &Device::cpu())?;
    for (setting, value, cause) in [
        ("architecture", json!("resnet50d"), "is a `resnet50d`"),
        ("architecture", json!("resnet19"), "layers, not 19"),
        ("architecture", json!("resnet50"), "`layer1.0.conv1.weight` has the shape"),
        ("model_args", json!({"layers": [1, u64::MAX, 1, 1]}), "255 blocks at most"),
        ("model_args", json!({"channels": [u64::MAX, 1, 1, 1]}), "Conv2d::new"),
        ("model_args", json!({"avg_down": true}), "`avg_down`"),
        ("model_args", json!({"layers": [1, 1, 1, 1], "channels": [4, 4, 6, 8]}), "`layer2.1."),
        ("model_args", json!({"layers": [1, 0, 1, 1]}), "`layers` is 0"),
        ("model_type", json!("resnet"), "`model_type` is `resnet`"),
        ("global_pool", json!("max"), "`global_pool` is `max`"),
        ("num_classes", json!(1000), "`fc.weight` has the shape [7, 8]"),
    ] {
        let config = BASIC.config_with(setting, value);
        assert_fails(config.and_then(|config| ResNet::load(&config, &weights)), cause);
    }
    Ok(())
}
