//! All-reduce, broadcast and all-gather give what one process computes from all ranks' tensors.

use twinsor::{DType, Device, Tensor, s};
use twinsor_distributed::{ReduceOp, World};

use crate::job::{Job, Result, assert_says};

/// A rank's numbers as `dtype`, `[3, 50]` and transposed. Narrow integers overflow, and 32-bit ones use their top bit.
fn sample(rank: usize, dtype: DType) -> Result<Tensor> {
    let number = |at: usize| (at * (37 + rank * 14) + rank * 101) % 251;
    let whole = Tensor::from_slice(
        &Vec::from_iter((0..150).map(|at| number(at) as i64 - 125)),
        [50, 3],
        &Device::cpu(),
    )?;
    let numbers = match dtype {
        DType::Bool => whole.gt(0),
        _ if dtype.is_float() => whole.to_dtype(DType::F64) / 4.0,
        _ => whole * ((1i64 << (dtype.bits() - 8)) + 1),
    };
    Ok(numbers.to_dtype(dtype).t()?)
}

/// What `op` makes of all ranks' samples, computed exactly and then narrowed.
fn combined(world: &World, dtype: DType, op: ReduceOp) -> Result<Tensor> {
    let wide = if dtype.is_float() { DType::F64 } else { DType::I64 };
    let mut all = sample(0, dtype)?.to_dtype(wide);
    for rank in 1..world.size() {
        let next = sample(rank, dtype)?.to_dtype(wide);
        all = match op {
            ReduceOp::Product => all * next,
            ReduceOp::Min => all.minimum(next),
            ReduceOp::Max => all.maximum(next),
            _ => all + next,
        };
    }
    Ok(if op == ReduceOp::Mean { all / world.size() as f64 } else { all }.to_dtype(dtype))
}

#[track_caller]
fn assert_is(result: &Tensor, expected: &Tensor, what: &str) -> Result {
    let result = result.to_device(expected.device())?;
    assert_eq!((result.dtype(), result.shape()), (expected.dtype(), expected.shape()), "{what}");
    assert!(result.equal(expected)?, "{what} of {}:\n{result}\nis not\n{expected}", result.dtype());
    Ok(())
}

#[test]
fn every_dtype_is_reduced_broadcast_and_gathered() {
    let job = Job::new(|world, task| {
        use ReduceOp::*;
        let ops: &[_] =
            if task.case == "every op" { &[Sum, Mean, Product, Min, Max] } else { &[Sum] };
        let (device, last) = (world.device(), world.size() - 1);
        for &dtype in DType::ALL.iter().filter(|&&dtype| device.supports(dtype)) {
            let own = sample(world.rank(), dtype)?.t()?.to_device(device)?.t()?;
            for &op in ops.iter().filter(|&&op| op != Mean || dtype.is_float()) {
                let result = world.all_reduce(&own, op)?;
                assert_eq!(result.device(), device);
                assert_is(&result, &combined(world, dtype, op)?, &format!("{op:?}"))?;
            }
            assert_is(&world.broadcast(&own, last)?, &sample(last, dtype)?, "broadcast")?;
            // Rank r has r rows.
            let all = (0..=last).map(|rank| Ok(sample(rank, dtype)?.narrow(0, 0, rank)?));
            let expected = Tensor::cat(&all.collect::<Result<Vec<_>>>()?, 0)?;
            assert_is(
                &world.all_gather(&own.narrow(0, 0, world.rank())?)?,
                &expected,
                "all_gather",
            )?;
        }
        Ok(())
    });
    job.passes(0, "cpu", "every op");
    job.passes(3, "cpu", "every op");
    job.passes(2, "opencl", "sums");
    job.passes(2, "wgpu", "sums");
}

#[test]
fn numbers_empty_tensors_and_nans_pass() {
    let job = Job::new(|world, _| {
        let (device, rank) = (world.device(), world.rank());
        assert_eq!(world.all_gather(&Tensor::new(rank as i32, device)?)?.to_vec::<i32>()?, [0, 1]);
        let empty = Tensor::zeros([2, 0], DType::F32, device)?;
        assert_eq!(world.all_reduce(&empty, ReduceOp::Max)?.shape(), [2, 0]);
        assert_eq!(world.broadcast(&empty, 1)?.shape(), [2, 0]);
        assert_eq!(world.all_gather(&empty)?.shape(), [4, 0]);
        let own = Tensor::new([[f32::NAN, 1.0, 2.0], [1.0, f32::NAN, 3.0]][rank], device)?;
        for (op, last) in [(ReduceOp::Min, 2.0), (ReduceOp::Max, 3.0)] {
            let result = world.all_reduce(&own, op)?.to_vec::<f32>()?;
            assert!(result[0].is_nan() && result[1].is_nan() && result[2] == last, "{result:?}");
        }
        Ok(())
    });
    job.passes(2, "cpu", "");
}

#[test]
fn tensors_of_more_than_two_to_the_31_bytes_pass() {
    const LEN: usize = (1 << 28) + 5;
    /// Checks the elements around the first chunk's end, around byte 2³¹, and at the end.
    fn check(result: &Tensor, slope: i64) -> Result {
        for start in [0, (1 << 21) - 2, (1 << 28) - 2, LEN - 4] {
            let expected = Vec::from_iter((start..start + 4).map(|at| slope * at as i64));
            assert_eq!(result.narrow(0, start, 4)?.to_vec::<i64>()?, expected);
        }
        Ok(())
    }
    let job = Job::new(|world, _| {
        // PoCL is several times quicker than the built-in CPU, but its largest buffer depends on the host's memory.
        let fits = world.device().info().largest_buffer > 9 * LEN as u64;
        let device = if fits { world.device().clone() } else { Device::cpu() };
        let own =
            Tensor::arange(0, LEN as i64, 1, DType::I64, &device)? * (world.rank() as i64 + 1);
        check(&world.all_reduce(&own, ReduceOp::Sum)?, 3)?;
        check(&world.broadcast(&own, 1)?, 2)?;
        let gathered = world.all_gather(&own.narrow(0, 0, [LEN, 3][world.rank()])?)?;
        assert_eq!(gathered.slice(s![LEN..])?.to_vec::<i64>()?, [0, 2, 4]);
        check(&gathered, 1)
    });
    job.passes(2, "opencl", "");
}

#[test]
fn a_refused_call_fails_on_all_ranks_and_the_next_one_works() {
    let job = Job::new(|world, _| {
        let (device, rank) = (world.device(), world.rank());
        let ones = |len: usize, dtype| Tensor::ones([2, len], dtype, device);
        let (x, sum) = (ones(3, DType::F32)?, ReduceOp::Sum);
        assert_says(
            world.all_reduce(&ones(3 + rank, DType::F32)?, sum),
            "f32 [2, 3] on rank 0, but f32 [2, 4] on rank 1",
        );
        assert_says(
            world.all_gather(&ones(3, [DType::F32, DType::I32][rank])?),
            "rows of i32 [3] on rank 1",
        );
        assert_says(
            world.all_reduce(&x, [sum, ReduceOp::Max][rank]),
            "the op is `Sum` on rank 0, but `Max`",
        );
        assert_says(world.all_reduce(&ones(3, DType::I32)?, ReduceOp::Mean), "a mean needs floats");
        assert_says(world.broadcast(&x, rank), "the root is 0 on rank 0, but 1 on rank 1");
        assert_says(world.broadcast(&x, 2 * rank), "there is no rank 2 among 2");
        assert_says(world.all_gather(&x.requires_grad()), "`detach` it");
        let call = if rank == 0 { world.barrier() } else { world.all_gather(&x).map(drop) };
        assert_says(call.clone(), "the call is `barrier` on rank 0, but `all_gather` on rank 1");
        assert_says(call, file!());

        let failed = &x + ones(3 + rank, DType::F32)?;
        assert_says(world.all_reduce(&failed, sum), "do not broadcast");
        let looked_up = x.index_select(0, &Tensor::new([5 * rank as i32], device)?)?;
        assert_says(
            world.all_reduce(&looked_up, sum),
            ["rank 1 failed: index_select", "index_select"][rank],
        );
        assert_says(World::init(), "only once");
        assert_eq!(world.all_reduce(&x, sum)?.to_vec::<f32>()?, [2.0; 6]);
        Ok(())
    });
    job.passes(2, "cpu", "");
}

#[test]
fn ranks_take_the_listed_devices_in_turn() {
    let job = Job::new(|world, _| {
        assert_eq!(world.local_rank(), world.rank());
        assert_eq!(world.device().info().backend, ["opencl", "cpu", "opencl"][world.rank()]);
        Ok(())
    });
    job.passes(3, "opencl, cpu", "");
    let printed = job.fails(2, "cpu,abacus", "");
    assert!(printed.contains("unknown device `abacus`"), "{printed}");
}
