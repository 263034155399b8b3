//! A launch that makes no sense is an error, after which its tensors and its device are as they were.

use twinsor::{Device, Error, Grid, Kernel, KernelArg, Result, Tensor, args};

use crate::kernels::add_to;
use crate::{DRIVERS, axpy, on, refused};

fn pair(device: &Device) -> Result<(Tensor, Tensor)> {
    Ok((Tensor::new([1.0f32, 2.0], device)?, Tensor::new([5.0f32, 6.0], device)?))
}

fn still_works(x: &Tensor, mut y: Tensor) -> Result<()> {
    add_to(&mut y, x, 1.0)?;
    assert_eq!(y.to_vec::<f32>()?, [6.0, 8.0]);
    Ok(())
}

#[test]
fn arguments_must_fit_the_parameters() {
    on(DRIVERS, |device| {
        let ((x, mut y), whole) = (pair(device)?, Tensor::new([1, 2], device)?);
        let either = |opencl, wgsl| if device.info().backend == "opencl" { opencl } else { wgsl };
        let check = |arguments: Vec<KernelArg<'_>>, text: &str| {
            let result = unsafe { axpy().launch(2, arguments) };
            assert!(matches!(result, Err(Error::Argument(_))), "{result:?}");
            refused(result, text);
        };
        check(
            args![&x, &mut y, &x, 1.0f32].into(),
            either("takes 5 arguments, not 4", "takes 2 values, not 1"),
        );
        check(
            args![&x, &mut y, &x, 1.0f32, 2u32, 3u32].into(),
            either("not 6", "takes 2 values, not 3"),
        );
        check(
            args![&x, &mut y, 1.0f32, 2u32].into(),
            either("global float *y", "takes 3 tensors, not 2"),
        );
        check(args![&x, &mut y, &x, 1.0, 2u32].into(), "argument 4 of `axpy` is a value of f64");
        check(args![&x, &mut y, &x, 1.0f32, 2].into(), either("`uint count`", "`count: u32`"));
        check(args![&x, &mut y, &x, [1.0f32; 2], 2u32].into(), "a value of [f32; 2]");
        check(
            args![&whole, &mut y, &x, 1.0f32, 2u32].into(),
            "argument 1 of `axpy` is a `&Tensor` of i32",
        );
        check(
            args![&mut y, &x, &x, 1.0f32, 2u32].into(),
            either("`global const float *x`", "x: array<f32>`"),
        );
        check(
            args![0u64, &mut y, &x, 1.0f32, 2u32].into(),
            either("a value of u64", "takes 3 tensors"),
        );
        check(
            args![&x, &mut y, &x, &x, 2u32].into(),
            either("`float factor`", "takes 3 tensors, not 4"),
        );
        check(
            args![&x, &mut y, KernelArg::local(8), 1.0f32, 2u32].into(),
            either("local memory", "not 2"),
        );
        if device.info().backend == "wgpu" {
            check(args![&x, &y, &x, 1.0f32, 2u32].into(), "`var<storage, read_write> y");
        }
        still_works(&x, y)
    });
}

#[test]
fn a_build_error_shows_the_users_own_line() {
    let broken = Kernel::new("broken")
        .opencl("kernel void broken(global float *y) {\n\n    y[0] = misspelt;\n}")
        .wgsl("@compute @workgroup_size(1)\nfn broken() {\n    _ = misspelt;\n}")
        .define("UNUSED", 1);
    on(DRIVERS, |device| {
        let (x, mut y) = pair(device)?;
        let result = unsafe { broken.launch(1, args![&mut y]) };
        refused(result.clone(), "misspelt");
        refused(result, ":3:");
        still_works(&x, y)
    });
}

#[test]
fn a_kernel_must_be_in_a_source_for_the_device() {
    let other = Kernel::new("main")
        .opencl("kernel void other(global float *y) { y[0] = 1; }")
        .wgsl("@compute @workgroup_size(1) fn other() {}");
    on(&["cpu", "opencl", "wgpu"], |device| {
        let (_, mut y) = pair(device)?;
        let result = unsafe { Kernel::new("nowhere").launch(1, args![&mut y]) };
        assert!(matches!(result, Err(Error::Unsupported(_))), "{result:?}");
        let text = if device.info().backend == "cpu" {
            "runs neither"
        } else {
            "`main`, only [\"other\"]"
        };
        refused(unsafe { other.launch(1, args![&mut y]) }, text);
        Ok(())
    });
    on(&["opencl"], |device| {
        let (_, mut y) = pair(device)?;
        refused(unsafe { other.clone().opencl("").launch(1, args![&mut y]) }, "is empty");
        refused(
            unsafe { other.clone().options("-no-such-option").launch(1, args![&mut y]) },
            "-no-such-option",
        );
        refused(unsafe { other.clone().options("\0").launch(1, args![&mut y]) }, "NUL");
        Ok(())
    });
}

#[test]
fn grids_and_constants_must_make_sense() {
    on(DRIVERS, |device| {
        let (x, mut y) = pair(device)?;
        let mut check = |kernel: Kernel, grid: Grid, text: &str| {
            refused(unsafe { kernel.launch(grid, args![&x, &mut y, &x, 1.0f32, 2u32]) }, text);
        };
        check(axpy(), Grid::new([1; 4]), "1 to 3 dimensions");
        check(axpy(), Grid::new([1; 0]), "1 to 3 dimensions");
        check(axpy(), Grid::new(usize::MAX), "at most 2147483647");
        check(axpy(), Grid::new([i32::MAX as usize; 3]), "too many");
        check(axpy(), Grid::new(2).group(0), "groups of [0]");
        check(axpy(), Grid::new(2).group([1, 1]), "groups of [1, 1]");
        check(axpy(), Grid::new([2, 1]).group([usize::MAX; 2]), &usize::MAX.to_string());
        check(axpy().define("A -I /", 1), Grid::new(2), "no identifier");
        if device.info().backend == "wgpu" {
            check(axpy(), Grid::new([1, i32::MAX as usize]), "along a dimension");
        }
        still_works(&x, y)
    });
}

#[test]
fn tensors_must_be_sound_and_on_one_device() {
    let (x, mut y) = pair(&Device::cpu()).unwrap();
    let (elsewhere, _) = pair(&Device::builder("cpu").build().unwrap()).unwrap();
    refused(add_to(&mut y, &elsewhere, 1.0), "different devices");
    refused(add_to(&mut y, &(&x + &elsewhere), 1.0), "add: ");
    refused(unsafe { axpy().launch(1, args![1.0f32]) }, "no tensor");
    refused(unsafe { axpy().launch(1, args![&x, KernelArg::local(0)]) }, "at least one byte");
}

#[test]
fn what_wgpu_would_drop_a_batch_for_is_refused_before() {
    let shader = |declarations: &str, body: &str| {
        Kernel::new("main")
            .wgsl(&format!("{declarations} @compute @workgroup_size(1) fn main() {{ {body} }}"))
    };
    on(&["wgpu"], |device| {
        let (x, mut y) = pair(device)?;
        let first = "@group(0) @binding(0) var<storage, read_write> a";
        let long = shader(&format!("{first}: array<f32, 3>;"), "a[2] = 1.0;");
        refused(long.launch_wgsl(1, args![&mut y]), "has 8 bytes");
        let both = format!("{first}: f32; @group(0) @binding(1) var<storage> b: f32;");
        refused(shader(&both, "_ = a + b;").launch_wgsl(1, args![&x, &x]), "shares its memory");
        let texture =
            shader("@group(0) @binding(0) var t: texture_2d<f32>;", "_ = textureDimensions(t);");
        refused(texture.launch_wgsl(1, args![&x]), "uses `t`");
        let unset = shader(&format!("override N: f32; {first}: f32;"), "a = N;");
        refused(unset.launch_wgsl(1, args![&mut y]), "'N'");
        still_works(&x, y)
    });
}
