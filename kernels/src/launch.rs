//! One launch of a kernel, and the builder that keeps its prelude and its arguments in step.

use std::ops::Range;

use smallvec::SmallVec;
use twinsor_core::op::{Fused, Operand, Passes, Slot};
use twinsor_core::{Layout, Number};

use crate::Traits;
use crate::kernel::{Define, Expression, Kernel, Load};
use crate::packing::{Packed, Parameter};

/// Sizes and addresses below this leave a 32-bit index room for the overhang of runs and tiles.
const NARROW_LIMIT: usize = 1 << 30;

/// A kernel with its arguments, to be run over a one-dimensional grid.
#[derive(Clone, Debug)]
pub struct Launch {
    /// What runs.
    pub kernel: Kernel,
    /// How many work-groups it takes, at least 1.
    pub groups: usize,
    /// How many of those are enqueued at a time.
    groups_per_piece: usize,
    arguments: Vec<Encoded>,
}

/// One argument of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument<'a> {
    /// The buffer in this slot: the op's own, or from [`FIRST_SCRATCH`](crate::FIRST_SCRATCH) on,
    /// the plan's.
    Buffer(Slot),
    /// A value, in the host's byte order.
    Bytes(&'a [u8]),
}

#[derive(Clone, Debug)]
enum Encoded {
    Buffer(Slot),
    Bytes(Vec<u8>),
}

impl Launch {
    /// Has it run in about so many [`pieces`](Self::pieces). Groups never depend on each other, so
    /// no result changes.
    pub fn cut(&mut self, pieces: usize) {
        self.groups_per_piece = self.groups.div_ceil(pieces);
        if self.is_cut() {
            self.kernel = self.kernel.in_pieces();
        }
    }

    /// Whether it has more than one piece.
    pub fn is_cut(&self) -> bool {
        self.groups_per_piece < self.groups
    }

    /// The work-items of each piece, by their global numbers: all in one, unless it has been cut.
    pub fn pieces(&self) -> impl Iterator<Item = Range<usize>> {
        let [all, each] = [self.groups, self.groups_per_piece].map(|it| it * self.kernel.group);
        (0..all).step_by(each.max(1)).map(move |first| first..all.min(first + each))
    }

    /// The arguments, in order.
    pub fn arguments(&self) -> impl Iterator<Item = Argument<'_>> {
        self.arguments.iter().map(|argument| match argument {
            Encoded::Buffer(slot) => Argument::Buffer(*slot),
            Encoded::Bytes(bytes) => Argument::Bytes(bytes),
        })
    }
}

/// The work-items that share one job. See `lib/team.cl`.
#[derive(Clone, Copy)]
pub(crate) struct Team {
    pub size: usize,
    pub spacing: usize,
}

impl Team {
    /// Enough neighbouring work-items, within one group, to take one of `pieces` each.
    pub fn covering(pieces: usize, group: usize) -> Self {
        Self { size: pieces.next_power_of_two().min(group), spacing: 1 }
    }

    /// The work-items that `jobs` teams have.
    pub fn items(self, jobs: usize) -> usize {
        jobs * self.size
    }
}

/// An argument before the width of an index and the number of axes are known.
#[derive(Clone, Copy)]
enum Value {
    Buffer(Slot),
    Number(Number),
    Team([i32; 2]),
    /// The next of the builder's indices.
    Index,
    /// A struct of the next so many.
    Indices(usize),
    /// The next index, and then one for each of so many axes.
    Shape(usize),
    Layout(usize),
}

impl Value {
    fn parameter(&self) -> Parameter {
        match self {
            Self::Buffer(_) | Self::Indices(_) => Parameter::Apart,
            Self::Number(number) => Parameter::Number(number.arith()),
            Self::Team(_) => Parameter::Team,
            Self::Index => Parameter::Index,
            Self::Shape(_) => Parameter::Shape,
            Self::Layout(_) => Parameter::Layout,
        }
    }
}

/// Collects a launch. Arguments are added in the order of the kernel's parameters; shapes and layouts
/// are given outermost axis first, as the core has them.
pub(crate) struct Builder {
    kernel: Kernel,
    values: Vec<Value>,
    indices: Vec<isize>,
    /// The largest number that an index has to hold.
    reach: usize,
}

impl Builder {
    pub fn new(name: &'static str, group: usize, traits: &Traits) -> Self {
        let (defines, parameters) = (Vec::with_capacity(24), SmallVec::new());
        let kernel = Kernel { name, group, defines, expression: None, parameters };
        let mut builder = Self {
            kernel,
            values: Vec::with_capacity(32),
            indices: Vec::with_capacity(64),
            reach: 0,
        };
        builder.define("CPU_SHAPED", traits.is_cpu()).define("NATIVE_FMA", traits.native_fma);
        builder
    }

    pub fn define(&mut self, name: &'static str, value: impl Into<Define>) -> &mut Self {
        self.kernel.defines.push((name, value.into()));
        self
    }

    /// Notes that the kernel computes addresses or positions up to `reach`.
    pub fn reaches(&mut self, reach: usize) -> &mut Self {
        self.reach = self.reach.max(reach);
        self
    }

    pub fn buffer(&mut self, slot: Slot) -> &mut Self {
        self.push(Value::Buffer(slot))
    }

    pub fn number(&mut self, number: Number) -> &mut Self {
        self.push(Value::Number(number))
    }

    /// An `int`, for a flag or a small count.
    pub fn int(&mut self, value: impl Into<usize>) -> &mut Self {
        self.number(Number::I32(value.into() as i32))
    }

    pub fn team(&mut self, team: Team) -> &mut Self {
        self.push(Value::Team([team.size as i32, team.spacing as i32]))
    }

    /// An `index_t` for each of `counts`.
    pub fn counts<const N: usize>(&mut self, counts: [usize; N]) -> &mut Self {
        counts.into_iter().fold(self, |builder, count| builder.stride(count as isize))
    }

    /// An `index_t`.
    pub fn stride(&mut self, stride: isize) -> &mut Self {
        self.indices.push(stride);
        self.reaches(stride.unsigned_abs()).push(Value::Index)
    }

    /// A struct of `index_t`.
    pub fn indices(&mut self, fields: &[isize]) -> &mut Self {
        let largest = fields.iter().fold(0, |largest, field| field.unsigned_abs().max(largest));
        self.indices.extend_from_slice(fields);
        self.reaches(largest).push(Value::Indices(fields.len()))
    }

    pub fn shape(&mut self, shape: &[usize]) -> &mut Self {
        self.indices.push(shape.len() as isize);
        self.indices.extend(shape.iter().rev().map(|&size| size as isize));
        self.reaches(shape.iter().product()).push(Value::Shape(shape.len()))
    }

    pub fn layout(&mut self, layout: &Layout) -> &mut Self {
        self.indices.push(layout.offset as isize);
        self.indices.extend(layout.strides.iter().rev().copied());
        self.reaches(layout.span().end.max(layout.numel())).push(Value::Layout(layout.rank()))
    }

    /// A pointer and its `layout_t`.
    pub fn operand(&mut self, operand: &Operand) -> &mut Self {
        self.buffer(operand.slot).layout(&operand.layout)
    }

    /// The `FUSED_PARAMETERS`.
    pub fn fused(&mut self, fused: &Fused, outputs: &[Operand]) -> &mut Self {
        self.kernel.expression = Some(Expression {
            expr: fused.expr.clone(),
            loads: fused
                .inputs
                .iter()
                .map(|it| it.slot.map_or(Load::Position, |_| Load::Any))
                .collect(),
            stored: !outputs.is_empty(),
            passes: None,
        });
        for input in &fused.inputs {
            if let Some(slot) = input.slot {
                self.buffer(slot);
            }
            self.layout(&input.layout);
        }
        self.values.extend(fused.scalars.iter().copied().map(Value::Number));
        for output in outputs {
            self.operand(output);
        }
        self
    }

    /// Says when the expression's nodes are computed, and by `load` how the inputs in memory lie.
    pub fn in_passes(&mut self, passes: Passes, load: impl Fn(usize) -> Load) {
        if let Some(expression) = &mut self.kernel.expression {
            let in_memory = expression.loads.iter_mut().enumerate().filter(|it| *it.1 == Load::Any);
            in_memory.for_each(|(number, known)| *known = load(number));
            expression.passes = Some(passes);
        }
    }

    /// The launch over at least `items` work-items.
    pub fn finish(mut self, items: usize) -> Launch {
        // Ranks are rounded up, so that few shapes need a kernel of their own.
        let axes = |value: &Value| {
            if let Value::Shape(axes) | Value::Layout(axes) = value { *axes } else { 0 }
        };
        let rank = self.values.iter().map(axes).fold(4, usize::max).next_multiple_of(2);
        let wide = self.reach.max(items) >= NARROW_LIMIT;
        self.define("RANK", rank).define("WIDE", wide);

        let (mut arguments, mut packed) = (Vec::with_capacity(12), Packed::with_capacity(512));
        let (mut indices, width) = (self.indices.iter(), if wide { 8 } else { 4 });
        let mut put = |bytes: &mut Vec<u8>, given: usize, padded: usize| {
            let end = bytes.len() + padded * width;
            for &index in indices.by_ref().take(given) {
                match wide {
                    true => bytes.extend_from_slice(&(index as i64).to_ne_bytes()),
                    false => bytes.extend_from_slice(&(index as i32).to_ne_bytes()),
                }
            }
            bytes.resize(end, 0);
        };
        for &value in &self.values {
            match value {
                Value::Buffer(slot) => arguments.push(Encoded::Buffer(slot)),
                Value::Indices(count) => {
                    let mut bytes = Vec::with_capacity(count * width);
                    put(&mut bytes, count, count);
                    arguments.push(Encoded::Bytes(bytes));
                }
                Value::Number(number) => packed.field(number.bytes().len()).extend(number.bytes()),
                Value::Team(team) => packed.field(4).extend(bytemuck::bytes_of(&team)),
                Value::Index => put(packed.field(width), 1, 1),
                Value::Shape(axes) | Value::Layout(axes) => {
                    put(packed.field(width), 1 + axes, 1 + rank)
                }
            }
        }
        let packed = packed.finish();
        arguments.extend((!packed.is_empty()).then_some(Encoded::Bytes(packed)));
        self.kernel.parameters.extend(self.values.iter().map(Value::parameter));
        let groups = items.div_ceil(self.kernel.group);
        Launch { groups, groups_per_piece: groups, kernel: self.kernel, arguments }
    }

    fn push(&mut self, value: Value) -> &mut Self {
        self.values.push(value);
        self
    }
}
