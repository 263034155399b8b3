//! Failures of an OpenCL driver, planted in its calls.

use std::ffi::CStr;

use opencl3::error_codes::{
    CL_BUILD_PROGRAM_FAILURE, CL_DEVICE_NOT_FOUND, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
    CL_INVALID_KERNEL_ARGS, CL_INVALID_VALUE, CL_MEM_OBJECT_ALLOCATION_FAILURE,
    CL_OUT_OF_RESOURCES,
};
use twinsor::{Device, Error, KernelFamily, Result};

use crate::shim::{ALWAYS, calls, heal, plant, with_shim};
use crate::{assert_works, counting, refused};

const LAUNCH: &CStr = c"clEnqueueNDRangeKernel";
const NO_MEMORY: i32 = CL_MEM_OBJECT_ALLOCATION_FAILURE;

/// The calls that an op or a transfer makes.
const WORK: [&CStr; 8] = [
    c"clCreateBuffer",
    c"clSetKernelArg",
    LAUNCH,
    c"clEnqueueWriteBuffer",
    c"clEnqueueReadBuffer",
    c"clEnqueueMapBuffer",
    c"clFlush",
    c"clWaitForEvents",
];

#[test]
fn a_failed_build_fails_its_op_and_is_tried_again() -> Result<()> {
    with_shim(|target| {
        let x = counting(8, &target.open())?;
        plant(c"clBuildProgram", CL_BUILD_PROGRAM_FAILURE, 0, ALWAYS);
        let next = &x + 1;
        let error = refused(next.to_vec::<i32>(), "a kernel did not build for");
        assert!(matches!(error, Error::Driver(_)));
        assert_eq!(error.details().location().map(|at| at.file()), Some(file!()));
        heal(c"clBuildProgram");
        assert!(next.to_vec::<i32>()?.into_iter().eq(1..=8));
        assert_works(&x)
    })
}

#[test]
fn a_failed_launch_fails_its_op_and_changes_no_tensor() -> Result<()> {
    with_shim(|target| {
        let mut x = counting(8, &target.open())?;
        plant(LAUNCH, CL_INVALID_KERNEL_ARGS, 0, ALWAYS);
        let cause = "could not launch `map`: CL_INVALID_KERNEL_ARGS";
        assert!(matches!(refused((&x + 1).check(), cause), Error::Driver(_)));
        refused(x.try_add_assign(1), cause);
        heal(LAUNCH);
        assert_works(&x)
    })
}

/// On a GPU, a launch like earlier ones reaches the driver after its call has returned.
#[test]
fn a_launch_that_is_refused_after_its_call_keeps_its_place() -> Result<()> {
    with_shim(|target| {
        let device = target.builder().kernels(KernelFamily::Gpu).poison(false).build()?;
        let mut x = counting(8, &device)?;
        x.try_add_assign(1)?;
        plant(LAUNCH, CL_OUT_OF_RESOURCES, 0, ALWAYS);
        x.try_add_assign(10)?;
        refused(x.to_vec::<i32>(), "could not launch `map`");
        refused(x.try_add_assign(100), "could not launch `map`");
        heal(LAUNCH);
        assert!(x.to_vec::<i32>()?.into_iter().eq(11..19));
        Ok(())
    })
}

#[test]
fn memory_that_runs_out_is_freed_and_asked_for_again() -> Result<()> {
    with_shim(|target| {
        let device = target.builder().poison(false).build()?;
        let x = counting(256, &device)?;
        let step = || (&x + 1).to_vec::<i32>().and(counting(1024, &device)).map(drop);
        let faults = [
            (c"clCreateBuffer", "1024 bytes asked with 1024 held"),
            (LAUNCH, "2048 bytes asked with 2048 held"),
            (c"clEnqueueWriteBuffer", "4096 bytes asked with 6144 held"),
        ];
        let codes = [NO_MEMORY, CL_OUT_OF_RESOURCES];
        for ((function, sizes), code) in faults.iter().flat_map(|it| codes.map(|code| (it, code))) {
            device.release_idle_memory();
            drop(counting(1 << 13, &device)?);
            plant(function, code, 0, 1);
            step()?;
            assert!(device.stats().bytes_idle < 4 << 13, "{function:?} left the pool as it was");

            device.release_idle_memory();
            plant(function, code, 0, ALWAYS);
            assert!(matches!(refused(step(), sizes), Error::OutOfMemory(_)));
            heal(function);
            assert_works(&x)?;
        }
        Ok(())
    })
}

#[test]
fn whichever_call_fails_the_answer_is_right_or_an_error() -> Result<()> {
    with_shim(|target| {
        let device = target.builder().poison(false).build()?;
        let bystander = counting(8, &device)?;
        let program = || {
            device.release_idle_memory();
            let (mut x, index) = (counting(1 << 15, &device)?, counting(3, &device)?);
            x.try_add_assign(1)?;
            let picked = x.index_select(0, &index)?.to_vec::<i32>()?;
            Ok((picked, x.to_vec::<i32>()?))
        };
        let right = (vec![1, 2, 3], Vec::from_iter(1..=1 << 15));
        let mut errors = 0;
        let codes = [NO_MEMORY, CL_OUT_OF_RESOURCES, CL_INVALID_VALUE];
        for (function, code) in WORK.iter().flat_map(|it| codes.map(|code| (it, code))) {
            let before = calls(function);
            assert_eq!(program()?, right);
            for spared in 0..calls(function) - before {
                plant(function, code, spared, 1);
                match program() {
                    Ok(answer) => assert!(answer == right, "call {spared} of {function:?}"),
                    Err(Error::Driver(_) | Error::OutOfMemory(_)) => errors += 1,
                    Err(error) => panic!("call {spared} of {function:?}: {error}"),
                }
                heal(function);
                assert_works(&bystander)?;
            }
        }
        assert!(errors > 10);
        assert_eq!(device.stats().bytes_in_use, 256);
        Ok(())
    })
}

#[test]
fn after_a_command_has_failed_no_result_is_trusted() -> Result<()> {
    with_shim(|target| {
        let (x, elsewhere) = (counting(8, &target.open())?, counting(8, &target.open())?);
        plant(c"clEnqueueReadBuffer", CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, 0, 1);
        for _ in 0..2 {
            refused(x.to_vec::<i32>(), "queued work was lost");
        }
        refused(x.device().synchronize(), "queued work was lost");
        assert_works(&elsewhere)
    })
}

#[test]
fn a_lost_device_fails_all_that_is_asked_of_it_and_can_be_opened_again() -> Result<()> {
    with_shim(|target| {
        let (device, elsewhere) = (target.open(), counting(8, &Device::cpu())?);
        let x = counting(1 << 15, &device)?;
        assert_works(&x)?;
        let releases = [c"clReleaseMemObject", c"clReleaseEvent", c"clReleaseCommandQueue"];
        let all = || WORK.into_iter().chain(releases);
        all().for_each(|function| plant(function, CL_OUT_OF_RESOURCES, 0, ALWAYS));
        for result in [
            (&x + 1).check(),
            x.to_vec::<i32>().map(drop),
            counting(8, &device).map(drop),
            device.flush(),
            device.synchronize(),
            target.builder().build().map(drop),
        ] {
            assert!(matches!(refused(result, "the device was lost"), Error::Driver(_)));
        }
        assert!(x.to_string().contains("CL_OUT_OF_RESOURCES"), "{x}");
        drop((x, device));
        assert_works(&elsewhere)?;

        // The driver has reset the device, and only the old context stays dead.
        all().for_each(heal);
        plant(c"clCreateCommandQueue", CL_OUT_OF_RESOURCES, 0, 1);
        let contexts = calls(c"clCreateContext");
        assert_works(&counting(8, &target.open())?)?;
        assert_eq!(calls(c"clCreateContext"), contexts + 1);
        Ok(())
    })
}

#[test]
fn a_platform_without_devices_is_listed_and_passed_over() -> Result<()> {
    with_shim(|_| {
        plant(c"clGetDeviceIDs", CL_DEVICE_NOT_FOUND, 0, ALWAYS);
        let mut platforms = Device::platforms();
        platforms.retain(|platform| platform.backend == "opencl");
        assert!(!platforms.is_empty() && platforms.iter().all(|it| it.devices.is_empty()));
        refused(Device::open("opencl"), "no OpenCL platform has a usable device");
        assert_works(&counting(8, &Device::best()?)?)
    })
}
