//! Launches, and how a description of one becomes its shader, bindings and arguments.

use smallvec::SmallVec;
use twinsor_core::dtype::byte_len;
use twinsor_core::expr::Expr;
use twinsor_core::op::{Fold, Operand, Passes, Slot};
use twinsor_core::{Arith, DType, Layout, Number, Result, Shape, ensure};

use crate::shader::{Alignment, Kernel, Name, Packing, Port, Route};
use crate::view::{Backing, View};
use crate::{Shader, Target};

/// Only a vast broadcast takes more launches than this, and planning those would exhaust the host.
const MOST_LAUNCHES: usize = 1 << 16;

/// The launches that carry out one op, in order.
#[derive(Debug, Default)]
pub struct Plan {
    /// The size in bytes of each scratch buffer.
    pub scratch: Vec<usize>,
    /// The launches.
    pub launches: Vec<Launch>,
}

/// One dispatch.
#[derive(Debug)]
pub struct Launch {
    /// What runs.
    pub shader: Shader,
    /// The storage buffers of bind group 0, in order.
    pub bindings: SmallVec<[Binding; 8]>,
    /// Immediates, or the uniform buffer of bind group 1: see [`Shader::takes_immediates`].
    pub arguments: SmallVec<[u32; 64]>,
    /// The groups along two dimensions.
    pub grid: [u32; 2],
    /// Roughly, the number of loads, stores and simple operations.
    pub work: usize,
}

/// A buffer from `offset` on, as far as it goes or as one binding can.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Binding {
    /// Which buffer.
    pub place: Place,
    /// In bytes.
    pub offset: usize,
}

/// A buffer that a plan uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// One of the op's own.
    Slot(Slot),
    /// One of [`Plan::scratch`].
    Scratch(usize),
}

/// In an op that a planner makes for itself, the slots from this one on are scratch buffers.
const FIRST_SCRATCH: Slot = 64;

impl From<Slot> for Place {
    fn from(slot: Slot) -> Self {
        slot.checked_sub(FIRST_SCRATCH).map_or(Self::Slot(slot), Self::Scratch)
    }
}

/// A launch as a planner describes it.
pub(crate) struct Draft<'a> {
    pub kernel: Kernel,
    /// What `VALUE` stands for in the kernel.
    pub value: Arith,
    /// What `FOLD` stands for.
    pub fold: Option<Fold>,
    /// The outer axes, then `row_axes` more, then the columns.
    pub shape: &'a [usize],
    pub row_axes: usize,
    pub views: &'a [View],
    /// Whether the shader may depend on how each view's vectors lie.
    pub knows_alignment: bool,
    /// Whether the kernel writes nothing but the vectors that start at every fourth column, and the shader may
    /// depend on whether those are whole and aligned.
    pub stores_vectors: bool,
    /// Whether the expression is written out for each lane of a vector, which is quicker to run and slower to compile.
    pub unrolls_lanes: bool,
    pub constants: &'a [(&'static str, usize)],
    /// Each is taken modulo 2³².
    pub arguments: &'a [(&'static str, usize)],
    pub expr: Option<&'a Expr>,
    pub passes: Option<&'a Passes>,
    /// The expression and the shape of each map of a batch, whose own shape counts for nothing but its rank.
    pub batch: &'a [(&'a Expr, Shape)],
    pub scalars: &'a [Number],
    pub groups: usize,
    pub work: usize,
}

impl<'a> Draft<'a> {
    pub fn new(kernel: Kernel, value: DType, shape: &'a [usize], views: &'a [View]) -> Self {
        Self {
            kernel,
            value: Arith::of(value),
            fold: None,
            shape,
            row_axes: 1,
            views,
            knows_alignment: false,
            stores_vectors: false,
            unrolls_lanes: false,
            constants: &[],
            arguments: &[],
            expr: None,
            passes: None,
            batch: &[],
            scalars: &[],
            groups: 0,
            work: shape.iter().product::<usize>().saturating_mul(views.len()),
        }
    }
}

/// A plan under construction.
pub(crate) struct Planner<'a> {
    pub target: &'a Target,
    plan: Plan,
}

impl<'a> Planner<'a> {
    pub fn run(target: &'a Target, steps: impl FnOnce(&mut Self) -> Result<()>) -> Result<Plan> {
        let mut planner = Self { target, plan: Plan::default() };
        steps(&mut planner).map(|()| planner.plan)
    }

    /// New memory in row-major order.
    pub fn temporary(&mut self, dtype: DType, shape: &[usize]) -> Operand {
        let slot = FIRST_SCRATCH + self.plan.scratch.len();
        self.plan.scratch.push(byte_len(dtype, shape.iter().product()));
        Operand { slot, dtype, layout: Layout::contiguous(shape) }
    }

    /// The same, to be written under `name`.
    pub fn scratch(&mut self, name: &'static str, dtype: DType, shape: &[usize]) -> View {
        View::written(name, &self.temporary(dtype, shape))
    }

    /// Adds a launch. The words of its arguments stand in the order of [`Shader::argument_names`].
    pub fn launch(&mut self, draft: Draft<'_>) -> Result<()> {
        ensure!(
            self.plan.launches.len() < MOST_LAUNCHES,
            Unsupported,
            "this op is too large for the device: it takes more than {MOST_LAUNCHES} launches"
        );
        let Draft { shape, views, groups, .. } = draft;
        let (outer, rows) = shape[..shape.len() - 1].split_at(shape.len() - 1 - draft.row_axes);
        let sizes = [0, groups, outer.iter().product(), rows.iter().product()];
        let words = (sizes.into_iter().chain(shape.last().copied()))
            .chain(outer[1..].iter().chain(&rows[1..]).copied())
            .chain(draft.arguments.iter().map(|argument| argument.1));

        let height = groups.div_ceil(self.target.groups_per_dimension);
        let mut launch = Launch {
            shader: Shader {
                kernel: draft.kernel,
                dialect: self.target.dialect,
                value: draft.value,
                fold: draft.fold,
                axes: [outer.len(), rows.len()],
                constants: draft.constants.iter().map(|&(name, n)| (Name(name), n)).collect(),
                arguments: draft.arguments.iter().map(|argument| Name(argument.0)).collect(),
                ports: SmallVec::new(),
                expr: draft.expr.cloned(),
                unrolls_lanes: draft.unrolls_lanes,
                passes: draft.passes.cloned(),
                batch: draft.batch.iter().map(|&(expr, _)| expr.clone()).collect(),
                scalars: draft.scalars.iter().map(|scalar| scalar.arith()).collect(),
            },
            bindings: SmallVec::new(),
            arguments: words.map(|word| word as u32).collect(),
            grid: [groups.div_ceil(height) as u32, height as u32],
            work: draft.work,
        };
        let mut first = 0;
        for (columns, rows) in draft.batch.iter().filter_map(|(_, shape)| shape.split_last()) {
            let vectors = rows.iter().product::<usize>() * columns.div_ceil(4);
            let words = [first, vectors].into_iter().chain(rows[1..].iter().copied());
            launch.arguments.extend(words.chain([*columns]).map(|word| word as u32));
            first += vectors;
        }
        for view in views {
            let alignment = if draft.knows_alignment { view.alignment() } else { Alignment::Any };
            let route = route(view, views);
            let is_whole = || {
                let columns = shape[shape.len() - 1];
                draft.stores_vectors
                    && columns.is_multiple_of(4)
                    && view.alignment() == Alignment::Aligned
            };
            let packing = match (view.dtype.bits(), view.packing, route) {
                (16, Packing::Any, Route::ReadOnly) => Packing::Vectors,
                (16, Packing::Any, Route::Writable) if is_whole() => Packing::Vectors,
                (_, packing, _) => packing,
            };
            let View { name, dtype, map, .. } = *view;
            launch.shader.ports.push(Port {
                name: Name(name),
                dtype,
                map,
                route,
                alignment,
                packing,
            });
            self.connect(view, route, &mut launch)?;
        }
        let scalars = draft.scalars.iter().flat_map(|scalar| scalar.bytes().chunks(4));
        launch.arguments.extend(scalars.map(bytemuck::pod_read_unaligned::<u32>));
        self.plan.launches.push(launch);
        Ok(())
    }

    /// Adds the binding and the arguments of `view`.
    fn connect(&self, view: &View, route: Route, launch: &mut Launch) -> Result<()> {
        let origin = match (route, view.place()) {
            (Route::Absent, _) => return Ok(()),
            (Route::Through(_), _) => self.first_bound(view)?,
            (_, Some(place)) => {
                let first = self.first_bound(view)?;
                launch.bindings.push(Binding { place, offset: byte_len(view.dtype, first) });
                first
            }
            (_, None) if view.dtype == DType::I64 => {
                let origin = view.span().start as u64;
                launch.arguments.extend([origin as u32, (origin >> 32) as u32]);
                origin as usize
            }
            (_, None) => 0,
        };
        launch.arguments.push((view.layout.offset - origin) as u32);
        launch.arguments.extend(view.layout.strides.iter().map(|&stride| stride as u32));
        Ok(())
    }

    /// The address at which the binding of `view` starts. It is 0 wherever that will do, so that
    /// all views of a buffer share their bind groups.
    fn first_bound(&self, view: &View) -> Result<usize> {
        let Target { binding_bytes, binding_alignment, .. } = *self.target;
        let (span, size) = (view.span(), byte_len(view.dtype, 1));
        if span.end * size <= binding_bytes {
            return Ok(0);
        }
        let first = span.start - span.start % (binding_alignment / size);
        let bytes = (span.end - first) * size;
        ensure!(
            bytes <= binding_bytes,
            Unsupported,
            "this op needs {bytes} bytes of a tensor at once, and the device's largest storage \
             binding is {binding_bytes} bytes"
        );
        Ok(first)
    }
}

/// One dispatch may not have a buffer both read-only and writable, nor two writable bindings that
/// overlap. So what is updated in place is read through the binding that writes it, and the windows that
/// a batch writes share the binding of the first.
fn route(view: &View, views: &[View]) -> Route {
    match view.backing {
        Backing::Absent => Route::Absent,
        Backing::Positions => Route::Positions,
        Backing::Written(_) => match views.iter().position(|other| other.backing == view.backing) {
            Some(first) if view.map.is_some() && views[first].name != view.name => {
                Route::Through(first)
            }
            _ => Route::Writable,
        },
        Backing::Read(place) => {
            let writes = |other: &View| other.backing == Backing::Written(place);
            match views.iter().position(|other| writes(other) && other.layout == view.layout) {
                Some(writer) => Route::Through(writer),
                None if views.iter().any(writes) => Route::Writable,
                None => Route::ReadOnly,
            }
        }
    }
}
