//! Drivers that are too old, cannot build, have small limits or are NVIDIA's, as the shim poses as them.

use opencl3::device::{
    CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV, CL_DEVICE_EXTENSIONS, CL_DEVICE_OPENCL_C_VERSION,
    CL_DEVICE_TYPE, CL_DEVICE_TYPE_GPU, CL_DEVICE_VERSION,
};
use opencl3::error_codes::{
    CL_BUILD_PROGRAM_FAILURE, CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_RESOURCES,
};
use opencl3::kernel::CL_KERNEL_WORK_GROUP_SIZE;
use twinsor::{DType, Device, Error, Result, Tensor, interop};

use crate::shim::{ALWAYS, answer, calls, edit, edited_context, heal, plant, with_shim_on_pocl};
use crate::{assert_works, counting, refused};

const CL_PLATFORM_NAME: u32 = 0x0902;

fn is_not_offered(query: u32, version: &[u8]) -> Result<()> {
    with_shim_on_pocl(&[], |_| {
        answer(query, version);
        assert!(Device::available().iter().all(|info| info.backend != "opencl"));
        refused(Device::open("opencl"), "a device needs OpenCL 1.2");
        assert_works(&counting(8, &Device::best()?)?)
    })
}

#[test]
fn a_device_below_opencl_1_2_is_not_offered() -> Result<()> {
    is_not_offered(CL_DEVICE_VERSION, b"OpenCL 1.1 Mesa 22.3.6\0")
}

#[test]
fn a_compiler_below_opencl_c_1_2_is_not_offered() -> Result<()> {
    is_not_offered(CL_DEVICE_OPENCL_C_VERSION, b"OpenCL C 1.1 \0")
}

#[test]
fn a_device_that_cannot_build_is_passed_over_for_the_next() -> Result<()> {
    with_shim_on_pocl(&[("POCL_DEVICES", "pthread pthread")], |_| {
        answer(CL_DEVICE_TYPE, &CL_DEVICE_TYPE_GPU.to_ne_bytes());
        plant(c"clBuildProgram", CL_BUILD_PROGRAM_FAILURE, 0, 1);
        let best = Device::best()?;
        let [(broken, error)] = &Device::passed_over()[..] else { panic!("it took {best}") };
        assert!(error.to_string().contains("did not build"), "{error}");
        assert!(best.info().spec != broken.spec && best != Device::cpu());
        assert_ne!(Device::open("opencl")?.info().spec, broken.spec);
        assert_eq!(best.stats(), Default::default());
        assert_works(&counting(8, &best)?)
    })
}

#[test]
fn a_compiler_that_is_always_out_of_resources_is_passed_over() -> Result<()> {
    with_shim_on_pocl(&[], |_| {
        plant(c"clBuildProgram", CL_OUT_OF_RESOURCES, 0, ALWAYS);
        let best = Device::best()?;
        assert_ne!(best.info().backend, "opencl");
        assert_works(&counting(8, &best)?)
    })
}

#[test]
fn a_device_that_is_full_is_not_passed_over() -> Result<()> {
    with_shim_on_pocl(&[], |_| {
        answer(CL_DEVICE_TYPE, &CL_DEVICE_TYPE_GPU.to_ne_bytes());
        plant(c"clCreateBuffer", CL_MEM_OBJECT_ALLOCATION_FAILURE, 0, ALWAYS);
        assert!(matches!(Device::best(), Err(Error::OutOfMemory(_))));
        heal(c"clCreateBuffer");
        assert_eq!(Device::best()?.info().backend, "opencl");
        Ok(())
    })
}

/// Runs `test` on what seems to be a card with tensor cores.
fn on_nvidia(test: impl FnOnce(&Device) -> Result<()>) -> Result<()> {
    // Optimising a GPU's kernels for a CPU takes long.
    with_shim_on_pocl(&[("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable")], |spec| {
        answer(CL_PLATFORM_NAME, b"NVIDIA CUDA\0");
        answer(CL_DEVICE_TYPE, &CL_DEVICE_TYPE_GPU.to_ne_bytes());
        answer(CL_DEVICE_EXTENSIONS, b"cl_nv_device_attribute_query\0");
        answer(CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV, &8u32.to_ne_bytes());
        test(&Device::builder(spec).build()?)
    })
}

/// Multiplies matrices that are large enough for tensor cores.
fn assert_multiplies(dtype: DType, device: &Device) -> Result<()> {
    let x = Tensor::from_slice(&[0.5f32; 256 * 256], [256, 256], device)?.to_dtype(dtype);
    x.realize()?;
    let product = x.matmul(&x)?;
    product.realize()?;
    let values = product.to_device(&Device::cpu())?.to_dtype(DType::F32).to_vec::<f32>()?;
    assert!(values.iter().all(|&value| value == 64.0));
    Ok(())
}

#[test]
fn a_vendors_path_is_tried_in_a_context_of_its_own() -> Result<()> {
    on_nvidia(|device| {
        edit(c"#define TENSOR_CORES 16", c"#error  no tensor cores");
        assert_multiplies(DType::F16, device)?;
        let tried_in = edited_context();
        assert!(!tried_in.is_null() && tried_in != interop::opencl::handles(device)?.context);
        assert_eq!([c"clCreateContext", c"clReleaseContext"].map(calls), [2, 1]);
        Ok(())
    })
}

#[test]
fn a_variant_that_does_not_build_falls_back_to_the_portable_kernel() -> Result<()> {
    on_nvidia(|device| {
        // Without NVIDIA's instructions, the path builds and passes its trial.
        edit(c"#define TENSOR_CORES 16", c"#define TENSOR_CORES  0");
        assert_multiplies(DType::F16, device)?;

        edit(c"#define TENSOR_CORES 16", c"#error  no tensor cores");
        assert_multiplies(DType::BF16, device)?;
        assert_eq!(edited_context(), interop::opencl::handles(device)?.context);
        let builds = calls(c"clBuildProgram");
        assert_multiplies(DType::BF16, device)?;
        assert_eq!(calls(c"clBuildProgram"), builds);
        Ok(())
    })
}

/// `kernels/tests/plans.rs` holds every plan to such limits, the vendors' too.
#[test]
fn planning_again_for_a_kernels_own_group_limit_ends() -> Result<()> {
    on_nvidia(|device| {
        answer(CL_KERNEL_WORK_GROUP_SIZE, &40usize.to_ne_bytes());
        assert_works(&counting(1000, device)?)?;
        assert_multiplies(DType::F32, device)
    })
}
