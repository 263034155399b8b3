//! Random numbers: known answers, the same on every device, and with the right distributions.
//!
//! Seeds are fixed, so these tests do not fail now and then. A count may stray five standard
//! deviations from what is expected.

mod common;

use common::on_each_device;
use twinsor::{DType, Device, Error, Generator, Order, Replacement, Result, Tensor};

const DRAWS: usize = 60_000;

fn reals(tensor: &Tensor) -> Result<Vec<f64>> {
    tensor.to_device(&Device::cpu())?.to_dtype(DType::F64).to_vec()
}

/// Checks that the share of `outcomes` in each category is its probability.
#[track_caller]
fn assert_shares(outcomes: impl IntoIterator<Item = usize>, probabilities: &[f64]) {
    let mut counts = vec![0.0; probabilities.len()];
    outcomes.into_iter().for_each(|category| counts[category] += 1.0);
    let total: f64 = counts.iter().sum();
    assert!(total >= 1000.0, "{total} outcomes show nothing");
    for (count, p) in counts.iter().zip(probabilities) {
        let spread = (total * p * (1.0 - p)).sqrt();
        assert!(
            (count - total * p).abs() <= 5.0 * spread,
            "{counts:?} are not as {probabilities:?}"
        );
    }
}

#[test]
fn the_words_are_philox_4x32_10() {
    on_each_device(|device| {
        let words = |generator| Tensor::randint(0..1 << 32, [3], DType::U32, device, &generator);
        assert_eq!(
            words(Generator::new(0))?.to_vec::<u32>()?,
            [0x6627_E8D5, 0xF8E4_CCA4, 0x04FA_A329]
        );
        let later = Generator::resume(0x299F_31D0_A409_3822, 0x0370_7344_1319_8A2E);
        assert_eq!(words(later)?.to_vec::<u32>()?, [0xB60A_410E, 0x314D_DB4B, 0x84C5_A1A3]);
        let uniform = Tensor::rand([], DType::F32, device, &Generator::new(0))?;
        assert_eq!(uniform.to_scalar::<f32>()?, 0x66_27E8 as f32 / (1 << 24) as f32);
        Ok(())
    });
}

#[test]
fn a_seed_gives_the_same_numbers_on_every_device() {
    let draws = |device: &Device| -> Result<Vec<_>> {
        let generator = Generator::new(11);
        let weights = Tensor::new([[1.0f32, 0.0, 2.0, 4.0]; 50], device)?;
        let tensors = [
            Tensor::rand([7, 143], DType::F32, device, &generator)?,
            Tensor::rand([300], DType::F16, device, &generator)?,
            Tensor::randint(-3..1000, [300], DType::I32, device, &generator)?,
            Tensor::randperm(3000, device, &generator)?,
            (&weights * 0.25).bernoulli(&generator)?,
            weights.multinomial(9, Replacement::With, &generator)?,
            weights.multinomial(2, Replacement::Without, &generator)?,
            Tensor::randn([1000], DType::F32, device, &generator)?,
        ];
        tensors.iter().map(reals).collect()
    };
    let reference = draws(&Device::cpu()).unwrap();
    on_each_device(|device| {
        let drawn = draws(device)?;
        assert_eq!(drawn[..7], reference[..7]);
        assert!(drawn[7].iter().zip(&reference[7]).all(|(got, want)| (got - want).abs() < 1e-4));
        Ok(())
    });
}

#[test]
fn a_generator_moves_on_and_can_be_resumed() -> Result<()> {
    let draw =
        |generator: &Generator| reals(&Tensor::rand([4], DType::F32, &Device::cpu(), generator)?);
    let generator = Generator::new(5);
    let first = draw(&generator)?;
    let (copy, resumed) =
        (generator.clone(), Generator::resume(generator.seed(), generator.offset()));
    let second = draw(&generator)?;
    assert_ne!(first, second);
    assert_ne!(first, draw(&Generator::new(6))?);
    assert_eq!([draw(&copy)?, draw(&resumed)?], [second.clone(), second]);
    Ok(())
}

#[test]
fn uniform_floats_are_even_independent_and_under_one() {
    on_each_device(|device| {
        let floats = DType::ALL.iter().filter(|dtype| dtype.is_float() && device.supports(**dtype));
        for &dtype in floats {
            let x = reals(&Tensor::rand([DRAWS], dtype, device, &Generator::new(1))?)?;
            assert!(x.iter().all(|x| (0.0..1.0).contains(x)));
            let quarter = |x: f64| (x * 4.0) as usize;
            assert_shares(
                x.chunks(2).map(|x| quarter(x[0]) * 4 + quarter(x[1])),
                &[1.0 / 16.0; 16],
            );
            if dtype == DType::F64 {
                assert_shares(x.iter().map(|x| (x * 2f64.powi(53)) as usize % 4), &[0.25; 4]);
            }
        }
        Ok(())
    });
}

#[test]
fn normal_floats_fill_each_band() {
    // The mass from 0 to 1, from 1 to 2, from 2 to 3 and beyond, on either side.
    let bands = [0.341_344_75, 0.135_905_12, 0.021_400_23, 0.001_349_90].repeat(2);
    on_each_device(|device| {
        for dtype in [DType::F32, DType::F64].into_iter().filter(|&dtype| device.supports(dtype)) {
            let x = reals(&Tensor::randn([DRAWS], dtype, device, &Generator::new(2))?)?;
            assert!(x.iter().all(|x| x.abs() < 7.0));
            assert_shares(
                x.iter().map(|&x| (x.abs() as usize).min(3) + 4 * usize::from(x < 0.0)),
                &bands,
            );
        }
        Ok(())
    });
}

#[test]
fn integers_have_no_bias() {
    // Taking a word's remainder would favour the first third of the large ranges twice over.
    let ranges = [
        (-128..127, DType::I8),
        (-(1 << 31)..1 << 30, DType::I32),
        (0..3 << 61, DType::I64),
        (i64::MIN..0, DType::I64),
        (i64::MIN..1 << 62, DType::I64),
    ];
    on_each_device(|device| {
        for (range, dtype) in ranges.iter().filter(|(_, dtype)| device.supports(*dtype)) {
            let x = Tensor::randint(range.clone(), [6000], *dtype, device, &Generator::new(3))?;
            let x: Vec<i64> = x.to_device(&Device::cpu())?.to_dtype(DType::I64).to_vec()?;
            assert!(x.iter().all(|x| range.contains(x)));
            let third = range.end.abs_diff(range.start).div_ceil(3);
            assert_shares(
                x.iter().map(|x| (x.abs_diff(range.start) / third) as usize),
                &[1.0 / 3.0; 3],
            );
        }
        Ok(())
    });
}

#[test]
fn every_permutation_is_as_likely() -> Result<()> {
    let (generator, mut outcomes) = (Generator::new(4), Vec::new());
    for _ in 0..1200 {
        let order = Tensor::randperm(3, &Device::cpu(), &generator)?.to_vec::<i32>()?;
        outcomes.push(order[0] as usize * 2 + usize::from(order[1] < order[2]));
    }
    assert_shares(outcomes, &[1.0 / 6.0; 6]);
    let (sorted, _) =
        Tensor::randperm(DRAWS, &Device::cpu(), &generator)?.sort(0, Order::Ascending)?;
    assert!(sorted.to_vec::<i32>()?.into_iter().eq(0..DRAWS as i32));
    Ok(())
}

#[test]
fn bernoulli_follows_each_probability() {
    on_each_device(|device| {
        let probabilities = [0.0f32, 0.01, 0.3, 1.0];
        let trials = Tensor::new(probabilities, device)?.unsqueeze(1)?.broadcast_to((.., DRAWS))?;
        for (row, p) in
            reals(&trials.bernoulli(&Generator::new(5))?)?.chunks(DRAWS).zip(probabilities)
        {
            assert_shares(row.iter().map(|&x| x as usize), &[1.0 - f64::from(p), p.into()]);
        }
        Ok(())
    });
}

#[test]
fn multinomial_follows_the_weights() {
    on_each_device(|device| {
        let generator = Generator::new(6);
        let p = [0.0, 0.1, 0.0, 0.3, 0.6, 0.0];
        // Their sum is past the largest f32.
        let weights = Tensor::new(p.map(|p| (p * 5e38) as f32), device)?;
        let rows = weights.broadcast_to((DRAWS / 6, ..))?;
        let draw = |weights: &Tensor, count, replacement| -> Result<Vec<usize>> {
            let drawn = weights.multinomial(count, replacement, &generator)?.to_vec::<i32>()?;
            Ok(drawn.into_iter().map(|index| index as usize).collect())
        };
        assert_shares(draw(&weights, DRAWS, Replacement::With)?, &p);
        assert_shares(draw(&rows, 1, Replacement::With)?, &p);

        let second = |i: usize, j: usize| if i == j { 0.0 } else { p[j] / (1.0 - p[i]) };
        let pairs: Vec<_> = (0..36).map(|pair| p[pair / 6] * second(pair / 6, pair % 6)).collect();
        assert_shares(
            draw(&rows, 2, Replacement::Without)?.chunks(2).map(|x| x[0] * 6 + x[1]),
            &pairs,
        );
        Ok(())
    });
}

#[test]
fn weights_that_cannot_be_drawn_from_are_an_error() {
    on_each_device(|device| {
        for (weights, replacement) in [
            ([1.0, -1.0, 1.0], Replacement::With),
            ([1.0, f32::NAN, 1.0], Replacement::With),
            ([1.0, f32::INFINITY, 1.0], Replacement::Without),
            ([0.0, 0.0, 0.0], Replacement::With),
            ([0.0, 1.0, 0.0], Replacement::Without),
        ] {
            let drawn =
                Tensor::new(weights, device)?.multinomial(2, replacement, &Generator::new(7));
            let read = drawn.and_then(|drawn| drawn.to_vec::<i32>());
            assert!(matches!(read, Err(Error::Argument(_))), "{weights:?}: {read:?}");
        }
        Ok(())
    });
}
