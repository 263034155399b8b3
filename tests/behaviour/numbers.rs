//! Answers that other libraries have shipped wrong, and answers that must not vary.

use twinsor::{DType, Device, Tensor, f16, s};

use crate::common::{on_each_device, targets};
use crate::{bits, counting, integers, wavy};

#[test]
fn nan_wins_and_ties_go_to_the_lowest_index() {
    on_each_device(|device| {
        let x = Tensor::new([[1.0, f32::NAN, 9.0, f32::NAN], [2.0, 7.0, 7.0, 2.0]], device)?;
        assert_eq!([integers(&x.argmax(1)?)?, integers(&x.argmin(1)?)?], [[1, 1], [1, 0]]);
        assert_eq!(x.amax(1)?.to_string(), "[nan  7.]");
        assert_eq!(x.slice(s![0])?.maximum(5).to_string(), "[ 5. nan  9. nan]");
        Ok(())
    });
}

#[test]
fn functions_are_right_at_their_edges() {
    on_each_device(|device| {
        let large = Tensor::new([100.0, -1e30, f32::INFINITY], device)?;
        assert_eq!(large.tanh().to_vec::<f32>()?, [1.0, -1.0, 1.0]);
        let powers = Tensor::new([2.0f32, 3.0, 0.0, 0.5], device)?;
        assert_eq!(Tensor::new(-2.0f32, device)?.pow(powers).to_string(), "[ 4. -8.  1. nan]");
        let (x, y) =
            (Tensor::new([-7, 7, 7, i32::MIN], device)?, Tensor::new([3, -3, 0, -1], device)?);
        assert_eq!(integers(&(&x % &y))?, [2, -2, 0, 0]);
        assert_eq!(integers(&x.floor_divide(&y))?, [-3, -3, 0, i32::MIN]);
        Ok(())
    });
}

#[test]
fn halves_are_summed_in_f32() {
    on_each_device(|device| {
        let x = Tensor::new([f16::from_f32(100.0); 1024], device)?;
        assert_eq!(x.mean(0)?.to_scalar::<f16>()?.to_f32(), 100.0);
        Ok(())
    });
}

#[test]
fn a_long_sum_outlasts_its_precision_and_any_loop_limit() {
    on_each_device(|device| {
        // Added one by one in f32, the sum would be off by a hundredth.
        let total = Tensor::new(vec![0.1f32; 1_000_000], device)?.sum(0)?.to_scalar::<f32>()?;
        assert!((total / 1e5 - 1.0).abs() < 1e-5, "{total}");
        Ok(())
    });
}

#[test]
fn casts_keep_what_they_can() {
    on_each_device(|device| {
        assert_eq!(Tensor::new([229u8], device)?.to_dtype(DType::F32).to_vec::<f32>()?, [229.0]);
        let column = counting(&[3, 4], device)?.select(1, 2)?;
        assert_eq!(integers(&column)?, [2, 6, 10]);
        assert_eq!(column.to_dtype(DType::F32).to_vec::<f32>()?, [2.0, 6.0, 10.0]);
        let x = Tensor::new([f32::NAN, 3e9, -3e9, -1.9], device)?;
        assert_eq!(integers(&x.to_dtype(DType::I32))?, [0, i32::MAX, i32::MIN, -1]);
        Ok(())
    });
}

#[test]
fn a_scalar_is_not_rounded_to_half_precision_first() {
    on_each_device(|device| {
        let x = Tensor::new([f16::from_f32(0.001)], device)?;
        assert_eq!((x * 100_000.0).to_scalar::<f16>()?.to_f32(), 100.0625);
        Ok(())
    });
}

#[test]
fn the_same_program_gives_the_same_bits() -> twinsor::Result<()> {
    let run = |device: &Device| {
        let x = wavy(&[7, 20_001], 0.0, device)?;
        let results = [x.sum(..)?, x.sum(1)?, x.softmax(1)?, x.matmul(&x.transpose(0, 1)?)?];
        results.iter().map(bits).collect::<twinsor::Result<Vec<_>>>()
    };
    for target in targets() {
        let device = target.open();
        let first = run(&device)?;
        for device in [&device, &device, &target.open()] {
            assert!(run(device)? == first, "on {target}");
        }
    }
    Ok(())
}

#[test]
fn integers_compare_with_numbers_that_their_dtype_cannot_hold() {
    on_each_device(|device| {
        let (bytes, words) =
            (Tensor::new([0u8, 255], device)?, Tensor::new([0, u32::MAX], device)?);
        for holds in [bytes.lt(300), bytes.le(256), bytes.ne(256), words.gt(-1), words.ge(-1)] {
            assert_eq!(holds.to_vec::<bool>()?, [true; 2]);
        }
        for holds in [bytes.gt(300), bytes.ge(256), bytes.eq(256), words.lt(-1), words.le(-1)] {
            assert_eq!(holds.to_vec::<bool>()?, [false; 2]);
        }
        Ok(())
    });
}

/// As an f64, this integer would lie halfway between two f32, and go to the even one below.
#[test]
fn an_integer_is_rounded_to_f32_once() -> twinsor::Result<()> {
    let full = Tensor::full([], (1i64 << 60) + (1 << 36) + 1, DType::F32, &Device::cpu())?;
    assert_eq!(full.to_scalar::<f32>()? as i64, (1 << 60) + (1 << 37));
    Ok(())
}

#[test]
fn a_linear_layer_adds_its_bias_before_it_rounds() {
    on_each_device(|device| {
        let halves = |elements: [f32; 1]| Tensor::new(elements.map(f16::from_f32), device);
        let (x, bias) = (halves([256.0])?, halves([-32_768.0])?);
        assert_eq!(x.linear(&x.unsqueeze(0)?, Some(&bias))?.to_scalar::<f16>()?.to_f32(), 32_768.0);
        Ok(())
    });
}
