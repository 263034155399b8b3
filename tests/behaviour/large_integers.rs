//! Statistics of integers that an f32 cannot tell apart, and histograms of any range.

use twinsor::DType::{self, F64, I32, I64, U8, U32};
use twinsor::{Device, Reduction, Result, Side, Tensor, Tolerance};

use crate::integers;
use crate::narrow_device::on_each_device_and_without_64_bits as everywhere;

fn tensor(values: &[i64], dtype: DType, device: &Device) -> Result<Tensor> {
    Tensor::from_slice(values, values.len(), &Device::cpu())?.to_dtype(dtype).to_device(device)
}

/// Runs `test` with each wide integer dtype of each device, and its lowest and highest values.
fn in_each_dtype(test: impl Fn(&dyn Fn(&[i64]) -> Result<Tensor>, i64, i64) -> Result<()>) {
    let ranges = [
        (I32, i32::MIN.into(), i32::MAX.into()),
        (U32, 0, u32::MAX.into()),
        (I64, i64::MIN, i64::MAX),
    ];
    everywhere(|device| {
        let mut ranges = ranges.into_iter().filter(|range| device.supports(range.0));
        ranges.try_for_each(|(dtype, lowest, highest)| {
            println!("in {dtype}");
            test(&|values| tensor(values, dtype, device), lowest, highest)
        })
    });
}

#[track_caller]
fn assert_near(found: Result<Tensor>, expected: f64) {
    let found = f64::from(found.unwrap().to_scalar::<f32>().unwrap());
    assert!((found - expected).abs() <= 1e-6 * expected.abs(), "{found}, not {expected}");
}

#[test]
fn large_integers_keep_their_spread() {
    in_each_dtype(|new, lowest, highest| {
        let times = new(&[20, 0, 10, 30].map(|t| highest - 30 + t))?;
        assert_near(times.var(.., 0), 125.0);
        assert_near(times.std(.., 0), 125f64.sqrt());
        assert_near(times.mean(..), highest as f64);
        assert_near(times.norm(2, ..), 2.0 * highest as f64);
        assert!(times.median(0)?.equal(&new(&[highest - 20])?.squeeze(0)?)?);
        assert_near(times.mse_loss(&(&times - 3), Reduction::Mean), 9.0);
        assert_near(times.log_softmax(0)?.select(0, 1), -30.000_045);
        let close = times.isclose(highest - 1, Tolerance::default().rtol(0.0).atol(1.0));
        assert_eq!(close.to_vec::<bool>()?, [false, false, false, true]);

        let ends = new(&[lowest, highest, lowest, highest])?;
        assert_near(ends.std(.., 0), (highest as f64 - lowest as f64) / 2.0);
        if lowest < 0 {
            assert_near(ends.mean(..), -0.5);
            assert_near(new(&[-(1 << 30) - 1, (1 << 30) + 4])?.quantile(0.5, ..), 1.5);
        }
        Ok(())
    });
}

#[test]
fn integers_are_binned_exactly() {
    in_each_dtype(|new, lowest, highest| {
        for (low, high) in [(highest - 30, highest), (lowest, lowest + 1000), (lowest, highest)] {
            let (bins, span) = (7, i128::from(high) - i128::from(low));
            // The last integer below each inner edge, and the first of the next bin.
            let edges =
                (1..bins).map(|bin| (i128::from(low) + (bin * span + bins - 1) / bins) as i64);
            let values: Vec<_> =
                edges.flat_map(|edge| [edge - 1, edge]).chain([low, high]).collect();
            assert_eq!(integers(&new(&values)?.histogram(7, None)?.0)?, [2; 7], "{low}..={high}");
        }
        assert_eq!(integers(&new(&[highest; 2])?.histogram(3, None)?.0)?, [0, 2, 0]);

        let start = highest / 4096 * 2048;
        let times = new(&[-1, 0, 511, 512, 1023, 1024, 1025].map(|t| start + t))?;
        let counts =
            |bins, low: f64, high: f64| integers(&times.histogram(bins, Some(low..=high))?.0);
        assert_eq!(counts(2, start as f64, (start + 1024) as f64)?, [2, 3]);
        assert_eq!(counts(3, start as f64, start as f64)?, [0, 1, 0]);
        assert_eq!(counts(3, f64::MIN, f64::MAX)?, [0, 7, 0]);
        assert_eq!(counts(2, 1e20, 2e20)?, [0, 0]);
        Ok(())
    });
}

#[test]
fn many_bins_and_small_integers_are_exact_too() {
    everywhere(|device| {
        let bins = 70_001;
        let edges = (0..bins).map(|bin| (bin * 2_000_000_000 + bins - 1) / bins);
        let values: Vec<_> = edges.flat_map(|edge| [(edge - 1).max(0), edge]).collect();
        let values = tensor(&[&values[1..], &[2_000_000_000]].concat(), I32, device)?;
        assert!(integers(&values.histogram(bins as usize, None)?.0)? == vec![2; bins as usize]);

        let (counts, edges) =
            tensor(&[0, 1, 1, 255], U8, device)?.histogram(2, Some(-0.5..=1.5))?;
        assert_eq!(
            (integers(&counts)?, edges.to_vec::<f32>()?),
            (vec![1, 2], vec![-0.5, 0.5, 1.5])
        );
        Ok(())
    });
}

#[test]
fn integers_are_placed_exactly_among_floats() {
    in_each_dtype(|new, _, highest| {
        let whole = new(&[(1 << 30) - 1, 1 << 30, (1 << 30) + 1, highest])?;
        let floats = Tensor::new([(1 << 30) as f32, highest as f32], whole.device())?;
        assert_eq!(integers(&floats.searchsorted(&whole, Side::Left)?)?, [0, 0, 1, 1]);
        assert_eq!(integers(&floats.searchsorted(&whole, Side::Right)?)?, [0, 1, 1, 1]);
        assert_eq!(integers(&whole.searchsorted(&floats, Side::Left)?)?, [1, 4]);
        assert_eq!(integers(&whole.searchsorted(&floats, Side::Right)?)?, [2, 4]);
        Ok(())
    });
}

#[test]
fn the_widest_ranges_of_floats_are_binned() {
    everywhere(|device| {
        let x = Tensor::new(
            [f32::MIN, 1.0, f32::MAX, f32::INFINITY, f32::NEG_INFINITY, f32::NAN],
            device,
        )?;
        let counts = |x: &Tensor, bins, range| integers(&x.histogram(bins, range)?.0);
        assert_eq!(counts(&x, 1, None)?, [3]);
        assert_eq!(counts(&x, 5, None)?, [1, 0, 1, 0, 1]);
        assert_eq!(x.histogram(2, None)?.1.to_vec::<f32>()?, [f32::MIN, 0.0, f32::MAX]);
        assert_eq!(counts(&x, 3, Some(-3.5e38..=3.5e38))?, [1, 1, 1]);
        assert_eq!(counts(&x, 3, Some(f64::MIN..=f64::MAX))?, [0, 3, 0]);
        assert_eq!(counts(&Tensor::new([1e30f32; 2], device)?, 3, None)?, [0, 2, 0]);
        if device.supports(F64) {
            let x = Tensor::new([f64::MIN, 0.0, f64::MAX], device)?;
            assert_eq!(counts(&x, 3, None)?, [1; 3]);
            assert_eq!(counts(&x, 3, Some(f64::MIN..=f64::MAX))?, [1; 3]);
        }
        Ok(())
    });
}
