//! Mixing tensors with OpenCL code of your own, without a copy.
//!
//! Handles are the driver's own pointers, so any binding will do. Either bring a queue, and make a
//! [`device`] on it; or take the [`handles`] of a device that Twinsor opened. Then [`wrap`] your
//! buffers, and [`lend`] out those of tensors. Enqueue your own work on that same queue, and
//! everything happens in order. `examples/foreign_context.rs` shows all of it.

#![expect(unsafe_code, reason = "a raw handle cannot be checked")]

use std::ffi::c_void;

use twinsor_backend_cl::ClBackend;
use twinsor_core::Site;

use super::{Loan, loan};
use crate::{Device, ForeignBuffer, ForeignLayout, Result, Tensor};

/// The OpenCL objects behind a [`Device`]. They are valid while it lives, and are not yours to
/// release unless you retain them first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Handles {
    /// Its `cl_context`.
    pub context: *mut c_void,
    /// Its `cl_device_id`.
    pub device: *mut c_void,
    /// Its `cl_command_queue`, which is in order.
    pub queue: *mut c_void,
}

/// A private device that runs on your `cl_command_queue`, in that queue's context. It retains both
/// until it and its tensors are dropped. Its settings come from the environment.
///
/// # Safety
/// `queue` is null or a valid command queue, from the OpenCL library that Twinsor loads: the system's.
///
/// # Errors
/// If the queue is null or out of order, or its device is older than OpenCL 1.2 or has no compiler.
#[track_caller]
pub unsafe fn device(queue: *mut c_void) -> Result<Device> {
    let _call = Site::enter("opencl::device");
    // SAFETY: as the caller promises.
    loan::device(|options| unsafe { ClBackend::on_queue(queue, options) })
}

/// The context, device and queue that `device` runs on.
///
/// # Errors
/// If it is not an OpenCL device.
#[track_caller]
pub fn handles(device: &Device) -> Result<Handles> {
    let _call = Site::enter("opencl::handles");
    let [context, device, queue] = backend(device)?.handles()?;
    Ok(Handles { context, device, queue })
}

/// Retains your `cl_mem`, and describes its elements.
///
/// # Safety
/// - `buffer` is null or a valid memory object. Host memory behind it stays valid until the driver
///   frees it.
/// - It shares no memory with a tensor, nor with a different memory object that is wrapped, as
///   overlapping sub-buffers do. The same one may be wrapped many times.
/// - Work on other queues, and mappings by the host, do not overlap in time with Twinsor's use.
/// - Bools in it are 0 or 1.
///
/// # Errors
/// If it is null, an image, write-only, of another context, or on host memory that is not aligned to
/// 128 bytes; or if `layout` reaches outside it.
#[track_caller]
pub unsafe fn wrap(
    device: &Device,
    buffer: *mut c_void,
    layout: ForeignLayout,
) -> Result<ForeignBuffer> {
    let _call = Site::enter("opencl::wrap");
    // SAFETY: as the caller promises.
    layout.over(unsafe { backend(device)?.adopt(buffer) }?, device)
}

/// Lends a tensor's `cl_mem`, to be read. Other tensors may share it, so it must not be written.
///
/// # Errors
/// If the tensor is not on an OpenCL device, is empty, or has failed.
#[track_caller]
pub fn lend(tensor: &Tensor) -> Result<Loan<'_, Lent>> {
    let _call = tensor.enter("opencl::lend")?;
    let queue = handles(tensor.device())?.queue;
    Loan::new(tensor, |buffer| Ok(Lent { buffer: ClBackend::memory(buffer)?, queue }))
}

/// Lends a tensor's `cl_mem`, to be read and written. If another tensor shares its memory, or it
/// repeats elements, it gets a copy of its own first.
///
/// # Errors
/// As for [`lend`].
#[track_caller]
pub fn lend_mut(tensor: &mut Tensor) -> Result<Loan<'_, Lent>> {
    let _call = tensor.enter("opencl::lend_mut")?;
    let queue = handles(tensor.device())?.queue;
    Loan::exclusive(tensor, |buffer| Ok(Lent { buffer: ClBackend::memory(buffer)?, queue }))
}

/// What a [`Loan`] of an OpenCL buffer holds.
#[derive(Debug)]
pub struct Lent {
    buffer: *mut c_void,
    queue: *mut c_void,
}

impl Loan<'_, Lent> {
    /// The `cl_mem`.
    pub fn buffer(&self) -> *mut c_void {
        self.handle.buffer
    }

    /// The `cl_command_queue` to use it on.
    pub fn queue(&self) -> *mut c_void {
        self.handle.queue
    }
}

fn backend(device: &Device) -> Result<&ClBackend> {
    loan::backend(device, "OpenCL")
}
