//! Tensors in a program that already has its own OpenCL context, queue and buffers.
//!
//! ```sh
//! cargo run --example foreign_context
//! ```
//!
//! The program's buffers are used as tensors, and a tensor's buffer by the program. Twinsor copies
//! and transfers nothing.

#![expect(unsafe_code, reason = "OpenCL's API is C")]

use std::error::Error;
use std::ptr;

use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_GPU};
use opencl3::kernel::{ExecuteKernel, Kernel};
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use opencl3::program::Program;
use opencl3::types::{CL_BLOCKING, cl_device_id};
use twinsor::interop::opencl;
use twinsor::{DType, ForeignLayout, Keep};

const ROWS: usize = 3;
const COLUMNS: usize = 4;
/// The program pads each row of its matrix to this length.
const PITCH: usize = 6;

const SOURCE: &str = "
kernel void squares(global float *matrix) {
    size_t i = get_global_id(0);
    matrix[i] = i * i;
}

kernel void negate(global float *values, uint offset) {
    values[offset + get_global_id(0)] *= -1.0f;
}";

fn main() -> Result<(), Box<dyn Error>> {
    // The program's own OpenCL, as it was before it met Twinsor.
    let context = Context::from_device(&first_device().ok_or("no OpenCL device found")?.into())?;
    #[allow(deprecated, reason = "its successor is missing from OpenCL 1.2")]
    let queue = CommandQueue::create_default(&context, 0)?;
    let program = Program::create_and_build_from_source(&context, SOURCE, "")?;
    let (squares, negate) =
        (Kernel::create(&program, "squares")?, Kernel::create(&program, "negate")?);
    // SAFETY: no host pointer is passed.
    let buffer = |length| unsafe {
        Buffer::<f32>::create(&context, CL_MEM_READ_WRITE, length, ptr::null_mut())
    };
    let (matrix, result) = (buffer(ROWS * PITCH)?, buffer(ROWS * COLUMNS)?);
    // SAFETY: there is a work-item for each element.
    unsafe {
        ExecuteKernel::new(&squares)
            .set_arg(&matrix)
            .set_global_work_size(ROWS * PITCH)
            .enqueue_nd_range(&queue)?;
    }

    // Its queue as a device, and its buffers as places on that device.
    let layout = ForeignLayout::new([ROWS, COLUMNS], DType::F32);
    // SAFETY: the handles are alive, the buffers are separate, and there is no other queue.
    let (device, input, output) = unsafe {
        let device = opencl::device(queue.get())?;
        let input =
            opencl::wrap(&device, matrix.get(), layout.clone().strides(&[PITCH as isize, 1]))?;
        let output = opencl::wrap(&device, result.get(), layout)?;
        (device, input, output)
    };
    // SAFETY: the program does not write its matrix again.
    let x = unsafe { input.as_tensor() };

    // A tensor's buffer in the program's own kernel.
    let mut means = x.mean(Keep(1))?;
    let loan = opencl::lend_mut(&mut means)?;
    // SAFETY: the means are contiguous from the offset, and there is a work-item for each.
    unsafe {
        ExecuteKernel::new(&negate)
            .set_arg(&loan.buffer())
            .set_arg(&(loan.offset() as u32))
            .set_global_work_size(ROWS)
            .enqueue_nd_range(&queue)?;
    }
    drop(loan);

    // A result computed straight into the program's buffer, which it reads as it always has.
    output.write(&(&x + &means))?;
    let mut centred = [0.0; ROWS * COLUMNS];
    // SAFETY: the read waits.
    unsafe { queue.enqueue_read_buffer(&result, CL_BLOCKING, 0, &mut centred, &[]) }?;

    println!("on {device}, each row less its mean:");
    for (number, row) in centred.chunks(COLUMNS).enumerate() {
        println!("{row:?}");
        let squares: [f32; COLUMNS] =
            std::array::from_fn(|column| (number * PITCH + column).pow(2) as f32);
        let mean = squares.iter().sum::<f32>() / COLUMNS as f32;
        assert_eq!(row, squares.map(|square| square - mean));
    }
    let twinsor::Stats { uploads, downloads, copies, .. } = device.stats();
    println!("Twinsor made {uploads} uploads, {downloads} downloads and {copies} copies");
    assert_eq!(uploads + downloads + copies, 0);
    Ok(())
}

/// A GPU if there is one.
fn first_device() -> Option<cl_device_id> {
    let of_kind = |kind| opencl3::device::get_all_devices(kind).ok()?.first().copied();
    of_kind(CL_DEVICE_TYPE_GPU).or_else(|| of_kind(CL_DEVICE_TYPE_ALL))
}
