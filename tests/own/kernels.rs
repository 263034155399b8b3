//! What a kernel gets, and what becomes of what it writes.

use twinsor::{DType, Grid, Kernel, KernelArg, Result, Tensor, args, s};

use crate::{DRIVERS, axpy, on, refused};

/// `y += factor * x`.
pub fn add_to(y: &mut Tensor, x: &Tensor, factor: f32) -> Result<()> {
    let count = y.numel();
    unsafe { axpy().launch(count, args![x, y, None::<&Tensor>, factor, count as u32]) }
}

#[test]
fn two_kernels_and_the_ops_between_them_share_a_tensor_without_a_transfer() {
    // Neither source has a const input, or is told its length.
    let square = Kernel::new("square")
        .opencl("\u{FEFF}kernel void square(global float *x, global float *y) {\r\n size_t i = get_global_id(0); y[i] = x[i] * x[i]; }")
        .wgsl(
            "\u{FEFF}@group(1) @binding(5) var<storage, read_write> y: array<f32>;\r
             @group(0) @binding(7) var<storage, read_write> x: array<f32>;
             @compute @workgroup_size(32) fn square(@builtin(global_invocation_id) id: vec3<u32>) {
                 if id.x < arrayLength(&y) { y[id.x] = x[id.x] * x[id.x] + f32(arrayLength(&x) - 3u); }
             }",
        );
    on(DRIVERS, |device| {
        let x = Tensor::new([1.0f32, 2.0, 3.0], device)?;
        let mut y = Tensor::new([10.0f32, 20.0, 30.0], device)?;
        let before = device.stats();
        add_to(&mut y, &x, 2.0)?;
        y += 1.0;
        let mut z = x;
        unsafe { square.launch(3, args![&y, &mut z]) }?;
        let after = device.stats();
        assert_eq!((after.uploads, after.downloads, after.copies), (before.uploads, 0, 0));
        assert_eq!((after.launches - before.launches, after.allocations), (3, before.allocations));
        assert_eq!(z.to_vec::<f32>()?, [169.0, 625.0, 1369.0]);
        assert_eq!(device.stats().downloads, 1);
        Ok(())
    });
}

#[test]
fn an_optional_tensor_is_there_or_not() {
    on(DRIVERS, |device| {
        let (x, mut y) = (Tensor::new([1.0f32, 2.0], device)?, Tensor::new([0.0f32; 2], device)?);
        let empty = Tensor::zeros([0], DType::F32, device)?;
        for (bias, expected) in
            [(Some(&x), [3.0, 6.0]), (None, [5.0, 10.0]), (Some(&empty), [7.0, 14.0])]
        {
            unsafe { axpy().launch(2, args![&x, &mut y, bias, 2.0f32, 2u32]) }?;
            assert_eq!(y.to_vec::<f32>()?, expected);
        }
        Ok(())
    });
}

#[test]
fn views_arrive_contiguous_and_no_write_shows_through_another_tensor() {
    on(DRIVERS, |device| {
        let x = Tensor::new([[1.0f32, 2.0], [3.0, 4.0]], device)?;
        let mut y = x.clone();
        add_to(&mut y, &x.transpose(0, 1)?, 10.0)?;
        assert_eq!(y.to_vec::<f32>()?, [11.0, 32.0, 23.0, 44.0]);

        let (waiting, mut row) = (&y + 1.0, x.slice(s![1])?);
        add_to(&mut row, &y.slice(s![1])?, 1.0)?;
        add_to(&mut y, &x, -1.0)?;
        assert_eq!(row.to_vec::<f32>()?, [26.0, 48.0]);
        assert_eq!(y.to_vec::<f32>()?, [10.0, 30.0, 20.0, 40.0]);
        assert_eq!(waiting.to_vec::<f32>()?, [12.0, 33.0, 24.0, 45.0]);
        assert_eq!(x.to_vec::<f32>()?, [1.0, 2.0, 3.0, 4.0]);
        assert_eq!(device.stats().copies, 2);
        Ok(())
    });
}

#[test]
fn groups_share_local_memory_and_constants_reach_both_sources() {
    let sums = Kernel::new("sums")
        .opencl(
            "kernel void sums(global const uchar *x, local int *shared, global int *totals, int3 weights) {
                 shared[get_local_id(0)] = x[get_global_id(0)];
                 barrier(CLK_LOCAL_MEM_FENCE);
                 int total = 0;
                 for (int i = 0; i < GROUP; i++) total += shared[i];
                 if (get_local_id(0) == 0) totals[get_group_id(0)] = total * SCALE * ONE + weights.z;
             }",
        )
        .wgsl(
            "override GROUP: u32;
             @id(3) override SCALE: f32;
             @group(0) @binding(0) var<storage> x: array<u32>;
             @group(0) @binding(1) var<storage, read_write> totals: array<atomic<i32>>;
             @group(0) @binding(2) var<uniform> weights: vec3<i32>;
             var<workgroup> held: array<u32, GROUP>;
             @compute @workgroup_size(GROUP)
             fn sums(@builtin(global_invocation_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
                 held[lane] = extractBits(x[id.x / 4u], id.x % 4u * 8u, 8u);
                 workgroupBarrier();
                 var total = 0u;
                 for (var i = 0u; i < GROUP; i++) { total += held[i]; }
                 if lane == 0u { atomicStore(&totals[id.x / GROUP], i32(f32(total) * SCALE) + weights.z); }
             }",
        )
        .options("-D ONE=1")
        .define("GROUP", 7)
        .define("GROUP", 3)
        .define("SCALE", -2.0);
    on(DRIVERS, |device| {
        let (x, mut totals) =
            (Tensor::new([1u8, 2, 3, 4, 5, 200], device)?, Tensor::new([0, 0], device)?);
        let grid = Grid::new(5).group(3);
        unsafe {
            sums.launch(grid.clone(), args![&x, KernelArg::local(12), &mut totals, [0, 0, 1000]])
        }?;
        assert_eq!(totals.to_vec::<i32>()?, [988, 582]);
        if device.info().backend == "opencl" {
            let greedy = args![&x, KernelArg::local(usize::MAX), &mut totals, [0, 0, 0]];
            refused(unsafe { sums.launch(grid, greedy) }, "bytes of local memory");
        }
        Ok(())
    });
}

#[test]
fn a_grid_is_rounded_up_to_the_groups_of_the_source_and_a_struct_arrives_whole() {
    let count = Kernel::new("count")
        .opencl(
            "typedef struct { uint width, height; } Size;
             __attribute__((reqd_work_group_size(2, 2, 2))) kernel void count(global uint *cells, Size size) {
                 cells[(get_global_id(2) * size.height + get_global_id(1)) * size.width + get_global_id(0)] += 1;
             }",
        )
        .wgsl(
            "struct Size { width: u32, height: u32 }
             @group(0) @binding(0) var<uniform> size: Size;
             @group(0) @binding(1) var<storage, read_write> cells: array<u32>;
             @compute @workgroup_size(2, 2, 2) fn count(@builtin(global_invocation_id) id: vec3<u32>) {
                 cells[(id.z * size.height + id.y) * size.width + id.x] += 1u;
             }",
        );
    on(DRIVERS, |device| {
        let mut cells = Tensor::new([[[0u32; 5]; 2]; 2], device)?;
        let size = || KernelArg::bytes(bytemuck::cast_slice(&[5u32, 2]));
        unsafe { count.launch([3, 1], args![&mut cells, size()]) }?;
        assert_eq!(cells.to_vec::<u32>()?, [1, 1, 1, 1, 0].repeat(4));
        let other = Grid::new([2, 2]).group([1, 2]);
        refused(
            unsafe { count.launch(other, args![&mut cells, size()]) },
            "[2, 2, 2], not [1, 2, 1]",
        );
        // OpenCL does not tell a struct's size, and PoCL takes any.
        if device.info().backend == "wgpu" {
            refused(
                unsafe { count.launch(1, args![&mut cells, KernelArg::bytes(&[0; 64])]) },
                "a struct of 64 bytes",
            );
        }
        Ok(())
    });
}

#[test]
fn a_kernel_is_built_once_and_an_empty_grid_runs_nothing() {
    on(DRIVERS, |device| {
        let (x, mut y) = (Tensor::new([1.0f32; 70], device)?, Tensor::new([0.0f32; 70], device)?);
        add_to(&mut y, &x, 1.0)?;
        let before = device.stats();
        add_to(&mut y, &x, 2.0)?;
        add_to(&mut x.narrow(0, 0, 0)?, &x, 2.0)?;
        let after = device.stats();
        assert_eq!((after.compiles, after.launches), (before.compiles, before.launches + 1));
        assert_eq!(y.to_vec::<f32>()?, [3.0; 70]);
        Ok(())
    });
}

#[test]
fn threads_share_a_kernel() {
    on(DRIVERS, |device| {
        let x = Tensor::new([1.0f32; 100], device)?;
        let work = |factor: f32| {
            let mut y = Tensor::new([0.0f32; 100], device)?;
            (0..50).try_for_each(|_| add_to(&mut y, &x, factor))?;
            assert_eq!(y.to_vec::<f32>()?, [50.0 * factor; 100]);
            Ok(())
        };
        std::thread::scope(|scope| {
            let threads = [1.0, 2.0, 3.0].map(|factor| scope.spawn(move || work(factor)));
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })
    });
}

#[test]
fn a_bad_index_behind_an_input_fails_the_output() {
    on(DRIVERS, |device| {
        let mut y = Tensor::new([0.0f32; 2], device)?;
        let picked = y.index_select(0, &Tensor::new([0, 9], device)?)?;
        add_to(&mut y, &picked, 1.0)?;
        refused(y.to_vec::<f32>(), "index_select");
        Ok(())
    });
}

#[test]
fn wgsl_alone_is_safe_even_out_of_bounds() {
    on(DRIVERS, |device| {
        let (x, mut y) = (Tensor::new([1.0f32; 2], device)?, Tensor::new([0.0f32; 2], device)?);
        let launched = axpy().launch_wgsl(1 << 16, args![&x, &mut y, &x, 1.0f32, u32::MAX]);
        match device.info().backend {
            "wgpu" => launched?,
            _ => refused(launched, "without OpenCL C"),
        }
        assert_eq!(x.to_vec::<f32>()?, [1.0; 2]);
        Ok(())
    });
}

#[test]
fn a_twin_checks_one_source_against_the_other() {
    let specs: Vec<_> = crate::common::targets().iter().map(|target| &*target.spec).collect();
    let Some(wgpu) = specs.iter().find(|spec| spec.starts_with("wgpu")) else { return };
    let idle = axpy().opencl(
        "kernel void axpy(global float *x, global float *y, global float *bias, float f, uint n) {}",
    );
    on(&["opencl"], |device| {
        let twin = twinsor::Device::builder(&format!("{}+{wgpu}", device.info().spec)).build()?;
        let (x, mut y) = (Tensor::new([1.0f32; 2], &twin)?, Tensor::new([5.0f32; 2], &twin)?);
        add_to(&mut y, &x, 2.0)?;
        assert_eq!(y.to_vec::<f32>()?, [7.0; 2]);
        let error = unsafe { idle.launch(2, args![&x, &mut y, &x, 1.0f32, 2u32]) }.unwrap_err();
        assert!(twinsor::parity::Disagreement::of(&error).is_some(), "{error}");
        Ok(())
    });
}

#[test]
fn a_gradient_through_a_kernel_needs_a_rule() {
    on(DRIVERS, |device| {
        let x = Tensor::new([1.0f32, 2.0], device)?.requires_grad();
        let (mut from_input, mut in_place) = (x.detach(), &x * 2.0);
        for (input, output) in [(&x, &mut from_input), (&x.detach(), &mut in_place)] {
            unsafe { axpy().launch(2, args![input, output, None::<&Tensor>, 3.0f32, 2u32]) }?;
        }
        for y in [&from_input, &in_place] {
            refused((y + &x).sum(..)?.backward(), "`with_gradient` gives it a rule");
        }
        let y = from_input.with_gradient([&x], |gradient| Ok([gradient * 3.0]))?;
        assert_eq!(y.sum(..)?.backward()?.get(&x).unwrap().to_vec::<f32>()?, [3.0; 2]);
        Ok(())
    });
}
