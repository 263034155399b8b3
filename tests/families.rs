//! OpenCL's kernels for the GPUs that it plans for: their families, and the algorithms for convolutions.
//!
//! These run on any device, under each profile. `scripts/test-drivers` takes them to one that has sub-groups.

mod common;
#[path = "common/exact.rs"]
mod exact;

use twinsor::{
    AttentionOptions, Causal, ConvOptions, DType, Device, Error, Generator, Keep, KernelFamily,
    Quantization, QuantizedOptions, Result, Tensor,
};

use self::exact::{agrees, eighths};

/// The OpenCL devices under test, each once.
fn specs() -> Vec<&'static str> {
    let mut specs: Vec<_> = common::targets().iter().map(|target| target.spec.as_str()).collect();
    specs.retain(|spec| spec.starts_with("opencl"));
    specs.dedup();
    specs
}

/// Runs `test` with register tiles, and with each dialect of sub-groups where the device has any.
fn in_each_family(test: impl Fn(&Device) -> Result<()>) -> Result<()> {
    for spec in specs() {
        let builder = |kernels, profile| {
            Device::builder(spec).kernels(kernels).gpu_profile(profile).poison(true)
        };
        test(&builder(KernelFamily::Registers, "adreno").build()?)?;
        let has_them = Device::open(spec)?
            .info()
            .extensions
            .iter()
            .any(|name| name == "cl_khr_subgroup_shuffle");
        for profile in ["intel-arc", "mali"] {
            match builder(KernelFamily::Subgroups, profile).build() {
                Err(Error::Unsupported(_)) if !has_them => {}
                device => test(&device?)?,
            }
        }
    }
    Ok(())
}

/// Checks that `op` is within `tolerance` of the reference, and that it launches `kernel`.
fn takes(
    kernel: &str,
    tolerance: f32,
    device: &Device,
    op: impl Fn(&Device) -> Result<Tensor>,
) -> Result<()> {
    let profiler = device.profile()?;
    agrees(kernel, tolerance, device, op)?;
    let profile = profiler.finish()?.to_string();
    assert!(profile.contains(kernel), "{device} does not take `{kernel}`:\n{profile}");
    Ok(())
}

#[test]
fn products_in_registers() -> Result<()> {
    in_each_family(|device| {
        for ([rows, k, columns], is_transposed) in
            [([264, 76, 200], false), ([264, 76, 200], true), ([67, 1031, 70], true)]
        {
            takes("matmul_registers", 0.0, device, |device| {
                let matrix = |[rows, columns]: [usize; 2], seed| match is_transposed {
                    true => eighths(&[columns, rows], seed, DType::F32, device)?.t(),
                    false => eighths(&[rows, columns], seed, DType::F32, device),
                };
                Ok((matrix([rows, k], 3)?.matmul(&matrix([k, columns], 5)?)? + 0.5).relu())
            })?;
        }
        Ok(())
    })
}

#[test]
fn products_of_bytes_with_every_sign_and_zero_point() -> Result<()> {
    in_each_family(|device| {
        for (left, right) in [
            (DType::I8, DType::I8),
            (DType::U8, DType::I8),
            (DType::I8, DType::U8),
            (DType::U8, DType::U8),
        ] {
            let bytes = |shape: &[usize], seed, dtype, device: &Device| {
                let shift = if dtype == DType::U8 { 127.5 } else { -0.5 };
                Ok((eighths(shape, seed, DType::F32, device)? * 127.5 + shift).to_dtype(dtype))
            };
            let points: Vec<i32> = (0..68).collect();
            let of_input = Quantization::per_tensor(1.0, 100, left);
            let of_weight = Quantization::per_channel(&[1.0; 68], &points, 1, right);
            let operands = |device: &Device| -> Result<_> {
                Ok((bytes(&[2, 35, 70], 3, left, device)?, bytes(&[70, 68], 5, right, device)?))
            };
            let (x, weight) = operands(&Device::cpu())?;
            let expected = x.dequantize(&of_input)?.matmul(&weight.dequantize(&of_weight)?)?;
            let (x, weight) = operands(device)?;
            let sums =
                x.quantized_matmul(&weight, None, QuantizedOptions::new(&of_input, &of_weight))?;
            assert_eq!(
                sums.to_vec::<i32>()?,
                expected.to_dtype(DType::I32).to_vec::<i32>()?,
                "{left} by {right}"
            );
        }
        Ok(())
    })
}

#[test]
fn convolutions_in_registers_and_direct_ones() -> Result<()> {
    let padded = ConvOptions::default().padding(1);
    in_each_family(|device| {
        for (kernel, images, weight, options) in [
            ("conv_registers", [3, 24, 13, 15], [70, 24, 3, 2], padded.stride([1, 2])),
            ("conv_registers", [1, 38, 20, 21], [18, 19, 9, 11], padded.groups(2).dilation([2, 1])),
            ("conv_direct", [2, 10, 13, 15], [10, 1, 3, 3], padded.groups(10)),
            ("conv_direct", [2, 1, 13, 15], [11, 1, 3, 3], padded.stride(2)),
        ] {
            takes(kernel, 0.0, device, |device| {
                let bias = eighths(&weight[..1], 7, DType::F32, device)?;
                let weight = eighths(&weight, 5, DType::F32, device)?;
                Ok(eighths(&images, 3, DType::F32, device)?
                    .conv2d(&weight, Some(&bias), options)?
                    .relu())
            })?;
        }
        Ok(())
    })
}

#[test]
fn attention_in_registers() -> Result<()> {
    in_each_family(|device| {
        for (head_dim, value_dim) in [(64, 64), (21, 70)] {
            takes("attention_registers", 2e-6, device, |device| {
                let query = eighths(&[2, 4, 70, head_dim], 3, DType::F32, device)?;
                let key = eighths(&[2, 2, 83, head_dim], 5, DType::F32, device)?;
                let value = eighths(&[2, 2, 83, value_dim], 7, DType::F32, device)?;
                query.scaled_dot_product_attention(
                    &key,
                    &value,
                    AttentionOptions::default().causal(Causal::BottomRight),
                )
            })?;
        }
        Ok(())
    })
}

#[test]
fn reductions_without_local_memory() -> Result<()> {
    in_each_family(|device| {
        let x = |device: &Device| eighths(&[37, 1030], 3, DType::F32, device);
        for axes in [&[0][..], &[1], &[0, 1]] {
            agrees("sum", 0.0, device, |device| x(device)?.sum(axes))?;
            agrees("argmax", 0.0, device, |device| x(device)?.argmax(axes))?;
        }
        agrees("matrix by column", 0.0, device, |device| {
            x(device)?.matmul(&x(device)?.select(0, 0)?)
        })?;
        for length in [27, 1000] {
            let rows = |device: &Device| x(device)?.narrow(1, 0, length);
            takes("softmax", 1e-7, device, |device| rows(device)?.softmax(1))?;
            agrees("rows less their sum", 0.0, device, |device| {
                Ok(rows(device)? - rows(device)?.sum(Keep(1))?)
            })?;
        }
        Ok(())
    })
}

/// Winograd's transforms mix an input with weights that it never meets. That must show neither beside an outlier, nor
/// under a filter that is mostly zeros, nor as a NaN beside an infinity.
#[test]
fn winograd_stays_within_the_twins_bounds() -> Result<()> {
    for spec in specs() {
        let twin = Device::builder(&format!("{spec}+cpu")).kernels(KernelFamily::Gpu).build()?;
        // The more compute units, the more work it takes to pay for the transforms' launches.
        let batch = (2 * twin.info().compute_units.unwrap_or(1) as usize).clamp(4, 64);
        let (cpu, generator, channels) = (Device::cpu(), Generator::new(0), 192);
        let mut images = Tensor::randn([batch, channels, 14, 15], DType::F32, &cpu, &generator)?
            .to_vec::<f32>()?;
        let mut weights = Tensor::randn([channels, channels, 3, 3], DType::F32, &cpu, &generator)?
            .to_vec::<f32>()?;
        let image = channels * 210;
        (images[5 * 210 + 40], images[image - 50], images[image + 17]) =
            (3e7, -1e12, f32::INFINITY);
        for (tap, filter) in weights.chunks_mut(channels * 9).take(9).enumerate() {
            filter
                .iter_mut()
                .enumerate()
                .filter(|(i, _)| i % 9 != tap)
                .for_each(|(_, weight)| *weight = 0.0);
        }

        let images = Tensor::from_slice(&images, [batch, channels, 14, 15], &twin)?;
        let weights = Tensor::from_slice(&weights, [channels, channels, 3, 3], &twin)?;
        let profiler = twin.profile()?;
        let result = images.conv2d(&weights, None, ConvOptions::default().padding(1))?;
        let beside_infinity = result.select(0, 1)?.select(0, 20)?.to_vec::<f32>()?;
        assert!(profiler.finish()?.to_string().contains("winograd_output"), "on {twin}");
        assert_eq!(
            beside_infinity.iter().filter(|value| value.is_infinite()).count(),
            9,
            "on {twin}"
        );
    }
    Ok(())
}

#[test]
fn an_unknown_profile_is_refused_with_the_known_ones() {
    let error = Device::builder("cpu").gpu_profile("voodoo").build().unwrap_err();
    assert!(
        error.to_string().contains("no GPU profile `voodoo`, only cautious, intel-gen9"),
        "{error}"
    );
}
