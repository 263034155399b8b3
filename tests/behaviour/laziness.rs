//! Laziness is never felt: not in the kernels that are compiled, the memory that is held, or the work
//! that a write or a backward pass takes.

use std::thread;

use twinsor::{DType, Device, Keep, Result, Tensor, s};

use crate::common::{on_each_device, targets};
use crate::{counting, integers, launches, wavy};

fn kernels(device: &Device) -> u64 {
    device.stats().compiles
}

fn cpu() -> Device {
    targets()[0].open()
}

#[test]
fn a_value_that_is_carried_through_a_loop_needs_few_kernels() {
    on_each_device(|device| {
        let mut position = Tensor::new([3, 5], device)?;
        for turn in 0..40 {
            assert_eq!(integers(&(&position * 2))?, [6 + 2 * turn, 10 + 2 * turn]);
            position = &position + 1;
        }
        assert!(kernels(device) <= 3, "{} kernels", kernels(device));
        Ok(())
    });
}

#[test]
fn so_does_one_that_is_reduced_or_grows_on_several_lines() {
    on_each_device(|device| {
        let (mut x, mut total) =
            (wavy(&[2, 8], 0.0, device)?, Tensor::zeros([], DType::F32, device)?);
        let mut after = |turns| {
            for _ in 0..turns {
                let next = &x * 0.5;
                let scale = x.square().sum(Keep(1))?;
                x = next + scale.rsqrt();
                total += scale.sum(..)?;
                (&total * 2.0).realize()?;
            }
            Ok::<_, twinsor::Error>(kernels(device))
        };
        assert_eq!(after(4)?, after(30)?);
        Ok(())
    });
}

#[test]
fn a_loop_that_reads_nothing_and_a_value_that_is_read_twice_still_fuse() -> Result<()> {
    let device = cpu();
    let x = wavy(&[4, 8], 0.0, &device)?;
    let polynomial = || (0..8).fold(x.clone(), |sum, _| sum * &x + 1.0).realize();
    assert_eq!(launches(&device, polynomial)?, 1);
    let standardised = || {
        let centred = &x - x.mean(Keep(1))?;
        let unit = &centred * centred.square().mean(Keep(1))?.rsqrt();
        (&unit - unit.amax(Keep(1))?).realize()
    };
    assert_eq!(launches(&device, standardised)?, 1);
    Ok(())
}

#[test]
fn small_results_do_not_keep_their_inputs() {
    const BATCH: usize = 1 << 16;
    let results: [fn(&Tensor, &Tensor) -> Result<Tensor>; 4] = [
        |batch, weight| Ok(batch.matmul(weight)? + 1),
        |batch, _| Ok(batch.slice(s![0])? * 2),
        |batch, _| Ok(batch.slice(s![.., 0])? + batch.slice(s![.., 1])?),
        |batch, _| Ok(batch.slice(s![..2])?.gt(0)),
    ];
    on_each_device(|device| {
        let weight = counting(&[256, 1], device)?;
        let result =
            |number: usize| results[number % 4](&counting(&[BATCH / 1024, 256], device)?, &weight);
        let mut kept: Vec<_> = (0..40).map(result).collect::<Result<_>>()?;
        for number in 0..40 {
            kept.push(thread::scope(|scope| scope.spawn(|| result(number)).join().unwrap())?);
        }
        assert!(device.stats().peak_bytes_in_use < 8 * BATCH as u64, "{:?}", device.stats());
        assert_eq!(integers(&kept[1])?[..3], [0, 2, 4]);
        Ok(())
    });
}

#[test]
fn a_running_total_does_not_keep_its_terms() -> Result<()> {
    let device = cpu();
    let mut total = counting(&[1 << 14], &device)?;
    for _ in 0..40 {
        total = &total + counting(&[1 << 14], &device)?;
    }
    assert!(device.stats().peak_bytes_in_use <= 6 << 16, "{:?}", device.stats());
    assert_eq!(integers(&total)?[2], 82);
    Ok(())
}

#[test]
fn a_result_whose_input_is_still_held_stays_pending() -> Result<()> {
    let device = cpu();
    let table = counting(&[64, 256], &device)?;
    let row = table.slice(s![1, ..2])? * 2;
    let upload = || (0..20).try_for_each(|_| counting(&[64, 256], &device).map(drop));
    assert_eq!(launches(&device, upload)?, 0);
    drop(table);
    let _next = counting(&[64, 256], &device)?;
    assert_eq!((device.stats().bytes_in_use, integers(&row)?), (256 + (1 << 16), vec![512, 514]));
    Ok(())
}

#[test]
fn a_small_write_stores_no_large_reader() {
    on_each_device(|device| {
        let mut x = counting(&[1000], device)?;
        let apart = x.unsqueeze(0)? - x.unsqueeze(1)?;
        x += apart.sum(1)?;
        let product = x.unsqueeze(1)?.matmul(&x.unsqueeze(0)?)?;
        x.assign(s![0], 0)?;
        assert_eq!(integers(&x)?[..2], [0, 498_501]);
        assert_eq!(integers(&apart.sum(0)?)?[0], -499_500);
        assert!(device.stats().peak_bytes_in_use < 1 << 17, "{:?}", device.stats());
        drop(product);
        Ok(())
    });
}

/// Ten times the size takes about ten times the bytes that kernels move, not a hundred times.
#[track_caller]
fn assert_linear(work: impl Fn(usize, &Device) -> Result<()>) {
    let [small, large] = [30, 300].map(|size| {
        let device = cpu();
        let profiler = device.profile().unwrap();
        work(size, &device).unwrap();
        profiler.finish().unwrap().kernels().iter().map(|kernel| kernel.bytes).sum::<u64>()
    });
    assert!(large < 12 * small, "{small} bytes, and then {large}");
}

#[test]
fn tracked_writes_of_single_rows_are_linear() {
    assert_linear(|rows, device| {
        let step = Tensor::full([64], 1.0, DType::F32, device)?.requires_grad();
        let mut x = Tensor::zeros([rows, 64], DType::F32, device)?;
        x.assign(s![0], &step)?;
        for row in 1..rows {
            let last = x.slice(s![row - 1])?;
            x.assign(s![row], &last * &step)?;
        }
        // Row `i` is the step to the power `i + 1`.
        let gradients = x.sum(..)?.backward()?;
        let wanted = (rows * (rows + 1) / 2) as f32;
        assert_eq!(gradients.get(&step).unwrap().to_vec::<f32>()?, [wanted; 64]);
        Ok(())
    });
}

#[test]
fn so_are_plain_ones_beside_a_view_of_the_last_row() {
    assert_linear(|rows, device| {
        let mut x = counting(&[rows, 64], device)?;
        for row in 1..rows {
            x.assign(s![row], x.slice(s![row - 1])?)?;
        }
        assert!(integers(&x.slice(s![-1])?)?.into_iter().eq(0..64));
        Ok(())
    });
}

#[test]
fn the_gradient_of_many_small_lookups_is_linear() {
    for width in [1, 3] {
        assert_linear(|rows, device| {
            let table = wavy(&[rows, 256], 0.0, device)?.requires_grad();
            let look_up = |row: usize| {
                let index: Vec<_> = (row..row + width).map(|at| (at % rows) as i32).collect();
                Tensor::new(&index[..], device)?.embedding(&table)
            };
            let found = (0..rows).map(look_up).collect::<Result<Vec<_>>>()?;
            let gradients = Tensor::cat(&found, 0)?.sum(..)?.backward()?;
            let gradient = gradients.get(&table).unwrap().to_vec::<f32>()?;
            assert!(gradient.iter().all(|&count| count == width as f32));
            Ok(())
        });
    }
}
