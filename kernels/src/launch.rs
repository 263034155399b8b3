//! One launch of a kernel, and the builder that keeps its prelude and its arguments in step.

use std::ops::Range;

use smallvec::SmallVec;
use twinsor_core::op::{Fused, Operand, Slot};
use twinsor_core::{Layout, Number};

use crate::kernel::{Define, Expression, Form, Kernel, Load};
use crate::{Subgroups, Traits};

/// Sizes and addresses below this leave a 32-bit index room for the overhang of vectors and tiles.
pub(crate) const NARROW_LIMIT: usize = 1 << 30;

/// A kernel with its arguments, to be run over a one-dimensional grid.
#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    /// What runs.
    pub kernel: Kernel,
    /// How many work-groups it takes, at least 1.
    pub groups: usize,
    /// How many of those are enqueued at a time.
    groups_per_piece: usize,
    /// The first argument: the bytes of the kernel's `args_t`.
    pub args: Vec<u8>,
    /// The other arguments: the buffers in these slots. Those are the op's own, or from
    /// [`FIRST_SCRATCH`](crate::FIRST_SCRATCH) on, the plan's.
    pub buffers: SmallVec<[Slot; 12]>,
}

impl Launch {
    /// Has it run in about so many [`pieces`](Self::pieces). Groups never depend on each other, so
    /// no result changes.
    pub fn cut(&mut self, pieces: usize) {
        self.groups_per_piece = self.groups.div_ceil(pieces);
        if self.groups_per_piece < self.groups {
            self.kernel = self.kernel.in_pieces();
        }
    }

    /// The work-items of each piece, by their global numbers: all in one, unless it has been cut.
    pub fn pieces(&self) -> impl Iterator<Item = Range<usize>> {
        let [all, each] = [self.groups, self.groups_per_piece].map(|it| it * self.kernel.group);
        (0..all).step_by(each.max(1)).map(move |first| first..all.min(first + each))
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

/// How the members of a team pass values to each other. See `lib/exchange.cl`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Exchange {
    /// Each team is one work-item.
    None,
    Shuffles(Subgroups),
    LocalMemory,
}

/// A field of `args_t`, before the width of an index and the number of axes are known.
#[derive(Clone, Copy)]
enum Field {
    Number(Number),
    /// The next so many of the builder's indices.
    Indices(usize),
    /// The next index, and then one for each of so many axes: a `shape_t` or a `layout_t`.
    Axes(usize),
    /// The beginning or the end of a struct that is aligned to 8 bytes.
    Boundary,
}

/// Collects a launch. Values are added in the order of the fields of the kernel's `args_t`, and buffers in
/// that of its other parameters. Shapes and layouts are given outermost axis first, as the core has them.
pub(crate) struct Builder {
    kernel: Kernel,
    buffers: SmallVec<[Slot; 12]>,
    fields: Vec<Field>,
    indices: Vec<isize>,
    /// The largest number that an index has to hold.
    reach: usize,
    /// The fewest axes that shapes and layouts are padded to.
    pub least_rank: usize,
}

impl Builder {
    pub fn new(name: &'static str, group: usize, traits: &Traits) -> Self {
        let mut builder = Self {
            kernel: Kernel {
                name,
                group,
                subgroups: None,
                defines: Vec::with_capacity(24),
                expressions: SmallVec::new(),
            },
            buffers: SmallVec::new(),
            fields: Vec::with_capacity(32),
            indices: Vec::with_capacity(64),
            reach: 0,
            least_rank: 4,
        };
        builder.define("CPU_SHAPED", traits.is_cpu()).define("FAST_FMA", traits.fast_fma);
        if traits.is_cpu() {
            builder.define("SIMD_FLOATS", traits.simd_floats());
        }
        builder
    }

    pub fn define(&mut self, name: &'static str, value: impl Into<Define>) -> &mut Self {
        self.add_define(name, value.into())
    }

    // Planners call this, `buffer` and `indices` hundreds of times, and inlining them would only slow their build down.
    #[inline(never)]
    fn add_define(&mut self, name: &'static str, value: Define) -> &mut Self {
        self.kernel.defines.push((name, value));
        self
    }

    /// See [`Kernel::registers`].
    pub fn registers(&mut self, count: usize) -> &mut Self {
        self.define("REGISTERS", count)
    }

    /// Notes that the kernel computes addresses or positions up to `reach`.
    pub fn reaches(&mut self, reach: usize) -> &mut Self {
        self.reach = self.reach.max(reach);
        self
    }

    #[inline(never)]
    pub fn buffer(&mut self, slot: Slot) -> &mut Self {
        self.buffers.push(slot);
        self
    }

    pub fn number(&mut self, number: Number) -> &mut Self {
        self.push(Field::Number(number))
    }

    /// An `int`, for a flag or a small count.
    pub fn int(&mut self, value: impl Into<usize>) -> &mut Self {
        self.number(Number::I32(value.into() as i32))
    }

    pub fn team(&mut self, team: Team) -> &mut Self {
        self.int(team.size).int(team.spacing)
    }

    /// Has the kernel shuffle in `subgroups`, if there are any.
    pub fn shuffling(&mut self, subgroups: Option<Subgroups>) -> &mut Self {
        self.kernel.subgroups = subgroups;
        self
    }

    /// Defines what `lib/exchange.cl` needs.
    pub fn exchange(&mut self, exchange: Exchange) -> &mut Self {
        if let Exchange::Shuffles(subgroups) = exchange {
            self.shuffling(Some(subgroups));
        }
        self.define("THROUGH_LOCAL_MEMORY", exchange == Exchange::LocalMemory)
    }

    /// An `index_t` for each of `counts`.
    pub fn counts<const N: usize>(&mut self, counts: [usize; N]) -> &mut Self {
        self.indices(&counts.map(|count| count as isize))
    }

    /// An `index_t`.
    pub fn stride(&mut self, stride: isize) -> &mut Self {
        self.indices(&[stride])
    }

    /// An `index_t` for each of `fields`.
    #[inline(never)]
    pub fn indices(&mut self, fields: &[isize]) -> &mut Self {
        let largest = fields.iter().fold(0, |largest, field| field.unsigned_abs().max(largest));
        self.indices.extend_from_slice(fields);
        self.reaches(largest).push(Field::Indices(fields.len()))
    }

    pub fn shape(&mut self, shape: &[usize]) -> &mut Self {
        self.indices.push(shape.len() as isize);
        self.indices.extend(shape.iter().rev().map(|&size| size as isize));
        self.reaches(shape.iter().product()).push(Field::Axes(shape.len()))
    }

    pub fn layout(&mut self, layout: &Layout) -> &mut Self {
        self.indices.push(layout.offset as isize);
        self.indices.extend(layout.strides.iter().rev().copied());
        self.reaches(layout.span().end.max(layout.numel())).push(Field::Axes(layout.rank()))
    }

    /// A pointer and its `layout_t`.
    pub fn operand(&mut self, operand: &Operand) -> &mut Self {
        self.buffer(operand.slot).layout(&operand.layout)
    }

    /// The `fused_args_t` and the `FUSED_BUFFERS`.
    pub fn fused(&mut self, form: Form, fused: &Fused, outputs: &[Operand]) -> &mut Self {
        let loads = fused.inputs.iter().map(|it| it.slot.map_or(Load::Position, |_| Load::Any));
        self.kernel.expressions.push(Expression {
            expr: fused.expr.clone(),
            loads: loads.collect(),
            form,
        });
        self.push(Field::Boundary);
        for input in &fused.inputs {
            self.buffers.extend(input.slot);
            self.layout(&input.layout);
        }
        self.fields.extend(fused.scalars.iter().copied().map(Field::Number));
        for output in outputs {
            self.operand(output);
        }
        self.push(Field::Boundary)
    }

    /// Says by `load` how each input of the expression that is in memory lies.
    pub fn loading(&mut self, load: impl Fn(usize) -> Load) {
        if let Some(expression) = self.kernel.expressions.last_mut() {
            let in_memory = expression.loads.iter_mut().enumerate().filter(|it| *it.1 == Load::Any);
            in_memory.for_each(|(number, known)| *known = load(number));
        }
    }

    /// The launch over at least `items` work-items.
    pub fn finish(mut self, items: usize) -> Launch {
        // Ranks are rounded up, so that few shapes need a kernel of their own.
        let axes = |field: &Field| if let Field::Axes(axes) = field { *axes } else { 0 };
        let rank =
            self.fields.iter().map(axes).fold(self.least_rank, usize::max).next_multiple_of(2);
        let wide = self.reach.max(items) >= NARROW_LIMIT;
        self.define("RANK", rank).define("WIDE", wide);

        let (args, groups) = (self.args(rank, wide), items.div_ceil(self.kernel.group));
        Launch {
            groups,
            groups_per_piece: groups,
            kernel: self.kernel,
            args,
            buffers: self.buffers,
        }
    }

    /// The fields, laid out as C does. The driver refuses them if their size is not that of `args_t`.
    fn args(&self, rank: usize, wide: bool) -> Vec<u8> {
        let (mut bytes, mut widest) = (Vec::with_capacity(512), 1);
        let (mut indices, width) = (self.indices.iter(), if wide { 8 } else { 4 });
        for field in &self.fields {
            let (alignment, given, count) = match *field {
                Field::Number(number) => (number.bytes().len(), 0, 0),
                Field::Indices(count) => (width, count, count),
                Field::Axes(axes) => (width, 1 + axes, 1 + rank),
                Field::Boundary => (8, 0, 0),
            };
            widest = alignment.max(widest);
            bytes.resize(bytes.len().next_multiple_of(alignment), 0);
            if let Field::Number(number) = field {
                bytes.extend_from_slice(number.bytes());
            }
            let end = bytes.len() + count * width;
            for &index in indices.by_ref().take(given) {
                match wide {
                    true => bytes.extend_from_slice(&(index as i64).to_ne_bytes()),
                    false => bytes.extend_from_slice(&(index as i32).to_ne_bytes()),
                }
            }
            bytes.resize(end, 0);
        }
        bytes.resize(bytes.len().next_multiple_of(widest), 0);
        bytes
    }

    fn push(&mut self, field: Field) -> &mut Self {
        self.fields.push(field);
        self
    }
}
