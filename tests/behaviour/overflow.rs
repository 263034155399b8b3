//! Sums and products of bools and narrow integers are right, or an error: they never wrap.

use twinsor::DType::{Bool, I8, U8, U16};
use twinsor::{ConvOptions, Device, Quantization, QuantizedOptions, Result, Tensor, filters};

use crate::narrow_device::on_each_device_and_without_64_bits as everywhere;
use crate::{integers, launches};

#[track_caller]
fn assert_overflows(op: &str, result: Result<Tensor>) {
    let error = result.and_then(|x| x.check()).expect_err(op);
    assert_eq!(error.details().op(), Some(op), "{error}");
    assert!(error.to_string().contains("overflows"), "{error}");
}

#[test]
fn a_sum_of_bytes_is_an_error_only_if_it_overflows() {
    everywhere(|device| {
        let photo = |level: u8| Tensor::full([], level, U8, device)?.broadcast_to([2900, 3000]);
        assert_eq!(integers(&photo(246)?.sum(..)?)?, [2_140_200_000]);
        assert_overflows("sum", photo(247)?.sum(..));
        assert_overflows("einsum", Tensor::einsum("ij->", &[photo(247)?]));
        assert_eq!(photo(247)?.mean(..)?.round().to_scalar::<f32>()?, 247.0);

        let swing =
            |ends: [i8; 2]| Tensor::new(ends, device)?.unsqueeze(1)?.broadcast_to([2, 17 << 20]);
        assert_eq!(integers(&swing([127, -126])?.sum(..)?)?, [17 << 20]);
        assert_overflows("sum", swing([0, -128])?.sum(..));
        Ok(())
    });
}

#[test]
fn a_sum_of_16_bit_integers_is_an_error_only_if_it_overflows() {
    everywhere(|device| {
        let scan = |pixels: usize| Tensor::full([pixels], u16::MAX, U16, device);
        assert_eq!(integers(&scan(32_768)?.sum(0)?)?, [2_147_450_880]);
        assert_overflows("sum", scan(32_769)?.sum(0));
        assert_overflows("dot", scan(1)?.dot(&scan(1)?));
        Ok(())
    });
}

#[test]
fn an_integral_image_is_an_error_only_if_it_overflows() {
    everywhere(|device| {
        let table = |level: u8| filters::integral(&Tensor::full([2900, 3000], level, U8, device)?);
        assert_eq!(integers(&table(246)?.select(0, -1)?.select(0, -1)?)?, [2_140_200_000]);
        assert_overflows("filters::integral", table(247));
        Ok(())
    });
}

#[test]
fn sums_of_32_bits_wrap_like_all_their_arithmetic() {
    everywhere(|device| {
        let x = Tensor::new([i32::MAX, 1, -1], device)?;
        assert_eq!(integers(&x.cumsum(0)?)?, [i32::MAX, i32::MIN, i32::MAX]);
        assert_eq!(Tensor::new([u32::MAX, 3], device)?.sum(0)?.to_scalar::<u32>()?, 2);
        Ok(())
    });
}

#[test]
fn running_and_weighted_sums_of_bytes_are_an_error_only_if_they_overflow() -> Result<()> {
    let device = &Device::cpu();
    let bytes = |level: u8| Tensor::full([8_700_000], level, U8, device);
    assert_eq!(integers(&bytes(246)?.cumsum(0)?.select(0, -1)?)?, [2_140_200_000]);
    assert_overflows("cumsum", bytes(247)?.cumsum(0));
    assert_overflows("bincount", bytes(0)?.bincount(Some(&bytes(247)?), 0));
    Ok(())
}

#[test]
fn a_product_is_an_error_only_if_it_overflows() {
    everywhere(|device| {
        let counting = |last: u8| Tensor::new(Vec::from_iter(1..=last), device);
        assert_eq!(integers(&counting(12)?.prod(0)?)?, [479_001_600]);
        assert_overflows("prod", counting(13)?.prod(0));
        // Even an i64 would wrap, to 0.
        assert_overflows("prod", counting(200)?.prod(0));
        assert_overflows("cumprod", counting(13)?.cumprod(0));
        assert_eq!(integers(&(200 - counting(200)?).prod(0)?)?, [0]);
        assert_eq!(integers(&Tensor::full([31], -2, I8, device)?.prod(0)?)?, [i32::MIN]);
        assert_overflows("prod", Tensor::full([31], 2, I8, device)?.prod(0));
        Ok(())
    });
}

#[test]
fn sums_of_products_of_bytes_are_an_error_only_if_they_overflow() {
    everywhere(|device| {
        let plain = Quantization::per_tensor(1.0, 0, U8);
        let (one, quantized) = (Quantization::per_tensor(1.0, 1, U8), QuantizedOptions::new);
        let products = |level: u8| -> Result<_> {
            let x = Tensor::full([1, 1, 40_000], level, U8, device)?;
            let (row, options) = (x.flatten(0, 2)?, ConvOptions::default());
            Ok([
                ("dot", row.dot(&row)),
                ("matmul", x.matmul(&x.t()?)),
                ("linear", x.linear(&row, Some(&Tensor::zeros([], U8, device)?))),
                ("einsum", Tensor::einsum("i,i", &[&row, &row])),
                ("conv1d", x.conv1d(&x, None, options)),
                ("quantized_matmul", x.quantized_matmul(&x.t()?, None, quantized(&plain, &plain))),
                (
                    "quantized_conv1d",
                    (&x + 1).quantized_conv1d(&x, None, options, quantized(&one, &plain)),
                ),
            ])
        };
        for (op, sums) in products(231)? {
            assert_eq!(integers(&sums?)?, [231 * 231 * 40_000], "{op}");
        }
        products(232)?.into_iter().for_each(|(op, sums)| assert_overflows(op, sums));
        Ok(())
    });
}

#[test]
fn the_check_never_waits_and_is_left_out_where_sizes_allow() -> Result<()> {
    let device = &Device::builder("cpu").fusion(true).build()?;
    for dtype in [Bool, U8, I8] {
        let x = Tensor::ones([300, 300], dtype, device)?;
        x.realize()?;
        for op in [|x: &Tensor| x.sum(..), |x: &Tensor| x.cumsum(1), |x: &Tensor| x.matmul(x)] {
            assert_eq!(launches(device, || op(&x)?.realize())?, 1, "{dtype}");
        }
    }
    Tensor::new([255u8; 5], device)?.prod(0)?.realize()?;
    assert_eq!(device.stats().downloads, 0);
    Ok(())
}
