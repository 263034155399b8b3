//! Two devices' different answers to one op, in facts and in words.

use std::fmt;
use std::panic::{AssertUnwindSafe, Location};
use std::sync::Arc;

use twinsor_core::Site;
use twinsor_core::error::{details_with, evidence};

use crate::Services;
use crate::host::shown;
use crate::judge::{Comparison, MOST_WRONG};
use crate::trial::Trial;
use crate::words::describe;
use twinsor_core::device::{DeviceInfo, KernelFamily};
use twinsor_core::{Error, Scalar};

/// Which device of a twin the reference finds wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Blame {
    /// The one before the `+`.
    First,
    /// The one after it.
    Second,
    /// Each is wrong somewhere.
    Both,
    /// The reference cannot tell, because the op is a user's own kernel.
    Undecided,
}

/// An op on which the devices of a twin differ by more than rounding explains, with its inputs.
///
/// If the op was fused and one of its nodes is at fault, this is that node alone. It prints as its
/// error does.
#[derive(Clone)]
pub struct Disagreement(pub(crate) Arc<AssertUnwindSafe<Facts>>);

#[derive(Clone)]
#[cfg_attr(not(feature = "replay"), expect(dead_code, reason = "only a replay needs them all"))]
pub(crate) struct Facts {
    pub trial: Trial,
    pub devices: [DeviceInfo; 2],
    pub kernels: KernelFamily,
    pub tf32: bool,
    pub services: Services,
    site: Option<Site>,
    blame: Blame,
    element: Vec<usize>,
    values: [Scalar; 2],
    reference: Option<Scalar>,
    /// All of it in words, but for the site.
    pub report: String,
}

impl Disagreement {
    /// The facts of an [`Error::Disagreement`], and `None` for any other error.
    pub fn of(error: &Error) -> Option<&Self> {
        evidence(error)
    }

    /// The name of the function that the user called.
    pub fn op(&self) -> Option<&'static str> {
        self.0.site.map(|site| site.op)
    }

    /// Where the user called it.
    pub fn location(&self) -> Option<&'static Location<'static>> {
        self.0.site.map(|site| site.location)
    }

    /// The first device and the one that it was compared with: the second, or the reference if the
    /// second could not run the op.
    pub fn devices(&self) -> [&DeviceInfo; 2] {
        self.0.devices.each_ref()
    }

    /// The reference's verdict.
    pub fn blame(&self) -> Blame {
        self.0.blame
    }

    /// The index of the worst element, in the shape that the op ran in. That may have axes merged.
    pub fn element(&self) -> &[usize] {
        &self.0.element
    }

    /// That element on each of the [`devices`](Self::devices).
    pub fn values(&self) -> [Scalar; 2] {
        self.0.values
    }

    /// That element on the reference, if it can run the op.
    pub fn reference(&self) -> Option<Scalar> {
        self.0.reference
    }

    /// The worst of the wrong elements of `comparison`, of which there is at least one.
    pub(crate) fn new(
        trial: &Trial,
        comparison: &Comparison<'_>,
        site: Option<Site>,
        note: Option<String>,
    ) -> Self {
        let (worst, blame) = (comparison.wrong[0], comparison.blame());
        let answer = &comparison.answers[0][worst.answer];
        let devices = comparison.devices.map(|device| device.info().clone());
        let reference =
            comparison.truth.as_ref().map(|truth| truth[worst.answer].get(worst.position));
        let element = answer.index(worst.position);

        let [first, second] = [&devices[0].spec, &devices[1].spec];
        let headline = format!("{first} and {second} disagree");
        let output = trial.outputs().nth(worst.answer);
        let role = output.map_or("bytes around the output", |used| used.role);
        let count = match comparison.wrong.len() {
            1 => "the only wrong one".into(),
            MOST_WRONG.. => format!("the worst of {MOST_WRONG} or more wrong ones"),
            count => format!("the worst of {count} wrong ones"),
        };
        let mut lines = vec![("op", describe(trial))];
        lines.extend(note.map(|note| ("fused", note)));
        lines.push(("element", format!("{element:?} of the {role}, {count}")));
        for (side, name) in ["first", "second"].into_iter().enumerate() {
            let value = shown(worst.values[side], answer.dtype);
            lines.push((name, format!("{value} on {}", comparison.devices[side])));
        }
        lines.extend(reference.map(|value| ("reference", shown(value, answer.dtype))));
        let verdict = match blame {
            Blame::First => format!("the first device, {first}, is wrong"),
            Blame::Second => format!("the second device, {second}, is wrong"),
            Blame::Both => "both devices are wrong".into(),
            Blame::Undecided => "none, since the reference cannot run a user's own kernel".into(),
        };
        lines.push(("verdict", verdict));

        let options = comparison.devices[0].options();
        Self(Arc::new(AssertUnwindSafe(Facts {
            trial: trial.cropped(),
            devices,
            kernels: options.kernels,
            tf32: options.tf32,
            services: comparison.services,
            site,
            blame,
            element,
            values: worst.values,
            reference,
            report: lines
                .iter()
                .fold(headline, |report, (label, text)| report + &line(label, text)),
        })))
    }

    /// The error that stops a program.
    pub(crate) fn to_error(&self) -> Error {
        let message = self.0.report.clone();
        Error::Disagreement(details_with(message, self.0.site, Box::new(self.clone())))
    }
}

/// One more line of a report.
pub fn line(label: &str, text: &str) -> String {
    format!("\n  {label:<9}  {text}")
}

impl fmt::Display for Disagreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_error().fmt(f)
    }
}

impl fmt::Debug for Disagreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
