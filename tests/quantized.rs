//! Block-quantized weights, against the answers of the `gguf` package. `scripts/make_gguf_samples.py` wrote those.

mod common;

use common::{on_each_device, targets};
use twinsor::io::TensorFile;
use twinsor::nn::{Embedding, Init, Layer, Linear, Module};
use twinsor::optim::{Optimizer, Sgd};
use twinsor::{BlockFormat, DType, Device, Generator, QuantizedMatrix, Result, Tensor, s};

fn samples() -> Result<TensorFile> {
    TensorFile::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/files/samples/blocks.gguf"))
}

fn wide(tensor: &Tensor) -> Result<Tensor> {
    Ok(tensor.detach().to_device(&Device::cpu())?.to_dtype(DType::F64))
}

fn bits(tensor: &Tensor) -> Result<Vec<u32>> {
    Ok(tensor.to_vec()?.into_iter().map(f32::to_bits).collect())
}

fn normal(shape: &[usize], device: &Device) -> Result<Tensor> {
    Tensor::randn(shape, DType::F32, &Device::cpu(), &Generator::new(shape[0] as u64))?
        .to_device(device)
}

/// Asserts that `got` is `x · weightᵀ`, to within `share` of the size of its terms.
#[track_caller]
fn assert_product(got: &Tensor, x: &Tensor, weight: &Tensor, share: f64) -> Result<()> {
    let (x, weight) = (wide(x)?, wide(weight)?);
    let (error, size) =
        ((wide(got)? - x.linear(&weight, None)?).abs(), x.abs().linear(&weight.abs(), None)?);
    assert!(
        error.le(size * share).to_vec::<bool>()?.into_iter().all(|it| it),
        "{got} is off by {error}"
    );
    Ok(())
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T>, cause: &str) {
    let error = outcome.err().map(|error| error.to_string());
    assert!(error.as_ref().is_some_and(|error| error.contains(cause)), "{cause}: {error:?}");
}

#[test]
fn every_format_has_the_weights_of_the_gguf_package() -> Result<()> {
    let file = samples()?;
    on_each_device(|device| {
        for format in BlockFormat::ALL {
            let (matrix, expected) = (
                file.load_quantized(&format.to_string(), device)?,
                file.load(&format!("{format}.weights"), device)?,
            );
            assert_eq!((matrix.format(), &matrix.shape()[..]), (*format, expected.shape()));
            assert_eq!(bits(&matrix.dequantize(DType::F32)?)?, bits(&expected)?, "{format}");
        }
        Ok(())
    });
    Ok(())
}

#[test]
fn products_of_one_row_of_a_few_and_of_many_are_those_of_the_weights() -> Result<()> {
    let file = samples()?;
    on_each_device(|device| {
        for format in BlockFormat::ALL {
            let (matrix, weight) = (
                file.load_quantized(&format.to_string(), device)?,
                file.load(&format!("{format}.weights"), device)?,
            );
            for rows in [1, 7, 40] {
                let x = normal(&[rows, matrix.shape()[1]], device)?;
                assert_product(&matrix.linear(&x, None)?, &x, &weight, 1e-6)?;
            }
        }
        Ok(())
    });
    Ok(())
}

#[test]
fn quantizing_gives_the_blocks_of_the_gguf_package() -> Result<()> {
    let (file, device) = (samples()?, Device::cpu());
    let floats = file.load("floats", &device)?;
    for format in [BlockFormat::Q8_0, BlockFormat::Q4_0] {
        let own = QuantizedMatrix::quantize(&floats, format, &device)?.dequantize(DType::F32)?;
        assert_eq!(
            own.to_vec::<f32>()?,
            file.load_as(&format!("floats.{format}"), DType::F32, &device)?.to_vec::<f32>()?
        );
        assert_fails(QuantizedMatrix::quantize(&(&floats * 1e7), format, &device), "too large");
        assert_fails(QuantizedMatrix::quantize(&floats.sqrt(), format, &device), "not finite");
        assert_fails(
            QuantizedMatrix::quantize(&floats.slice(s![.., ..48])?, format, &device),
            "not whole blocks",
        );
    }
    assert_fails(
        QuantizedMatrix::quantize(&floats, BlockFormat::Q4_K, &device),
        "only Q8_0 and Q4_0",
    );
    assert_fails(
        QuantizedMatrix::from_blocks(&[0; 35], [1, 32], BlockFormat::Q8_0, &device),
        "takes 34 bytes, not 35",
    );
    Ok(())
}

/// The limit on memory has the weights dequantized in several pieces.
#[test]
fn a_large_matrix_is_never_whole_as_floats() -> Result<()> {
    let dense = normal(&[1001, 256], &Device::cpu())?;
    for target in targets() {
        let device = target.builder().memory_limit(dense.numel() * 4).build()?;
        let matrix = QuantizedMatrix::quantize(&dense, BlockFormat::Q4_0, &device)?;
        let weight = matrix.to_device(&Device::cpu())?.dequantize(DType::F32)?;
        let (x, dy) = (normal(&[17, 256], &device)?.requires_grad(), normal(&[17, 1001], &device)?);
        let y = matrix.linear(&x, None)?;
        assert_product(&y, &x, &weight, 1e-6)?;
        assert_product((y * &dy).sum(..)?.backward()?.get(&x).unwrap(), &dy, &weight.t()?, 1e-6)?;
    }
    Ok(())
}

#[test]
fn a_product_of_few_rows_is_one_launch_with_what_follows_it() {
    on_each_device(|device| {
        let matrix =
            QuantizedMatrix::quantize(&normal(&[50, 64], device)?, BlockFormat::Q8_0, device)?;
        let (x, bias, residual) =
            (normal(&[2, 3, 64], device)?, normal(&[50], device)?, normal(&[2, 3, 50], device)?);
        let before = device.stats().launches;
        (matrix.linear(&x, Some(&bias))?.silu() + residual).realize()?;
        assert_eq!(device.stats().launches - before, 1);
        assert_eq!(matrix.linear(&x.slice(s![..0])?, None)?.shape(), [0, 3, 50]);
        assert_fails(
            matrix.embedding(&Tensor::new([50], device)?, DType::F32)?.to_vec::<f32>(),
            "outside 0..50",
        );
        Ok(())
    });
}

#[test]
fn a_quantized_layer_is_frozen_and_moves_as_it_is() -> Result<()> {
    let (device, format) = (Device::cpu(), BlockFormat::Q4_0);
    let init = Init::new(DType::F32, &device, 0);
    let net =
        (Embedding::new(9, 32, &init)?, Linear::new(32, 32, &init)?, Linear::new(32, 3, &init)?);
    for weight in [&net.0.weight, &net.2.weight] {
        weight.replace_quantized(
            &QuantizedMatrix::quantize(&weight.get(), format, &device)?,
            DType::F32,
        )?;
    }
    let run = |device: &Device| {
        net.2.forward(&net.1.forward(&net.0.forward(&Tensor::new([4, 8], device)?)?)?)
    };
    let (mut optimizer, before) =
        (Optimizer::new(net.parameters(), Sgd::new(0.1))?, net.state_dict()?);
    net.train();
    optimizer.step(&run(&device)?.sum(..)?.backward()?)?;
    let after = net.state_dict()?;
    let changed = before.iter().filter(|(name, old)| !old.equal(&after[*name]).unwrap());
    assert!(changed.map(|(name, _)| name).eq(["1.bias", "1.weight", "2.bias"]));

    net.set_trainable(true);
    assert_fails(
        optimizer.step(&run(&device)?.sum(..)?.backward()?),
        "is quantized, and cannot be trained",
    );
    let (expected, other) = (run(&device)?.detach(), Device::builder("cpu").build()?);
    net.to_device(&other)?;
    net.to_dtype(DType::F16)?;
    assert_eq!(
        net.2.weight.quantized().map(|it| (it.format(), it.device().clone())),
        Some((format, other.clone()))
    );
    let got = run(&other)?;
    assert!(
        got.dtype() == DType::F16
            && (wide(&got)? - expected).abs().amax(..)?.to_scalar::<f64>()? < 1e-2
    );
    Ok(())
}
