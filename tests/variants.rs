//! Kernels that only large operands reach: the big tiles, the tensor cores, the loops without branches.
//!
//! Inputs are eighths, so every product and sum is exact, TF32's too, and must equal the reference's.
//! A GPU picks variants by how many work-groups fill it, and so gets larger sizes than a CPU needs.

mod common;
#[cfg(feature = "opencl")]
#[path = "common/events.rs"]
mod events;
#[path = "common/exact.rs"]
mod exact;
#[cfg(feature = "opencl")]
#[path = "common/process.rs"]
mod process;

use twinsor::{
    AttentionOptions, Causal, ConvOptions, ConvTransposeOptions, DType, Device, DeviceKind, Keep,
    Result, Tensor, s,
};

use self::exact::{agrees, eighths};

/// Runs `test` on each device with a driver, with how many times larger its sizes should be.
fn on_each_driver(test: impl Fn(&Device, usize) -> Result<()>) -> Result<()> {
    common::targets().iter().skip(1).try_for_each(|target| {
        let device = target.builder().tf32(false).build()?;
        test(&device, if device.info().kind == DeviceKind::Cpu { 1 } else { 8 })
    })
}

fn products(dtype: DType, device: &Device, scale: usize) -> Result<()> {
    let matrix = |[rows, columns]: [usize; 2], turned: bool, seed, device: &Device| match turned {
        true => eighths(&[columns, rows], seed, dtype, device)?.t(),
        false => eighths(&[rows, columns], seed, dtype, device),
    };
    for (odd, left, right) in
        [(0, false, false), (0, true, true), (1, false, true), (1, true, false)]
    {
        let [rows, depth, columns] = [248 * scale + odd, 136 + odd, 232 * scale + 3 * odd];
        let what = format!("{dtype} {rows} x {depth} x {columns}, transposed: {left}, {right}");
        agrees(&what, 0.0, device, |device| {
            matrix([rows, depth], left, 3, device)?.matmul(&matrix(
                [depth, columns],
                right,
                5,
                device,
            )?)
        })?;
    }
    agrees(&format!("{dtype} batches with an epilogue"), 0.0, device, |device| {
        let x = eighths(&[3, 2, 120 * scale, 72], 3, dtype, device)?.transpose(0, 1)?;
        let weight = eighths(&[3, 72, 250], 5, dtype, device)?;
        let bias = eighths(&[250], 7, dtype, device)?;
        Ok((x.matmul(&weight)? + bias).relu())
    })?;
    agrees(&format!("{dtype} deep"), 0.0, device, |device| {
        // Its rows repeat, so the reference need not multiply many.
        let rows = if device.info().kind == DeviceKind::Cpu { 1 } else { 32 };
        let x = eighths(&[1, 120, 2100], 3, dtype, device)?.repeat([rows, 1, 1])?;
        x.matmul(&eighths(&[2100, 125 * scale], 5, dtype, device)?)?.select(0, -1)
    })?;
    agrees(&format!("{dtype} split along the depth"), 0.0, device, |device| {
        eighths(&[16 * scale, 17_000], 3, dtype, device)?.matmul(&eighths(
            &[17_000, 16 * scale],
            5,
            dtype,
            device,
        )?)
    })
}

#[test]
fn thin_products() -> Result<()> {
    on_each_driver(|device, scale| {
        let sizes = [[1, 264, 70], [19, 1032, 33 * scale], [5, 1100 * scale, 64], [70, 512, 3]];
        for ([rows, depth, columns], dtype) in
            sizes.into_iter().zip([DType::F16, DType::BF16].repeat(2))
        {
            agrees(&format!("{dtype} {rows} x {depth} x {columns}"), 0.0, device, |device| {
                let weight = eighths(&[columns, depth], 5, dtype, device)?;
                eighths(&[rows, depth], 3, dtype, device)?
                    .linear(&weight, Some(&eighths(&[columns], 7, dtype, device)?))
            })?;
        }
        Ok(())
    })
}

#[test]
fn convolutions_over_many_channels() -> Result<()> {
    on_each_driver(|device, scale| {
        // The channels, the filters, the side of an image and of a filter, and the stride.
        for [channels, filters, side, taps, stride] in [
            [20, 15 * scale, 15, 3, 1],
            [32, 60, 28, 3, 2],
            [20 * scale, 120, 4, 3, 1],
            [72, 30 * scale, 14, 1, 1],
        ] {
            agrees(
                &format!("{filters} filters over {channels} channels"),
                0.0,
                device,
                |device| {
                    let images =
                        eighths(&[4 * scale, channels, side, side], 3, DType::F16, device)?;
                    let weight = eighths(&[filters, channels, taps, taps], 5, DType::F16, device)?;
                    let options = ConvOptions::default().padding(taps / 2).stride(stride);
                    Ok(images
                        .conv2d(
                            &weight,
                            Some(&eighths(&[filters], 7, DType::F16, device)?),
                            options,
                        )?
                        .relu())
                },
            )?;
        }
        Ok(())
    })
}

#[test]
fn large_products() -> Result<()> {
    on_each_driver(|device, scale| {
        let dtypes =
            if scale > 1 { &[DType::F32, DType::F16, DType::BF16][..] } else { &[DType::F32] };
        let wide = (scale > 1 && device.supports(DType::F64)).then_some(&DType::F64);
        dtypes.iter().chain(wide).try_for_each(|&dtype| products(dtype, device, scale))
    })
}

#[test]
fn large_products_in_tf32() -> Result<()> {
    common::targets().iter().skip(1).try_for_each(|target| {
        let device = target.builder().tf32(true).build()?;
        products(DType::F32, &device, if device.info().kind == DeviceKind::Cpu { 1 } else { 8 })
    })
}

#[test]
fn large_convolutions() -> Result<()> {
    on_each_driver(|device, scale| {
        for dtype in [DType::F32, DType::F16] {
            let images =
                |device: &Device| eighths(&[2 * scale, 12, 3 * scale + 14, 31], 3, dtype, device);
            agrees(&format!("{dtype} convolution"), 0.0, device, |device| {
                let weight = eighths(&[250, 6, 3, 5], 5, dtype, device)?;
                let bias = eighths(&[250], 7, dtype, device)?;
                let options = ConvOptions::default().padding([1, 3]).groups(2);
                Ok(images(device)?.conv2d(&weight, Some(&bias), options)?.relu())
            })?;
            agrees(&format!("{dtype} transposed convolution"), 0.0, device, |device| {
                let weight = eighths(&[12, 15 * scale, 3, 3], 5, dtype, device)?;
                images(device)?.conv_transpose2d(
                    &weight,
                    None,
                    ConvTransposeOptions::default().stride(2),
                )
            })?;
        }
        Ok(())
    })
}

#[test]
fn attention_over_many_blocks() -> Result<()> {
    on_each_driver(|device, scale| {
        // The weights may be rounded to the dtype, and results are at most 1.
        let all = [(DType::F32, 2e-6), (DType::F16, 1.5e-3), (DType::BF16, 1.2e-2)];
        for (dtype, tolerance) in all.into_iter().take(scale) {
            for (depth, mask_dtype) in
                [(64, None), (104, Some(DType::Bool)), (32, Some(DType::F32))]
            {
                let what = format!("{dtype} attention of depth {depth}");
                agrees(&what, tolerance, device, |device| {
                    let (queries, keys) = (40 * scale + 3, 50 * scale + 27);
                    let query =
                        eighths(&[2, queries, 4, depth], 3, dtype, device)?.transpose(1, 2)?;
                    let key = eighths(&[2, 2, keys, depth], 5, dtype, device)?;
                    let value = eighths(&[2, 2, keys, depth], 7, dtype, device)?;
                    // Some queries see no key at all.
                    let bias = eighths(&[keys], 13, DType::F32, device)?;
                    let seen = eighths(&[2, 1, queries, 1], 11, DType::F32, device)?.gt(-0.8)
                        & bias.gt(-0.5);
                    let added = seen.if_else(&bias, f32::NEG_INFINITY);
                    let options = match mask_dtype {
                        None => AttentionOptions::default().causal(Causal::BottomRight),
                        Some(DType::Bool) => AttentionOptions::default().mask(&seen),
                        Some(_) => AttentionOptions::default().mask(&added),
                    };
                    let [query, key, value] = [query, key, value].map(|it| it.requires_grad());
                    let output = query.scaled_dot_product_attention(&key, &value, options)?;
                    let gradients =
                        output.backward_with(&(eighths(output.shape(), 17, dtype, device)? / 8))?;
                    let all =
                        [&output].into_iter().chain(gradients.values()).map(|it| it.flatten(0, -1));
                    Tensor::cat(&all.collect::<Result<Vec<_>>>()?, 0)
                })?;
            }
        }
        Ok(())
    })
}

/// A path that fails its trial, or a variant that does not build, still gives right answers. So this
/// looks at which kernels were compiled for the user's ops.
#[test]
#[cfg(feature = "opencl")]
#[ignore = "needs an NVIDIA card of compute capability 9.0"]
fn tensor_cores_are_used() -> Result<()> {
    // Other tests, and earlier runs, would compile the same kernels first.
    if process::role().is_none() {
        let cache = tempfile::tempdir().unwrap();
        process::run(process::again("alone").env("TWINSOR_CACHE_DIR", cache.path()));
        return Ok(());
    }
    let events = events::Events::default();
    tracing::subscriber::set_global_default(events.clone()).unwrap();
    let device = &Device::builder("opencl:nvidia").tf32(true).build()?;
    let takes =
        |mark: &str, shapes: [&[usize]; 2], dtype, op: fn(&Tensor, &Tensor) -> Result<Tensor>| {
            let [x, y] = shapes.map(|shape| eighths(shape, 3, dtype, device).unwrap());
            op(&x, &y).and_then(|result| result.realize()).unwrap();
            // A trial's kernels come first, and a kernel that stood in for the vendor's would come last.
            let seen = events.take();
            let is_main = |text: &&String| {
                text.contains("message=compiled") && !text.contains("kernel=\"split_k_sum\"")
            };
            let last = seen.iter().rfind(is_main).expect("it is a new kernel");
            let others: Vec<_> = seen.iter().filter(|text| !text.contains("source=")).collect();
            assert!(last.contains(mark), "{dtype} does not take `{mark}`: {others:#?}");
        };
    for dtype in [DType::F16, DType::BF16] {
        takes("kernel=\"matmul_hopper\"", [&[2048, 2048]; 2], dtype, |x, y| x.matmul(y));
        takes("kernel=\"matmul_thin_tensor_cores\"", [&[16, 512], &[512, 512]], dtype, |x, y| {
            x.linear(y, None)
        });
        takes(
            "#define TENSOR_CORES 16",
            [&[32, 4, 56, 56], &[128, 4, 3, 3]],
            dtype,
            |x, weight| x.conv2d(weight, None, ConvOptions::default()),
        );
        takes(
            "kernel=\"conv_hopper\"",
            [&[32, 64, 56, 56], &[128, 64, 3, 3]],
            dtype,
            |x, weight| x.conv2d(weight, None, ConvOptions::default()),
        );
        takes("#define HOPPER 1", [&[2, 8, 512, 64]; 2], dtype, |query, key| {
            query.scaled_dot_product_attention(key, key, AttentionOptions::default())
        });
    }
    takes("#define TF32 1", [&[2048, 2048]; 2], DType::F32, |x, y| x.matmul(y));
    takes("#define TENSOR_CORES 64", [&[2048, 2048]; 2], DType::F64, |x, y| x.matmul(y));
    Ok(())
}

#[test]
fn large_reductions() -> Result<()> {
    on_each_driver(|device, scale| {
        let x = |device: &Device| eighths(&[132 * scale, 1028 * scale], 3, DType::F32, device);
        for axes in [&[0][..], &[1], &[0, 1]] {
            agrees(&format!("sum along {axes:?}"), 0.0, device, |device| x(device)?.sum(axes))?;
            agrees(&format!("argmin along {axes:?}"), 0.0, device, |device| {
                x(device)?.argmin(axes)
            })?;
        }
        agrees("row by matrix", 0.0, device, |device| {
            x(device)?.select(1, 0)?.matmul(&x(device)?)
        })?;
        agrees("matrix by column", 0.0, device, |device| {
            x(device)?.matmul(&x(device)?.select(0, 0)?)
        })
    })
}

/// Past 2^30, OpenCL kernels index in 64 bits. A range has such positions without the memory.
#[test]
fn far_positions() -> Result<()> {
    on_each_driver(|device, _| {
        let count = (1 << 30) + 1000;
        if device.info().largest_buffer < 4 * count as u64 {
            return Ok(());
        }
        let last = Tensor::arange(0, count, 1, DType::I32, device)?.slice(s![-600..;2])?;
        assert_eq!(last.to_vec::<i32>()?, (count - 600..count).step_by(2).collect::<Vec<_>>());
        assert_eq!(last.amax(..)?.to_scalar::<i32>()?, count - 2);
        Ok(())
    })
}

/// Long rows that do not start a vector are cut where their memory is aligned.
#[test]
fn rows_of_an_odd_length() -> Result<()> {
    on_each_driver(|device, scale| {
        for dtype in [DType::F32, DType::BF16] {
            let x = |device: &Device| {
                eighths(&[40 * scale, 20_003], 3, dtype, device)?.narrow(1, 2, 20_001)
            };
            agrees(&format!("{dtype} rows less their largest"), 0.0, device, |device| {
                Ok(x(device)? - x(device)?.amax(Keep(1))?)
            })?;
            agrees(&format!("{dtype} rows by a column"), 0.0, device, |device| {
                Ok(x(device)? * x(device)?.narrow(1, 5, 1)?)
            })?;
        }
        Ok(())
    })
}
