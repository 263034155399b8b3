//! What the layers promise beyond the answers in `tests/pytorch`: their launches, their memory, and
//! what becomes of extreme arguments.

mod common;

use common::{on_each_device, targets};
use twinsor::*;

fn wavy(shape: &[usize], device: &Device) -> Result<Tensor> {
    let elements: Vec<_> = (0..shape.iter().product()).map(|i| (i as f32).sin()).collect();
    Tensor::from_slice(&elements, shape, device)
}

/// A CPU device of its own, on which each op is one launch.
fn counted() -> Device {
    targets()[0].open()
}

fn launches(device: &Device, work: impl FnOnce() -> Result<Tensor>) -> Result<u64> {
    let before = device.stats().launches;
    let result = work()?;
    result.realize()?;
    Ok(device.stats().launches - before)
}

#[test]
fn a_residual_block_ends_in_its_convolution() -> Result<()> {
    let device = &counted();
    let (x, weight) = (wavy(&[2, 4, 5, 5], device)?, wavy(&[4, 2, 3, 3], device)?);
    let vector = || wavy(&[4], device);
    let (bias, running) = (vector()?, RunningStats { mean: vector()?, var: vector()? });
    let block = || {
        let y = x.conv2d(&weight, Some(&bias), ConvOptions::default().padding(1).groups(2))?;
        Ok((y.batch_norm(Some(&running), Some(&bias), Some(&bias), 1.0)? + &x).relu())
    };
    assert_eq!(launches(device, block)?, 1);
    Ok(())
}

#[test]
fn pools_read_their_windows_in_place() -> Result<()> {
    let device = &counted();
    let (x, plain) = (wavy(&[2, 3, 8, 8], device)?, MaxPoolOptions::default());
    assert_eq!(launches(device, || x.max_pool2d(3, plain.stride(2)))?, 1);
    assert_eq!(launches(device, || x.relu().max_pool2d(3, plain.stride(2)))?, 2, "store, pool");
    assert_eq!(launches(device, || x.max_pool2d(3, plain.padding(1)))?, 1);
    assert_eq!(launches(device, || x.avg_pool2d(2, Default::default()))?, 1);
    assert_eq!(launches(device, || x.adaptive_avg_pool2d(1))?, 1);
    Ok(())
}

#[test]
fn heads_are_split_turned_and_joined_without_copies() -> Result<()> {
    let device = &counted();
    let heads = wavy(&[2, 5, 12], device)?.reshape([2, 5, 3, 4])?.transpose(1, 2)?;
    let table = wavy(&[5, 2], device)?;
    for pairs in [RotaryPairs::Interleaved, RotaryPairs::HalfSplit] {
        assert_eq!(launches(device, || heads.rotary_embedding(&table, &table, pairs))?, 1);
    }
    let attend = || heads.scaled_dot_product_attention(&heads, &heads, Default::default());
    assert_eq!(launches(device, || attend()?.transpose(1, 2)?.flatten(2, 3))?, 1);
    Ok(())
}

#[test]
fn dropout_zeroes_some_weights_and_scales_the_others() {
    on_each_device(|device| {
        // With the identity for values, the result is the weights.
        let (query, key) = (wavy(&[4, 20, 3], device)?, wavy(&[2, 16, 3], device)?);
        let value = Tensor::eye(16, 16, DType::F32, device)?;
        let weights =
            |options| query.scaled_dot_product_attention(&key, &value, options)?.to_vec::<f32>();
        let (options, generator) =
            (AttentionOptions::default().causal(Causal::BottomRight), Generator::new(1));
        let (whole, thinned) = (weights(options)?, weights(options.dropout((0.25, &generator)))?);

        let (mut visible, mut dropped) = (0.0, 0.0);
        for (whole, thinned) in whole.into_iter().zip(thinned) {
            assert!(
                thinned == 0.0 || (thinned * 0.75 - whole).abs() < 1e-5,
                "{thinned} from {whole}"
            );
            visible += f64::from(whole > 0.0);
            dropped += f64::from(whole > 0.0 && thinned == 0.0);
        }
        assert!((dropped / visible - 0.25).abs() < 0.06, "{dropped} of {visible} were dropped");
        Ok(())
    });
}

#[test]
fn dropout_has_the_gradients_of_the_weights_that_it_kept() {
    on_each_device(|device| {
        let [query, key, value] = [[2, 20, 3], [2, 16, 3], [2, 16, 5]]
            .map(|shape| wavy(&shape, device).unwrap().requires_grad());
        let attend = |value: &Tensor, probability: f64| {
            let generator = Generator::new(1);
            let options = AttentionOptions::default().dropout((probability, &generator));
            query.scaled_dot_product_attention(&key, value, options)
        };
        let identity = Tensor::eye(16, 16, DType::F32, device)?;
        let keeps = attend(&identity, 0.25)?.gt(0);
        let spelled_out = (keeps.if_else(attend(&identity, 0.0)?, 0) / 0.75).matmul(&value)?;
        let expected = spelled_out.square().sum(..)?.backward()?;
        // A gradient that is itself tracked is found in another way.
        let loss = || attend(&value, 0.25)?.square().sum(..);
        let (fused, leaves) = (loss()?.backward()?, [&query, &key, &value]);
        for (leaf, tracked) in leaves
            .into_iter()
            .zip(loss()?.grad(leaves, twinsor::BackwardOptions::default().create_graph(true))?)
        {
            for found in [fused.get(leaf).unwrap(), &tracked] {
                let error = (found - expected.get(leaf).unwrap()).abs().amax(..)?;
                assert!(error.to_scalar::<f32>()? < 1e-4, "{error}");
            }
        }
        Ok(())
    });
}

#[test]
fn adaptive_bins_are_exact_where_their_products_pass_an_i32() {
    on_each_device(|device| {
        let (size, count) = (200_003u64, 150_001);
        let rising = Tensor::arange(0, size, 1, DType::I32, device)?.unsqueeze(0)?;
        let last = rising.adaptive_max_pool1d(count as usize)?.to_vec::<i32>()?;
        let first = (-(-rising).adaptive_max_pool1d(count as usize)?).to_vec::<i32>()?;
        for (bin, (first, last)) in (0..count).zip(first.into_iter().zip(last)) {
            let bounds = (bin * size / count, ((bin + 1) * size).div_ceil(count));
            assert_eq!((first as u64, last as u64 + 1), bounds, "bin {bin}");
        }
        Ok(())
    });
}

#[test]
fn boxes_taken_in_turns_keep_their_order() -> Result<()> {
    let device = &counted();
    let image = Tensor::arange(0, 3, 1, DType::F32, device)?.reshape([3, 1, 1, 1])?;
    let boxes = Tensor::zeros([3, 4], DType::F32, device)?;
    let images = Tensor::new([2, 0, 1], device)?;
    let nearest = CropOptions::default().mode(Interpolation::Nearest);
    let crops = image.crop_and_resize(&boxes, &images, 1000, nearest)?;
    assert_eq!(crops.mean([1, 2, 3])?.to_vec::<f32>()?, [2.0, 0.0, 1.0]);
    Ok(())
}

/// Every layer on `x`, with `other` for each further tensor and `n` for each count.
fn every_layer(x: &Tensor, other: &Tensor, n: usize) -> Vec<Result<Tensor>> {
    let (conv, spread) = (ConvOptions::default(), ConvTransposeOptions::default());
    let (max, avg) =
        (MaxPoolOptions::default().ceil_mode(true), AvgPoolOptions::default().ceil_mode(true));
    let cubic = InterpolateOptions::default().mode(Interpolation::Bicubic);
    let running = RunningStats { mean: other.clone(), var: other.clone() };
    let quantization = Quantization::per_tensor(1.0, 1, x.dtype());
    let quantized = QuantizedOptions::new(&quantization, &quantization).output(&quantization);
    let generator = Generator::new(0);
    let attention = AttentionOptions::default().causal(Causal::BottomRight);
    vec![
        x.conv2d(other, None, conv.stride(n).padding(n).dilation(n)),
        x.conv2d(other, None, conv.padding(Padding::Same).dilation(n)),
        x.conv3d(other, Some(other), conv.groups(n)),
        x.conv_transpose2d(other, None, spread.stride(n).dilation(n)),
        x.avg_pool2d(n, avg.padding(n / 2)),
        x.avg_pool3d(1, avg.stride(n)),
        x.max_pool2d_with_indices(2, max.stride(n).dilation(n).padding(1)).map(|both| both.1),
        x.max_pool3d(n, max.padding(n / 2)),
        x.max_unpool2d(other, n, Default::default()),
        x.adaptive_avg_pool2d(n),
        x.adaptive_max_pool3d_with_indices(n).map(|both| both.1),
        x.im2col(n, PatchOptions::default().padding(n)),
        x.col2im(n, 1, PatchOptions::default().stride(n)),
        x.interpolate(n, Default::default()),
        x.interpolate(n, cubic.antialias(true)),
        x.interpolate(ScaleFactor(n as f64), cubic),
        x.grid_sample(other, Default::default()),
        x.affine_grid([2, 1, n, n], GridSampleOptions::default().align_corners(true)),
        x.roi_align(other, n, Default::default()),
        x.roi_align(other, 1, RoiAlignOptions::default().sampling_ratio(n)),
        x.crop_and_resize(other, other, n, Default::default()),
        x.batch_norm(None, None, None, 0.0),
        x.batch_norm_training(&running, None, Some(other), 0.1, 0.0).map(|both| both.1.var),
        x.group_norm(n, Some(other), None, 0.0),
        x.instance_norm(None, None, 0.0),
        x.local_response_norm(n, Default::default()),
        x.normalize(2.0, n, 0.0),
        x.embedding(other),
        x.rotary_tables(n, 2.0).map(|both| both.0),
        x.rotary_embedding(other, other, RotaryPairs::HalfSplit),
        x.scaled_dot_product_attention(other, other, attention),
        x.scaled_dot_product_attention(x, x, attention.mask(other).dropout((0.5, &generator))),
        x.cross_entropy(other, CrossEntropyOptions::default().label_smoothing(0.5)),
        x.kl_div(other, KlDivOptions::default().reduction(Reduction::BatchMean)),
        x.binary_cross_entropy(x, Some(other), Reduction::Mean),
        x.pixel_shuffle(n),
        x.pixel_unshuffle(n),
        x.channel_shuffle(n),
        x.space_to_batch(n, n),
        x.batch_to_space(n, 0),
        x.quantize(&quantization),
        x.quantized_matmul(other, None, quantized),
        x.quantized_conv2d(other, None, conv.padding(n), quantized),
    ]
}

#[test]
fn odd_shapes_dtypes_and_counts_give_results_or_errors() -> Result<()> {
    let device = &targets()[0].builder().memory_limit(1 << 22).build()?;
    let shapes: [&[usize]; 15] = [
        &[],
        &[0],
        &[2],
        &[2, 2],
        &[0, 5],
        &[1, 5],
        &[2, 0],
        &[2, 2, 3],
        &[2, 2, 2, 2],
        &[0, 2, 2, 2],
        &[2, 0, 2, 2],
        &[2, 2, 0, 2],
        &[2, 2, 2, 2, 2],
        &[1; 8],
        &[0, 1 << 19, 1 << 19, 1 << 19],
    ];
    let counts = [0, 1, 2, 3, i32::MAX as usize, usize::MAX];
    let mut dtypes = DType::ALL.iter().flat_map(|&dtype| [dtype, dtype, DType::F32]).cycle();
    let mut outcomes = [0; 2];
    for (first, second) in shapes.iter().flat_map(|first| shapes.map(|second| (first, second))) {
        for n in counts {
            let mut ones = |shape| Tensor::ones(shape, dtypes.next().unwrap(), device);
            let (x, other) = (ones(*first)?, ones(second)?);
            for result in every_layer(&x, &other, n) {
                outcomes[usize::from(result.and_then(|result| result.check()).is_ok())] += 1;
            }
        }
        dtypes.next();
    }
    assert!(outcomes.iter().all(|&count| count > 5_000), "errors and results: {outcomes:?}");
    Ok(())
}

#[test]
fn a_gradient_through_quantized_values_is_an_error() -> Result<()> {
    let x = wavy(&[1, 2, 2], &Device::cpu())?.requires_grad();
    let levels = Quantization::per_tensor(0.1, 3, DType::I8);
    let (q, options) =
        (x.quantize(&levels)?, QuantizedOptions::new(&levels, &levels).output(&levels));
    let product = q.quantized_matmul(&q, None, options)?;
    let convolved = q.quantized_conv1d(&q, None, ConvOptions::default(), options)?;
    for quantized in [&q, &product, &convolved] {
        let error =
            (quantized.dequantize(&levels)? + &x).sum(..)?.backward().unwrap_err().to_string();
        assert!(error.contains("quantizing is not differentiable"), "{error}");
    }
    let straight_through = &x + (q.dequantize(&levels)? - &x).detach();
    assert_eq!(straight_through.sum(..)?.backward()?.get(&x).unwrap().to_vec::<f32>()?, [1.0; 4]);
    Ok(())
}
