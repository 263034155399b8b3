//! A disagreement in a file, which can be run again elsewhere.
//!
//! The file is safetensors: one tensor for each buffer that the op reads, and the rest as JSON in its
//! metadata. It may come from anyone, so nothing in it reaches a kernel before [`validate`] has held
//! it to the shapes, dtypes and addresses that a backend relies on.

mod expression;
pub mod json;
pub mod validate;

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, fs};

use serde_json::{Value, json};
use twinsor_core::op::Op;
use twinsor_core::{Site, bail, ensure, error};

use self::json::{Json, field};
use self::validate::validate;
use super::disagreement::line;
use super::judge::Panel;
use super::operands::{self, Access, touched};
use super::trial::{Contents, Trial, access};
use super::words::describe;
use super::{Disagreement, Summary, Twin, numerics, reference};
use crate::io::{TensorFile, save_safetensors};
use crate::parity::host::Host;
use crate::{Device, KernelFamily, Result};

/// The key of the metadata.
const KEY: &str = "twinsor.replay";
const VERSION: usize = 1;

/// A [`Disagreement`] that was saved: one op with its inputs. It prints as the op.
#[derive(Clone)]
pub struct Replay {
    trial: Trial,
    backends: [String; 2],
    kernels: KernelFamily,
    tf32: bool,
    report: String,
}

impl Disagreement {
    /// Saves the op and its inputs, for [`Replay`] and `twinsor check --replay`.
    ///
    /// # Errors
    /// If the file cannot be written, the op is past the limits of a replay, or it is a user's own
    /// kernel, whose source nobody could safely run from a file.
    #[track_caller]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let _call = Site::enter("Disagreement::save");
        let (facts, trial) = (&self.0, &self.0.trial);
        let sizes = trial.buffers.iter().map(|buffer| Some(buffer.bytes.len())).enumerate();
        let sizes: Vec<_> =
            sizes.map(|(slot, size)| size.filter(|_| is_read(trial, slot))).collect();
        validate(&trial.op, &sizes)
            .map_err(|cause| error!(Unsupported, "a replay cannot hold this op: {cause}"))?;

        let mut tensors = BTreeMap::new();
        for used in trial.inputs() {
            let (slot, dtype) = (used.operand.slot, used.operand.dtype);
            let bytes = trial.buffers[slot].bytes.clone();
            let host = Host { dtype, shape: vec![bytes.len() * 8 / dtype.bits()], bytes };
            tensors.insert(format!("slot.{slot}"), host.upload(Device::from_raw(&reference()))?);
        }
        let devices = facts.devices.each_ref().map(|info| {
            json!({ "backend": info.backend, "name": info.name, "vendor": info.vendor,
                    "platform": info.platform, "driver": info.driver })
        });
        let record = json!({
            "version": VERSION,
            "twinsor": env!("CARGO_PKG_VERSION"),
            "report": self.to_string(),
            "devices": devices,
            "kernels": facts.kernels.write(),
            "tf32": facts.tf32,
            "op": trial.op.write(),
        });
        save_safetensors(path, tensors, &[(KEY.into(), record.to_string())].into())
    }

    /// Saves it under a new name in `folder`, and tells in its report how that went.
    pub(super) fn saved_in(self, folder: &Path) -> Self {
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

impl Replay {
    /// Reads and checks a file that [`Disagreement::save`] wrote. This runs nothing.
    ///
    /// # Errors
    /// If the file cannot be read, is no replay, is of a later version, or holds an op that is
    /// malformed or past the limits.
    #[track_caller]
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let _call = Site::enter("Replay::open");
        let (file, path) = (TensorFile::open(&path)?, path.as_ref().display());
        let Some(text) = file.metadata().get(KEY) else {
            bail!(Format, "{path} holds tensors, but no replay: its metadata has no `{KEY}`");
        };
        let invalid = |cause: String| error!(Format, "{path} is not a valid replay: {cause}");
        let record: Value =
            serde_json::from_str(text).map_err(|cause| invalid(cause.to_string()))?;
        let version: usize = field(&record, "version").map_err(invalid)?;
        ensure!(
            version == VERSION,
            Format,
            "{path} is a replay of version {version}, and this release reads version {VERSION}"
        );
        let op: Op = field(&record, "op").map_err(invalid)?;

        let uses = operands::uses(&op);
        let slots = uses.iter().map(|used| used.operand.slot.saturating_add(1)).max().unwrap_or(0);
        let mut stored = vec![None; slots.min(uses.len())];
        for used in uses.iter().filter(|used| used.access == Access::Read) {
            let (slot, dtype) = (used.operand.slot, used.operand.dtype);
            let name = format!("slot.{slot}");
            if !file.entry(&name).is_ok_and(|entry| entry.dtype() == Some(dtype)) {
                return Err(invalid(format!("it has no tensor `{name}` of {dtype}")));
            }
            if let Some(empty @ None) = stored.get_mut(slot) {
                let tensor = file.load(&name, Device::from_raw(&reference()))?;
                *empty = Some(Host::download(&tensor)?.bytes);
            }
        }
        let sizes: Vec<_> = stored.iter().map(|bytes| bytes.as_ref().map(Vec::len)).collect();
        validate(&op, &sizes).map_err(invalid)?;
        let buffers = stored.into_iter().enumerate().map(|(slot, bytes)| {
            Arc::new(match (bytes, access(&uses, slot)) {
                (Some(bytes), _) => Contents::new(bytes),
                (None, Access::Update) => Contents::blank(touched(&uses, slot).end),
                (None, _) => Contents::new(Vec::new()),
            })
        });

        let trial = Trial::new(op, buffers.collect());
        numerics::of(&trial.op)
            .map_or(Ok(()), |op| op.validate_contents(&trial))
            .map_err(invalid)?;

        let backend = |side: usize| field(&record["devices"][side], "backend").map_err(invalid);
        let report: String = field(&record, "report").map_err(invalid)?;
        Ok(Self {
            trial,
            backends: [backend(0)?, backend(1)?],
            kernels: field(&record, "kernels").map_err(invalid)?,
            tf32: field(&record, "tf32").map_err(invalid)?,
            report: report.replace(|c: char| c.is_control() && c != '\n', "\u{FFFD}"),
        })
    }

    /// What the twin said when it saved the file.
    pub fn report(&self) -> &str {
        &self.report
    }

    /// Opens a private device with the settings that the op ran with: the one that `spec` names, or
    /// with none, a twin of the best devices of the two backends that disagreed.
    ///
    /// # Errors
    /// As for [`Device::open`].
    #[track_caller]
    pub fn open_device(&self, spec: Option<&str>) -> Result<Device> {
        let _call = Site::enter("Replay::open_device");
        let recorded = self.backends.join("+").escape_debug().to_string();
        let builder = Device::builder(spec.unwrap_or(&recorded));
        builder.kernels(self.kernels).tf32(self.tf32).poison(true).carry_on(false).build()
    }

    /// Runs the op on both devices of a twin, or on any other device and the reference. A
    /// disagreement is in the summary.
    ///
    /// # Errors
    /// If the first device cannot run the op, or a driver fails.
    #[track_caller]
    pub fn run(&self, device: &Device) -> Result<Summary> {
        let _call = Site::enter("Replay::run");
        let panel = Twin::of(device.raw()).map(|twin| twin.panel.clone()).unwrap_or_else(|| {
            Panel { first: device.raw().clone(), second: reference(), reference: reference() }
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

impl fmt::Display for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&describe(&self.trial))
    }
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
