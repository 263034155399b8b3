//! Building a kernel, from the disk cache or from source.

use std::ffi::CString;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use cl3::info_type::InfoType;
use opencl3::error_codes::{CL_BUILD_PROGRAM_FAILURE, CL_INVALID_BUILD_OPTIONS};
use opencl3::types::cl_int;
use opencl3::{kernel, program};
use twinsor_core::device::Counters;
use twinsor_core::{Result, bail, ensure, error, gate, lock};
use twinsor_kernels::{Kernel, Launch};

use crate::cache;
use crate::context::Context;
use crate::handle::{Handle, Status};

/// Stands before an instruction that the driver would refuse for its default target.
const SM90A_MARKER: &str = "//sm_90a ";

/// A kernel that is ready to launch.
pub struct Program {
    /// Locked from its first argument to its enqueue. It keeps its program alive.
    pub kernel: Mutex<Handle>,
    /// The largest work-group that the driver will run it with.
    pub max_group: usize,
    /// Whether it has been launched yet.
    pub launched: AtomicBool,
}

impl Program {
    pub fn build(
        context: &Context,
        kernel: &Kernel,
        options: &str,
        counters: &Counters,
    ) -> Result<Self> {
        let (_loading, started) = (gate::loading()?, Instant::now());
        let (info, name, source) = (&context.info, kernel.name(), &kernel.source()[..]);
        let entry = cache::Entry::new(&[&info.platform, &info.name, &info.driver, options, source]);

        // Whatever goes wrong with a cached binary, the source is still there.
        let cached = entry.load().and_then(|binary| {
            let program = from_binary(context, &binary, options).ok()?;
            Self::with_kernel(context, &program, name).ok()
        });
        let from_cache = cached.is_some();
        let built = match cached {
            Some(built) => built,
            None => {
                let program = from_source(context, source, options)
                    .inspect_err(|_| tracing::debug!(kernel = name, source, "build failed"))?;
                let program = amended(context, program, source, kernel, options)?;
                let built = Self::with_kernel(context, &program, name)?;
                entry.store(|| binary(&program));
                built
            }
        };
        counters.compiled(from_cache);
        tracing::debug!(kernel = name, from_cache, elapsed = ?started.elapsed(), source, "compiled");
        Ok(built)
    }

    pub fn with_kernel(context: &Context, program: &Handle, name: &str) -> Result<Self> {
        let raw = kernel::create_kernel(program.raw(), &c_string(name)?)
            .or_failed_to(format_args!("find the kernel `{name}`"))?;
        // SAFETY: the kernel has just been created.
        let kernel = unsafe { Handle::new(raw, kernel::release_kernel) };
        let limit = kernel::CL_KERNEL_WORK_GROUP_SIZE;
        let max_group = kernel::get_kernel_work_group_info(raw, context.device.id(), limit)
            .or_failed_to("tell a kernel's limits")?
            .to_size();
        Ok(Self { kernel: Mutex::new(kernel), max_group, launched: AtomicBool::new(false) })
    }

    /// The work-items of its sub-groups, in a work-group of so many.
    pub fn subgroup_width(&self, context: &Context, group: usize) -> Result<usize> {
        let (kernel, asked) =
            (lock(&self.kernel).raw(), kernel::CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE);
        let (bytes, group) = (size_of_val(&group), (&raw const group).cast());
        let width =
            kernel::get_kernel_sub_group_info(kernel, context.device.id(), asked, bytes, group);
        Ok(width.or_failed_to("tell a kernel's sub-groups")?.to_size())
    }

    /// Whether it runs with the groups of `launch`. Only a built kernel tells its own limit, which can
    /// be below the device's.
    pub fn fits(&self, launch: &Launch) -> bool {
        launch.kernel.group() <= self.max_group.max(1)
    }
}

/// Sets an argument of a kernel that is locked to a copy of `bytes`.
pub fn set_value(kernel: &Handle, position: u32, bytes: &[u8]) -> Result<(), cl_int> {
    // SAFETY: the pointer is to so many bytes, which are copied.
    unsafe { kernel::set_kernel_arg(kernel.raw(), position, bytes.len(), bytes.as_ptr().cast()) }
}

/// Sets an argument of a kernel that is locked to `buffer`.
pub fn set_buffer(kernel: &Handle, position: u32, buffer: &Handle) -> Result<(), cl_int> {
    let memory = buffer.raw();
    // SAFETY: the pointer is to one `cl_mem`, which is copied.
    unsafe {
        kernel::set_kernel_arg(
            kernel.raw(),
            position,
            size_of_val(&memory),
            (&raw const memory).cast(),
        )
    }
}

/// Sets an argument of a kernel that is locked to so many bytes of local memory.
pub fn set_local(kernel: &Handle, position: u32, bytes: usize) -> Result<(), cl_int> {
    // SAFETY: a null pointer is not read.
    unsafe { kernel::set_kernel_arg(kernel.raw(), position, bytes, ptr::null()) }
}

pub fn from_source(context: &Context, source: &str, options: &str) -> Result<Handle> {
    let raw = program::create_program_with_source(context.handle.raw(), &[source]);
    // SAFETY: the program has just been created.
    let program =
        unsafe { Handle::new(raw.or_failed_to("read a program")?, program::release_program) };
    compile(context, program, options)
}

/// The program, built again if it is NVIDIA's and its PTX needs a change. See `lib/nvidia/wgmma.cl` and
/// [`Kernel::registers`].
fn amended(
    context: &Context,
    program: Handle,
    source: &str,
    kernel: &Kernel,
    options: &str,
) -> Result<Handle> {
    let (registers, is_sm90a) = (kernel.registers(), source.contains(SM90A_MARKER));
    if registers.is_none() && !is_sm90a {
        return Ok(program);
    }
    // NVIDIA's binaries are PTX text.
    let mut ptx = String::from_utf8_lossy(&binary(&program).unwrap_or_default()).into_owned();
    let body = ptx
        .find(&format!(".entry {}(", kernel.name()))
        .and_then(|entry| Some(entry + ptx[entry..].find('{')?));
    let Some(body) = body else { return Ok(program) };
    if let Some(registers) = registers {
        ptx.insert_str(body, &format!(".maxnreg {registers}\n"));
    }
    if is_sm90a {
        ptx = ptx.replace(SM90A_MARKER, "").replacen(".target sm_90", ".target sm_90a", 1);
    }
    from_binary(context, ptx.as_bytes(), options)
}

fn from_binary(context: &Context, binary: &[u8], options: &str) -> Result<Handle> {
    // SAFETY: the device is the context's, and the binary is whole and came from this driver.
    let program = unsafe {
        let raw = program::create_program_with_binary(
            context.handle.raw(),
            &[context.device.id()],
            &[binary],
        );
        Handle::new(raw.or_failed_to("load a program")?, program::release_program)
    };
    compile(context, program, options)
}

fn compile(context: &Context, program: Handle, options: &str) -> Result<Handle> {
    let device = context.device.id();
    let status = program::build_program(
        program.raw(),
        &[device],
        &c_string(options)?,
        None,
        ptr::null_mut(),
    );
    if status == Err(CL_BUILD_PROGRAM_FAILURE) {
        let log =
            program::get_program_build_info(program.raw(), device, program::CL_PROGRAM_BUILD_LOG);
        let log = log.map(String::from).unwrap_or_default();
        let (device, log) = (&context.info.name, log.trim());
        bail!(Driver, "a kernel did not build for {device}, with the options `{options}`:\n{log}");
    }
    ensure!(
        status != Err(CL_INVALID_BUILD_OPTIONS),
        Argument,
        "the compiler refuses the options `{options}`"
    );
    status.or_failed_to("build a program").map(|()| program)
}

/// What the driver would take instead of the source.
fn binary(program: &Handle) -> Option<Vec<u8>> {
    match program::get_program_info(program.raw(), program::CL_PROGRAM_BINARIES) {
        Ok(InfoType::VecVecUchar(mut binaries)) => {
            binaries.pop().filter(|binary| !binary.is_empty())
        }
        _ => None,
    }
}

fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| error!(Argument, "{text:?} holds a NUL byte"))
}
