//! A disagreement in a file, which can be run again elsewhere. `docs/parity.md` states the format.
//!
//! The file is safetensors: one tensor for each buffer that the op reads, and the rest as JSON in its
//! metadata. It may come from anyone, so nothing in it reaches a kernel before [`Op::validate`] has held
//! it to the shapes, dtypes and addresses that a backend relies on.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, fs};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use twinsor_core::device::KernelFamily;
use twinsor_core::op::{Access, Op};
use twinsor_core::{DType, RawDevice, Result, Site, bail, error};

use crate::disagreement::line;
use crate::host::Host;
use crate::judge::Panel;
use crate::trial::{Contents, Trial, access, touched};
use crate::words::describe;
use crate::{Disagreement, Services, Summary, Twin, rules};

/// The key of the metadata.
const KEY: &str = "twinsor.replay";
const VERSION: u64 = 2;

/// What is written to a replay file.
pub struct ReplayFile {
    /// Vectors, by name.
    pub tensors: BTreeMap<String, Host>,
    /// The file's metadata.
    pub metadata: BTreeMap<String, String>,
}

/// The JSON in the metadata.
#[derive(Serialize, Deserialize)]
struct Record {
    version: u64,
    #[serde(skip_deserializing)]
    twinsor: &'static str,
    report: String,
    devices: [Origin; 2],
    kernels: KernelFamily,
    tf32: bool,
    op: Op,
}

/// A device that disagreed. Only its backend is read again: the rest is for people.
#[derive(Serialize, Deserialize)]
struct Origin {
    backend: String,
    #[serde(flatten)]
    details: BTreeMap<String, Value>,
}

/// One op with its inputs, from a file. It prints as the op.
#[derive(Clone)]
pub struct Recording {
    trial: Trial,
    /// Those of the two devices that disagreed.
    pub backends: [String; 2],
    /// Which kernels the op ran with.
    pub kernels: KernelFamily,
    /// Whether it could use TF32.
    pub tf32: bool,
    /// What the twin said when it saved the file.
    pub report: String,
}

impl Disagreement {
    /// Saves the op and its inputs, for `parity::Replay` and `twinsor check --replay`.
    ///
    /// # Errors
    /// If the file cannot be written, the op is past the limits of a replay, or it is a user's own
    /// kernel, whose source nobody could safely run from a file.
    #[track_caller]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let _call = Site::enter("Disagreement::save");
        let (facts, trial) = (&self.0, &self.0.trial);
        let unfit = |cause: String| error!(Unsupported, "a replay cannot hold this op: {cause}");
        let sizes = trial.buffers.iter().map(|buffer| Some(buffer.bytes.len())).enumerate();
        let sizes: Vec<_> =
            sizes.map(|(slot, size)| size.filter(|_| is_read(trial, slot))).collect();
        trial.op.validate(&sizes).map_err(unfit)?;

        let mut tensors = BTreeMap::new();
        for used in trial.inputs() {
            let (slot, dtype) = (used.operand.slot, used.operand.dtype);
            let bytes = trial.buffers[slot].bytes.clone();
            let host = Host { dtype, shape: vec![bytes.len() * 8 / dtype.bits()], bytes };
            tensors.insert(format!("slot.{slot}"), host);
        }
        let devices = facts.devices.each_ref().map(|info| {
            let details = [
                ("name", &info.name),
                ("vendor", &info.vendor),
                ("platform", &info.platform),
                ("driver", &info.driver),
            ];
            let details = details.map(|(key, text)| (key.into(), text.as_str().into())).into();
            Origin { backend: info.backend.to_string(), details }
        });
        let record = Record {
            version: VERSION,
            twinsor: env!("CARGO_PKG_VERSION"),
            report: self.to_string(),
            devices,
            kernels: facts.kernels,
            tf32: facts.tf32,
            op: trial.op.clone(),
        };
        let text = serde_json::to_string(&record).map_err(|cause| unfit(cause.to_string()))?;
        let file = ReplayFile { tensors, metadata: [(KEY.into(), text)].into() };
        (facts.services.save)(path.as_ref(), file)
    }

    /// Saves it under a new name in `folder`, and tells in its report how that went.
    pub(crate) fn saved_in(self, folder: &Path) -> Self {
        let save = || {
            let unwritable = |cause| error!(Io, "cannot write in {}: {cause}", folder.display());
            fs::create_dir_all(folder).map_err(unwritable)?;
            let op = self.op().unwrap_or("op").replace(|c: char| !c.is_alphanumeric(), "_");
            let mut name = tempfile::Builder::new();
            name.prefix(&op).suffix(".safetensors");
            let path = name.make_in(folder, |path| fs::File::create_new(path));
            let path = path.map_err(unwritable)?.into_temp_path();
            self.save(&path)?;
            path.keep().map_err(|failure| unwritable(failure.error))
        };
        let mut facts = self.0.0.clone();
        facts.report += &match save() {
            Ok(path) => line("saved", &path.display().to_string()),
            Err(error) => line("not saved", error.details().message()),
        };
        Self(Arc::new(AssertUnwindSafe(facts)))
    }
}

fn is_read(trial: &Trial, slot: usize) -> bool {
    trial.inputs().any(|used| used.operand.slot == slot)
}

impl Recording {
    /// Reads and checks the file at `path`, which has this `metadata`. `load` gives the bytes of its
    /// tensor of a name, if there is one of that dtype. This runs nothing.
    pub fn read(
        path: &Path,
        metadata: &BTreeMap<String, String>,
        load: impl Fn(&str, DType) -> Option<Result<Vec<u8>>>,
    ) -> Result<Self> {
        let path = path.display();
        let Some(text) = metadata.get(KEY) else {
            bail!(Format, "{path} holds tensors, but no replay: its metadata has no `{KEY}`");
        };
        let invalid = |cause: String| error!(Format, "{path} is not a valid replay: {cause}");
        let mut record: Value =
            serde_json::from_str(text).map_err(|cause| invalid(cause.to_string()))?;
        match record["version"].as_u64() {
            Some(1) => tag_variants(&mut record["op"]),
            Some(VERSION) => {}
            Some(version) => bail!(
                Format,
                "{path} is a replay of version {version}, and this release reads 1 to {VERSION}"
            ),
            None => return Err(invalid("it has no `version`".into())),
        }
        let Record { report, devices, kernels, tf32, mut op, .. } =
            Record::deserialize(record).map_err(|cause| invalid(cause.to_string()))?;
        for fused in op.expressions_mut() {
            fused.sites = vec![None; fused.expr.nodes.len()];
        }

        let uses = op.uses();
        let slots = uses.iter().map(|used| used.operand.slot.saturating_add(1)).max().unwrap_or(0);
        let mut stored: Vec<Option<(DType, Vec<u8>)>> = vec![None; slots.min(uses.len())];
        for used in uses.iter().filter(|used| used.access == Access::Read) {
            let (slot, dtype) = (used.operand.slot, used.operand.dtype);
            if matches!(stored.get(slot), Some(Some((known, _))) if *known == dtype) {
                continue;
            }
            let name = format!("slot.{slot}");
            let absent = || invalid(format!("it has no tensor `{name}` of {dtype}"));
            let bytes = load(&name, dtype).ok_or_else(absent)??;
            *stored.get_mut(slot).ok_or_else(|| invalid(format!("there is no slot {slot}")))? =
                Some((dtype, bytes));
        }
        let sizes: Vec<_> = stored.iter().map(|it| Some(it.as_ref()?.1.len())).collect();
        op.validate(&sizes).map_err(invalid)?;
        let buffers = stored.into_iter().enumerate().map(|(slot, stored)| {
            Arc::new(match (stored, access(&uses, slot)) {
                (Some((_, bytes)), _) => Contents::new(bytes),
                (None, Access::Update) => Contents::blank(touched(&uses, slot).end),
                (None, Access::Read | Access::Fill) => Contents::new(Vec::new()),
            })
        });
        let trial = Trial::new(op, buffers.collect());
        rules::of(&trial.op).validate_contents(&trial).map_err(invalid)?;

        let report = report.replace(|c: char| c.is_control() && c != '\n', "\u{FFFD}");
        Ok(Self { trial, backends: devices.map(|it| it.backend), kernels, tf32, report })
    }

    /// Runs the op on both devices of a twin, or on any other device and the reference.
    pub fn run(&self, device: &RawDevice, services: Services) -> Result<Summary> {
        let panel = Twin::of(device).map(|twin| twin.panel.clone()).unwrap_or_else(|| {
            let [second, reference] = [(); 2].map(|()| (services.reference)());
            Panel { first: device.clone(), second, reference, services }
        });
        // The devices' copies of the inputs go when this one does.
        let buffers =
            self.trial.buffers.iter().map(|kept| Contents::new(kept.bytes.clone()).into());
        let trial = Trial::new(self.trial.op.clone(), buffers.collect());
        let judgement = panel.judge(&trial, trial.run(&panel.first)?, None)?;
        let mut summary = Summary::default();
        summary.tally(&trial.op, Site::current()).count(&judgement);
        Ok(summary)
    }
}

impl fmt::Display for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&describe(&self.trial))
    }
}

/// Migrates an op of version 1, where a variant with fields is the array `[name, fields..]`, to the
/// object `{name: field}` or `{name: [fields..]}`. No other array of an op begins with a string.
fn tag_variants(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(tag_variants),
        Value::Array(items) => {
            items.iter_mut().for_each(tag_variants);
            if let [Value::String(name), fields @ ..] = &mut items[..] {
                let fields = if let [only] = fields {
                    only.take()
                } else {
                    fields.iter_mut().map(Value::take).collect()
                };
                *value = Value::from_iter([(std::mem::take(name), fields)]);
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
    }
}
