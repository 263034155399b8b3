//! What a source is built with: constants, included files, and bindings that it does not use.

use std::fs;

use twinsor::{DType, Device, Element, Kernel, Result, Scalar, Tensor, args};

use crate::{DRIVERS, on, refused};

/// A kernel that stores `expression`, in which `X` has the type that the two languages call so.
fn storing([opencl, wgsl]: [&str; 2], expression: &str) -> Kernel {
    Kernel::new("store")
        .opencl(&format!("kernel void store(global {opencl} *y) {{ y[0] = {expression}; }}"))
        .wgsl(&format!(
            "{} @id(1) override X: {wgsl};
             @group(0) @binding(0) var<storage, read_write> y: {wgsl};
             @compute @workgroup_size(1) fn store() {{ y = {expression}; }}",
            if wgsl == "f64" { "enable wgpu_f64;" } else { "" }
        ))
}

fn stored<T: Element>(kernel: Kernel, value: impl Into<Scalar>, device: &Device) -> Result<T> {
    let mut y = Tensor::zeros([1], T::DTYPE, device)?;
    unsafe { kernel.define("X", value).launch(1, args![&mut y]) }?;
    y.to_scalar()
}

#[test]
fn a_float_constant_arrives_whole() {
    on(DRIVERS, |device| {
        let single = |expression| storing(["float", "f32"], expression);
        for value in [0.1f32, -1e-30, f32::MAX, f32::INFINITY, f32::NEG_INFINITY] {
            assert_eq!(stored::<f32>(single("X"), value, device)?, value);
        }
        assert!(stored::<f32>(single("X"), f32::NAN, device)?.is_nan());
        assert_eq!(stored::<f32>(single("1-X"), -0.5, device)?, 1.5);
        if !device.supports(DType::F64) {
            return Ok(());
        }
        let double = |expression| storing(["double", "f64"], expression);
        for value in [0.1, -1e-300, f64::MAX, f64::NEG_INFINITY] {
            assert_eq!(stored::<f64>(double("X"), value, device)?, value);
        }
        assert!(stored::<f64>(double("X"), f64::NAN, device)?.is_nan());
        assert_eq!(stored::<f64>(double("1 / X"), 3.0, device)?, 1.0 / 3.0);
        assert_eq!(stored::<f64>(double("X"), 0.1f32, device)?, f64::from(0.1f32));
        Ok(())
    });
}

#[test]
fn a_float_constant_builds_beside_vectors_of_float() {
    on(&["opencl"], |device| {
        let scaled = "((float4)(2) * X).x /* not a double */";
        assert_eq!(stored::<f32>(storing(["float", "f32"], scaled), 0.1, device)?, 0.2);
        if device.supports(DType::F64) {
            let found = stored::<f64>(storing(["double", "f64"], scaled), 0.1f32, device)?;
            assert_eq!(found, f64::from(0.2f32));
        }
        Ok(())
    });
}

#[test]
fn an_integer_constant_arrives_whole() {
    on(DRIVERS, |device| {
        // In OpenCL C, `min` builds only if the two types are the same.
        assert_eq!(
            stored::<i32>(storing(["int", "i32"], "min(X, 0)"), i32::MIN, device)?,
            i32::MIN
        );
        assert_eq!(
            stored::<u32>(storing(["uint", "u32"], "max(X, 1u)"), u32::MAX, device)?,
            u32::MAX
        );
        if device.supports(DType::I64) {
            for value in [i64::MIN, -7, (1 << 53) + 1, i64::MAX] {
                assert_eq!(stored::<i64>(storing(["long", "i64"], "X"), value, device)?, value);
            }
            assert_eq!(
                stored::<i64>(storing(["long", "i64"], "X / 2"), i64::MIN, device)?,
                i64::MIN / 2
            );
        }
        Ok(())
    });
}

#[test]
fn an_override_that_cannot_hold_its_constant_is_an_error() {
    on(&["wgpu"], |device| {
        let unsigned = || storing(["uint", "u32"], "X");
        refused(stored::<u32>(unsigned(), 2.5, device), "`X` is 2.5, which does not fit");
        refused(stored::<u32>(unsigned(), -1, device), "`override X: u32`");
        refused(stored::<u32>(unsigned(), f32::NAN, device), "`X` is NaN");
        refused(stored::<f32>(storing(["float", "f32"], "X"), 1e300, device), "`X` is 1e300");
        assert_eq!(stored::<u32>(unsigned(), 2.0, device)?, 2);
        Ok(())
    });
}

#[test]
fn a_new_kernel_sees_an_edited_include() {
    on(&["opencl"], |device| {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("lib")).unwrap();
        let write = |name, text: &str| fs::write(folder.path().join(name), text).unwrap();
        write("lib/outer.h", "/* beside */ # include \"inner.h\"\n");
        let mut y = Tensor::new([0], device)?;
        let mut run = |kernel: &Kernel| -> Result<_> {
            let before = device.stats().compiles;
            unsafe { kernel.launch(1, args![&mut y]) }?;
            Ok((y.to_scalar::<i32>()?, device.stats().compiles - before))
        };
        let kernel = |head: &str| {
            Kernel::new("set")
                .opencl(&format!("{head}\nkernel void set(global int *y) {{ *y = VALUE; }}"))
                .options(&format!("-I {}", folder.path().display()))
        };
        let (plain, computed) = ("#include <lib/outer.h>", "#define H \"lib/inner.h\"\n#include H");
        for head in [plain, computed] {
            write("lib/inner.h", "#define VALUE 1");
            let old = kernel(head);
            assert_eq!(run(&old)?, (1, 1));
            write("lib/inner.h", "#define VALUE 2");
            assert_eq!([run(&kernel(head))?, run(&old)?], [(2, 1), (1, 0)]);
        }
        assert_eq!(run(&kernel(plain))?, (2, 0));
        Ok(())
    });
}

#[test]
fn a_binding_that_is_not_used_still_takes_its_argument() {
    let source = "
        struct Unused { a: f32, b: u32 }
        @group(0) @binding(0) var<storage> spare: array<f32>;
        @group(0) @binding(1) var<storage> x: f32;
        @group(0) @binding(2) var<storage, read_write> y: f32;
        @group(0) @binding(3) var<storage> others: array<i32>;
        @group(0) @binding(4) var<uniform> unused: Unused;
        @group(0) @binding(5) var<uniform> factor: f32;
        @group(1) @binding(0) var<storage, read_write> last: array<f32>;
        @compute @workgroup_size(1) fn scale() { y += factor * x; }
        @compute @workgroup_size(1) fn other() { _ = others[0]; }";
    let scale = Kernel::new("scale").wgsl(source);
    on(&["wgpu"], |device| {
        let [spare, x, mut y, mut last] =
            [100.0f32, 2.0, 0.0, 7.0].map(|value| Tensor::new([value], device).unwrap());
        let whole = Tensor::new([1], device)?;
        scale.launch_wgsl(1, args![&spare, &x, &mut y, &whole, &mut last, 9f32, 9u32, 1f32])?;
        scale.launch_wgsl(1, args![&spare, &x, &mut y, None::<&Tensor>, 9f32, 9u32, 10f32])?;
        scale.launch_wgsl(1, args![&x, &mut y, 100f32])?;
        assert_eq!([y.to_scalar::<f32>()?, last.to_scalar()?], [222.0, 7.0]);
        refused(scale.launch_wgsl(1, args![&whole, &x, &mut y, &x, 1f32]), "spare: array<f32>");
        refused(scale.launch_wgsl(1, args![&spare, &x, &mut y, 1f32]), "takes 4 tensors, not 3");
        Ok(())
    });
}
