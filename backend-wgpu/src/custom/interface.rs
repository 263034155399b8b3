//! What the entry point of a user's shader takes, as naga reads it.

use twinsor_core::op::custom::{Argument, Program, number_of};
use twinsor_core::{DType, Result, bail, ensure, error};
use wgpu::naga::back::pipeline_constants::process_overrides;
use wgpu::naga::valid::{Capabilities, GlobalUse, ValidationFlags, Validator};
use wgpu::naga::{
    self, AddressSpace, Handle, Module, Scalar, ScalarKind, ShaderStage, StorageAccess, Type,
    TypeInner,
};

use super::overrides::as_f64;

/// A group and a binding.
pub type Place = (u32, u32);

/// Which entry points use a variable. The arguments are for the variables up to one of these: the
/// first that they fit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum UsedBy {
    This,
    None,
    Others,
}

impl UsedBy {
    const ALL: [Self; 3] = [Self::This, Self::None, Self::Others];
}

/// Its variables stand in the order of their bindings.
pub struct Interface {
    /// One for each buffer argument.
    pub storage: Vec<StorageVariable>,
    uniforms: Vec<Uniform>,
    /// Its `@workgroup_size`.
    pub group: [usize; 3],
    /// The values of its overrides, under the keys that wgpu knows them by.
    pub constants: Vec<(String, f64)>,
}

pub struct StorageVariable {
    pub at: Place,
    pub declaration: String,
    /// Its size, if its array has one element.
    pub least_bytes: usize,
    /// Whether it is declared `read_write`.
    pub writable: bool,
    /// If not, it takes an argument but is not bound.
    pub is_used: bool,
    is_written: bool,
    /// The types of the numbers in it.
    numbers: Vec<String>,
}

struct Uniform {
    at: Place,
    used_by: UsedBy,
    bytes: usize,
    /// Its members if it is a struct, else the variable itself.
    fields: Vec<Field>,
}

struct Field {
    declaration: String,
    offset: usize,
    bytes: usize,
    /// The number and the vector's length, as [`number_of`] gives them.
    number: Option<(String, String)>,
}

impl Interface {
    /// `present` says of each buffer argument whether it is there.
    pub fn new(program: &Program, source: &str, present: &[bool]) -> Result<Self> {
        let name = program.name.as_str();
        let unbuilt =
            |message: String| error!(Driver, "`{name}` did not build:\n{}", message.trim_end());
        let module = naga::front::wgsl::parse_str(source)
            .map_err(|why| unbuilt(why.emit_to_string(source)))?;
        // Whether the device has what the shader uses is for wgpu to say.
        let info = Validator::new(ValidationFlags::all(), Capabilities::all())
            .validate(&module)
            .map_err(|why| unbuilt(why.emit_to_string(source)))?;
        let computes = || {
            module
                .entry_points
                .iter()
                .enumerate()
                .filter(|(_, entry)| entry.stage == ShaderStage::Compute)
        };
        let Some((entry, _)) = computes().find(|(_, entry)| entry.name == name) else {
            let names: Vec<_> = computes().map(|(_, entry)| &entry.name).collect();
            bail!(Argument, "the source has no compute entry point `{name}`, only {names:?}");
        };

        let uses = info.get_entry_point(entry);
        let used_by = |handle: Handle<naga::GlobalVariable>| {
            let is_user = |entry| !info.get_entry_point(entry)[handle].is_empty();
            match (is_user(entry), (0..module.entry_points.len()).any(is_user)) {
                (true, _) => UsedBy::This,
                (false, false) => UsedBy::None,
                (false, true) => UsedBy::Others,
            }
        };
        let mut variables: Vec<_> = module.global_variables.iter().collect();
        variables.sort_by_key(|&(handle, variable)| (variable.binding, used_by(handle)));
        // Entry points may each have a variable of their own at one binding.
        variables.dedup_by(|(_, later), (_, first)| {
            first.binding.is_some() && later.binding == first.binding
        });
        let (mut declared, mut uniforms) = (Vec::new(), Vec::new());
        for (handle, variable) in variables {
            let used_by = used_by(handle);
            let at = variable.binding.map_or((0, 0), |at| (at.group, at.binding));
            let own_name = variable.name.as_deref().unwrap_or_default();
            let whole = Field::new(&module, own_name, variable.ty, 0);
            match variable.space {
                AddressSpace::Storage { access } => {
                    let writable = access.contains(StorageAccess::STORE);
                    let access = if writable { "read_write" } else { "read" };
                    let variable = StorageVariable {
                        at,
                        declaration: format!("var<storage, {access}> {}", whole.declaration),
                        least_bytes: whole.bytes.next_multiple_of(4),
                        writable,
                        is_used: used_by == UsedBy::This,
                        is_written: uses[handle].intersects(GlobalUse::WRITE | GlobalUse::ATOMIC),
                        numbers: numbers(&module, variable.ty),
                    };
                    declared.push((used_by, format!("has_{own_name}"), variable));
                }
                AddressSpace::Uniform => {
                    let (bytes, mut fields) = (whole.bytes, vec![whole]);
                    if let TypeInner::Struct { members, .. } = &module.types[variable.ty].inner {
                        let field = |member: &naga::StructMember| {
                            Field::new(
                                &module,
                                member.name.as_deref().unwrap_or_default(),
                                member.ty,
                                member.offset,
                            )
                        };
                        fields = members.iter().map(field).collect();
                    }
                    uniforms.push(Uniform { at, used_by, bytes, fields });
                }
                AddressSpace::Private | AddressSpace::WorkGroup => {}
                _ if used_by != UsedBy::This => {}
                _ => bail!(
                    Unsupported,
                    "`{name}` uses `{own_name}`, which is neither `var<storage>` nor `var<uniform>`"
                ),
            }
        }
        let count = |most| declared.iter().filter(|(used_by, ..)| *used_by <= most).count();
        let most = UsedBy::ALL.into_iter().find(|&most| count(most) == present.len());
        declared.retain(|(used_by, ..)| *used_by <= most.unwrap_or(UsedBy::None));
        let (flags, storage): (Vec<_>, Vec<_>) =
            declared.into_iter().map(|(_, flag, variable)| (flag, variable)).unzip();
        let list: Vec<_> = storage.iter().map(|variable| variable.declaration.as_str()).collect();
        let (wanted, given) = (list.len(), present.len());
        ensure!(
            wanted == given,
            Argument,
            "`{name}` takes {wanted} tensors, not {given}: {}",
            list.join("; ")
        );

        let key = |wanted: &str| {
            let (_, found) =
                module.overrides.iter().find(|(_, it)| it.name.as_deref() == Some(wanted))?;
            Some(found.id.map_or(wanted.into(), |id| id.to_string()))
        };
        let mut constants = naga::back::PipelineConstants::default();
        constants.extend(
            flags.iter().zip(present).filter_map(|(flag, &is)| Some((key(flag)?, is.into()))),
        );
        // A constant that is no override may be meant for the OpenCL source.
        let defined = program.constants.iter();
        constants.extend(defined.filter_map(|(name, value)| Some((key(name)?, as_f64(*value)))));
        let (fixed, _) =
            process_overrides(&module, &info, Some((ShaderStage::Compute, name)), &constants)
                .map_err(|why| unbuilt(why.to_string()))?;
        let entry = fixed.entry_points.iter().find(|entry| entry.name == name);
        let group = entry.map_or([1; 3], |entry| entry.workgroup_size.map(|size| size as usize));
        Ok(Self { storage, uniforms, group, constants: constants.into_iter().collect() })
    }

    /// The group and binding of each uniform that is used, and its contents, from `values` with their
    /// numbers.
    pub fn uniforms(
        &self,
        name: &str,
        values: &[(usize, &Argument)],
    ) -> Result<Vec<(Place, Vec<u8>)>> {
        let fill = |most| self.fill_uniforms(most, name, values);
        let filled = UsedBy::ALL.into_iter().find_map(|most| fill(most).ok());
        filled.map_or_else(|| fill(UsedBy::None), Ok)
    }

    fn fill_uniforms(
        &self,
        most: UsedBy,
        name: &str,
        values: &[(usize, &Argument)],
    ) -> Result<Vec<(Place, Vec<u8>)>> {
        let uniforms = || self.uniforms.iter().filter(|uniform| uniform.used_by <= most);
        let miscounted = || {
            let fields = uniforms().flat_map(|uniform| &uniform.fields);
            let list: Vec<_> = fields.map(|field| field.declaration.as_str()).collect();
            let (wanted, given) = (list.len(), values.len());
            error!(Argument, "`{name}` takes {wanted} values, not {given}: {}", list.join("; "))
        };
        let mut left = values.iter().peekable();
        let mut filled = Vec::new();
        for Uniform { at, used_by, bytes: size, fields } in uniforms() {
            let mut bind =
                |contents| filled.extend((*used_by == UsedBy::This).then_some((*at, contents)));
            if let Some((_, Argument::Value { type_name, bytes })) = left.peek()
                && type_name.is_empty()
                && bytes.len() == *size
            {
                bind(bytes.clone());
                left.next();
                continue;
            }
            let mut contents = vec![0; *size];
            for field in fields {
                let (number, argument) = left.next().ok_or_else(miscounted)?;
                let Some(bytes) = field.bytes_of(argument) else {
                    let declaration = &field.declaration;
                    bail!(
                        Argument,
                        "argument {number} of `{name}` is {argument}, which does not fit `{declaration}`"
                    );
                };
                contents[field.offset..][..field.bytes].copy_from_slice(bytes);
            }
            bind(contents);
        }
        left.next().map_or(Ok(filled), |_| Err(miscounted()))
    }
}

impl StorageVariable {
    pub fn takes(&self, argument: &Argument) -> bool {
        let holds = |dtype: DType| {
            let fits =
                |number: &String| number == dtype.name() || dtype.bits() < 32 && number == "u32";
            self.numbers.iter().any(fits)
        };
        match argument {
            Argument::Input(operand) => !self.is_written && holds(operand.dtype),
            Argument::Output(operand) => self.writable && holds(operand.dtype),
            _ => true,
        }
    }
}

impl Field {
    fn new(module: &Module, name: &str, ty: Handle<Type>, offset: u32) -> Self {
        use naga::common::wgsl::TypeContext;
        let (context, inner) = (module.to_ctx(), &module.types[ty].inner);
        let number = match *inner {
            TypeInner::Scalar(scalar) => Some((number(scalar), String::new())),
            TypeInner::Vector { size, scalar } => Some((number(scalar), (size as u8).to_string())),
            _ => None,
        };
        let declaration = format!("{name}: {}", context.type_to_string(ty));
        Self { declaration, offset: offset as usize, bytes: inner.size(context) as usize, number }
    }

    /// The bytes of `argument`, if it is of this field's type.
    fn bytes_of<'a>(&self, argument: &'a Argument) -> Option<&'a [u8]> {
        let Argument::Value { type_name, bytes } = argument else { return None };
        let wanted = self.number.as_ref().map(|(number, length)| (&**number, &**length));
        (number_of(type_name) == wanted && bytes.len() == self.bytes).then_some(bytes)
    }
}

fn numbers(module: &Module, ty: Handle<Type>) -> Vec<String> {
    match &module.types[ty].inner {
        TypeInner::Array { base, .. } => numbers(module, *base),
        TypeInner::Struct { members, .. } => {
            members.iter().flat_map(|it| numbers(module, it.ty)).collect()
        }
        TypeInner::Atomic(scalar) => vec![number(*scalar)],
        other => other.scalar().map(number).into_iter().collect(),
    }
}

/// What WGSL and Rust both call a number.
pub fn number(scalar: Scalar) -> String {
    let letter = match scalar.kind {
        ScalarKind::Float => 'f',
        ScalarKind::Sint => 'i',
        _ => 'u',
    };
    format!("{letter}{}", 8 * scalar.width)
}
