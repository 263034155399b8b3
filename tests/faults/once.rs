//! Whatever fails around a launch, an update in place happens once if it returns `Ok`, and otherwise
//! not at all.

use std::ffi::CStr;

use opencl3::error_codes::{
    CL_INVALID_VALUE, CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_RESOURCES,
};
use opencl3::event::CL_EVENT_COMMAND_EXECUTION_STATUS;
use twinsor::{DType, Kernel, Result, Tensor, args};
use twinsor_backend_cl::OpenCl;
use twinsor_core::device::Options;
use twinsor_core::expr::Binary::Add;
use twinsor_core::{RawDevice, RawTensor};

use crate::shim::{ALWAYS, answer, calls, heal, plant, with_shim};
use crate::{counting, number, refused};

const LAUNCH: &CStr = c"clEnqueueNDRangeKernel";
const NO_MEMORY: [i32; 2] = [CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_RESOURCES];
/// The calls that follow a launch, now and then.
const PACING: [&CStr; 3] = [c"clEnqueueMarkerWithWaitList", c"clFlush", c"clWaitForEvents"];
/// Enough launches for each of those to be made.
const LAUNCHES: i32 = 1000;

type Increment = fn(&mut Tensor) -> Result<()>;

fn built_in(x: &mut Tensor) -> Result<()> {
    x.try_add_assign(1)
}

#[expect(unsafe_code, reason = "a user's kernel")]
fn users(x: &mut Tensor) -> Result<()> {
    let source = "kernel void increment(global int *x) { x[get_global_id(0)] += 1; }";
    // SAFETY: there is a work-item for each element.
    unsafe { Kernel::new("increment").opencl(source).launch(x.numel(), args![x]) }
}

const INCREMENTS: [Increment; 2] = [built_in, users];

#[test]
fn memory_that_runs_out_after_a_launch_repeats_nothing() -> Result<()> {
    with_shim(|target| {
        let device = target.builder().poison(false).build()?;
        for increment in INCREMENTS {
            // A kernel's first launch is waited for.
            let mut x = counting(1, &device)?;
            plant(c"clEnqueueReadBuffer", NO_MEMORY[0], 0, 1);
            increment(&mut x)?;
            assert_eq!(x.to_vec::<i32>()?, [1]);

            for (function, code) in PACING.iter().flat_map(|it| NO_MEMORY.map(|code| (it, code))) {
                let (mut x, before) = (counting(1, &device)?, calls(function));
                plant(function, code, 0, 1);
                (0..LAUNCHES).try_for_each(|_| increment(&mut x))?;
                device.synchronize()?;
                assert!(calls(function) > before);
                assert_eq!(x.to_vec::<i32>()?, [LAUNCHES], "{function:?} gave {code}");
            }
        }
        Ok(())
    })
}

/// With the kernels for GPUs, it is the submission thread that meets the error.
#[test]
fn an_error_after_a_launch_is_reported_once_by_a_call_that_does_nothing() -> Result<()> {
    with_shim(|target| {
        let device = target.builder().poison(false).build()?;
        for (increment, function) in INCREMENTS.iter().flat_map(|it| PACING.map(|call| (it, call)))
        {
            let mut x = counting(1, &device)?;
            device.synchronize()?;
            plant(function, CL_INVALID_VALUE, 0, 1);
            let mut errors: Vec<_> =
                (0..LAUNCHES).filter_map(|_| increment(&mut x).err()).collect();
            let done = LAUNCHES - errors.len() as i32;
            errors.extend(device.synchronize().err());
            let [error] = &errors[..] else { panic!("{function:?} gave {errors:?}") };
            assert!(error.to_string().contains("CL_INVALID_VALUE"), "{error}");
            assert_eq!(x.to_vec::<i32>()?, [done], "{function:?}");
        }
        Ok(())
    })
}

#[test]
fn a_wait_that_ends_in_a_failed_command_is_no_lack_of_memory() -> Result<()> {
    with_shim(|target| {
        let mut x = counting(1, &target.builder().poison(false).build()?)?;
        answer(CL_EVENT_COMMAND_EXECUTION_STATUS, &CL_OUT_OF_RESOURCES.to_ne_bytes());
        plant(c"clWaitForEvents", CL_OUT_OF_RESOURCES, 0, 1);
        let outcome = (0..LAUNCHES).try_for_each(|_| built_in(&mut x));
        refused(outcome.and(x.device().synchronize()), "queued work was lost");
        refused(x.to_vec::<i32>(), "queued work was lost");
        Ok(())
    })
}

#[test]
fn a_timed_launch_is_not_repeated() -> Result<()> {
    with_shim(|target| {
        let device = target.builder().poison(false).build()?;
        let (mut x, profiler) = (counting(1, &device)?, device.profile()?);
        let faults = [(c"clFlush", 0), (c"clFlush", 1), (c"clEnqueueBarrierWithWaitList", 0)];
        for (function, spared) in faults {
            plant(function, NO_MEMORY[0], spared, 1);
            built_in(&mut x)?;
        }
        assert_eq!(profiler.finish()?.kernels()[0].calls, 3);
        assert_eq!(x.to_vec::<i32>()?, [3]);
        Ok(())
    })
}

#[test]
fn a_launch_in_pieces_is_never_left_half_done() -> Result<()> {
    with_shim(|target| {
        let options = Options { kernels: target.kernels, ..Options::default() };
        let device = RawDevice::new(OpenCl.open_weak(number(target), &options, 500_000)?, options);
        let mut x = RawTensor::from_bytes(&[0; 4 << 15], &[1 << 15], DType::I32, &device)?;
        let increment = |x: &mut RawTensor| x.update(&|all| Ok(all.clone()), &|x| x.with(Add, 1));
        let before = calls(LAUNCH);
        increment(&mut x)?;
        assert!(calls(LAUNCH) > before + 3);

        let mut expected = 1;
        let all = [LAUNCH, c"clSetKernelArg"].into_iter().chain(PACING);
        for (function, code) in all.flat_map(|it| [(it, NO_MEMORY[0]), (it, CL_INVALID_VALUE)]) {
            for (spared, failing) in (0..4).flat_map(|spared| [(spared, 1), (spared, ALWAYS)]) {
                plant(function, code, spared, failing);
                expected += i32::from(increment(&mut x).is_ok());
                if failing == ALWAYS && function == LAUNCH && spared > 0 {
                    refused(x.to_vec::<i32>(), "could not launch `map`");
                }
                heal(function);
                // This reports an error that has been deferred.
                let _ = device.synchronize();
                let is_whole = x.to_vec::<i32>()?.iter().all(|&value| value == expected);
                assert!(is_whole, "{failing} of {function:?} gave {code} after {spared}");
            }
        }
        Ok(())
    })
}
