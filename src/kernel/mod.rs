//! Users' own kernels.
//!
//! Here a launch is checked for what needs no driver. The backend builds the source, and holds the
//! arguments against the parameters that its compiler reports.

mod argument;
mod grid;

use std::sync::Arc;

use twinsor_core::op::custom::{Constant, Custom, Program};
use twinsor_core::{Site, ensure};

pub use self::argument::KernelArg;
pub use self::grid::Grid;
use crate::{Result, Scalar};

/// A kernel of your own, in OpenCL C, in WGSL or in both.
///
/// It belongs to no device. A launch runs on the device of its tensors, which builds the source in
/// its language when it first meets it; a twin runs both sources, and compares their outputs.
///
/// ```
/// # use twinsor::{DType, Device, Kernel, Tensor, args};
/// let scale = Kernel::new("scale").opencl(
///     "kernel void scale(global const float *x, global float *y, float factor) {
///          y[get_global_id(0)] = factor * x[get_global_id(0)];
///      }",
/// );
/// # let Ok(device) = Device::open("opencl") else { return Ok(()) };
/// let x = Tensor::new([1.0f32, 2.0, 3.0], &device)?;
/// let mut y = Tensor::zeros([3], DType::F32, &device)?;
/// // SAFETY: there is a work-item for each element, and it touches only that one.
/// unsafe { scale.launch(3, args![&x, &mut y, 10.0f32]) }?;
/// assert_eq!(y.to_vec::<f32>()?, [10.0, 20.0, 30.0]);
/// # Ok::<(), twinsor::Error>(())
/// ```
///
/// [`KernelArg`] says how arguments meet the parameters in each language.
#[derive(Clone, Debug)]
#[must_use]
pub struct Kernel {
    program: Arc<Program>,
}

impl Kernel {
    /// A kernel whose entry point is called `name`, in each source that it is given.
    pub fn new(name: &str) -> Self {
        Self { program: Arc::new(Program { name: name.into(), ..Program::default() }) }
    }

    /// Its source in OpenCL C, which the compiler gets as it stands. Files that it `#include`s are
    /// read at the first launch, so a new `Kernel` sees what has been edited since.
    pub fn opencl(self, source: &str) -> Self {
        self.changed(|program| program.opencl = Some(without_mark(source)))
    }

    /// Its source in WGSL.
    pub fn wgsl(self, source: &str) -> Self {
        self.changed(|program| program.wgsl = Some(without_mark(source)))
    }

    /// Options for the OpenCL compiler, such as `-cl-std=CL2.0` or `-I include`.
    pub fn options(self, options: &str) -> Self {
        self.changed(|program| program.options = options.into())
    }

    /// Fixes a number when the kernel is built: a macro in OpenCL C, and the value of an `override`
    /// in WGSL. It may be NaN or infinite.
    ///
    /// | Value | The macro is |
    /// |---|---|
    /// | f32, f16, bf16 | a `float` |
    /// | f64 | a `double` if the OpenCL C has that type anywhere. Otherwise a `float`, as `0.5` is beside an f32 tensor, unless it is out of that range. |
    /// | an integer | an `int` if it fits one. Otherwise a `uint` for a u32, a `long`, or a `ulong`. |
    /// | bool | 0 or 1 |
    ///
    /// An `override` has the type that it is declared with, which may also be `i64` or `u64`. The
    /// launch fails if that is an integer type that cannot hold the value exactly, or a float type
    /// whose range it passes.
    pub fn define(self, name: &str, value: impl Into<Scalar>) -> Self {
        let bytes = size_of_val(&value);
        let value = Constant::new(value.into(), bytes);
        self.changed(|program| {
            program.constants.retain(|(known, _)| known != name);
            program.constants.push((name.into(), value));
        })
    }

    /// Enqueues the kernel over `grid`, with the arguments that [`args!`](crate::args) lists.
    ///
    /// # Safety
    /// Nothing checks what OpenCL C does with a pointer, and on a CPU or an integrated GPU it points
    /// into the host's own memory. So with these arguments, and on this [`Grid`] as it is rounded up,
    /// the OpenCL source must
    ///
    /// - stay inside its buffers and its local memory, and leave absent buffers alone;
    /// - write no buffer that was passed as `&Tensor`;
    /// - be free of data races and of OpenCL C's other undefined behaviour;
    /// - take each argument as what it is, in size too, where a `typedef` or a struct hides the type.
    ///
    /// # Errors
    /// If the device's language has no source; the source does not build, in which case the error
    /// holds the compiler's message; an argument does not fit its parameter; or the work-group is
    /// too large. The outputs then keep their values.
    #[track_caller]
    #[expect(unsafe_code, reason = "the caller answers for a kernel that nothing can check")]
    pub unsafe fn launch<'a>(
        &self,
        grid: impl Into<Grid>,
        arguments: impl IntoIterator<Item = KernelArg<'a>>,
    ) -> Result<()> {
        let _call = Site::enter("Kernel::launch");
        self.run(grid.into(), arguments.into_iter().collect())
    }

    /// As [`launch`](Self::launch), with the WGSL source alone. That is safe, because wgpu keeps
    /// every access inside its buffer.
    ///
    /// # Errors
    /// As for `launch`, and if the tensors are not on a wgpu device.
    #[track_caller]
    pub fn launch_wgsl<'a>(
        &self,
        grid: impl Into<Grid>,
        arguments: impl IntoIterator<Item = KernelArg<'a>>,
    ) -> Result<()> {
        let _call = Site::enter("Kernel::launch_wgsl");
        let mut kernel = self.clone();
        if self.program.opencl.is_some() {
            kernel = kernel.changed(|program| program.opencl = None);
        }
        kernel.run(grid.into(), arguments.into_iter().collect())
    }

    fn run(&self, grid: Grid, arguments: Vec<KernelArg<'_>>) -> Result<()> {
        for (name, _) in &self.program.constants {
            ensure!(is_identifier(name), Argument, "the constant {name:?} is no identifier");
        }
        grid.check()?;
        let Grid { items, group, flops } = grid;
        let op =
            Custom { program: self.program.clone(), items, group, arguments: Vec::new(), flops };
        argument::launch(op, arguments)
    }

    fn changed(mut self, change: impl FnOnce(&mut Program)) -> Self {
        change(Arc::make_mut(&mut self.program));
        self
    }
}

/// Editors begin files with a byte order mark, which compilers do not all take.
fn without_mark(source: &str) -> String {
    source.trim_start_matches('\u{FEFF}').into()
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
}
