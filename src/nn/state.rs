//! Reading and replacing the values of a module's parts.
//!
//! Invariant: every new value is checked and computed before the first old one is replaced, so a
//! failure changes nothing.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt;

use twinsor_core::{Site, bail, ensure};

use super::Module;
use super::hooks::{Migrated, hooks};
use super::parts::{Part, parts_of, within};
#[cfg(feature = "io")]
use crate::io::TensorFile;
use crate::{DType, Device, Generator, Param, QuantizedMatrix, Result, Tensor};

/// How many faults of each kind an error names.
const NAMED_FAULTS: usize = 6;

/// The settings of [`Module::load_state_dict`] and `Module::load`.
#[derive(Clone, Copy, Default)]
#[non_exhaustive]
#[must_use]
pub struct LoadOptions<'a> {
    pub(super) prefix: &'a str,
    rename: Option<&'a dyn Fn(&str) -> String>,
    allow_missing: bool,
    allow_unexpected: bool,
    skip: &'a [&'a str],
    skip_misshapen: bool,
    counts_are_optional: bool,
}

impl<'a> LoadOptions<'a> {
    /// What the checkpoint's names have before the module's, dot included: `"transformer."`.
    /// Tensors without it are ignored.
    pub fn prefix(self, prefix: &'a str) -> Self {
        Self { prefix, ..self }
    }

    /// Gives the checkpoint's name, without the prefix, for each of the module's.
    pub fn rename(self, rename: &'a dyn Fn(&str) -> String) -> Self {
        Self { rename: Some(rename), ..self }
    }

    /// Whether a parameter that the checkpoint lacks keeps its value. The default is an error.
    pub fn allow_missing(self, allow_missing: bool) -> Self {
        Self { allow_missing, ..self }
    }

    /// Whether a tensor that the module has no use for is ignored. The default is an error.
    pub fn allow_unexpected(self, allow_unexpected: bool) -> Self {
        Self { allow_unexpected, ..self }
    }

    /// Passes over the tensors with these names, and those of the parts with these names: `["fc", "bn1.bias"]`. Each
    /// may be in the module, in the checkpoint or in both. One that is in neither is an error.
    pub fn skip(self, skip: &'a [&'a str]) -> Self {
        Self { skip, ..self }
    }

    /// Whether a parameter keeps its value if the checkpoint's has another shape. The default is an error.
    #[doc(alias = "ignore_mismatched_sizes")]
    pub fn skip_misshapen(self, skip_misshapen: bool) -> Self {
        Self { skip_misshapen, ..self }
    }

    pub(super) fn stored_name(&self, name: &str) -> String {
        let _users_code = Site::resume(None);
        let renamed = self.rename.map(|rename| rename(name));
        format!("{}{}", self.prefix, renamed.as_deref().unwrap_or(name))
    }
}

impl fmt::Debug for LoadOptions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoadOptions")
            .field("prefix", &self.prefix)
            .field("allow_missing", &self.allow_missing)
            .field("allow_unexpected", &self.allow_unexpected)
            .field("skip", &self.skip)
            .field("skip_misshapen", &self.skip_misshapen)
            .finish_non_exhaustive()
    }
}

/// What a load passed over because its [`LoadOptions`] allowed it, by the checkpoint's names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unmatched {
    /// What the module has and the checkpoint lacks.
    pub missing: Vec<String>,
    /// What the checkpoint has and the module lacks.
    pub unexpected: Vec<String>,
    /// What was skipped, by name or for its shape.
    pub skipped: Vec<String>,
}

/// Named tensors to load from.
pub(crate) trait Source {
    /// Each tensor's shape, and its dtype unless Twinsor lacks that.
    fn listing(&self) -> BTreeMap<&str, (&[usize], Option<DType>)>;

    /// One of the listed tensors, computed.
    fn fetch(&self, name: &str, dtype: DType, device: &Device) -> Result<Tensor>;
}

impl Source for BTreeMap<String, Tensor> {
    fn listing(&self) -> BTreeMap<&str, (&[usize], Option<DType>)> {
        self.iter().map(|(name, x)| (name.as_str(), (x.shape(), Some(x.dtype())))).collect()
    }

    fn fetch(&self, name: &str, dtype: DType, device: &Device) -> Result<Tensor> {
        converted(&self[name], dtype, device)
    }
}

/// `tensor`, computed in `dtype` on `device`.
pub(super) fn converted(tensor: &Tensor, dtype: DType, device: &Device) -> Result<Tensor> {
    let mut tensor = tensor.detach();
    if tensor.device() != device {
        // Either device may lack the other's dtype, and the elements pass the host anyway.
        tensor = tensor.to_device(&Device::cpu())?;
    }
    let tensor = tensor.to_dtype(dtype).to_device(device)?.contiguous()?;
    tensor.check()?;
    Ok(tensor)
}

#[cfg(feature = "io")]
impl Source for TensorFile {
    fn listing(&self) -> BTreeMap<&str, (&[usize], Option<DType>)> {
        self.entries().map(|(name, entry)| (name, (entry.shape(), entry.dtype()))).collect()
    }

    fn fetch(&self, name: &str, dtype: DType, device: &Device) -> Result<Tensor> {
        self.load_as(name, dtype, device)
    }
}

impl Part {
    /// The shape, dtype and device of the part's value, if it has one.
    pub(super) fn form(&self) -> Option<(Vec<usize>, DType, Device)> {
        match self {
            Self::Parameter(param) | Self::Buffer(param) => {
                Some((param.shape(), param.dtype(), param.device()))
            }
            Self::Count(_) => Some((vec![], DType::I64, Device::cpu())),
            Self::RngState(_) => Some((vec![2], DType::I64, Device::cpu())),
            Self::Mode(_) | Self::Hook(_) | Self::Linear(_) => None,
        }
    }

    /// Unsigned numbers are stored as the i64 with the same bits.
    fn value(&self) -> Option<Result<Tensor>> {
        Some(match self {
            Self::Parameter(param) | Self::Buffer(param) => param.get().detach().checked(),
            Self::Count(count) => Tensor::from_slice(&[count.get() as i64], [], &Device::cpu()),
            Self::RngState(rng) => {
                let place = rng.with(|source| [source.seed() as i64, source.offset() as i64]);
                Tensor::new(place, &Device::cpu())
            }
            Self::Mode(_) | Self::Hook(_) | Self::Linear(_) => return None,
        })
    }

    /// Takes a computed `value` of the part's [`form`](Self::form), which leaves nothing to fail.
    fn take(&self, value: &Tensor) -> Result<()> {
        match self {
            Self::Parameter(param) | Self::Buffer(param) => param.replace(value)?,
            Self::Count(count) => count.set(value.to_scalar::<i64>()? as u64),
            Self::RngState(rng) => {
                let place = value.to_vec::<i64>()?;
                rng.with(|source| *source = Generator::resume(place[0] as u64, place[1] as u64));
            }
            Self::Mode(_) | Self::Hook(_) | Self::Linear(_) => {}
        }
        Ok(())
    }
}

/// The parts that PyTorch's module has too.
pub(super) fn model_parts(module: &(impl Module + ?Sized)) -> Vec<(String, Part)> {
    let mut parts = parts_of(module);
    parts.retain(|(_, part)| !matches!(part, Part::RngState(_)));
    parts
}

/// Loads a state dict. Many are older than batch norm's count, so PyTorch too does without that.
pub(super) fn load_model(
    module: &(impl Module + ?Sized),
    source: &dyn Source,
    options: LoadOptions<'_>,
) -> Result<Unmatched> {
    let (parts, options) =
        (model_parts(module), LoadOptions { counts_are_optional: true, ..options });
    load(&parts, Migrated::new(&parts, source, options)?, options)
}

/// The values of `parts`, and what their hooks add.
pub(super) fn state_dict(parts: &[(String, Part)]) -> Result<BTreeMap<String, Tensor>> {
    let mut state = values(parts)?;
    for (scope, hook) in hooks(parts) {
        for (name, tensor) in hook.hook.extra_state() {
            state.entry(format!("{scope}{name}")).or_insert(tensor);
        }
    }
    Ok(state)
}

/// What a file of `module` holds, if `state` is its state dict.
#[cfg(feature = "io")]
pub(super) fn for_file(
    module: &impl Module,
    mut state: BTreeMap<String, Tensor>,
) -> BTreeMap<String, Tensor> {
    for (_, hook) in hooks(&parts_of(module)).filter(|(_, hook)| hook.is_root) {
        hook.hook.before_save(&mut state);
    }
    state
}

pub(crate) fn values(parts: &[(String, Part)]) -> Result<BTreeMap<String, Tensor>> {
    let mut values = BTreeMap::new();
    for (name, part) in parts {
        let Some(value) = part.value() else { continue };
        let earlier = values.insert(name.clone(), value?);
        ensure!(earlier.is_none(), Argument, "two parts are named `{name}`");
    }
    Ok(values)
}

/// What a parameter or a buffer is about to hold.
enum Converted {
    Plain(Tensor),
    Quantized(QuantizedMatrix, DType),
}

/// Gives each parameter and buffer of floats any `dtype`, and moves all of them to any `device`.
pub(super) fn convert(
    parts: &[(String, Part)],
    dtype: Option<DType>,
    device: Option<&Device>,
) -> Result<()> {
    let wide: HashSet<_> = hooks(parts).flat_map(|(_, hook)| hook.hook.kept_in_f32()).collect();
    let convert = |param: &Param| {
        let (old, device) = (param.dtype(), device.cloned().unwrap_or_else(|| param.device()));
        let dtype = match dtype.filter(|&new| old.is_float() && new != old) {
            Some(new) if wide.contains(param) => new.promote(DType::F32),
            new => new.unwrap_or(old),
        };
        if let Some(weights) = param.quantized() {
            device.raw().require(dtype)?;
            return Ok(Converted::Quantized(weights.to_device(&device)?, dtype));
        }
        let new = param.get().detach().to_dtype(dtype).to_device(&device)?;
        new.realize().map(|()| Converted::Plain(new))
    };
    let mut converted = HashMap::new();
    for (_, part) in parts {
        if let Part::Parameter(param) | Part::Buffer(param) = part
            && !converted.contains_key(param)
        {
            converted.insert(param, convert(param)?);
        }
    }
    converted.iter().try_for_each(|(param, new)| match new {
        Converted::Plain(tensor) => param.replace(tensor),
        Converted::Quantized(weights, dtype) => param.replace_quantized(weights, *dtype),
    })
}

pub(crate) fn load(
    parts: &[(String, Part)],
    source: Migrated<'_>,
    options: LoadOptions<'_>,
) -> Result<Unmatched> {
    let listing = source.listing();
    let mut unexpected: BTreeSet<_> =
        listing.keys().copied().filter(|name| name.starts_with(options.prefix)).collect();
    let (mut wanted, mut absent, mut misfits) = (Vec::new(), Vec::new(), Vec::new());
    let mut settled = HashSet::new();
    let mut skipped = skipped_by_name(parts, &unexpected, options)?;

    for (name, part) in parts {
        let Some((shape, dtype, device)) = part.form() else { continue };
        let name = options.stored_name(name);
        let is_misshapen = listing.get(name.as_str()).is_some_and(|&(stored, _)| stored != shape);
        if skipped.contains(&name) || is_misshapen && options.skip_misshapen {
            skipped.insert(name);
            continue;
        }
        let Some(&(stored_shape, stored_dtype)) = listing.get(name.as_str()) else {
            absent.push((name, part));
            continue;
        };
        unexpected.remove(name.as_str());
        if stored_shape != shape {
            misfits.push(format!("`{name}` has the shape {stored_shape:?}, not {shape:?}"));
        } else if let Some(stored) = stored_dtype.filter(|x| x.is_float() != dtype.is_float()) {
            misfits.push(format!("`{name}` holds {stored}, which is not converted to {dtype}"));
        }
        match part {
            Part::Parameter(param) | Part::Buffer(param) if !settled.insert(param) => {}
            _ => wanted.push((part, name, dtype, device)),
        }
    }
    absent.retain(|(_, part)| match part {
        Part::Parameter(param) | Part::Buffer(param) => settled.insert(param),
        Part::Count(_) => !options.counts_are_optional,
        _ => true,
    });
    let unmatched = Unmatched {
        missing: absent.into_iter().map(|(name, _)| name).collect(),
        unexpected: unexpected
            .into_iter()
            .filter(|&it| !skipped.contains(it))
            .map(Into::into)
            .collect(),
        skipped: skipped.into_iter().collect(),
    };
    refuse_faults(&misfits, &unmatched, options)?;

    let fetched = wanted.iter().map(|(_, name, dtype, device)| source.fetch(name, *dtype, device));
    let fetched = fetched.collect::<Result<Vec<_>>>()?;
    wanted.iter().zip(&fetched).try_for_each(|((part, ..), value)| part.take(value))?;
    source.finish();
    Ok(unmatched)
}

/// The checkpoint's name for each of `parts`, and each of the `stored` names, that `options` skip.
fn skipped_by_name(
    parts: &[(String, Part)],
    stored: &BTreeSet<&str>,
    options: LoadOptions<'_>,
) -> Result<BTreeSet<String>> {
    let mut skipped = BTreeSet::new();
    for scope in options.skip {
        let own = parts
            .iter()
            .filter(|(name, part)| part.form().is_some() && within(name, scope).is_some());
        let mut names = Vec::from_iter(own.map(|(name, _)| options.stored_name(name)));
        let prefixed = format!("{}{scope}", options.prefix);
        names.extend(
            stored.iter().filter(|name| within(name, &prefixed).is_some()).map(|&name| name.into()),
        );
        ensure!(
            !names.is_empty(),
            Argument,
            "`{scope}` is to be skipped, but nothing has that name"
        );
        skipped.extend(names);
    }
    Ok(skipped)
}

fn refuse_faults(
    misfits: &[String],
    unmatched: &Unmatched,
    options: LoadOptions<'_>,
) -> Result<()> {
    let listed = |faults: &[String], quote: &str| {
        let named = faults.iter().take(NAMED_FAULTS).map(|fault| format!("{quote}{fault}{quote}"));
        let more = faults.len().saturating_sub(NAMED_FAULTS);
        named.chain((more > 0).then(|| format!("and {more} more"))).collect::<Vec<_>>().join(", ")
    };
    let mut faults = Vec::new();
    if !misfits.is_empty() {
        faults.push(listed(misfits, ""));
    }
    if !(unmatched.missing.is_empty() || options.allow_missing) {
        faults.push(format!("it lacks {}", listed(&unmatched.missing, "`")));
    }
    if !(unmatched.unexpected.is_empty() || options.allow_unexpected) {
        faults.push(format!("it has the unexpected keys {}", listed(&unmatched.unexpected, "`")));
    }
    let faults = faults.join("; ");
    if !misfits.is_empty() {
        bail!(Shape, "the checkpoint does not fit: {faults}");
    }
    ensure!(faults.is_empty(), Argument, "the checkpoint does not fit: {faults}");
    Ok(())
}
