//! How tensors are packed into buckets, and taken out again.
//!
//! Invariant: the layout follows from the tensors' sizes and dtypes alone, and buckets leave in their order. So ranks
//! agree on each bucket, in whatever order their tensors become ready.

use std::ops::Range;

use twinsor::{DType, Device, Result, Tensor};

use crate::host::size_of;

/// Consecutive elements of one of the tensors.
#[derive(Clone, Debug, PartialEq)]
struct Segment {
    tensor: usize,
    elements: Range<usize>,
}

/// Where the elements of some tensors stand in vectors of limited size.
#[derive(Debug)]
pub struct Layout {
    forms: Vec<(DType, Vec<usize>)>,
    /// None is empty, and each has one dtype.
    buckets: Vec<Vec<Segment>>,
}

impl Layout {
    /// Packs tensors of these dtypes and shapes, in order. Only one that is larger than a bucket is cut.
    pub fn new(forms: Vec<(DType, Vec<usize>)>, bucket_bytes: usize) -> Self {
        let mut buckets: Vec<Vec<Segment>> = Vec::new();
        // The dtype of the last bucket, and how many more elements it takes.
        let mut open = None;
        for (tensor, (dtype, shape)) in forms.iter().enumerate() {
            let (numel, capacity) =
                (shape.iter().product(), bucket_bytes.div_ceil(size_of(*dtype)));
            for start in (0..numel).step_by(capacity) {
                let len = capacity.min(numel - start);
                let room =
                    open.filter(|&(held, room)| held == dtype && room >= len).map(|(_, room)| room);
                let segment = Segment { tensor, elements: start..start + len };
                match (room, buckets.last_mut()) {
                    (Some(_), Some(bucket)) => bucket.push(segment),
                    _ => buckets.push(vec![segment]),
                }
                open = Some((dtype, room.unwrap_or(capacity) - len));
            }
        }
        Self { forms, buckets }
    }

    /// The dtype and the length of each bucket.
    pub fn bucket_forms(&self) -> impl ExactSizeIterator<Item = (DType, usize)> {
        self.buckets.iter().map(|bucket| {
            (self.forms[bucket[0].tensor].0, bucket.iter().map(|it| it.elements.len()).sum())
        })
    }

    /// The tensors in `buckets`. Each is a view of its bucket, unless it was cut.
    pub fn unpack(&self, buckets: Vec<Tensor>, device: &Device) -> Result<Vec<Tensor>> {
        let mut parts = vec![Vec::new(); self.forms.len()];
        for (segments, bucket) in self.buckets.iter().zip(buckets) {
            let mut start = 0;
            for Segment { tensor, elements } in segments {
                parts[*tensor].push(bucket.narrow(0, start, elements.len())?);
                start += elements.len();
            }
        }
        let whole = |(parts, (dtype, shape)): (Vec<Tensor>, &(_, Vec<_>))| match &parts[..] {
            [] => Tensor::zeros(&shape[..], *dtype, device),
            [only] => only.reshape(&shape[..]),
            parts => Tensor::cat(parts, 0)?.reshape(&shape[..]),
        };
        parts.into_iter().zip(&self.forms).map(whole).collect()
    }
}

/// Fills the buckets of a layout as its tensors arrive, and holds each only until it is packed.
pub struct Packer<'a> {
    layout: &'a Layout,
    arrived: Vec<Option<Tensor>>,
    next: usize,
}

impl<'a> Packer<'a> {
    pub fn new(layout: &'a Layout) -> Self {
        Self { layout, arrived: vec![None; layout.forms.len()], next: 0 }
    }

    /// Takes the tensor at `position`.
    pub fn put(&mut self, position: usize, tensor: &Tensor) -> Result<()> {
        self.arrived[position] = Some(tensor.reshape(tensor.numel())?);
        Ok(())
    }

    /// The next bucket, if all its tensors have arrived.
    pub fn pack(&mut self) -> Result<Option<Tensor>> {
        let Some(segments) = self.layout.buckets.get(self.next) else { return Ok(None) };
        if segments.iter().rev().any(|segment| self.arrived[segment.tensor].is_none()) {
            return Ok(None);
        }
        let parts = segments.iter().filter_map(|Segment { tensor, elements }| {
            Some(self.arrived[*tensor].as_ref()?.narrow(0, elements.start, elements.len()))
        });
        let bucket = Tensor::cat(&parts.collect::<Result<Vec<_>>>()?, 0)?;
        for Segment { tensor, elements } in segments {
            self.arrived[*tensor].take_if(|tensor| tensor.numel() == elements.end);
        }
        self.next += 1;
        Ok(Some(bucket))
    }
}

#[cfg(test)]
mod tests {
    use twinsor::{DType, Device, Result, Tensor};

    use super::{Layout, Packer};

    #[test]
    fn buckets_leave_in_order_and_give_the_tensors_back() -> Result<()> {
        let device = Device::cpu();
        let tensors = [
            Tensor::new([[1.0f32, 2.0]], &device)?,
            Tensor::new(3.0f32, &device)?,
            Tensor::zeros([0, 2], DType::F32, &device)?,
            Tensor::new([[4.0f32, 5.0, 6.0], [7.0, 8.0, 9.0]], &device)?.t()?,
            Tensor::new([10.0f32], &device)?,
            Tensor::new([11.0f64], &device)?,
        ];
        let layout =
            Layout::new(tensors.iter().map(|it| (it.dtype(), it.shape().to_vec())).collect(), 16);
        let (mut packer, mut buckets, mut counts) = (Packer::new(&layout), Vec::new(), Vec::new());
        for position in [5, 1, 2, 0, 3, 4] {
            packer.put(position, &tensors[position])?;
            while let Some(bucket) = packer.pack()? {
                buckets.push(bucket);
            }
            counts.push(buckets.len());
        }
        assert_eq!(counts, [0, 0, 0, 1, 2, 4]);
        assert_eq!(Vec::from_iter(buckets.iter().map(Tensor::numel)), [3, 4, 3, 1]);
        for (unpacked, tensor) in layout.unpack(buckets, &device)?.iter().zip(&tensors) {
            assert!(
                unpacked.dtype() == tensor.dtype() && unpacked.equal(tensor)?,
                "{unpacked} {tensor}"
            );
        }
        Ok(())
    }
}
