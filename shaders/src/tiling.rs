//! Cutting an op into pieces that can be bound, and that end soon enough.

use std::ops::Range;

use twinsor_core::dtype::byte_len;
use twinsor_core::{Layout, Shape};

use crate::Target;
use crate::view::{Backing, View, Views};

/// A shape cut into a regular grid of pieces.
pub(crate) struct Tiling {
    shape: Shape,
    /// The size of a piece that no edge cuts short.
    pub tile: Shape,
}

/// A box of elements.
pub(crate) struct Piece {
    pub start: Shape,
    pub shape: Shape,
}

impl Tiling {
    /// One piece.
    pub fn new(shape: &[usize]) -> Self {
        Self { shape: Shape::from_slice(shape), tile: Shape::from_slice(shape) }
    }

    /// Cuts along `axes` until each piece of each view can be bound, as far as that helps.
    pub fn bind(&mut self, views: &[View], axes: Range<usize>, target: &Target) {
        for view in views {
            let room = view.capacity(target).saturating_sub(view.reach.unsigned_abs());
            loop {
                let reach =
                    |axis: usize| (self.tile[axis] - 1) * view.layout.strides[axis].unsigned_abs();
                let fixed = (0..self.tile.len()).filter(|axis| !axes.contains(axis)).map(reach);
                let (fixed, free) = (fixed.sum::<usize>(), axes.clone().map(reach).sum::<usize>());
                match axes.clone().rev().max_by_key(|&axis| reach(axis)) {
                    Some(axis) if fixed < room && fixed + free >= room => self.halve(axis),
                    _ => break,
                }
            }
        }
    }

    /// Whether each piece of each view can be bound.
    pub fn binds(&self, views: &[View], target: &Target) -> bool {
        let first = Piece { start: Shape::filled(0, self.tile.len()), shape: self.tile.clone() };
        first.of(views).iter().all(|view| view.span().len() <= view.capacity(target))
    }

    /// Cuts along `axes` until a piece has at most `elements` along them.
    pub fn limit(&mut self, axes: Range<usize>, elements: usize) {
        while self.elements(axes.clone()) > elements.max(1)
            && let Some(axis) = axes.clone().rev().max_by_key(|&axis| self.tile[axis])
        {
            self.halve(axis);
        }
    }

    /// Cuts along `axes` until a launch with `cost` at each element is short enough, and can count
    /// those in 32 bits.
    pub fn limit_work(&mut self, axes: Range<usize>, cost: usize, target: &Target) {
        self.limit(axes, (target.launch_work / cost.max(1)).min(1 << 30));
    }

    /// Keeps pieces aligned to vectors.
    fn halve(&mut self, axis: usize) {
        let half = self.tile[axis].div_ceil(2);
        self.tile[axis] = if half > 4 { half.next_multiple_of(4) } else { half };
    }

    /// The elements of a tile along `axes`.
    pub fn elements(&self, axes: Range<usize>) -> usize {
        self.tile[axes].iter().product()
    }

    /// The number of pieces along `axes`.
    pub fn count(&self, axes: Range<usize>) -> usize {
        axes.map(|axis| self.shape[axis].div_ceil(self.tile[axis])).product()
    }

    /// Which of the pieces along `axes` this one is.
    pub fn number(&self, piece: &Piece, axes: Range<usize>) -> usize {
        axes.fold(0, |number, axis| {
            number * self.count(axis..axis + 1) + piece.start[axis] / self.tile[axis]
        })
    }

    pub fn pieces(&self) -> impl Iterator<Item = Piece> {
        let rank = self.shape.len();
        (0..self.count(0..rank)).map(move |mut number| {
            let mut piece = Piece { start: Shape::filled(0, rank), shape: self.tile.clone() };
            for axis in (0..rank).rev() {
                let count = self.count(axis..axis + 1);
                piece.start[axis] = number % count * self.tile[axis];
                piece.shape[axis] = self.tile[axis].min(self.shape[axis] - piece.start[axis]);
                number /= count;
            }
            piece
        })
    }
}

impl Piece {
    /// What this piece covers of each view.
    pub fn of(&self, views: &[View]) -> Views {
        let cut = |view: &View| {
            let mut view = view.clone();
            let steps = self.start.iter().zip(&view.layout.strides);
            let moved = steps.map(|(&start, stride)| start as isize * stride).sum();
            view.layout.offset = view.layout.offset.saturating_add_signed(moved);
            view.layout.shape.copy_from_slice(&self.shape);
            view
        };
        views.iter().map(cut).collect()
    }
}

impl View {
    /// Its first `axes` as a view of `shape`, which reaches as far as its other axes go. This is only for
    /// [`Tiling::bind`] and [`Tiling::binds`].
    pub fn starts(&self, axes: usize, shape: &[usize]) -> Self {
        let others =
            self.layout.axes().skip(axes).map(|(size, stride)| (size - 1) as isize * stride.abs());
        let stride = |axis| if axis < axes { self.layout.strides[axis] } else { 0 };
        let strides = (0..shape.len()).map(stride).collect();
        let layout = Layout { shape: shape.into(), strides, offset: self.layout.offset };
        Self { layout, reach: others.sum(), ..self.clone() }
    }

    /// The longest span that a launch can address, wherever it starts.
    pub fn capacity(&self, target: &Target) -> usize {
        match self.backing {
            Backing::Absent => usize::MAX,
            Backing::Positions => 1 << 31,
            _ => (target.binding_bytes - target.binding_alignment) / byte_len(self.dtype, 1),
        }
    }
}
