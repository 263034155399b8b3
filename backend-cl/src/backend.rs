//! The op traits: each op is planned, its kernels are built if they are new, and it is enqueued.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use opencl3::kernel::set_kernel_arg;
use opencl3::memory::CL_MEM_READ_WRITE;
use twinsor_core::backend::{
    Backend, Buffer, Call, Elementwise, Indexing, Layers, Memory, Outcome, Products, Reductions,
};
use twinsor_core::device::{DeviceInfo, DeviceKind, KernelFamily, Options, Storage};
use twinsor_core::op::{
    Attention, Conv, Gather, Map, Matmul, Normalize, Reduce, Scan, Scatter, Softmax, Sort,
};
use twinsor_core::{Result, bail, lock};
use twinsor_kernels::{Argument, FIRST_SCRATCH, Launch, Plan, Traits, VendorPath, VendorPaths};

use crate::context::Context;
use crate::handle::{Handle, Status};
use crate::program::Program;
use crate::queue::{self, Queue};
use crate::staging::Staging;

/// Reads below this size gain nothing from pinned memory.
const STAGED_READS_FROM: usize = 1 << 16;

/// One queue on an OpenCL device.
pub struct ClBackend {
    /// Where the device does not share the host's memory, or is to be tested as if it did not.
    staging: Option<Staging>,
    queue: Arc<Queue>,
    context: Arc<Context>,
    traits: Traits,
    /// Whether it exists to try a vendor's path, which every op must then take.
    on_trial: bool,
}

impl ClBackend {
    pub fn new(context: Arc<Context>, options: &Options) -> Result<Self> {
        let queue = Queue::new(&context)?;
        let staged = !context.info.unified_memory || options.kernels == KernelFamily::Gpu;
        let staging = staged.then(|| Staging::new(context.clone(), queue.clone()));
        Ok(Self { staging, queue, traits: context.traits(options), on_trial: false, context })
    }

    /// A queue that takes `path` untried, even for ops too small to gain by it.
    pub fn on_trial(context: Arc<Context>, path: VendorPath) -> Result<Self> {
        let ordinary = Self::new(context, &Options::default())?;
        let vendor_paths = VendorPaths::default().with(path, true);
        let traits = Traits { vendor_paths, tf32: true, compute_units: 1, ..ordinary.traits };
        Ok(Self { traits, on_trial: true, ..ordinary })
    }

    /// Enqueues what `plan` makes of `op`, which is declined if that is nothing.
    fn run<T>(&self, plan: fn(&mut Plan, &T), op: &T, call: &Call<'_>) -> Result<Outcome> {
        let mut traits = self.traits;
        loop {
            let mut planned = Plan::new(traits);
            plan(&mut planned, op);
            match planned.vendor_path {
                None if self.on_trial => bail!(Driver, "the device's limits rule the path out"),
                Some(path) if !self.on_trial && !self.context.trusts(path) => {
                    traits.vendor_paths = traits.vendor_paths.with(path, false);
                    continue;
                }
                _ => {}
            }
            let build = |launch: &Launch| self.context.program(&launch.kernel, call.counters());
            let programs = planned.launches.iter().map(build).collect::<Result<Vec<_>>>()?;
            let steps = || planned.launches.iter().zip(&programs);

            // Only a built kernel tells its own limit, which can be below the device's.
            let too_large =
                steps().find(|(launch, program)| launch.kernel.group() > program.max_group.max(1));
            if let Some((launch, _)) = too_large {
                traits.max_group = launch.kernel.group() / 2;
                continue;
            }
            let scratch = planned.scratch.iter().map(|&bytes| call.scratch(bytes));
            let scratch = scratch.collect::<Result<Vec<_>>>()?;
            steps()
                .try_for_each(|(launch, program)| self.enqueue(launch, program, &scratch, call))?;
            return Ok(if programs.is_empty() { Outcome::Declined } else { Outcome::Enqueued });
        }
    }

    fn enqueue(
        &self,
        launch: &Launch,
        program: &Program,
        scratch: &[Arc<Storage>],
        call: &Call<'_>,
    ) -> Result<()> {
        let name = launch.kernel.name();
        let kernel = lock(&program.kernel);
        for (position, argument) in (0..).zip(launch.arguments()) {
            let memory;
            let (size, value): (_, *const c_void) = match argument {
                Argument::Bytes(bytes) => (bytes.len(), bytes.as_ptr().cast()),
                Argument::Buffer(slot) => {
                    let own =
                        slot.checked_sub(FIRST_SCRATCH).map(|number| scratch[number].buffer());
                    memory = own.unwrap_or_else(|| call.buffer(slot)).handle::<Handle>()?.raw();
                    (size_of_val(&memory), (&raw const memory).cast())
                }
            };
            // SAFETY: the kernel is locked, and `value` points at `size` bytes, which are copied.
            unsafe { set_kernel_arg(kernel.raw(), position, size, value) }
                .or_failed_to(format_args!("set argument {position} of `{name}`"))?;
        }
        // SAFETY: the core keeps an op's operands inside their buffers, and a plan touches only those
        // and its scratch.
        unsafe { self.queue.launch(&kernel, launch.groups, launch.kernel.group()) }
            .or_failed_to(format_args!("launch `{name}`"))?;
        drop(kernel);
        call.counters().launched();

        if self.context.info.kind == DeviceKind::Cpu
            && !program.launched.swap(true, Ordering::Relaxed)
        {
            self.queue.drain()?;
            queue::drain_at_exit();
        }
        self.queue.pace()
    }
}

impl Backend for ClBackend {
    fn info(&self) -> &DeviceInfo {
        &self.context.info
    }

    fn max_operands(&self) -> usize {
        10
    }
}

impl Memory for ClBackend {
    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        Ok(Buffer::new(self.context.create_buffer(bytes, CL_MEM_READ_WRITE)?, bytes))
    }

    fn write(&self, buffer: &Buffer, bytes: &[u8]) -> Result<()> {
        let buffer = buffer.handle()?;
        match &self.staging {
            Some(staging) => staging.write(buffer, bytes),
            None => {
                // SAFETY: the write waits, so the slice outlives it.
                unsafe { self.queue.write(buffer, 0, bytes.as_ptr(), bytes.len(), true) }.map(drop)
            }
        }
    }

    fn read(&self, buffer: &Buffer, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let (buffer, size) = (buffer.handle()?, bytes.len());
        match &self.staging {
            Some(staging) if size >= STAGED_READS_FROM => staging.read(buffer, offset, bytes),
            _ => {
                // SAFETY: the read waits, so the slice outlives it.
                unsafe { self.queue.read(buffer, offset, bytes.as_mut_ptr(), size, true) }.map(drop)
            }
        }
    }

    fn flush(&self) -> Result<()> {
        self.queue.flush()
    }

    fn synchronize(&self) -> Result<()> {
        self.queue.drain()
    }
}

/// Implements ops by the plans of the same names.
macro_rules! planned {
    (required $($name:ident($op:ty))*) => {$(
        fn $name(&self, op: &$op, call: &Call<'_>) -> Result<()> {
            self.run(Plan::$name, op, call).map(drop)
        }
    )*};
    (optional $($name:ident($op:ty))*) => {$(
        fn $name(&self, op: &$op, call: &Call<'_>) -> Result<Outcome> {
            self.run(Plan::$name, op, call)
        }
    )*};
}

impl Elementwise for ClBackend {
    planned!(required map(Map));
}

impl Reductions for ClBackend {
    planned!(required reduce(Reduce) scan(Scan) sort(Sort));
}

impl Indexing for ClBackend {
    planned!(required gather(Gather) scatter(Scatter));
}

impl Products for ClBackend {
    planned!(required matmul(Matmul));
}

impl Layers for ClBackend {
    planned!(optional softmax(Softmax) normalize(Normalize) conv(Conv) attention(Attention));
}
