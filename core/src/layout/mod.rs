//! Where a tensor's elements stand in its buffer.
//!
//! Invariants: every element of a [`Layout`] lies at an address from 0 up, and its shape has passed
//! [`element_count`], so no arithmetic on sizes or addresses overflows. Views take axes and bounds
//! that the caller has checked.

mod algebra;
mod axis_vec;
mod overlap;

use std::ops::Range;

use smallvec::SmallVec;

pub use self::algebra::merge_axes;
pub use self::axis_vec::AxisVec;
use crate::{Result, bail};

/// The sizes of a tensor's axes.
pub type Shape = AxisVec<usize>;

/// The distance, in elements, between neighbours along each axis.
pub type Strides = AxisVec<isize>;

/// Element `[i, j, ..]` stands at the address `offset + i * strides[0] + j * strides[1] + ..`.
#[derive(Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Layout {
    /// The size of each axis.
    pub shape: Shape,
    /// Zero along a broadcast axis, negative along a reversed one.
    pub strides: Strides,
    /// The address of the first element.
    pub offset: usize,
}

/// A derived one would be inlined into the clone of every operand and tensor, which slows builds down.
impl Clone for Layout {
    #[inline(never)]
    fn clone(&self) -> Self {
        Self { shape: self.shape.clone(), strides: self.strides.clone(), offset: self.offset }
    }
}

impl Layout {
    /// Row-major order from address 0.
    pub fn contiguous(shape: &[usize]) -> Self {
        let mut strides = Strides::filled(1, shape.len());
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis] * shape[axis].max(1) as isize;
        }
        Self { shape: Shape::from_slice(shape), strides, offset: 0 }
    }

    /// Address 0 for every element.
    pub fn repeated(shape: &[usize]) -> Self {
        Self { shape: shape.into(), strides: Strides::filled(0, shape.len()), offset: 0 }
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn numel(&self) -> usize {
        self.shape.iter().product()
    }

    /// Each axis's size and stride.
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> + ExactSizeIterator {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    /// Whether the elements stand one after another in row-major order, from any offset.
    pub fn is_contiguous(&self) -> bool {
        let mut expected = 1;
        self.shape.contains(&0)
            || self.axes().rev().filter(|&(size, _)| size != 1).all(|(size, stride)| {
                stride == std::mem::replace(&mut expected, stride * size as isize)
            })
    }

    /// Whether two elements may share an address, as those of a broadcast or of sliding windows do.
    pub fn may_overlap(&self) -> bool {
        let mut axes: SmallVec<[_; 6]> = self.axes().filter(|&(size, _)| size > 1).collect();
        axes.sort_unstable_by_key(|(_, stride)| stride.unsigned_abs());
        let mut covered = 0;
        axes.into_iter().any(|(size, stride)| {
            let overlaps = stride.unsigned_abs() <= covered;
            covered += (size - 1) * stride.unsigned_abs();
            overlaps
        })
    }

    /// The addresses from the lowest to the highest that the layout touches.
    pub fn span(&self) -> Range<usize> {
        if self.shape.contains(&0) {
            return 0..0;
        }
        self.axes().fold(self.offset..self.offset + 1, |span, (size, stride)| {
            let reach = (size - 1) * stride.unsigned_abs();
            if stride < 0 { span.start - reach..span.end } else { span.start..span.end + reach }
        })
    }

    /// The address of the element at `position` in row-major order.
    pub fn address(&self, mut position: usize) -> usize {
        self.axes().rev().fold(self.offset, |address, (size, stride)| {
            let index = position % size;
            position /= size;
            address.wrapping_add_signed(index as isize * stride)
        })
    }

    /// Axis `i` of the result is axis `order[i]` of this layout. An axis that `order` leaves out
    /// stays at index 0.
    pub fn permute(&self, order: &[usize]) -> Self {
        Self {
            shape: order.iter().map(|&axis| self.shape[axis]).collect(),
            strides: order.iter().map(|&axis| self.strides[axis]).collect(),
            offset: self.offset,
        }
    }

    /// Swaps two axes.
    pub fn transpose(&self, a: usize, b: usize) -> Self {
        let mut layout = self.clone();
        layout.shape.swap(a, b);
        layout.strides.swap(a, b);
        layout
    }

    /// Keeps `len` elements of `axis`: those at `start`, `start + step` and so on.
    pub fn slice(&self, axis: usize, start: usize, len: usize, step: isize) -> Self {
        let mut layout = self.clone();
        layout.shape[axis] = len;
        if len > 0 {
            layout.offset = self.offset.saturating_add_signed(start as isize * self.strides[axis]);
        }
        if len > 1 {
            layout.strides[axis] *= step;
        }
        layout
    }

    /// Keeps `len` consecutive elements of `axis`.
    pub fn narrow(&self, axis: usize, start: usize, len: usize) -> Self {
        self.slice(axis, start, len, 1)
    }

    /// Reverses `axis`.
    pub fn flip(&self, axis: usize) -> Self {
        self.slice(axis, self.shape[axis].saturating_sub(1), self.shape[axis], -1)
    }

    /// Keeps one element of `axis`, and drops the axis.
    pub fn select(&self, axis: usize, index: usize) -> Self {
        let mut layout = self.narrow(axis, index, 1);
        layout.shape.remove(axis);
        layout.strides.remove(axis);
        layout
    }

    /// Inserts an axis before `axis`.
    pub fn insert(&self, axis: usize, size: usize, stride: isize) -> Self {
        let mut layout = self.clone();
        layout.shape.insert(axis, size);
        layout.strides.insert(axis, stride);
        layout
    }

    /// Turns `axis` into `count` windows, `stride` apart, and adds a last axis for the `taps` of each,
    /// which are `dilation` apart.
    pub fn windows(
        &self,
        axis: usize,
        [count, stride]: [usize; 2],
        [taps, dilation]: [usize; 2],
    ) -> Self {
        let step = if taps > 1 { self.strides[axis] * dilation as isize } else { 0 };
        self.slice(axis, 0, count, stride as isize).insert(self.rank(), taps, step)
    }

    /// Repeats the elements along new leading axes and along axes of size 1, if that gives `shape`.
    pub fn broadcast(&self, shape: &[usize]) -> Option<Self> {
        let added = shape.len().checked_sub(self.rank())?;
        let mut strides = Strides::filled(0, shape.len());
        for (axis, (size, stride)) in (added..).zip(self.axes()) {
            match size {
                1 => {}
                _ if size == shape[axis] => strides[axis] = stride,
                _ => return None,
            }
        }
        Some(Self { shape: Shape::from_slice(shape), strides, offset: self.offset })
    }
}

/// The number of elements of `shape`.
///
/// # Errors
/// If they could not be addressed. Axes of size 0 do not excuse the others.
pub fn element_count(shape: &[usize]) -> Result<usize> {
    // On 32 bits the widest elements' bytes just fit a usize, since a language model's table needs the room.
    const LIMIT: usize = if usize::BITS < 64 { usize::MAX / 8 } else { isize::MAX as usize / 16 };
    let bound = shape.iter().fold(1usize, |count, &size| count.saturating_mul(size.max(1)));
    if bound > LIMIT {
        bail!(Shape, "the shape {shape:?} is too large: a tensor has at most {LIMIT} elements");
    }
    Ok(shape.iter().product())
}

/// The shape that `a` and `b` both broadcast to, by NumPy's rules.
///
/// # Errors
/// If there is none, or it is too large.
pub fn broadcast_shapes(a: &[usize], b: &[usize]) -> Result<Shape> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Shape::from_slice(long);
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *size == 1 {
            *size = other;
        } else if other != 1 && other != *size {
            bail!(Shape, "the shapes {a:?} and {b:?} do not broadcast together");
        }
    }
    element_count(&shape)?;
    Ok(shape)
}
