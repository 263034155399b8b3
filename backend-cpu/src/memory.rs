//! Buffers, and moving [`Value`]s out of and into them.
//!
//! A buffer is locked for one load or store at a time, so no two locks are ever held together.

use std::ops::Range;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use bytemuck::Pod;
use half::{bf16, f16};
use twinsor_core::backend::{Buffer, Call, Memory};
use twinsor_core::dtype::Encoding;
use twinsor_core::eval::Value;
use twinsor_core::op::Operand;
use twinsor_core::{DType, Layout, Result, error};

use crate::Cpu;

/// 256 GiB. A system that overcommits would grant any size and then kill the process.
pub const LARGEST_BUFFER: u64 = 1 << 38;

/// Words, so that every dtype is aligned.
type Words = Vec<u64>;

fn read(buffer: &Buffer) -> Result<RwLockReadGuard<'_, Words>> {
    Ok(buffer.handle::<RwLock<Words>>()?.read().unwrap_or_else(PoisonError::into_inner))
}

fn write(buffer: &Buffer) -> Result<RwLockWriteGuard<'_, Words>> {
    Ok(buffer.handle::<RwLock<Words>>()?.write().unwrap_or_else(PoisonError::into_inner))
}

impl Memory for Cpu {
    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        let words: Words = bytemuck::allocation::try_zeroed_vec(bytes / 8)
            .map_err(|()| error!(OutOfMemory, "the host has no more memory"))?;
        Ok(Buffer::new(RwLock::new(words), bytes))
    }

    fn write(&self, buffer: &Buffer, bytes: &[u8]) -> Result<()> {
        bytemuck::cast_slice_mut(&mut write(buffer)?)[..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn read(&self, buffer: &Buffer, offset: usize, bytes: &mut [u8]) -> Result<()> {
        bytes.copy_from_slice(&bytemuck::cast_slice(&read(buffer)?)[offset..][..bytes.len()]);
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        Ok(())
    }

    fn is_asynchronous(&self) -> bool {
        false
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}

/// The addresses of the elements at `positions`, counted in row-major order.
pub fn addresses(layout: &Layout, positions: impl IntoIterator<Item = Range<usize>>) -> Vec<usize> {
    append_addresses(Vec::new(), layout, positions)
}

fn append_addresses(
    mut addresses: Vec<usize>,
    layout: &Layout,
    positions: impl IntoIterator<Item = Range<usize>>,
) -> Vec<usize> {
    let (size, stride) = layout.axes().last().unwrap_or((1, 0));
    for Range { mut start, end } in positions {
        while start < end {
            let (first, run) = (layout.address(start), (size - start % size).min(end - start));
            addresses.extend((0..run as isize).map(|i| first.wrapping_add_signed(i * stride)));
            start += run;
        }
    }
    addresses
}

/// The elements of `operand` at `positions`.
pub fn load(call: &Call<'_>, operand: &Operand, positions: Range<usize>) -> Result<Vec<Value>> {
    // Ops load whole lanes, and a broadcast one can be longer than any memory.
    let (mut room, count) = (Vec::new(), positions.len());
    room.try_reserve_exact(count)
        .map_err(|_| error!(OutOfMemory, "the host has no room for a lane of {count} elements"))?;
    let addresses = append_addresses(room, &operand.layout, [positions]);
    load_at(call.buffer(operand.slot), operand.dtype, &addresses)
}

/// Stores `values` as the elements of `operand` from position `start` on.
pub fn store(call: &Call<'_>, operand: &Operand, start: usize, values: &[Value]) -> Result<()> {
    let addresses = addresses(&operand.layout, std::iter::once(start..start + values.len()));
    store_at(call.buffer(operand.slot), operand.dtype, &addresses, values)
}

pub fn load_at(buffer: &Buffer, dtype: DType, addresses: &[usize]) -> Result<Vec<Value>> {
    fn each<T: Pod, U: From<T> + Into<Value>>(words: &[u64], addresses: &[usize]) -> Vec<Value> {
        let elements: &[T] = bytemuck::cast_slice(words);
        addresses.iter().map(|&address| U::from(elements[address]).into()).collect()
    }
    let load = match Encoding::of(dtype) {
        Encoding::Bool | Encoding::U8 => each::<u8, i64>,
        Encoding::I8 => each::<i8, i64>,
        Encoding::U16 => each::<u16, i64>,
        Encoding::I16 => each::<i16, i64>,
        Encoding::I32 => each::<i32, i64>,
        Encoding::U32 => each::<u32, i64>,
        Encoding::F16 => each::<f16, f64>,
        Encoding::BF16 => each::<bf16, f64>,
        Encoding::F32 => each::<f32, f64>,
        // A 64-bit element is its own value.
        Encoding::I64 | Encoding::F64 => each::<i64, i64>,
    };
    Ok(load(&read(buffer)?, addresses))
}

/// Narrows each value to `dtype` and stores it.
pub fn store_at(
    buffer: &Buffer,
    dtype: DType,
    addresses: &[usize],
    values: &[Value],
) -> Result<()> {
    fn each<T: Pod>(
        words: &mut [u64],
        at: &[usize],
        values: &[Value],
        narrow: impl Fn(Value) -> T,
    ) {
        let elements: &mut [T] = bytemuck::cast_slice_mut(words);
        at.iter().zip(values).for_each(|(&address, &value)| elements[address] = narrow(value));
    }
    let (words, at) = (&mut **write(buffer)?, addresses);
    match Encoding::of(dtype) {
        Encoding::Bool => each(words, at, values, |value| u8::from(value.is_true())),
        Encoding::U8 | Encoding::I8 => each(words, at, values, |value| value.integer() as u8),
        Encoding::U16 | Encoding::I16 => each(words, at, values, |value| value.integer() as u16),
        Encoding::I32 | Encoding::U32 => each(words, at, values, |value| value.integer() as u32),
        Encoding::F16 => each(words, at, values, |value| f16::from_f32(value.real() as f32)),
        Encoding::BF16 => each(words, at, values, |value| bf16::from_f32(value.real() as f32)),
        Encoding::F32 => each(words, at, values, |value| value.real() as f32),
        Encoding::I64 | Encoding::F64 => each(words, at, values, Value::integer),
    }
    Ok(())
}
