//! A physical device's context, and the programs that have been built for it.

use std::collections::HashMap;
use std::ptr;
use std::sync::{Arc, Mutex};

use opencl3::device::{self as cl, Device};
use opencl3::memory;
use opencl3::types::cl_mem_flags;
use twinsor_core::device::{Counters, DeviceInfo, DeviceKind};
use twinsor_core::memo::BUILT_IN_KERNELS;
use twinsor_core::{Error, Memo, Result, ensure, gate, lock};
use twinsor_kernels::{Dialect, Kernel, Launch, Subgroups, Traits, VendorPath};

use crate::custom::UserPrograms;
use crate::handle::{Handle, Status};
use crate::program::Program;

/// Finds out whether a vendor's path is right on the device of a context, as it is planned for these traits.
pub type Trial = fn(&Context, &Traits, VendorPath) -> bool;

pub struct Context {
    pub device: Device,
    pub info: DeviceInfo,
    programs: Memo<Kernel, Program, BUILT_IN_KERNELS>,
    /// Kernels of vendors' paths that did not build, and are not tried again.
    unbuildable: Memo<Kernel, (), BUILT_IN_KERNELS>,
    pub custom: UserPrograms,
    verdicts: Mutex<HashMap<(VendorPath, Option<Subgroups>), bool>>,
    pub handle: Handle,
}

impl Context {
    pub fn new(device: Device, info: DeviceInfo) -> Result<Self> {
        let _loading = gate::loading()?;
        let raw = cl3::context::create_context(&[device.id()], ptr::null(), None, ptr::null_mut())
            .or_failed_to(format_args!("open {}", info.name))?;
        // SAFETY: the context has just been created.
        let handle = unsafe { Handle::new(raw, cl3::context::release_context) };
        Ok(Self::on(handle, device, info))
    }

    /// For one `device` of a context that exists.
    pub fn on(handle: Handle, device: Device, info: DeviceInfo) -> Self {
        let (programs, unbuildable, custom, verdicts) = Default::default();
        Self { device, info, programs, unbuildable, custom, verdicts, handle }
    }

    /// A queue that is in order.
    pub fn create_queue(&self, properties: u64) -> Result<Handle> {
        use opencl3::command_queue as queue;
        // SAFETY: the device is the context's, and the new queue's one reference goes to the handle.
        #[allow(deprecated, reason = "its successor is missing from OpenCL 1.2")]
        unsafe {
            let raw = queue::create_command_queue(self.handle.raw(), self.device.id(), properties);
            Ok(Handle::new(raw.or_failed_to("create a queue")?, queue::release_command_queue))
        }
    }

    /// A buffer with any contents.
    pub fn create_buffer(&self, bytes: usize, flags: cl_mem_flags) -> Result<Handle> {
        // SAFETY: no host pointer is passed, and the new buffer's one reference goes to the handle.
        unsafe {
            let raw = memory::create_buffer(self.handle.raw(), flags, bytes, ptr::null_mut());
            Ok(Handle::new(raw.or_failed_to("allocate a buffer")?, memory::release_mem_object))
        }
    }

    /// The program of `kernel`, which is built unless it is held.
    pub fn program(&self, kernel: &Kernel, counters: &Counters) -> Result<Arc<Program>> {
        self.programs.get(kernel, || self.build(kernel, counters))
    }

    /// The programs of `launches`, which take `path`. There are none if the path fails its `trial`, or
    /// if one of them does not build or fit: the trial covers only one variant.
    pub fn vendor_programs(
        &self,
        path: VendorPath,
        trial: Trial,
        traits: &Traits,
        launches: &[Launch],
        counters: &Counters,
    ) -> Result<Option<Vec<Arc<Program>>>> {
        if !self.passes(path, trial, traits) {
            return Ok(None);
        }
        let usable = |launch: &Launch| {
            let program = self.optional_program(&launch.kernel, counters)?;
            Ok(program.filter(|program| program.fits(launch)))
        };
        launches.iter().map(usable).collect()
    }

    /// Whether `path` passes its `trial`, which runs once.
    pub fn passes(&self, path: VendorPath, trial: Trial, traits: &Traits) -> bool {
        *lock(&self.verdicts)
            .entry((path, traits.subgroups))
            .or_insert_with(|| trial(self, traits, path))
    }

    fn optional_program(
        &self,
        kernel: &Kernel,
        counters: &Counters,
    ) -> Result<Option<Arc<Program>>> {
        let held = self.programs.peek(kernel);
        if held.is_some() || self.unbuildable.peek(kernel).is_some() {
            return Ok(held);
        }
        self.program(kernel, counters).map(Some).or_else(|error| {
            tracing::warn!(kernel = kernel.name(), %error, "a vendor's kernel did not build");
            match error {
                // That may pass.
                Error::OutOfMemory(_) => Ok(None),
                _ => self.unbuildable.get(kernel, || Ok(())).map(|_| None),
            }
        })
    }

    fn build(&self, kernel: &Kernel, counters: &Counters) -> Result<Program> {
        let mut options = String::from("-w");
        if self.has_float_feature(cl::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) {
            options += " -cl-fp32-correctly-rounded-divide-sqrt";
        }
        // A GPU's kernels run on a CPU only to be tested, and there optimising them takes ten times
        // as long as the rest of the build.
        if self.info.kind == DeviceKind::Cpu && !kernel.is_cpu_shaped() {
            options += " -cl-opt-disable";
        }
        if kernel.needs_opencl_3() {
            options += " -cl-std=CL3.0";
        }
        let program = Program::build(self, kernel, &options, counters)?;
        if let Some(Subgroups { dialect: Dialect::Khronos, width }) = kernel.subgroups() {
            let own = program.subgroup_width(self, kernel.group())?;
            ensure!(
                own.is_power_of_two() && own >= width,
                Unsupported,
                "`{}` needs sub-groups of {width} work-items, and gets {own}",
                kernel.name()
            );
        }
        Ok(program)
    }
}
