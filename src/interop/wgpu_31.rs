//! Mixing tensors with an application that uses wgpu 31, without a copy.
//!
//! Either bring a `wgpu::Device`, and make a [`device`] on it; or take the [`handles`] of a device
//! that Twinsor opened. Then [`wrap`] your buffers, and [`lend`] out those of tensors.
//!
//! Twinsor records its work in batches. A loan, and each method of a [`ForeignBuffer`], submits the
//! open batch, so what you submit next comes after it. Submit your own work before you ask Twinsor
//! for what depends on it.

use twinsor_backend_wgpu::Device as Backend;
/// The version of wgpu whose types this module takes.
pub use twinsor_backend_wgpu::wgpu;
use twinsor_core::Site;

use super::{Loan, loan};
use crate::{Device, ForeignBuffer, ForeignLayout, Result, Tensor};

/// A private device that runs on your wgpu device and its queue. Its settings come from the
/// environment.
///
/// Your handlers for errors and for the loss of the device stay as they are: Twinsor's errors go to
/// error scopes of its own. wgpu's default limits are enough. It uses these features if the device
/// has them: `SHADER_INT64` for i64, that and `SHADER_F64` for f64, `IMMEDIATES` for quicker
/// launches, and `TIMESTAMP_QUERY` for profiles.
///
/// # Errors
/// If the device's limits are too low, or the queue is another device's.
#[track_caller]
pub fn device(device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Device> {
    let _call = Site::enter("wgpu_31::device");
    loan::device(|options| Backend::on_device(device, queue, options))
}

/// The wgpu device and queue that `device` runs on.
///
/// # Errors
/// If it is not a wgpu device.
#[track_caller]
pub fn handles(device: &Device) -> Result<(wgpu::Device, wgpu::Queue)> {
    let _call = Site::enter("wgpu_31::handles");
    backend(device)?.handles()
}

/// Keeps your buffer alive, and describes its elements.
///
/// Shaders reach elements four at a time, so the buffer must hold the whole group of four that the
/// last one is in; a size that is a multiple of 32 bytes always does. Bools in it must be 0 or 1.
///
/// wgpu refuses a whole batch of work that uses a buffer which is mapped or destroyed, or that has
/// one buffer as both a tensor's and a foreign one. After that, `device` gives only errors.
///
/// # Errors
/// If it lacks the usages `STORAGE` and `COPY_SRC`, is of another device or destroyed, or if `layout`
/// reaches outside it.
#[track_caller]
pub fn wrap(
    device: &Device,
    buffer: &wgpu::Buffer,
    layout: ForeignLayout,
) -> Result<ForeignBuffer> {
    let _call = Site::enter("wgpu_31::wrap");
    layout.over(backend(device)?.adopt(buffer)?, device)
}

/// Lends a tensor's buffer, to be read. Other tensors may share it, so it must not be written. It
/// has the usages `STORAGE`, `COPY_SRC` and `COPY_DST`.
///
/// # Errors
/// If the tensor is not on a wgpu device, is empty, or has failed.
#[track_caller]
pub fn lend(tensor: &Tensor) -> Result<Loan<'_, wgpu::Buffer>> {
    let _call = tensor.enter("wgpu_31::lend")?;
    backend(tensor.device())?;
    Loan::new(tensor, Backend::memory)
}

/// Lends a tensor's buffer, to be read and written. If another tensor shares its memory, or it
/// repeats elements, it gets a copy of its own first.
///
/// # Errors
/// As for [`lend`].
#[track_caller]
pub fn lend_mut(tensor: &mut Tensor) -> Result<Loan<'_, wgpu::Buffer>> {
    let _call = tensor.enter("wgpu_31::lend_mut")?;
    backend(tensor.device())?;
    Loan::exclusive(tensor, Backend::memory)
}

impl Loan<'_, wgpu::Buffer> {
    /// The buffer. Submit the work that uses it before the loan is dropped.
    pub fn buffer(&self) -> &wgpu::Buffer {
        &self.handle
    }
}

fn backend(device: &Device) -> Result<&Backend> {
    loan::backend(device, "wgpu")
}
