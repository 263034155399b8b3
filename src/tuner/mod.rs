//! Finding the quickest kernels for a program's ops, on the user's own device.

mod trial;

use std::any::Any;
use std::path::Path;
use std::time::Duration;
use std::{fmt, vec};

use twinsor_backend_cl::{ClBackend, Recorded};
use twinsor_core::{RawDevice, Site, error};

use self::trial::Trial;
use crate::stable_sort::StableSort;
use crate::{Device, Error, Result};

impl Device {
    /// Begins to take note of the products, convolutions, attention and plain reductions that run on this device,
    /// so that they can be tuned. Nothing is timed until [`Tuner::steps`].
    ///
    /// # Errors
    /// If the device is not OpenCL's, already has a tuner, or has no [folder](crate::DeviceBuilder::tuning_folder)
    /// to save in.
    ///
    /// ```no_run
    /// # use twinsor::{DType, Device, Tensor};
    /// let device = Device::open("opencl")?;
    /// let tuner = device.tuner()?;
    /// let x = Tensor::ones([512, 512], DType::F32, &device)?;
    /// x.matmul(&x)?.realize()?;
    /// for step in tuner.steps()? {
    ///     println!("{}", step?);
    /// }
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "autotune", alias = "cudnn.benchmark")]
    #[track_caller]
    pub fn tuner(&self) -> Result<Tuner> {
        let _call = Site::enter("Device::tuner");
        let tuning = backend(self.raw())?.tuning();
        let path = tuning.path()?.into();
        tuning.begin_recording()?;
        Ok(Tuner { device: self.clone(), path, again: false })
    }
}

fn backend(device: &RawDevice) -> Result<&ClBackend> {
    let backend: &dyn Any = device.backend();
    backend
        .downcast_ref()
        .ok_or_else(|| error!(Unsupported, "only OpenCL's kernels can be tuned, and not {device}"))
}

/// Takes note of a device's ops, and then tunes them. See [`Device::tuner`].
///
/// Ops fall into classes by their dtypes, by how their operands lie, and by their sizes to the nearest power of two.
/// What is found for one holds for its whole class, on this device at once and in later runs through the file.
#[derive(Debug)]
#[must_use]
pub struct Tuner {
    device: Device,
    path: Box<Path>,
    again: bool,
}

impl Tuner {
    /// The file that the results are saved in. It is for this device, driver and family of kernels.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the classes that the file already has are tuned again. By default they are not, so a tuner that was
    /// stopped goes on where it left off.
    pub fn again(mut self, again: bool) -> Self {
        self.again = again;
        self
    }

    /// Stops taking note, and gives a step for each class. The device should be idle while they run.
    ///
    /// # Errors
    /// If the driver fails.
    #[track_caller]
    pub fn steps(self) -> Result<TuningSteps> {
        let _call = Site::enter("Tuner::steps");
        self.device.synchronize()?;
        let (backend, options) = (backend(self.device.raw())?, self.device.raw().options());
        let mut classes = backend.tuning().end_recording();
        classes.retain(|recorded| self.again || !backend.tuning().has(&recorded.class));
        // The others may be composed of products and reductions.
        classes.stable_sort_by_key(|recorded| {
            !["matmul", "reduce"].iter().any(|op| recorded.class.starts_with(op))
        });
        let options = twinsor_core::device::Options { poison: false, ..options.clone() };
        let trials = RawDevice::new(Box::new(backend.for_trials(&options)?), options);
        Ok(TuningSteps { device: self.device.clone(), trials, classes: classes.into_iter() })
    }
}

impl Drop for Tuner {
    fn drop(&mut self) {
        if let Ok(backend) = backend(self.device.raw()) {
            backend.tuning().end_recording();
        }
    }
}

/// Each step times the candidates for one class of ops, checks them against the reference, and saves the best. So
/// a program may stop after any, and may go on after one that fails.
#[must_use]
pub struct TuningSteps {
    device: Device,
    trials: RawDevice,
    classes: vec::IntoIter<Recorded>,
}

impl TuningSteps {
    fn tune(&self, recorded: &Recorded) -> Result<Tuned> {
        let outcome = Trial::new(recorded, &self.trials).and_then(Trial::run);
        let best = outcome.as_ref().ok().and_then(|outcome| outcome.0);
        backend(&self.trials)?.tuning().choose(&recorded.class, best)?;
        self.trials.release_idle();
        let (_, tuned) = outcome?;
        backend(self.device.raw())?.tuning().choose(&recorded.class, best).map(|()| tuned)
    }
}

impl Iterator for TuningSteps {
    type Item = Result<Tuned>;

    fn next(&mut self) -> Option<Self::Item> {
        let _call = Site::enter("TuningSteps::next");
        self.classes.next().map(|recorded| self.tune(&recorded))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.classes.size_hint()
    }
}

impl ExactSizeIterator for TuningSteps {}

impl fmt::Debug for TuningSteps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} steps on {}", self.len(), self.device)
    }
}

/// What was found for one class of ops.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuned {
    /// The class, such as `matmul f32 b1 m512 k512 n512 lk4 rn4`.
    pub class: String,
    /// How many of its ops ran while the tuner took note.
    pub calls: u64,
    /// The variant that was chosen, unless none was clearly quicker than the usual one.
    pub variant: Option<String>,
    /// The time of one op, untuned.
    pub before: Duration,
    /// The same with the choice.
    pub after: Duration,
    /// How many variants were tried beside the usual one.
    pub tried: usize,
    /// Those among them that did not run or were wrong, and why.
    pub rejected: Vec<(String, Error)>,
}

impl fmt::Display for Tuned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { class, before, after, .. } = self;
        match &self.variant {
            Some(variant) => {
                let gain = before.div_duration_f64(*after);
                write!(f, "{class}: {after:.1?} with {variant}, {gain:.2} times as fast")
            }
            None => write!(f, "{class}: {before:.1?} as it is"),
        }
    }
}
