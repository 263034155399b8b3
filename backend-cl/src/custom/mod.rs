//! Users' own kernels: building them, and holding a launch against their parameters.
//!
//! They bypass the disk cache. Drivers drop the parameters' descriptions from a binary.

mod source;

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::Instant;

use opencl3::kernel as cl;
use opencl3::program::{CL_PROGRAM_KERNEL_NAMES, get_program_info};
use twinsor_core::backend::Call;
use twinsor_core::device::{Counters, DeviceInfo};
use twinsor_core::memo::USER_KERNELS;
use twinsor_core::op::custom::{self, Argument, Custom, number_of};
use twinsor_core::{DType, Memo, Result, bail, ensure, gate, lock};

use self::source::{Scan, may_include};
use crate::backend::ClBackend;
use crate::context::Context;
use crate::handle::{Handle, Status};
use crate::program::{self, Program};
use crate::queue::Grid;

/// The users' kernels that have been built in a context.
#[derive(Default)]
pub struct UserPrograms {
    /// With what their included files held, if they may have any.
    built: Memo<(Arc<custom::Program>, Option<Scan>), Built, USER_KERNELS>,
    /// Files are read once for each `Kernel`, not at each launch.
    scans: Memo<ByAddress, Scan, USER_KERNELS>,
}

/// Equal only for one `Kernel` and its clones.
#[derive(Clone)]
struct ByAddress(Arc<custom::Program>);

impl PartialEq for ByAddress {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for ByAddress {}

impl Hash for ByAddress {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl UserPrograms {
    fn get(
        &self,
        context: &Context,
        program: &Arc<custom::Program>,
        counters: &Counters,
    ) -> Result<Arc<Built>> {
        let build = |scan| Built::new(context, program, scan, counters);
        if !may_include(program) {
            return self.built.get(&(program.clone(), None), || build(Scan::new(program)));
        }
        let kernel = ByAddress(program.clone());
        let key = |scan| (program.clone(), Some(scan));
        if let Some(built) = self.scans.peek(&kernel).and_then(|scan| self.built.peek(&key(*scan)))
        {
            return Ok(built);
        }
        // The compiler will read the files as they are now, so an earlier scan cannot be its key.
        let scan = Scan::new(program);
        let built = self.built.get(&key(scan), || build(scan))?;
        self.scans.get(&kernel, || Ok(scan)).map(|_| built)
    }
}

/// A user's kernel that is ready to launch.
struct Built {
    program: Program,
    /// `None` where the driver does not describe one.
    parameters: Vec<Option<Parameter>>,
    /// Its `reqd_work_group_size`.
    group: Option<Vec<usize>>,
    /// The local memory that it declares itself.
    local_bytes: u64,
}

struct Parameter {
    name: String,
    /// Without qualifiers, and for a pointer without the `*`.
    type_name: String,
    place: Place,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Global,
    GlobalConst,
    Constant,
    Local,
    Value,
    /// An image, a sampler or a pipe.
    Object,
}

impl Built {
    fn new(
        context: &Context,
        given: &custom::Program,
        scan: Scan,
        counters: &Counters,
    ) -> Result<Self> {
        let _loading = gate::loading()?;
        let (name, started) = (given.name.as_str(), Instant::now());
        let Some(source) = &given.opencl else {
            bail!(
                Unsupported,
                "`{name}` is launched without OpenCL C, which {} needs",
                context.info.spec
            );
        };
        let options = format!("-cl-kernel-arg-info {}{}", given.options, scan.macros(given));
        ensure!(!source.trim().is_empty(), Argument, "the OpenCL C source of `{name}` is empty");
        let whole = program::from_source(context, &scan.stamp(source), &options)?;
        let names = get_program_info(whole.raw(), CL_PROGRAM_KERNEL_NAMES);
        let names = String::from(names.or_failed_to("list a program's kernels")?);
        let names: Vec<_> = names.split_terminator(';').collect();
        ensure!(
            names.contains(&name),
            Argument,
            "the source has no kernel `{name}`, only {names:?}"
        );
        let program = Program::with_kernel(context, &whole, name)?;
        counters.compiled(false);
        tracing::debug!(kernel = name, from_cache = false, elapsed = ?started.elapsed(), source, "compiled");

        let kernel = lock(&program.kernel).raw();
        let asking = "describe a kernel";
        let count = cl::get_kernel_info(kernel, cl::CL_KERNEL_NUM_ARGS).or_failed_to(asking)?;
        let about = |what| cl::get_kernel_work_group_info(kernel, context.device.id(), what);
        let group =
            about(cl::CL_KERNEL_COMPILE_WORK_GROUP_SIZE).or_failed_to(asking)?.to_vec_size();
        Ok(Self {
            parameters: (0..count.to_uint())
                .map(|position| Parameter::of(kernel, position))
                .collect(),
            group: Some(group).filter(|group| !group.contains(&0)),
            local_bytes: about(cl::CL_KERNEL_LOCAL_MEM_SIZE).or_failed_to(asking)?.to_ulong(),
            program,
        })
    }

    fn check_arguments(&self, op: &Custom, info: &DeviceInfo) -> Result<()> {
        let (name, wanted, given) = (&op.program.name, self.parameters.len(), op.arguments.len());
        if wanted != given {
            let list: Vec<_> =
                self.parameters.iter().flatten().map(Parameter::declaration).collect();
            bail!(Argument, "`{name}({})` takes {wanted} arguments, not {given}", list.join(", "));
        }
        let mut local_bytes = self.local_bytes;
        for ((parameter, argument), number) in self.parameters.iter().zip(&op.arguments).zip(1..) {
            if let Some(parameter) =
                parameter.as_ref().filter(|parameter| !parameter.takes(argument))
            {
                let declaration = parameter.declaration();
                bail!(
                    Argument,
                    "argument {number} of `{name}` is {argument}, which does not fit `{declaration}`"
                );
            }
            if let Argument::Local(bytes) = argument {
                local_bytes = local_bytes.saturating_add(*bytes as u64);
            }
        }
        // PoCL aborts the process on this.
        ensure!(
            local_bytes <= info.local_memory,
            Unsupported,
            "`{name}` needs {local_bytes} bytes of local memory, and {} has {}",
            info.spec,
            info.local_memory
        );
        Ok(())
    }

    /// The work-items and the group to enqueue.
    fn grid(&self, op: &Custom, info: &DeviceInfo) -> Result<(Vec<usize>, Option<Vec<usize>>)> {
        let name = &op.program.name;
        let group = match (&self.group, &op.group) {
            (None, None) => return Ok((op.items.clone(), None)),
            (Some(fixed), _) => op.fixed_group(std::array::from_fn(|axis| fixed[axis]))?,
            (None, Some(_)) => op.chosen_group(),
        };
        let (most, shape) = (self.program.max_group, info.max_group_shape);
        ensure!(
            group.iter().zip(shape).all(|(&size, most)| size <= most)
                && group.iter().product::<usize>() <= most,
            Unsupported,
            "a group of {group:?} is too large: on {}, `{name}` can have {most} work-items, and \
             {shape:?} along each dimension",
            info.spec
        );
        // A kernel may ask for the number of dimensions.
        let rank =
            op.items.len().max(group.iter().rposition(|&size| size > 1).map_or(0, |last| last + 1));
        let items = op.groups(group).into_iter().zip(group).map(|(groups, size)| groups * size);
        Ok((items.take(rank).collect(), Some(group[..rank].to_vec())))
    }
}

impl Parameter {
    fn of(kernel: opencl3::types::cl_kernel, position: u32) -> Option<Self> {
        let about = |what| cl::get_kernel_arg_info(kernel, position, what).ok();
        let type_name = String::from(about(cl::CL_KERNEL_ARG_TYPE_NAME)?);
        let qualifiers = about(cl::CL_KERNEL_ARG_TYPE_QUALIFIER)?.to_ulong();
        let is_const = qualifiers & cl::CL_KERNEL_ARG_TYPE_CONST as u64 != 0;
        let access = about(cl::CL_KERNEL_ARG_ACCESS_QUALIFIER)?.to_uint();
        let place = match about(cl::CL_KERNEL_ARG_ADDRESS_QUALIFIER)?.to_uint() {
            _ if access != cl::CL_KERNEL_ARG_ACCESS_NONE || type_name == "sampler_t" => {
                Place::Object
            }
            cl::CL_KERNEL_ARG_ADDRESS_GLOBAL if is_const => Place::GlobalConst,
            cl::CL_KERNEL_ARG_ADDRESS_GLOBAL => Place::Global,
            cl::CL_KERNEL_ARG_ADDRESS_CONSTANT => Place::Constant,
            cl::CL_KERNEL_ARG_ADDRESS_LOCAL => Place::Local,
            _ => Place::Value,
        };
        // The specification asks for `uint`, and some drivers keep the source's spelling.
        let type_name = type_name.trim_end_matches(['*', ' ']).replace("unsigned ", "u");
        Some(Self { name: about(cl::CL_KERNEL_ARG_NAME)?.into(), type_name, place })
    }

    fn declaration(&self) -> String {
        let Self { name, type_name, place } = self;
        match place {
            Place::Global => format!("global {type_name} *{name}"),
            Place::GlobalConst => format!("global const {type_name} *{name}"),
            Place::Constant => format!("constant {type_name} *{name}"),
            Place::Local => format!("local {type_name} *{name}"),
            Place::Value | Place::Object => format!("{type_name} {name}"),
        }
    }

    /// A type that is no number, such as a `typedef`, tells nothing, not even its size.
    fn takes(&self, argument: &Argument) -> bool {
        let number = number_of(&self.type_name).map(|(number, _)| number);
        let holds = |dtype: DType| {
            number.is_none_or(|number| match dtype {
                DType::Bool => matches!(number, "u8" | "i8"),
                DType::F16 => matches!(number, "f16" | "u16"),
                DType::BF16 => number == "u16",
                _ => number == dtype.name(),
            })
        };
        let is_buffer = matches!(self.place, Place::Global | Place::GlobalConst | Place::Constant);
        match argument {
            // Many kernels leave out the `const` of their inputs.
            Argument::Input(operand) => is_buffer && holds(operand.dtype),
            Argument::Output(operand) => self.place == Place::Global && holds(operand.dtype),
            Argument::Absent => is_buffer,
            Argument::Local(_) => self.place == Place::Local,
            Argument::Value { type_name, .. } => {
                self.place == Place::Value && (number.is_none() || *type_name == self.type_name)
            }
        }
    }
}

impl ClBackend {
    pub(crate) fn run_custom(&self, op: &Custom, call: &Call<'_>) -> Result<()> {
        let (name, info) = (&op.program.name, &self.context.info);
        let built = self.context.custom.get(&self.context, &op.program, call.counters())?;
        built.check_arguments(op, info)?;
        let (items, group) = built.grid(op, info)?;
        let set_arguments = |kernel: &Handle| {
            for (position, argument) in (0..).zip(&op.arguments) {
                let status = match argument {
                    Argument::Input(operand) | Argument::Output(operand) => {
                        program::set_buffer(kernel, position, call.buffer(operand.slot).handle()?)
                    }
                    Argument::Absent => {
                        program::set_value(kernel, position, &[0; size_of::<usize>()])
                    }
                    Argument::Local(bytes) => program::set_local(kernel, position, *bytes),
                    // A vector of three takes the room of four.
                    Argument::Value { type_name, bytes }
                        if matches!(number_of(type_name), Some((_, "3"))) =>
                    {
                        program::set_value(
                            kernel,
                            position,
                            &[bytes, &bytes[..bytes.len() / 3]].concat(),
                        )
                    }
                    Argument::Value { bytes, .. } => program::set_value(kernel, position, bytes),
                };
                status.or_failed_to(format_args!(
                    "take {argument} as argument {} of `{name}`",
                    position + 1
                ))?;
            }
            Ok(())
        };
        let grid = Grid { first: None, items: &items, group: group.as_deref() };
        // SAFETY: whoever called the public, unsafe `launch` answers for the kernel.
        unsafe {
            self.launch(
                name,
                &built.program,
                set_arguments,
                grid,
                self.planner.weight(op.flops),
                call,
            )
        }
    }
}
