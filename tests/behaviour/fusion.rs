//! What shares a kernel, and that sharing one changes no value beyond the order of a sum.

use twinsor::{DType, Device, Result, Tensor};

use crate::common::{on_each_device, targets};
use crate::{bits, counting, integers, launches, wavy};

fn formula(shape: &[usize], scale: f64, device: &Device) -> Result<Tensor> {
    let (x, y, w) =
        (wavy(shape, 0.0, device)?, wavy(shape, 1.0, device)?, wavy(shape, 2.0, device)?);
    Ok((&x * y + w).tanh() * scale + x)
}

#[test]
fn an_expression_is_one_launch() {
    on_each_device(|device| {
        let result = formula(&[5, 67], 0.5, device)?;
        assert_eq!(device.stats().launches, 0);
        for (i, found) in result.to_vec::<f32>()?.into_iter().enumerate() {
            let [x, y, w] = [0.0, 1.0, 2.0].map(|phase| (i as f32 + phase).sin());
            assert!((found - ((x * y + w).tanh() * 0.5 + x)).abs() < 1e-6, "element {i}");
        }
        result.realize()?;
        assert_eq!(device.stats().launches, 1);
        Ok(())
    });
}

#[test]
fn new_shapes_and_scalars_compile_nothing() {
    on_each_device(|device| {
        formula(&[5, 67], 0.5, device)?.realize()?;
        let compiles = device.stats().compiles;
        let shapes: [&[usize]; 6] = [&[], &[1], &[64], &[1000, 3], &[2, 3, 5, 7], &[100_003]];
        for (shape, scale) in shapes.into_iter().zip([0.0, 1.0, -2.0, 1e-9, f64::NAN, 0.5]) {
            assert_eq!(launches(device, || formula(shape, scale, device)?.realize())?, 1);
            assert_eq!(device.stats().compiles, compiles, "{shape:?} and {scale}");
        }
        Ok(())
    });
}

#[test]
fn results_that_are_realized_together_share_a_launch() {
    on_each_device(|device| {
        let x = counting(&[3], device)?;
        let (a, b) = (&x + 1, (&x + 1) * &x);
        Tensor::realize_all(&[&a, &b, &a])?;
        assert_eq!([integers(&a)?, integers(&b)?], [[1, 2, 3], [0, 2, 6]]);
        assert_eq!(device.stats().launches, 1);
        Ok(())
    });
}

/// `[[0, 1], [2, 3]]`, and the launches that its product with itself takes.
fn factor(device: &Device) -> Result<(Tensor, u64)> {
    let x = counting(&[2, 2], device)?;
    let alone = launches(device, || x.matmul(&x)?.realize())?;
    Ok((x, alone))
}

#[test]
fn a_product_that_nothing_else_holds_takes_its_epilogue() {
    on_each_device(|device| {
        let (x, alone) = factor(device)?;
        let result = x.matmul(&x)? * 2 + &x;
        assert_eq!(launches(device, || result.realize())?, alone);
        assert_eq!(integers(&result)?, [4, 7, 14, 25]);
        Ok(())
    });
}

#[test]
fn a_shared_product_runs_once() {
    on_each_device(|device| {
        let (x, alone) = factor(device)?;
        let product = x.matmul(&x)?;
        let (more, twice) = (&product + 1, &product * 2);
        assert_eq!(launches(device, || more.realize())?, alone);
        assert_eq!(launches(device, || twice.realize())?, 1);
        assert_eq!(launches(device, || product.realize())?, 0);
        assert_eq!(integers(&product)?, [2, 3, 6, 11]);
        assert_eq!([integers(&more)?, integers(&twice)?], [[3, 4, 7, 12], [4, 6, 12, 22]]);
        Ok(())
    });
}

#[test]
fn a_product_is_right_beside_another_and_beside_its_own_transpose() {
    on_each_device(|device| {
        let x = counting(&[2, 2], device)?;
        assert_eq!(integers(&(x.matmul(&x)? + x.matmul(&x.transpose(0, 1)?)?))?, [3, 6, 9, 24]);
        let product = x.matmul(&x)?;
        assert_eq!(integers(&(&product + product.transpose(0, 1)?))?, [4, 9, 9, 22]);
        Ok(())
    });
}

#[test]
fn a_reduction_takes_its_prologue() {
    on_each_device(|device| {
        let x = counting(&[2, 3], device)?;
        let alone = launches(device, || x.sum(1)?.realize())?;
        let squares = &x * &x + 1;
        assert_eq!(launches(device, || squares.sum(1)?.realize())?, alone);
        assert_eq!(integers(&squares.sum(1)?)?, [8, 53]);
        Ok(())
    });
}

#[test]
fn fusion_changes_no_bit() {
    let run = |dtype, device: &Device| {
        let upload = |phase| {
            let on_host = wavy(&[37, 37], phase, &Device::cpu())?;
            on_host.to_dtype(dtype).to_device(device)
        };
        let (x, y, w) = (upload(0.0)?, upload(1.0)?, upload(2.0)?);
        let mapped = (&x * &y + &w).tanh() * 0.1 + &x;
        let followed = x.matmul(&y)? * 0.1 + &w;
        let reduced = (&x * &y).sum(1)?;
        Ok::<_, twinsor::Error>([bits(&mapped)?, bits(&followed)?, bits(&reduced)?])
    };
    for target in targets() {
        for dtype in [DType::F32, DType::F16] {
            let (fused, apart) = (target.open(), target.builder().fusion(false).build().unwrap());
            let results = run(dtype, &fused).unwrap().into_iter().zip(run(dtype, &apart).unwrap());
            for (name, (fused, apart)) in ["map", "product", "sum"].into_iter().zip(results) {
                assert!(fused == apart, "the {name} in {dtype} on {target}");
            }
            assert!(fused.stats().launches < apart.stats().launches, "on {target}");
        }
    }
}

#[test]
fn a_product_is_rounded_before_it_is_added() {
    on_each_device(|device| {
        // The square is 1 + 2⁻¹¹ + 2⁻²⁴, of which an f32 loses the last term.
        let x = Tensor::new([1.0 + 2f32.powi(-12); 19], device)?;
        let y = Tensor::new([-1.0 - 2f32.powi(-11); 19], device)?;
        assert_eq!((&x * &x + y).to_vec::<f32>()?, [0.0; 19]);
        Ok(())
    });
}

#[test]
fn a_long_chain_is_cut_into_few_kernels() {
    on_each_device(|device| {
        let x = (0..20_000).fold(counting(&[3], device)?, |x, _| x + 1);
        assert_eq!(integers(&x)?, [20_000, 20_001, 20_002]);
        let stats = device.stats();
        assert!(stats.launches <= 1000 && stats.compiles <= 3, "{stats:?}");
        Ok(())
    });
}

#[test]
fn an_expression_may_have_more_inputs_than_a_kernel() {
    on_each_device(|device| {
        let mut total = Tensor::new([0, 0], device)?;
        for i in 1..=100 {
            total = &total + Tensor::new([i, -1], device)?;
        }
        assert_eq!(integers(&total)?, [5050, -100]);
        Ok(())
    });
}

#[test]
fn a_value_that_is_used_twice_is_computed_once() {
    on_each_device(|device| {
        // As a tree, this expression has 2³⁰ leaves.
        let doubled = (0..30).fold(Tensor::new([1, -1], device)?, |x, _| &x + &x);
        assert_eq!(integers(&doubled)?, [1 << 30, -1 << 30]);
        assert_eq!(device.stats().launches, 1);
        Ok(())
    });
}
