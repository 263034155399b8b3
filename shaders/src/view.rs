//! Operands as kernels see them.
//!
//! The views of one launch have the same axes: some outer ones, some that count as rows, and the
//! columns. A view that does not vary along an axis has stride 0 there.

use std::cmp::Reverse;
use std::ops::Range;

use smallvec::SmallVec;
use twinsor_core::op::{Fused, Operand};
use twinsor_core::{DType, Layout};

use crate::Place;
use crate::shader::{Alignment, Packing};

pub(crate) type Views = SmallVec<[View; 4]>;

macro_rules! numbered {
    ($prefix:literal) => {
        numbered!($prefix: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23)
    };
    ($prefix:literal: $($number:literal)*) => {
        [$(concat!($prefix, $number)),*]
    };
}

/// The names of an expression's inputs, and of the operands that take its roots.
pub(crate) const INPUTS: [&str; 24] = numbered!("input_");
pub(crate) const OUTPUTS: [&str; 24] = numbered!("output_");

/// What stands behind a view.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Backing {
    Read(Place),
    Written(Place),
    /// Each element is its own address.
    Positions,
    /// An optional operand that is not there.
    Absent,
}

/// An operand under the name that a kernel knows it by.
#[derive(Clone, Debug)]
pub(crate) struct View {
    pub name: &'static str,
    pub backing: Backing,
    pub dtype: DType,
    pub layout: Layout,
    /// How far from an address of the layout the kernel goes on its own.
    pub reach: isize,
    /// The map of a batch whose shape it has.
    pub map: Option<u8>,
    pub packing: Packing,
}

impl View {
    pub fn new(name: &'static str, backing: Backing, dtype: DType, layout: Layout) -> Self {
        Self { name, backing, dtype, layout, reach: 0, map: None, packing: Packing::Any }
    }

    pub fn read(name: &'static str, operand: &Operand) -> Self {
        let backing = Backing::Read(operand.slot.into());
        Self::new(name, backing, operand.dtype, operand.layout.clone())
    }

    pub fn written(name: &'static str, operand: &Operand) -> Self {
        Self::read(name, operand).writing(name)
    }

    /// The inputs of an expression.
    pub fn inputs(fused: &Fused) -> Views {
        let view = |(input, name): (&twinsor_core::op::Input, _)| {
            let backing = input.slot.map(Place::from).map_or(Backing::Positions, Backing::Read);
            Self::new(name, backing, input.dtype, input.layout.clone())
        };
        fused.inputs.iter().zip(INPUTS).map(view).collect()
    }

    /// The inputs of an expression, and then the `outputs` of its roots.
    pub fn around<'a>(fused: &Fused, outputs: impl IntoIterator<Item = &'a Operand>) -> Views {
        let outputs =
            outputs.into_iter().zip(OUTPUTS).map(|(output, name)| Self::written(name, output));
        Self::inputs(fused).into_iter().chain(outputs).collect()
    }

    /// An optional operand of this one's shape that is not there.
    pub fn absent(&self, name: &'static str, dtype: DType) -> Self {
        Self::new(name, Backing::Absent, dtype, self.layout.clone())
    }

    /// The same elements, to be read under `name`.
    pub fn reading(&self, name: &'static str) -> Self {
        Self { name, backing: self.place().map_or(self.backing, Backing::Read), ..self.clone() }
    }

    /// The same elements, to be written under `name`.
    pub fn writing(&self, name: &'static str) -> Self {
        Self { name, backing: self.place().map_or(self.backing, Backing::Written), ..self.clone() }
    }

    pub fn place(&self) -> Option<Place> {
        match self.backing {
            Backing::Read(place) | Backing::Written(place) => Some(place),
            Backing::Positions | Backing::Absent => None,
        }
    }

    pub fn with_layout(self, change: impl FnOnce(&Layout) -> Layout) -> Self {
        Self { layout: change(&self.layout), ..self }
    }

    /// The addresses that a kernel may touch.
    pub fn span(&self) -> Range<usize> {
        let Range { start, end } = self.layout.span();
        start.saturating_add_signed(self.reach.min(0))..end.saturating_add_signed(self.reach.max(0))
    }

    /// Whether the view lies along `axis` in pieces of `elements` that are aligned in memory.
    pub fn is_aligned(&self, axis: usize, elements: usize) -> bool {
        let aligned = |(other, (size, stride)): (usize, (usize, isize))| {
            if other == axis { stride == 1 } else { size == 1 || stride % elements as isize == 0 }
        };
        self.layout.offset.is_multiple_of(elements) && self.layout.axes().enumerate().all(aligned)
    }

    /// The same, for a kernel that moves its elements one by one.
    pub fn by_elements(self) -> Self {
        Self {
            packing: if self.dtype.bits() < 32 { Packing::Any } else { Packing::Elements },
            ..self
        }
    }

    /// This view of f16, which is aligned along its last axis, as one of u32.
    pub fn in_pairs(mut self) -> Self {
        let (last, layout) = (self.layout.rank() - 1, &mut self.layout);
        layout.offset /= 2;
        layout.strides[..last].iter_mut().for_each(|stride| *stride /= 2);
        layout.shape[last] = layout.shape[last].div_ceil(2);
        Self { dtype: DType::U32, ..self }
    }

    /// How the vectors along the columns lie.
    pub fn alignment(&self) -> Alignment {
        let columns = self.layout.rank() - 1;
        match self.backing {
            Backing::Absent | Backing::Positions => Alignment::Any,
            _ if self.reach != 0 => Alignment::Any,
            _ if self.is_aligned(columns, 4) => Alignment::Aligned,
            _ if self.layout.strides[columns] == 0 => Alignment::Repeated,
            _ => Alignment::Any,
        }
    }
}

/// Moves the axis `from` of every view so that it becomes the axis `to`.
pub(crate) fn move_axis(views: &mut [View], from: usize, to: usize) {
    for View { layout, .. } in views.iter_mut().filter(|_| from != to) {
        let (size, stride) = (layout.shape.remove(from), layout.strides.remove(from));
        layout.shape.insert(to, size);
        layout.strides.insert(to, stride);
    }
}

/// Gives every view another axis, along which it does not vary.
pub(crate) fn insert_axis(views: &mut [View], axis: usize, size: usize) {
    for View { layout, .. } in views {
        layout.shape.insert(axis, size);
        layout.strides.insert(axis, 0);
    }
}

/// The axis along which the largest of the views that are read has its closest neighbours. Of two such, as
/// sliding windows have, it is the longer.
pub(crate) fn closest_axis(views: &[View]) -> Option<usize> {
    let read = views.iter().filter(|view| matches!(view.backing, Backing::Read(_)));
    let largest = read.max_by_key(|view| view.layout.span().len())?;
    let varying = largest.layout.axes().enumerate().filter(|(_, axis)| axis.0 > 1 && axis.1 != 0);
    let closeness =
        |&(_, (size, stride)): &(_, (usize, isize))| (stride.unsigned_abs(), Reverse(size));
    varying.rev().min_by_key(closeness).map(|(axis, _)| axis)
}
