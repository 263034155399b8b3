//! Collectives of tensors.
//!
//! Elements pass through the host a chunk at a time. So a tensor of any size needs little memory there, and no count
//! comes near the 2³¹ that MPI's are limited to.

use std::ops::Range;

use twinsor::{DType, Device, Tensor, s};

use crate::World;
use crate::call::{Call, reduced_in};
use crate::description::{Description, form};
use crate::error::{Error, Result};
use crate::host::{HostBuffer, size_of};

const CHUNK_BYTES: usize = 16 << 20;

/// How [`World::all_reduce`] combines the ranks' elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReduceOp {
    /// The sum. Integers wrap, and for bools it is whether any is true.
    Sum,
    /// The sum, divided by the number of ranks. It needs floats.
    #[doc(alias = "Avg")]
    Mean,
    /// The product. Integers wrap, and for bools it is whether all are true.
    Product,
    /// The least, or NaN if any is.
    Min,
    /// The greatest, or NaN if any is.
    Max,
}

/// # Collectives
///
/// Each takes a tensor of any dtype and layout on any device, waits for it, and gives a new one on that device. No
/// gradient flows between ranks, so a [tracked](Tensor::is_tracked) tensor is refused: [`detach`](Tensor::detach) it.
impl World {
    /// The ranks' tensors, combined element by element. f16 and bf16 are combined in f32, and rounded once.
    ///
    /// # Errors
    /// If the ranks differ in dtype, shape or `op`, or a tensor is tracked or has failed.
    ///
    /// ```
    /// # use twinsor::Tensor;
    /// # use twinsor_distributed::{ReduceOp, World};
    /// # let world = World::init()?;
    /// let rank = Tensor::new(world.rank() as i32, world.device())?;
    /// let last = world.all_reduce(&rank, ReduceOp::Max)?;
    /// assert_eq!(last.to_scalar::<i32>()?, world.size() as i32 - 1);
    /// # Ok::<(), twinsor_distributed::Error>(())
    /// ```
    #[track_caller]
    pub fn all_reduce(&self, tensor: &Tensor, op: ReduceOp) -> Result<Tensor> {
        let (call, dtype) = (self.enter("all_reduce")?, tensor.dtype());
        let described = describe(&call, tensor, form(dtype, tensor.shape())).and_then(|it| {
            if op == ReduceOp::Mean && !dtype.is_float() {
                return Err(Error::Argument(
                    call.site.says(format_args!("a mean needs floats, not {dtype}")),
                ));
            }
            Ok(it.with("the op", format_args!("`{op:?}`")))
        });
        call.agree(described, 0)?;
        let result = all_reduce(&call, tensor, op)?;
        if !(dtype.is_float() && matches!(op, ReduceOp::Min | ReduceOp::Max)) {
            return Ok(result);
        }
        // MPI leaves open what its minimum and maximum make of a NaN.
        Ok(all_reduce(&call, &tensor.isnan(), ReduceOp::Max)?.if_else(f64::NAN, result))
    }

    /// The tensor of the rank `root`. The others give one of its dtype and shape, which is not computed.
    ///
    /// # Errors
    /// If the ranks differ in dtype, shape or `root`, there is no such rank, or a tensor is tracked or has failed.
    ///
    /// ```
    /// # use twinsor::Tensor;
    /// # use twinsor_distributed::World;
    /// # let world = World::init()?;
    /// let seed = Tensor::new(7 + world.rank() as i32, world.device())?;
    /// assert_eq!(world.broadcast(&seed, 0)?.to_scalar::<i32>()?, 7);
    /// # Ok::<(), twinsor_distributed::Error>(())
    /// ```
    #[track_caller]
    pub fn broadcast(&self, tensor: &Tensor, root: usize) -> Result<Tensor> {
        let (call, size) = (self.enter("broadcast")?, self.size());
        let described = match root < size {
            true => describe(&call, tensor, form(tensor.dtype(), tensor.shape())),
            false => Err(Error::Argument(
                call.site.says(format_args!("there is no rank {root} among {size}")),
            )),
        };
        call.agree(described.map(|it| it.with("the root", root)), 0)?;
        broadcast(&call, tensor, root)
    }

    /// The ranks' tensors, one after another along the first axis, in whose size they may differ. A number counts as a
    /// vector of one.
    ///
    /// # Errors
    /// If the ranks differ in dtype or along another axis, or a tensor is tracked or has failed.
    ///
    /// ```
    /// # use twinsor::Tensor;
    /// # use twinsor_distributed::World;
    /// # let world = World::init()?;
    /// let row = Tensor::new([[world.rank() as i32, 5]], world.device())?;
    /// assert_eq!(world.all_gather(&row)?.shape(), [world.size(), 2]);
    /// # Ok::<(), twinsor_distributed::Error>(())
    /// ```
    #[doc(alias = "all_gather_into_tensor")]
    #[track_caller]
    pub fn all_gather(&self, tensor: &Tensor) -> Result<Tensor> {
        let call = self.enter("all_gather")?;
        let (&rows, row) = tensor.shape().split_first().unwrap_or((&1, &[]));
        let rows_of = format!("rows of {}", form(tensor.dtype(), row));
        let rows = call.agree(describe(&call, tensor, rows_of), rows)?;
        let shape = [&[rows.iter().fold(0, |sum, &it| it.saturating_add(sum))], row].concat();
        let width: usize = row.iter().product();
        all_gather(&call, tensor, &Vec::from_iter(rows.iter().map(|rows| rows * width)), &shape)
    }
}

fn describe(call: &Call<'_>, tensor: &Tensor, form: String) -> Result<Description> {
    // A view computes nothing, and gives the error of a tensor that has failed.
    if tensor.reshape(tensor.shape())?.is_tracked() {
        let message = "the tensor is tracked, but no gradient flows between ranks: `detach` it";
        return Err(Error::Argument(call.site.says(message)));
    }
    Ok(Description::default().with("the tensor", form))
}

fn all_reduce(call: &Call<'_>, tensor: &Tensor, op: ReduceOp) -> Result<Tensor> {
    let (dtype, wide) = (tensor.dtype(), reduced_in(tensor.dtype()));
    let mut transfer = Transfer::new(call, tensor, tensor.numel());
    for chunk in chunks(tensor.numel(), CHUNK_BYTES / size_of(wide)) {
        let own = call.ready(transfer.read(chunk.clone(), wide))?;
        let combined = call.all_reduce_buffer(&own, op);
        transfer.write(chunk.start, |device| {
            let part = combined.upload(device)?;
            Ok(if op == ReduceOp::Mean { part / call.link.size as f64 } else { part }
                .to_dtype(dtype))
        });
    }
    transfer.finish(tensor.shape())
}

/// [`World::broadcast`], among ranks that have agreed on it.
pub(crate) fn broadcast(call: &Call<'_>, tensor: &Tensor, root: usize) -> Result<Tensor> {
    let (dtype, is_root) = (tensor.dtype(), call.link.rank == root);
    let mut transfer = Transfer::new(call, tensor, tensor.numel());
    for chunk in chunks(tensor.numel(), CHUNK_BYTES / size_of(dtype)) {
        let own = match is_root {
            true => transfer.read(chunk.clone(), dtype),
            false => Ok(call.pool.take(dtype, chunk.len())),
        };
        let mut buffer = call.ready(own)?;
        call.broadcast::<u8>(buffer.elements_mut(), root);
        if !is_root {
            transfer.write(chunk.start, |device| buffer.upload(device));
        }
    }
    if is_root { call.ready(Ok(tensor.clone())) } else { transfer.finish(tensor.shape()) }
}

/// `counts` has the number of each rank's elements.
fn all_gather(
    call: &Call<'_>,
    tensor: &Tensor,
    counts: &[usize],
    shape: &[usize],
) -> Result<Tensor> {
    let (dtype, size) = (tensor.dtype(), size_of(tensor.dtype()));
    let total = counts.iter().fold(0, |sum, &it| it.saturating_add(sum));
    let mut transfer = Transfer::new(call, tensor, total);
    let longest = counts.iter().copied().max().unwrap_or(0);
    for chunk in chunks(longest, (CHUNK_BYTES / size).div_ceil(counts.len())) {
        let parts = Vec::from_iter(
            counts.iter().map(|&count| chunk.start.min(count)..chunk.end.min(count)),
        );
        let own = call.ready(transfer.read(parts[call.link.rank].clone(), dtype))?;
        let mut joined = call.pool.take(dtype, parts.iter().map(Range::len).sum());
        let bytes = Vec::from_iter(parts.iter().map(|part| part.len() * size));
        call.all_gather(own.elements(), &bytes, joined.elements_mut());
        if joined.len == total {
            transfer.write(0, |device| joined.upload(device));
            continue;
        }
        let (joined, mut from, mut to) = (joined.upload(tensor.device()), 0, 0);
        for (part, count) in parts.iter().zip(counts) {
            transfer.write(to + part.start, |_| joined.clone()?.narrow(0, from, part.len()));
            (from, to) = (from + part.len(), to + count);
        }
    }
    transfer.finish(shape)
}

fn chunks(count: usize, len: usize) -> impl Iterator<Item = Range<usize>> {
    (0..count).step_by(len).map(move |start| start..count.min(start + len))
}

/// A collective's input and result on this rank, as vectors. An error of either is kept for the next handshake.
struct Transfer<'c, 'a> {
    call: &'c Call<'a>,
    input: &'c Tensor,
    /// The input, once a part of it has been read.
    flat: Option<Tensor>,
    result: twinsor::Result<Tensor>,
}

impl<'c, 'a> Transfer<'c, 'a> {
    fn new(call: &'c Call<'a>, input: &'c Tensor, results: usize) -> Self {
        Self {
            call,
            input,
            flat: None,
            result: Tensor::zeros(results, input.dtype(), input.device()),
        }
    }

    /// A part of the input, as `dtype`.
    fn read(&mut self, part: Range<usize>, dtype: DType) -> Result<HostBuffer<'a>> {
        self.result.as_ref().map_err(Clone::clone)?;
        let flat = match &mut self.flat {
            Some(flat) => flat,
            unread => unread.insert(self.input.reshape(self.input.numel())?),
        };
        Ok(self.call.pool.read(&flat.narrow(0, part.start, part.len())?.to_dtype(dtype))?)
    }

    /// Puts a part of the result at `start`.
    fn write(&mut self, start: usize, part: impl FnOnce(&Device) -> twinsor::Result<Tensor>) {
        let Ok(result) = &mut self.result else { return };
        let written = part(result.device()).and_then(|part| match part.numel() == result.numel() {
            true => part.realize().map(|()| *result = part),
            false => result.assign(s![start..start + part.numel()], part),
        });
        if let Err(error) = written {
            self.result = Err(error);
        }
    }

    fn finish(self, shape: &[usize]) -> Result<Tensor> {
        self.call.ready(self.result.and_then(|result| result.reshape(shape)).map_err(Into::into))
    }
}
