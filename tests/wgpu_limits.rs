//! The wgpu backend at its limits, and posing as devices that are not at hand.
//!
//! Each program runs on the built-in CPU and on the adapter, which plans for a device with tiny
//! bindings and no extras, or for one as wide as a large GPU. The data are small whole numbers, so
//! any order of summing gives the same answer.

#![cfg(feature = "wgpu")]

mod common;

use twinsor::{DType, Device, Result, Tensor};
use twinsor_backend_cpu::Cpu;
use twinsor_backend_wgpu::{Target, Wgpu};
use twinsor_core::backend::Backend;
use twinsor_core::device::Options;
use twinsor_core::expr::Binary::{Add, Div, Lt, Mul, Rem, Shr, Sub};
use twinsor_core::expr::Unary::{Sqrt, Tanh};
use twinsor_core::op::{ConvGeometry, Fold, Reduction};
use twinsor_core::raw::Indices;
use twinsor_core::raw::Scoring;
use twinsor_core::raw::fft::Transform;
use twinsor_core::{Layout, RawDevice, RawTensor};

use self::DType::{F16, F32, I8, I32, U32};

type Pose = fn(&mut Target);

const POSES: &[(&str, Pose)] = &[("cramped", cramped), ("wide", wide)];
const TINY_BINDING: usize = 16 << 10;

/// A device that has to cut up almost every op, and takes its arguments from a uniform buffer.
fn cramped(target: &mut Target) {
    *target = Target { binding_bytes: TINY_BINDING, groups_per_dimension: 3, ..Target::BASELINE };
    target.invocations = 1;
}

/// A device that needs many invocations, and so shares out long axes.
fn wide(target: &mut Target) {
    target.invocations = 1 << 19;
    target.many_registers = true;
}

/// The wgpu devices under test.
fn adapters() -> impl Iterator<Item = Device> {
    let devices = common::targets().iter().map(common::Target::open);
    devices.filter(|device| device.info().backend == "wgpu")
}

fn raw(backend: Box<dyn Backend>) -> RawDevice {
    RawDevice::new(backend, Options { poison: true, ..Options::default() })
}

fn posing(adapter: &Device, pose: Pose) -> RawDevice {
    let number = adapter.info().spec.trim_start_matches("wgpu:").parse().unwrap();
    raw(Wgpu.open_as(number, pose).unwrap())
}

/// Checks that the results of `program` are those of the CPU, to within `tolerance`.
fn agree_as(
    poses: &[(&str, Pose)],
    tolerance: f32,
    program: impl Fn(&RawDevice) -> Result<Vec<RawTensor>>,
) {
    let cpu = raw(Box::<Cpu>::default());
    let run = |device: &RawDevice| -> Vec<Vec<f32>> {
        let read = |result: &RawTensor| result.to_device(&cpu)?.cast(F32)?.to_vec();
        program(device).unwrap().iter().map(|result| read(result).unwrap()).collect()
    };
    let expected = run(&cpu);
    for adapter in adapters() {
        for (name, pose) in poses.iter().copied() {
            for (number, (got, expected)) in
                run(&posing(&adapter, pose)).iter().zip(&expected).enumerate()
            {
                let close = |(a, b): &(&f32, &f32)| {
                    if b.is_finite() {
                        (*a - *b).abs() <= tolerance * b.abs().max(1.0)
                    } else {
                        a == b || (a.is_nan() && b.is_nan())
                    }
                };
                let wrong = got.iter().zip(expected).enumerate().find(|(_, pair)| !close(pair));
                assert_eq!(wrong, None, "result {number} on a {name} device");
            }
        }
    }
}

fn agree(program: impl Fn(&RawDevice) -> Result<Vec<RawTensor>>) {
    agree_as(POSES, 0.0, program);
}

/// Uploaded numbers from 0 to below `end`, in no order.
fn below(end: u32, shape: &[usize], dtype: DType, device: &RawDevice) -> Result<RawTensor> {
    let bits = RawTensor::random_bits(shape[0] as u64, 0, shape, &raw(Box::<Cpu>::default()))?;
    bits.with(Shr, 8)?.with(Rem, end)?.cast(dtype)?.to_device(device)
}

fn viewed(tensor: &RawTensor, view: impl Fn(&Layout) -> Layout) -> RawTensor {
    tensor.view(view(tensor.layout()))
}

fn transposed(tensor: &RawTensor) -> RawTensor {
    viewed(tensor, |layout| layout.transpose(layout.rank() - 2, layout.rank() - 1))
}

#[test]
fn maps_and_windows() {
    agree(|device| {
        let mut results = Vec::new();
        for dtype in [F32, F16, I8] {
            let (x, y) =
                (below(9, &[211, 190], dtype, device)?, below(9, &[190, 211], dtype, device)?);
            results.push(
                viewed(&x, |layout| layout.flip(1)).with(Mul, &transposed(&y))?.with(Sub, 3)?,
            );
            let mut target = below(9, &[300, 203], dtype, device)?;
            let window = |layout: &Layout| Ok(layout.narrow(0, 5, 211).narrow(1, 3, 190));
            target.update(&window, &|old| old.with(Add, &x))?;
            results.push(target);
        }
        results.push(RawTensor::random_bits(7, 1, &[30_001], device)?.with(Shr, 8)?);
        Ok(results)
    });
}

/// A GPU's quotients and roots are refined, which must not upset the edge cases.
#[test]
fn refined_division() {
    let edges = [0.0, 1e-30, 0.3, 3.0, 1e30, 3e38, f32::INFINITY, f32::NAN].map(|x| [x, -x]);
    agree_as(POSES, 3e-7, |device| {
        let x = RawTensor::from_bytes(bytemuck::cast_slice(&edges), &[16], F32, device)?;
        Ok(vec![x.with(Div, &x.reshape(&[16, 1])?)?, x.unary(Sqrt)?, x.unary(Tanh)?])
    });
}

#[test]
fn reductions() {
    agree(|device| {
        let mut results = Vec::new();
        for shape in [[1, 1, 70_001], [2, 3, 9000], [9000, 3, 2], [37, 41, 43]] {
            let x = below(200, &shape, F32, device)?;
            for axes in [&[0][..], &[2], &[0, 2], &[2, 1, 0]] {
                results.push(x.fold(Fold::Sum, axes, F32)?);
                results.push(x.reduce(Reduction::ArgMin, axes, I32)?);
            }
        }
        Ok(results)
    });
}

#[test]
fn scans() {
    agree(|device| {
        let mut results = Vec::new();
        for shape in [[1, 90_001, 1], [5, 3001, 3], [2, 700, 33]] {
            let x = below(9, &shape, F32, device)?;
            let restarts = below(2000, &shape, I32, device)?.with(Lt, 1)?;
            results.push(x.scan(Fold::Sum, 1, None, F32)?);
            results.push(x.scan(Fold::Sum, 1, Some(&restarts), F32)?);
        }
        Ok(results)
    });
}

#[test]
fn sorts() {
    agree(|device| {
        let mut results = Vec::new();
        for (shape, descending) in
            [([3, 3999], false), ([7, 1025], true), ([3000, 3], true), ([70, 100], false)]
        {
            let (values, positions) = below(500, &shape, F32, device)?.sort(1, descending)?;
            results.extend([values, positions]);
        }
        Ok(results)
    });
}

/// The more bits its keys have, the longer a row must be to take the radix sort.
#[test]
fn radix_sorts() {
    agree_as(&[("wide", wide)], 0.0, |device| {
        let mut results = Vec::new();
        for (dtype, shape, descending) in [
            (I8, [3, 3073], true),
            (DType::U16, [2, 17_001], true),
            (DType::I16, [2, 17_001], false),
            (DType::BF16, [2, 17_001], true),
            (F16, [1, 132_001], false),
            (F32, [1, 1_050_001], true),
        ] {
            let x = below(60_000, &shape, I32, device)?.with(Sub, 30_000)?;
            let x = if dtype.is_float() { x.cast(F32)?.with(Mul, 0.3)? } else { x };
            let (values, positions) = x.cast(dtype)?.sort(1, descending)?;
            results.extend([values, positions]);
        }
        Ok(results)
    });
}

#[test]
fn indexing() {
    agree(|device| {
        let table = viewed(&below(99, &[1500, 30], F16, device)?, |layout| layout.flip(0));
        let rows = below(1600, &[200, 1], U32, device)?.broadcast(&[200, 30])?;
        let (index, values) =
            (below(1500, &[40, 30], I32, device)?, below(9, &[40, 30], F16, device)?);
        Ok(vec![
            table.gather(0, &rows, Indices::Trusted)?,
            table.gather(0, &index, Indices::Checked)?,
            table.scatter(0, &index, &values, Some(Fold::Sum), Indices::Checked)?,
        ])
    });
}

#[test]
fn products() {
    let shapes = [
        [1, 250, 13, 253],
        [2, 70, 600, 33],
        [300, 3, 5, 2],
        [1, 2, 700, 65],
        [1, 6, 40_000, 5],
        [2, 9, 17, 33],
    ];
    agree(|device| {
        let mut results = Vec::new();
        for [batch, rows, depth, columns] in shapes {
            let factor = |rows, columns| below(5, &[batch, rows, columns], F32, device);
            let bias = below(9, &[columns], F32, device)?;
            results.push(factor(rows, depth)?.matmul(&factor(depth, columns)?)?.with(Add, &bias)?);
            results.push(
                transposed(&factor(depth, rows)?).matmul(&transposed(&factor(columns, depth)?))?,
            );
        }
        Ok(results)
    });
}

/// The largest tiles are for products with more results than the other tests have.
#[test]
fn large_tiles() {
    agree(|device| {
        let (a, b) =
            (below(5, &[130, 121, 19], F32, device)?, below(5, &[130, 125, 19], F32, device)?);
        let (image, weight) = (
            below(5, &[40, 1, 3, 1, 21, 21], F32, device)?,
            below(5, &[1, 126, 3, 1, 2, 2], F32, device)?,
        );
        Ok(vec![
            a.matmul(&transposed(&b))?,
            image.conv(&weight, [ConvGeometry::PLAIN; 3], [1, 20, 20], F32)?,
        ])
    });
}

/// Large launches have shaders for factors in aligned quads, and a GPU may have one for f16.
#[test]
fn aligned_products() {
    let pose = |target: &mut Target| (target.invocations, target.many_registers) = (1, true);
    agree_as(&[("small", pose)], 0.0, |device| {
        let mut results = Vec::new();
        for (dtype, depth) in [(F32, 256), (F32, 36), (F16, 72)] {
            let along = |length| below(3, &[length, depth], dtype, device);
            let across = |length| below(3, &[depth, length], dtype, device);
            let cut = |factor: RawTensor| viewed(&factor, |layout| layout.narrow(1, 8, 237));
            results.push(along(123)?.matmul(&cut(across(248)?))?.with(Add, 1)?);
            results.push(transposed(&cut(across(248)?)).matmul(&transposed(&along(123)?))?);
        }
        Ok(results)
    });
}

/// Large reductions and rows have shaders for operands in aligned quads.
#[test]
fn aligned_reductions() {
    agree_as(&[("wide", wide)], 1e-5, |device| {
        let x = below(9, &[1030, 1028], F32, device)?;
        let lowest = RawTensor::full(i32::MIN.into(), x.shape(), I32, device)?;
        lowest.storage()?;
        let mut results = vec![x.softmax(1, false)?];
        for axes in [&[0][..], &[1], &[0, 1]] {
            results.push(
                x.with(Mul, &viewed(&x, |all| all.narrow(1, 5, 1)))?.with(Lt, 9)?.cast(F32)?.fold(
                    Fold::Sum,
                    axes,
                    F32,
                )?,
            );
            results.extend([
                x.reduce(Reduction::ArgMax, axes, I32)?,
                lowest.reduce(Reduction::ArgMax, axes, I32)?,
            ]);
        }
        Ok(results)
    });
}

/// So have large maps that do much, and large gathers and scatters.
#[test]
fn aligned_maps_and_lookups() {
    agree_as(&[("wide", wide)], 0.0, |device| {
        let x = below(9, &[1030, 1028], F32, device)?;
        let (row, column) = (below(5, &[1028], F32, device)?, below(5, &[1030, 1], F32, device)?);
        let rows = below(3, &[1030, 1], I32, device)?;
        Ok(vec![
            x.with(Mul, &row)?.with(Add, &column)?.with(Rem, 7)?,
            x.gather(0, &rows.broadcast(x.shape())?, Indices::Checked)?,
            x.clone().scatter(0, &rows, &x, Some(Fold::Sum), Indices::Checked)?,
        ])
    });
}

#[test]
fn convolutions() {
    let padded = ConvGeometry { padding: 1, ..ConvGeometry::PLAIN };
    let spread = ConvGeometry { stride: 2, dilation: 2, input_dilation: 3, padding: -1 };
    agree(|device| {
        let mut results = Vec::new();
        for (groups, filters, channels, geometries, sizes) in [
            (1, 20, 9, [ConvGeometry::PLAIN, padded, padded], [2, 7, 9]),
            (6, 1, 1, [padded, padded, ConvGeometry::PLAIN], [4, 7, 7]),
            (2, 7, 3, [ConvGeometry::PLAIN, spread, padded], [1, 9, 9]),
        ] {
            let image = below(5, &[5, groups, channels, 3, 7, 9], F32, device)?;
            let weight = below(5, &[groups, filters, channels, 2, 3, 3], F32, device)?;
            let bias = below(9, &[filters, 1, 1, 1], F32, device)?;
            let image = viewed(&image, |layout| layout.flip(2).flip(5));
            results.push(image.conv(&weight, geometries, sizes, F32)?.with(Add, &bias)?);
        }
        Ok(results)
    });
}

/// A device that is soon busy gives each invocation several filters of a small group.
#[test]
fn convolutions_with_few_filters() {
    let padded = ConvGeometry { padding: 1, ..ConvGeometry::PLAIN };
    let pose = |target: &mut Target| (target.invocations, target.thin_product) = (1, 4);
    agree_as(&[("small", pose)], 0.0, |device| {
        let mut results = Vec::new();
        for (dtype, filters) in [(F32, 2), (F32, 3), (F32, 13), (F16, 4)] {
            let image = below(3, &[2, 3, 5, 3, 7, 9], dtype, device)?;
            let weight = below(3, &[3, filters, 5, 2, 3, 2], dtype, device)?;
            let bias = below(9, &[filters, 1, 1, 1], dtype, device)?;
            results.push(image.conv(&weight, [padded; 3], [4, 7, 10], dtype)?.with(Add, &bias)?);
        }
        Ok(results)
    });
}

/// Few results with long sums, as the gradient of a weight has, in each kind of tile.
#[test]
fn convolutions_with_split_k() {
    let padded = ConvGeometry { padding: 1, stride: 2, ..ConvGeometry::PLAIN };
    let filled: Pose = |target| target.invocations = 1 << 14;
    agree_as(&[("wide", wide), ("filled", filled)], 0.0, |device| {
        let mut results = Vec::new();
        for (dtype, filters) in [(F32, 60), (F32, 125), (F16, 60), (F16, 125)] {
            let image = below(3, &[3, 1, 130, 1, 13, 13], dtype, device)?.with(Sub, 1)?;
            let weight = below(3, &[1, filters, 130, 1, 3, 3], dtype, device)?.with(Sub, 1)?;
            let bias = below(9, &[filters, 1, 1, 1], dtype, device)?;
            let geometries = [ConvGeometry::PLAIN, padded, padded];
            results.push(image.conv(&weight, geometries, [1, 7, 7], dtype)?.with(Add, &bias)?);
        }
        Ok(results)
    });
}

#[test]
fn attention() {
    for (dtype, tolerance) in [(F32, 1e-5), (F16, 3e-3)] {
        agree_as(POSES, tolerance, |device| {
            let mut results = Vec::new();
            for [queries, keys, head_dim, width] in
                [[300, 70, 24, 40], [9, 31, 7, 127], [70, 30, 96, 128]]
            {
                let matrices =
                    |heads, rows, columns| below(3, &[2, heads, rows, columns], dtype, device);
                let (key, value) = (matrices(2, keys, head_dim)?, matrices(2, keys, width)?);
                let query = matrices(4, queries, head_dim)?;
                let mask = below(9, &[queries, keys], I32, device)?.with(Lt, 7)?;
                let mask = mask.broadcast(&[2, 4, queries, keys])?;
                results.push(query.attention([&key, &value], Scoring::new(Some(-3), 0.25))?);
                results.push(query.attention(
                    [&key, &value],
                    Scoring { mask: Some(&mask), ..Scoring::new(None, 0.25) },
                )?);
            }
            Ok(results)
        });
    }
}

/// Every radix, in one pass and in several, along rows and down columns.
#[test]
fn transforms() {
    agree_as(POSES, 1e-5, |device| {
        let mut results = Vec::new();
        for (shape, length) in
            [([5, 800, 1], 840), ([3, 64, 5], 64), ([2, 3000, 1], 3072), ([1, 96, 9], 96)]
        {
            let [real, imaginary] = [5, 7].map(|end| below(end, &shape, F32, device));
            let (real, imaginary, scale) = (real?, imaginary?, (length as f64).sqrt().recip());
            let forward =
                Transform { axis: 1, length, wanted: length, complex: true, inverse: false, scale };
            results.extend(forward.run(&[&real])?);
            results.extend(
                Transform { inverse: true, wanted: length / 3, ..forward }
                    .run(&[&real, &imaginary])?,
            );
        }
        Ok(results)
    });
}

#[test]
fn rows() {
    agree_as(POSES, 1e-5, |device| {
        let mut results = Vec::new();
        for shape in [[300, 30], [3, 2049], [2, 8192]] {
            let (x, weight) = (below(9, &shape, F32, device)?, below(3, &shape[1..], F32, device)?);
            results
                .extend([x.softmax(1, true)?, x.normalize(1, true, 1e-5, [Some(&weight), None])?]);
        }
        Ok(results)
    });
}

#[test]
fn a_row_too_long_to_sort_is_refused_and_the_device_goes_on() {
    for adapter in adapters() {
        let x = below(9, &[5000], F32, &posing(&adapter, cramped)).unwrap();
        let error = x.sort(0, false).map(drop).unwrap_err().to_string();
        assert!(
            error.contains(&format!("largest storage binding is {TINY_BINDING} bytes")),
            "{error}"
        );
        assert_eq!(x.fold(Fold::Max, &[0], F32).unwrap().to_vec::<f32>().unwrap(), [8.0]);
    }
}

/// GPT-2's table of 147 MiB passes the binding that WebGPU promises, which is also lavapipe's.
#[test]
fn a_table_larger_than_a_binding() -> Result<()> {
    let (rows, width) = (50_257, 768);
    let elements: Vec<_> = (0..rows * width).map(|i| (i / width + i % 2) as f32).collect();
    for device in adapters() {
        let table = Tensor::from_slice(&elements, [rows, width], &device)?;
        let picked = table.index_select(0, &Tensor::new([50_256, 3], &device)?)?;
        assert_eq!(picked.narrow(1, 766, 2)?.to_vec::<f32>()?, [50_256.0, 50_257.0, 3.0, 4.0]);
        assert_eq!(table.argmax(..)?.to_scalar::<i32>()?, 50_256 * 768 + 1);

        let second = Tensor::eye(width, width, F32, &device)?.narrow(0, 1, 1)?;
        let column: Vec<f32> = second.matmul(&table.transpose(0, 1)?)?.to_vec()?;
        assert!(column.into_iter().eq((1..=rows).map(|row| row as f32)));
        assert!((table + 1.0).to_vec::<f32>()?.iter().zip(&elements).all(|(a, b)| *a == b + 1.0));
    }
    Ok(())
}
