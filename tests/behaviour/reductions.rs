//! Fusion through reductions: how many launches it takes, and that every way to run it agrees.

use twinsor::{CrossEntropyOptions, DType, Device, Keep, Result, Tensor, s};

use crate::common::{on_each_device, targets};
use crate::{counting, integers, launches, wavy};

const SHAPE: [usize; 2] = [4096, 1024];

fn on_host(tensor: &Tensor) -> Result<Vec<f64>> {
    Ok(match tensor.dtype() {
        DType::F32 => tensor.to_vec::<f32>()?.into_iter().map(f64::from).collect(),
        _ => tensor.to_device(&Device::cpu())?.to_dtype(DType::F64).to_vec()?,
    })
}

#[track_caller]
fn assert_near(found: &[f64], expected: &[f64], tolerance: f64, what: &str) {
    assert_eq!(found.len(), expected.len(), "{what}");
    let scale = expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
    for (i, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!(
            (found - expected).abs() <= tolerance * scale,
            "{what}, {i}: {found} for {expected}"
        );
    }
}

/// `x` in memory, and tracked.
fn leaf(x: Tensor) -> Result<Tensor> {
    x.realize().map(|()| x.requires_grad())
}

fn mean(terms: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = terms.len() as f64;
    terms.sum::<f64>() / count
}

/// Checks that `fused` of a matrix and a vector is one launch, and gives what `of_row` does.
fn takes_one_launch(
    fused: impl Fn(&Tensor, &Tensor) -> Result<Tensor>,
    of_row: impl Fn(&[f64], &[f64]) -> Vec<f64>,
) {
    let [x, w] = [(&SHAPE[..], 0.0), (&SHAPE[1..], 1.0)]
        .map(|(shape, phase)| wavy(shape, phase, &Device::cpu()).unwrap());
    let [rows, weights] = [&x, &w].map(|tensor| on_host(tensor).unwrap());
    let expected: Vec<_> = rows.chunks(SHAPE[1]).flat_map(|row| of_row(row, &weights)).collect();
    on_each_device(|device| {
        let result = fused(&x.to_device(device)?, &w.to_device(device)?)?;
        result.realize()?;
        assert_eq!(device.stats().launches, 1);
        assert_near(&on_host(&result)?, &expected, 2e-6, "the result");
        Ok(())
    });
}

#[test]
fn an_rms_norm_by_hand_is_one_launch() {
    takes_one_launch(
        |x, w| Ok(x * (x.square().mean(Keep(-1))? + 1e-6).rsqrt() * w),
        |x, w| {
            let gain = (mean(x.iter().map(|x| x * x)) + 1e-6).sqrt().recip();
            x.iter().zip(w).map(|(x, w)| x * gain * w).collect()
        },
    );
}

#[test]
fn a_softmax_by_hand_is_one_launch() {
    takes_one_launch(
        |x, _| {
            let weights = (x - x.amax(Keep(-1))?).exp();
            Ok(&weights / weights.sum(Keep(-1))?)
        },
        |x, _| {
            let total: f64 = x.iter().map(|x| x.exp()).sum();
            x.iter().map(|x| x.exp() / total).collect()
        },
    );
}

#[test]
fn a_variance_is_one_launch() {
    takes_one_launch(
        |x, _| x.var(-1, 0),
        |x, _| {
            let centre = mean(x.iter().copied());
            vec![mean(x.iter().map(|x| (x - centre).powi(2)))]
        },
    );
}

#[test]
fn a_logsumexp_is_one_launch() {
    takes_one_launch(
        |x, _| x.logsumexp(-1),
        |x, _| vec![x.iter().map(|x| x.exp()).sum::<f64>().ln()],
    );
}

#[test]
fn the_three_sums_of_a_cosine_are_one_launch() {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    takes_one_launch(
        |x, w| {
            let y = x + w;
            Ok((x * &y).sum(-1)? / (x.square().sum(-1)? * y.square().sum(-1)?).sqrt())
        },
        |x, w| {
            let y: Vec<_> = x.iter().zip(w).map(|(x, w)| x + w).collect();
            vec![dot(x, &y) / (dot(x, x) * dot(&y, &y)).sqrt()]
        },
    );
}

#[test]
fn a_mean_and_a_variance_that_are_realized_together_share_a_launch() {
    on_each_device(|device| {
        let x = Tensor::new([[1.0f32, 2.0, 6.0], [0.0, 0.0, 3.0]], device)?;
        let (mean, variance) = (x.mean(1)?, x.var(1, 1)?);
        assert_eq!(launches(device, || Tensor::realize_all(&[&variance, &mean]))?, 1);
        assert_eq!([mean.to_vec::<f32>()?, variance.to_vec()?], [[3.0, 1.0], [7.0, 3.0]]);
        assert_eq!(device.stats().launches, 1);
        Ok(())
    });
}

#[test]
fn a_reduction_that_is_held_is_one_more_output() {
    on_each_device(|device| {
        let x = counting(&[2, 3], device)?;
        let total = x.sum(Keep(1))?;
        assert_eq!(integers(&(&total - &x))?, [3, 2, 1, 9, 8, 7]);
        assert_eq!(integers(&total)?, [3, 12]);
        assert_eq!(device.stats().launches, 1);
        Ok(())
    });
}

#[test]
fn a_pending_reduction_sees_no_later_write() {
    on_each_device(|device| {
        let mut x = counting(&[2, 3], device)?;
        let (total, centred) = (x.sum(1)?, &x * 3 - x.sum(Keep(1))?);
        x.assign(s![0], 100)?;
        x.try_add_assign(x.amax(Keep(0))?)?;
        assert_eq!(integers(&x)?, [200, 200, 200, 103, 104, 105]);
        assert_eq!(
            (integers(&total)?, integers(&centred)?),
            (vec![3, 12], vec![-3, 0, 3, -3, 0, 3])
        );
        Ok(())
    });
}

#[test]
fn a_long_chain_of_reductions_takes_few_kernels_and_little_stack() {
    on_each_device(|device| {
        let mut x = counting(&[2, 4], device)?;
        for _ in 0..3000 {
            x = x.amax(Keep(1))? - &x;
        }
        assert_eq!(integers(&x)?, [0, 1, 2, 3, 0, 1, 2, 3]);
        assert!(device.stats().compiles <= 6, "{:?}", device.stats());
        Ok(())
    });
}

#[test]
fn a_tracked_linear_layer_and_its_gelu_take_the_launches_of_the_product() {
    on_each_device(|device| {
        let x = wavy(&[512, 1024], 0.0, device)?;
        let weight = leaf(wavy(&[256, 1024], 1.0, device)? / 32)?;
        let bias = leaf(wavy(&[256], 2.0, device)?)?;
        let alone = launches(device, || x.matmul(&weight.detach().t()?)?.realize())?;

        let kept = x.linear(&weight, Some(&bias))?;
        let result = kept.gelu();
        assert_eq!(launches(device, || result.realize())?, alone);
        // Its input is a map of the product that the same launch has stored.
        assert_eq!(launches(device, || kept.realize())?, 1);
        assert_eq!(on_host(&result)?, on_host(&kept.gelu())?);
        Ok(())
    });
}

#[test]
fn cross_entropy_with_its_gradient_takes_five_launches() {
    let classes: Vec<i32> = (0..SHAPE[0] as i32).map(|row| row * 7 % 1024).collect();
    let logits = wavy(&SHAPE, 0.0, &Device::cpu()).unwrap();
    let (mut losses, mut slopes) = (Vec::new(), Vec::new());
    for (row, &class) in on_host(&logits).unwrap().chunks(SHAPE[1]).zip(&classes) {
        let total: f64 = row.iter().map(|x| x.exp()).sum();
        losses.push(total.ln() - row[class as usize]);
        let slope = |(i, x): (i32, &f64)| (x.exp() / total - f64::from(i == class)) / 4096.0;
        slopes.extend((0..).zip(row).map(slope));
    }
    let expected = mean(losses.into_iter());

    on_each_device(|device| {
        let (logits, target) =
            (leaf(logits.to_device(device)?)?, Tensor::new(&classes[..], device)?);
        for reads_loss_first in [false, true] {
            let before = device.stats().launches;
            let loss = logits.cross_entropy(&target, CrossEntropyOptions::default())?;
            if reads_loss_first {
                loss.realize()?;
            }
            let gradients = loss.backward()?;
            assert_near(&on_host(&loss)?, &[expected], 2e-6, "the loss");
            assert_near(&on_host(gradients.get(&logits).unwrap())?, &slopes, 2e-6, "the gradient");
            let taken = device.stats().launches - before;
            assert!(taken <= 5, "{taken} launches, with the loss first: {reads_loss_first}");
        }
        Ok(())
    });
}

#[test]
fn the_gradients_of_a_layer_norm_take_three_launches() {
    let inputs = [(&SHAPE[..], 0.0), (&SHAPE[1..], 1.0), (&SHAPE[1..], 2.0), (&SHAPE[..], 0.5)]
        .map(|(shape, phase)| wavy(shape, phase, &Device::cpu()).unwrap().to_dtype(DType::BF16));
    let gradients = |dtype, device: &Device| {
        let input = |number: usize| leaf(inputs[number].to_dtype(dtype).to_device(device)?);
        let (x, weight, bias, dy) = (input(0)?, input(1)?, input(2)?, input(3)?.detach().abs());
        let y = x.layer_norm([SHAPE[1]], Some(&weight), Some(&bias), 1e-5)?;
        let before = device.stats().launches;
        let found = y.backward_with(&dy)?;
        let taken = device.stats().launches - before;
        Ok::<_, twinsor::Error>((
            taken,
            [&x, &weight, &bias].map(|leaf| on_host(found.get(leaf).unwrap())),
        ))
    };
    let apart = targets()[0].builder().fusion(false).build().unwrap();
    let expected = gradients(DType::F64, &apart).unwrap().1.map(Result::unwrap);
    on_each_device(|device| {
        for (dtype, tolerance) in [(DType::F32, 2e-5), (DType::BF16, 2e-2)] {
            let (taken, found) = gradients(dtype, device)?;
            assert!(taken <= 3, "{taken} launches in {dtype}");
            for (found, expected) in found.into_iter().zip(&expected) {
                assert_near(&found?, expected, tolerance, dtype.name());
            }
        }
        Ok(())
    });
}

/// Shapes and reduced axes whose rows stay in registers, are streamed, or are split, along memory and
/// across it, with whole vectors and ragged ones.
const ROWS: [(&[usize], &[isize]); 12] = [
    (&[3, 5], &[1]),
    (&[301, 7], &[0]),
    (&[1100, 1024], &[1]),
    (&[37, 3001], &[1]),
    (&[40, 7168], &[1]),
    (&[2, 300_001], &[1]),
    (&[1 << 20], &[0]),
    (&[60, 20_000], &[0]),
    (&[9000, 130], &[0]),
    (&[6, 5, 77], &[0, 2]),
    (&[33, 9, 4100], &[0, 2]),
    (&[5, 21, 4, 99], &[1]),
];

/// Integers have one right answer in whatever order they are added.
#[test]
fn every_way_to_cover_the_rows_gives_the_same_integers() {
    let run = |shape: &[usize], axes: &[isize], device: &Device| {
        let x = (counting(shape, &Device::cpu())? * 7919 % 251)
            .to_dtype(DType::U8)
            .to_device(device)?;
        let (x, axes) = (x.to_dtype(DType::I32), Keep(axes));
        let largest = x.amax(axes)?;
        let gaps = &largest - &x;
        let three_passes = &gaps * (&gaps * &x).sum(axes)?;
        let siblings = (x.sum(axes)? * 3 - (&x * &x).amin(axes)?).to_dtype(DType::U8);
        Ok::<_, twinsor::Error>([on_host(&three_passes)?, on_host(&largest)?, on_host(&siblings)?])
    };
    let apart = targets()[0].builder().fusion(false).build().unwrap();
    for (shape, axes) in ROWS {
        let expected = run(shape, axes, &apart).unwrap();
        for target in targets() {
            let found = run(shape, axes, &target.open()).unwrap();
            assert!(found == expected, "{shape:?} along {axes:?} on {target}");
        }
    }
}

#[test]
fn a_variance_in_chunks_is_as_accurate_as_in_two_passes() {
    for (shape, axes) in
        [([1200, 1000], &[0isize, 1][..]), ([8192, 130], &[0]), ([2, 600_000], &[1])]
    {
        // The first element, from which the others are measured, is far from them.
        let mut x = wavy(&shape, 0.0, &Device::cpu()).unwrap() + 1000;
        x.assign(s![0, 0], 900).unwrap();
        let exact = x.to_dtype(DType::F64);
        let deviations = &exact - exact.mean(Keep(axes)).unwrap();
        let expected = deviations.square().mean(axes).unwrap().to_vec::<f64>().unwrap();
        on_each_device(|device| {
            assert_near(
                &on_host(&x.to_device(device)?.var(axes, 0)?)?,
                &expected,
                1e-5,
                "the variance",
            );
            Ok(())
        });
    }
}
