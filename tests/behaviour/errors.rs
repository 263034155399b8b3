//! An error names the op, the cause and the caller's line.

use twinsor::{DType, Device, Error, Result, Tensor, s};

use crate::common::{on_each_device, targets};
use crate::{counting, integers, wavy};

/// Asserts that `$call` gives an error of the variant, from the op, with the cause in its message,
/// and from the line that the call stands on.
macro_rules! refused {
    ($call:expr, $variant:ident, $op:literal, $cause:expr) => {
        let error = $call.err().expect(stringify!($call));
        assert!(matches!(error, Error::$variant(_)), "{error}");
        let text = error.to_string();
        assert!(text.starts_with(concat!($op, ": ")) && text.contains($cause), "{error}");
        assert!(text.ends_with(&format!("(at {}:{})", file!(), line!())), "{error}");
    };
}

#[test]
fn wrong_shapes() {
    on_each_device(|device| {
        let (x, y) = (counting(&[2, 3], device)?, counting(&[4, 5], device)?);
        refused!((&x + &y).check(), Shape, "add", "[2, 3] and [4, 5]");
        refused!(x.matmul(&y), Shape, "matmul", "inner sizes differ: [2, 3] x [4, 5]");
        refused!(x.matmul(&x.sum(..)?), Shape, "matmul", "[2, 3] x []");
        refused!(x.linear(&y, None), Shape, "linear", "[4, 5]");
        refused!(x.linear(&x, Some(&y)), Shape, "linear", "[4, 5]");
        refused!(x.reshape([4]), Shape, "reshape", "[2, 3]");
        refused!(x.reshape((4, ..)), Shape, "reshape", "[4, ..]");
        refused!(x.reshape((.., ..)), Shape, "reshape", "[.., ..]");
        refused!(x.reshape((0, ..)), Shape, "reshape", "[0, ..]");
        refused!(x.broadcast_to([3]), Shape, "broadcast_to", "[2, 3]");
        refused!(Tensor::cat(&[&x, &y], 0), Shape, "cat", "[2, 3] and [4, 5]");
        refused!(x.to_scalar::<i32>(), Shape, "to_scalar", "[2, 3]");
        refused!(Tensor::from_slice(&[1, 2], [3], device), Shape, "from_slice", "[3]");
        refused!(Tensor::ones([1; 9], DType::U8, device), Shape, "ones", "at most 8 axes");
        refused!(counting(&[1; 8], device)?.unsqueeze(0), Shape, "unsqueeze", "at most 8 axes");
        Ok(())
    });
}

#[test]
fn wrong_axes_and_positions() {
    on_each_device(|device| {
        let x = counting(&[2, 3], device)?;
        refused!(x.sum(2), Axis, "sum", "axis 2 is out of range for the shape [2, 3]");
        refused!(x.mean(-3), Axis, "mean", "axis -3");
        refused!(x.amax([1, -1]), Axis, "amax", "twice");
        refused!(x.softmax(isize::MIN), Axis, "softmax", "out of range");
        refused!(x.transpose(0, usize::MAX), Axis, "transpose", "out of range");
        refused!(x.permute([0]), Axis, "permute", "every axis");
        refused!(x.slice(s![0, 0, 0]), Axis, "slice", "too many");
        refused!(x.slice(s![-3]), Index, "slice", "index -3");
        refused!(x.slice(s![..;0]), Argument, "slice", "step");
        refused!(x.select(1, isize::MIN), Index, "select", "outside");
        refused!(x.narrow(1, 1, usize::MAX), Index, "narrow", "do not fit");
        refused!(x.narrow(1, -4, 1), Index, "narrow", "do not fit");
        Ok(())
    });
}

#[test]
fn a_range_that_runs_the_wrong_way_by_less_than_a_float_can_tell() {
    let (cpu, large) = (&Device::cpu(), 1i64 << 60);
    refused!(Tensor::arange(large + 1, large, 1, DType::I64, cpu), Argument, "arange", "977 to");
    refused!(Tensor::arange(large, large + 1, -1, DType::I64, cpu), Argument, "arange", "lead");
}

#[test]
fn what_is_no_method_of_a_tensor_is_named_by_its_type_or_module() -> Result<()> {
    use twinsor::sparse::{Csr, cg};
    let x = counting(&[2, 2], &Device::cpu())?;
    refused!(Csr::from_dense(&x), DType, "Csr::from_dense", "needs f32 or f64, not i32");
    refused!(cg(&x, &x, Default::default()), DType, "sparse::cg", "needs f32 or f64, not i32");
    refused!(twinsor::linalg::inv(&x), DType, "linalg::inv", "needs f32 or f64, not i32");
    Ok(())
}

#[test]
fn wrong_dtypes() {
    on_each_device(|device| {
        let (x, real) = (counting(&[2], device)?, wavy(&[2], 0.0, device)?);
        refused!(x.to_vec::<f32>(), DType, "to_vec", "holds i32, not f32");
        refused!((&real & &x).check(), DType, "bitwise_and", "f32 and i32");
        refused!((-x.gt(0)).check(), DType, "neg", "bool");
        refused!(x.if_else(1, 0).check(), DType, "if_else", "must be bool, not i32");
        refused!((x.to_dtype(DType::U8) + 256).check(), DType, "add", "256 does not fit u8");
        refused!(x.gather(0, &real), DType, "gather", "integers, not f32");
        refused!(x.layer_norm([2], None, None, 0.1), DType, "layer_norm", "floats, not i32");
        refused!(Tensor::full([1], f64::NAN, DType::I32, device), DType, "full", "NaN");
        Ok(())
    });
}

#[test]
fn a_device_has_exactly_the_dtypes_that_it_lists() {
    on_each_device(|device| {
        for &dtype in DType::ALL {
            let moved = Tensor::ones([2], dtype, &Device::cpu())?.to_device(device);
            let made = Tensor::ones([2], dtype, device);
            if device.supports(dtype) {
                assert_eq!([moved?.dtype(), made?.dtype()], [dtype; 2]);
            } else {
                assert_eq!(dtype.bits(), 64, "{dtype} works everywhere");
                for result in [
                    moved.map(drop),
                    made.map(drop),
                    counting(&[2], device)?.to_dtype(dtype).check(),
                ] {
                    assert!(matches!(result, Err(Error::Unsupported(_))), "{result:?}");
                }
            }
        }
        Ok(())
    });
}

#[test]
fn mixed_devices() -> Result<()> {
    for target in targets() {
        for other in [Device::cpu(), target.open()] {
            let (mut x, y) = (wavy(&[2], 0.0, &target.open())?, wavy(&[2], 0.0, &other)?);
            let cause = "different devices";
            refused!((&x + &y).check(), Device, "add", cause);
            refused!(x.gt(0).if_else(0, &y).check(), Device, "if_else", cause);
            refused!(x.matmul(&y), Device, "matmul", cause);
            refused!(x.gather(0, &y.to_dtype(DType::I32)), Device, "gather", cause);
            refused!(x.rms_norm([2], Some(&y), 0.1), Device, "rms_norm", cause);
            refused!(Tensor::cat(&[&x, &y], 0), Device, "cat", cause);
            refused!(x.assign(s![..], &y), Device, "assign", cause);
            refused!(x.try_add_assign(&y), Device, "try_add_assign", cause);
            assert_eq!(y.to_device(x.device())?.to_vec::<f32>()?, x.to_vec::<f32>()?);
        }
    }
    Ok(())
}

#[test]
fn unknown_devices() {
    for spec in ["", "abacus", "cpu:1", "cuda:0", ":", "é:é"] {
        refused!(Device::open(spec), Device, "Device::open", &format!("`{spec}`"));
    }
    for target in &targets()[1..] {
        let backend = target.open().info().backend;
        for spec in ["99", "-1", "abacus"].map(|which| format!("{backend}:{which}")) {
            refused!(Device::open(&spec), Device, "Device::open", &format!("`{spec}`"));
        }
    }
}

#[test]
fn a_failed_tensor_hands_its_error_on() {
    on_each_device(|device| {
        let x = counting(&[2, 3], device)?;
        let (failed, line) = (&x + counting(&[4], device)?, line!());
        assert_eq!(failed.shape(), [2, 3]);
        let dependents = [
            (&x * failed.tanh()).check(),
            x.gt(0).if_else(&failed, 0).check(),
            failed.realize(),
            Tensor::realize_all(&[&x, &failed]),
            failed.sum(7).map(drop),
            failed.reshape([5]).map(drop),
            failed.slice(s![..0]).map(drop),
            x.matmul(&failed).map(drop),
            x.gather(0, &failed).map(drop),
            Tensor::cat(&[&x, &failed], 0).map(drop),
            failed.to_vec::<u8>().map(drop),
            failed.to_device(&Device::cpu()).map(drop),
            failed.clone().fill(0),
        ];
        for (number, result) in dependents.into_iter().enumerate() {
            let error = result.unwrap_err();
            let (op, at) = (error.details().op(), error.details().location().map(|at| at.line()));
            assert_eq!((op, at), (Some("add"), Some(line)), "dependent {number}: {error}");
        }
        assert!(failed.to_string().starts_with("<failed: add: the shapes"), "{failed}");
        assert_eq!(integers(&x)?, [0, 1, 2, 3, 4, 5]);
        Ok(())
    });
}
