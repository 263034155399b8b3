//! Users' own queues and buffers. Each is checked, and retained for as long as we hold it.

use std::ffi::c_void;
use std::sync::Arc;

use opencl3::command_queue as queue;
use opencl3::memory::{self, get_mem_object_info};
use twinsor_core::backend::Buffer;
use twinsor_core::device::{Options, Storage};
use twinsor_core::raw::Adopted;
use twinsor_core::{Result, ensure, gate};

use crate::backend::ClBackend;
use crate::context::Context;
use crate::discovery::Installed;
use crate::handle::{Handle, Status};
use crate::planner::Planner;
use crate::queue::Queue;
use crate::vendor;

/// What the kernels assume of the start of a buffer. It holds for all that a driver allocates.
const ALIGNMENT: usize = 128;

impl ClBackend {
    /// A backend on the user's `cl_command_queue`.
    ///
    /// # Safety
    /// `raw` is null or a valid queue.
    pub unsafe fn on_queue(raw: *mut c_void, options: &Options) -> Result<Self> {
        ensure!(!raw.is_null(), Argument, "the queue is null");
        let (installed, _loading) = (Installed::get()?, gate::loading()?);
        let about =
            |what| queue::get_command_queue_info(raw, what).or_failed_to("describe the queue");
        let properties = about(queue::CL_QUEUE_PROPERTIES)?.to_ulong();
        ensure!(
            properties & queue::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0,
            Unsupported,
            "the queue is out of order, and tensors need one that is in order: create a second \
             queue in the same context, and order the two with events"
        );
        let [context, device] = [queue::CL_QUEUE_CONTEXT, queue::CL_QUEUE_DEVICE]
            .map(|what| about(what).map(|pointer| pointer.to_ptr() as *mut c_void));
        let device = opencl3::device::Device::new(device?);
        let info = installed.describe(device)?;
        // SAFETY: the queue is valid, and keeps its context alive.
        let (context, handle) = unsafe {
            (
                Handle::retain(
                    context?,
                    cl3::context::retain_context,
                    cl3::context::release_context,
                )?,
                Handle::retain(raw, queue::retain_command_queue, queue::release_command_queue)?,
            )
        };
        let context = Arc::new(Context::on(context, device, info));
        let queue = Queue::on(handle, &context)?;
        Ok(Self::new(queue, Planner::new(context, options, vendor::passes)?, options))
    }

    /// Its `cl_context`, `cl_device_id` and `cl_command_queue`.
    /// From now on, each launch is in that queue when its call returns.
    pub fn handles(&self) -> Result<[*mut c_void; 3]> {
        self.in_driver(|| self.submitter.retire())?;
        Ok([self.context.handle.raw(), self.context.device.id(), self.queue.raw()])
    }

    /// The `cl_mem` of a buffer.
    pub fn memory(buffer: &Buffer) -> Result<*mut c_void> {
        buffer.handle().map(Handle::raw)
    }

    /// Takes in the user's `cl_mem`.
    ///
    /// # Safety
    /// `raw` is null or a valid memory object.
    pub unsafe fn adopt(&self, raw: *mut c_void) -> Result<Adopted> {
        ensure!(!raw.is_null(), Argument, "the buffer is null");
        let _inside = gate::enter()?;
        let about = |what| get_mem_object_info(raw, what).or_failed_to("describe the buffer");
        let is_buffer = about(memory::CL_MEM_TYPE)?.to_uint() == memory::CL_MEM_OBJECT_BUFFER;
        ensure!(is_buffer, Argument, "the memory object is an image or a pipe, not a buffer");
        ensure!(
            about(memory::CL_MEM_CONTEXT)?.to_ptr() as *mut c_void == self.context.handle.raw(),
            Device,
            "the buffer is of another context than the device: make the device from a queue of the \
             buffer's context, or create the buffer in the device's"
        );
        let flags = about(memory::CL_MEM_FLAGS)?.to_ulong();
        ensure!(
            flags & memory::CL_MEM_WRITE_ONLY == 0,
            Argument,
            "the buffer is CL_MEM_WRITE_ONLY, and kernels have to be able to read it"
        );
        // A device that shares the host's memory may compute right at the user's pointer.
        let address = about(memory::CL_MEM_HOST_PTR)?.to_ptr() as usize;
        ensure!(
            !self.context.info.unified_memory || address.is_multiple_of(ALIGNMENT),
            Argument,
            "the buffer's host pointer, {address:#x}, is not aligned to {ALIGNMENT} bytes"
        );
        let bytes = about(memory::CL_MEM_SIZE)?.to_size();
        // SAFETY: the buffer is valid.
        let handle =
            unsafe { Handle::retain(raw, memory::retain_mem_object, memory::release_mem_object) }?;
        let is_same = |known: &Buffer| Self::memory(known).is_ok_and(|known| known == raw);
        let storage = Storage::foreign(Buffer::new(handle, bytes), &self.foreign, is_same);
        Ok(Adopted { storage, writable: flags & memory::CL_MEM_READ_ONLY == 0, run: 1 })
    }
}
