//! Tensors print as NumPy's arrays do. The expected texts are NumPy's, with a precision of 4.

use twinsor::{Device, Tensor, f16};

use crate::common::on_each_device;
use crate::counting;

#[test]
fn floats() {
    let cases: [(&[f32], _); 12] = [
        (&[0.0, 0.0], "[0. 0.]"),
        (&[-0.0, 1.0], "[-0.  1.]"),
        (&[1.5, f32::NAN, f32::NEG_INFINITY], "[ 1.5  nan -inf]"),
        (&[f32::NAN, f32::INFINITY], "[nan inf]"),
        (&[0.1, 0.123_456_78, -20.0], "[  0.1      0.1235 -20.    ]"),
        (&[0.99999, 2.0], "[1. 2.]"),
        (&[123_456.79, 200.0], "[123456.79    200.  ]"),
        (&[1.0, 1000.0], "[   1. 1000.]"),
        (&[1.0, 1001.0], "[1.000e+00 1.001e+03]"),
        (&[1e-5, 1.0], "[1.e-05 1.e+00]"),
        (&[1e8, 1e8], "[1.e+08 1.e+08]"),
        (&[1e-10, f32::NAN, -1e30], "[ 1.e-10     nan -1.e+30]"),
    ];
    on_each_device(|device| {
        for (elements, expected) in cases {
            assert_eq!(Tensor::new(elements, device)?.to_string(), expected);
        }
        assert_eq!(Tensor::new(3.5f32, device)?.to_string(), "3.5");
        assert_eq!(Tensor::new([0.1, 0.25].map(f16::from_f32), device)?.to_string(), "[0.1  0.25]");
        Ok(())
    });
}

#[test]
fn floats_on_the_border_between_notations() -> twinsor::Result<()> {
    let device = Device::cpu();
    assert_eq!(Tensor::new([1e-4f32, 2e-4], &device)?.to_string(), "[0.0001 0.0002]");
    assert_eq!(Tensor::new([1e-200, 1.5], &device)?.to_string(), "[1.0e-200 1.5e+000]");
    Ok(())
}

#[test]
fn nesting_and_wrapping() {
    on_each_device(|device| {
        assert_eq!(counting(&[2, 0], device)?.to_string(), "[]");
        assert_eq!(
            (counting(&[2, 2, 3], device)? + -3).to_string(),
            "[[[-3 -2 -1]\n  [ 0  1  2]]\n\n [[ 3  4  5]\n  [ 6  7  8]]]"
        );
        assert_eq!(
            (counting(&[40], device)? * 100).to_string(),
            "[   0  100  200  300  400  500  600  700  800  900 1000 1100 1200 1300\n \
             1400 1500 1600 1700 1800 1900 2000 2100 2200 2300 2400 2500 2600 2700\n \
             2800 2900 3000 3100 3200 3300 3400 3500 3600 3700 3800 3900]"
        );
        Ok(())
    });
}

#[test]
fn a_large_tensor_shows_and_downloads_only_its_corners() {
    on_each_device(|device| {
        assert_eq!(
            counting(&[11, 100], device)?.to_string(),
            "[[   0    1    2 ...   97   98   99]\n \
             [ 100  101  102 ...  197  198  199]\n \
             [ 200  201  202 ...  297  298  299]\n \
             ...\n \
             [ 800  801  802 ...  897  898  899]\n \
             [ 900  901  902 ...  997  998  999]\n \
             [1000 1001 1002 ... 1097 1098 1099]]"
        );
        assert_eq!(device.stats().downloaded_bytes, 36 * 4);
        let long = counting(&[1001], device)?;
        assert_eq!(long.to_string(), "[   0    1    2 ...  998  999 1000]");
        assert_eq!(format!("{long:#}").split_whitespace().count(), 1 + 1001);
        Ok(())
    });
}

/// The corners of five long axes are a view of ten.
#[test]
fn the_corners_of_many_axes() {
    on_each_device(|device| {
        let on = |device| counting(&[7; 5], device).map(|x| x.to_string());
        let text = on(device)?;
        assert!(text.starts_with("[[[[[    0     1     2 ...     4     5     6]"), "{text}");
        assert!(text == on(&Device::cpu())?);
        Ok(())
    });
}

#[test]
fn a_float_of_rank_0() -> twinsor::Result<()> {
    for (value, expected) in
        [(2.0f32, "2.0"), (-0.0, "-0.0"), (1e10, "1e+10"), (1.5e-7, "1.5e-07"), (f32::NAN, "nan")]
    {
        assert_eq!(Tensor::new(value, &Device::cpu())?.to_string(), expected);
    }
    Ok(())
}

#[test]
fn any_precision_or_width_is_printed() -> twinsor::Result<()> {
    let x = Tensor::new([1.5e300, f64::MIN_POSITIVE], &Device::cpu())?;
    assert_eq!(format!("{x:.65535}"), "[1.5000000000000000e+300 2.2250738585072014e-308]");
    let y = Tensor::new([0.1f32, 2.0], x.device())?;
    assert_eq!(format!("{y:65535.65535}"), "[0.1 2. ]");
    let (z, error) = (twinsor::fft::Complex::from(&x), x.sum(7).unwrap_err());
    let number = twinsor::Scalar::from(1e300);
    let others: [&dyn std::fmt::Display; 5] = [&z, &error, &number, &x.dtype(), x.device()];
    for other in others {
        assert!(format!("{other:65535.65535}").starts_with(&other.to_string()[..3]));
    }
    assert!(format!("{x:.65535?}").ends_with("e-308]"));
    Ok(())
}
