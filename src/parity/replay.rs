//! Running a saved disagreement again.

use std::fmt;
use std::path::Path;

use twinsor_core::Site;
use twinsor_twin::Recording;

use super::Summary;
use crate::device::SERVICES;
use crate::io::TensorFile;
use crate::{Device, Result};

/// A [`Disagreement`](super::Disagreement) that was saved: one op with its inputs. It prints as the op.
#[derive(Clone)]
pub struct Replay(Recording);

impl Replay {
    /// Reads and checks a file that [`Disagreement::save`](super::Disagreement::save) wrote. This runs nothing.
    ///
    /// # Errors
    /// If the file cannot be read, is no replay, is of a later version, or holds an op that is
    /// malformed or past the limits.
    #[track_caller]
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let _call = Site::enter("Replay::open");
        let (file, host) = (TensorFile::open(&path)?, (SERVICES.reference)());
        Recording::read(path.as_ref(), file.metadata(), |name, dtype| {
            let exists = file.entry(name).is_ok_and(|entry| entry.dtype() == Some(dtype));
            exists.then(|| file.load(name, Device::from_raw(&host))?.raw().to_bytes())
        })
        .map(Self)
    }

    /// What the twin said when it saved the file.
    pub fn report(&self) -> &str {
        &self.0.report
    }

    /// Opens a private device with the settings that the op ran with: the one that `spec` names, or
    /// with none, a twin of the best devices of the two backends that disagreed.
    ///
    /// # Errors
    /// As for [`Device::open`].
    #[track_caller]
    pub fn open_device(&self, spec: Option<&str>) -> Result<Device> {
        let _call = Site::enter("Replay::open_device");
        let recorded = self.0.backends.join("+").escape_debug().to_string();
        let builder = Device::builder(spec.unwrap_or(&recorded));
        builder.kernels(self.0.kernels).tf32(self.0.tf32).poison(true).carry_on(false).build()
    }

    /// Runs the op on both devices of a twin, or on any other device and the reference. A
    /// disagreement is in the summary.
    ///
    /// # Errors
    /// If the first device cannot run the op, or a driver fails.
    #[track_caller]
    pub fn run(&self, device: &Device) -> Result<Summary> {
        let _call = Site::enter("Replay::run");
        self.0.run(device.raw(), SERVICES)
    }
}

impl fmt::Display for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
