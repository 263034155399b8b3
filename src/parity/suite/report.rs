//! What a check found.

use std::fmt;

use super::Entry;
use crate::{DType, Device, Error};

/// What a [`Check`](super::Check) found. It prints one line for each finding.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// One for each op, dtype and pair of devices that were compared.
    pub findings: Vec<Finding>,
}

/// How one op in one dtype fared on one device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finding {
    /// The op.
    pub entry: Entry,
    /// The dtype of its main inputs.
    pub dtype: DType,
    /// The device that was checked.
    pub device: Device,
    /// The other device of the check that it was compared with, or none for the reference.
    pub peer: Option<Device>,
    /// The outcome of all the samples.
    pub verdict: Verdict,
}

/// The outcome of an op's samples in one dtype.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Verdict {
    /// Every element was within its tolerance.
    #[non_exhaustive]
    Agrees {
        /// The largest error, in units in the last place of the result's dtype. For a sum, they are
        /// those of the size of its terms.
        worst_error: f64,
    },
    /// An answer was wrong, or the device failed to give one.
    #[non_exhaustive]
    Differs {
        /// The first such call, with its inputs' shapes and layouts.
        sample: String,
        /// Its first wrong element with both values, or its error.
        difference: String,
    },
    /// The device lacks something that a sample needs, and no other sample differed.
    #[non_exhaustive]
    Unsupported {
        /// What the device said.
        error: Error,
    },
    /// A sample must see its data, which [`Steps`](super::Steps) cannot wait for, and no other sample differed.
    #[non_exhaustive]
    NotRun {
        /// The refusal of the wait.
        error: Error,
    },
}

impl Report {
    /// Whether nothing differs. What is unsupported or was not run does not.
    pub fn agrees(&self) -> bool {
        !self.findings.iter().any(|finding| matches!(finding.verdict, Verdict::Differs { .. }))
    }
}

impl Verdict {
    /// Takes in the outcome of one more sample. The first of the gravest stands.
    pub(super) fn merge(&mut self, next: Self) {
        match (&mut *self, next) {
            (Self::Agrees { worst_error }, Self::Agrees { worst_error: next }) => {
                *worst_error = worst_error.max(next);
            }
            (Self::Agrees { .. }, next)
            | (Self::Unsupported { .. } | Self::NotRun { .. }, next @ Self::Differs { .. }) => {
                *self = next
            }
            _ => {}
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.findings.iter().try_for_each(|finding| writeln!(f, "{finding}"))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {} on {}", self.entry.name, self.dtype, self.device.info().spec)?;
        if let Some(peer) = &self.peer {
            write!(f, " against {}", peer.info().spec)?;
        }
        write!(f, " {}", self.verdict)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Agrees { worst_error: 0.0 } => f.write_str("agrees exactly"),
            Self::Agrees { worst_error } => write!(f, "agrees within {worst_error:.1} ulp"),
            Self::Differs { sample, difference } => write!(f, "differs: {sample}: {difference}"),
            Self::Unsupported { error } => {
                write!(f, "is unsupported: {}", error.details().message())
            }
            Self::NotRun { .. } => {
                f.write_str("was not run: it must see its data, and so wait for the device")
            }
        }
    }
}
