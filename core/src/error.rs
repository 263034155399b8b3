//! The one error type. Errors are made with [`error!`](crate::error!), [`bail!`](crate::bail) and
//! [`ensure!`](crate::ensure), which stamp them with the current [`Site`].

use std::any::Any;
use std::fmt;
use std::panic::{Location, RefUnwindSafe};
use std::sync::Arc;

use crate::Site;

/// The result of anything in Twinsor that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. The variant says what kind of fault it was; its text says what happened,
/// and where:
///
/// ```text
/// matmul: inner sizes differ: [32, 768] x [512, 10] (at src/main.rs:41)
/// ```
///
/// `Debug` prints the same text, so an error returned from `main` reads well.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Shapes that do not go together, or one that is too large.
    #[error("{0}")]
    Shape(ErrorDetails),
    /// An axis that the tensor does not have, or one named twice.
    #[error("{0}")]
    Axis(ErrorDetails),
    /// A dtype that the op does not take, or a scalar that does not fit one.
    #[error("{0}")]
    DType(ErrorDetails),
    /// An index out of range.
    #[error("{0}")]
    Index(ErrorDetails),
    /// Any other argument that makes no sense.
    #[error("{0}")]
    Argument(ErrorDetails),
    /// A device that cannot be found, or tensors on different devices.
    #[error("{0}")]
    Device(ErrorDetails),
    /// Something valid that this device cannot do, such as f64 arithmetic.
    #[error("{0}")]
    Unsupported(ErrorDetails),
    /// More memory than the device has, or than its limit allows.
    #[error("{0}")]
    OutOfMemory(ErrorDetails),
    /// A driver refused or failed a build, a launch or a transfer.
    #[error("{0}")]
    Driver(ErrorDetails),
    /// A file that cannot be read or written.
    #[error("{0}")]
    Io(ErrorDetails),
    /// A file whose contents are not what they should be.
    #[error("{0}")]
    Format(ErrorDetails),
    /// The two devices of a twin gave different answers. `parity::Disagreement::of` has the facts.
    #[error("{0}")]
    Disagreement(ErrorDetails),
    /// Values that a method cannot work with, such as a zero pivot, or an iteration that did not
    /// converge.
    #[error("{0}")]
    Numerical(ErrorDetails),
    /// A call that has to wait for a device, in a browser, where only its async form can.
    #[error("{0}")]
    WouldBlock(ErrorDetails),
}

impl Error {
    /// The parts of the error's text.
    pub fn details(&self) -> &ErrorDetails {
        use Error::*;
        let (Shape(details)
        | Axis(details)
        | DType(details)
        | Index(details)
        | Argument(details)
        | Device(details)
        | Unsupported(details)
        | OutOfMemory(details)
        | Driver(details)
        | Io(details)
        | Format(details)
        | Disagreement(details)
        | Numerical(details)
        | WouldBlock(details)) = self;
        details
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// What happened, in which op, called from where.
#[derive(Clone)]
pub struct ErrorDetails(Arc<Parts>);

struct Parts {
    message: String,
    site: Option<Site>,
    /// That of the site, which an error may outlive.
    label: Option<Arc<str>>,
    evidence: Option<Box<Evidence>>,
}

/// What an error holds beside its text, of a type that only its maker knows.
type Evidence = dyn Any + Send + Sync + RefUnwindSafe;

impl ErrorDetails {
    fn new(message: String, site: Option<Site>, evidence: Option<Box<Evidence>>) -> Self {
        let label = site.and_then(|site| site.label());
        Self(Arc::new(Parts { message, site, label, evidence }))
    }

    /// What happened, without the op and the line.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The name of the function that the user called.
    pub fn op(&self) -> Option<&'static str> {
        self.0.site.map(|site| site.op)
    }

    /// The text of the [`Label`](crate::Label) that it was called under.
    pub fn label(&self) -> Option<&str> {
        self.0.label.as_deref()
    }

    /// Where the user called it.
    pub fn location(&self) -> Option<&'static Location<'static>> {
        self.0.site.map(|site| site.location)
    }
}

impl fmt::Display for ErrorDetails {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Parts { message, site, label, evidence } = &*self.0;
        let Some(Site { op, location, .. }) = site else { return f.write_str(message) };
        // Evidence is laid out in lines of its own, below the caller's.
        let end = message.find('\n').filter(|_| evidence.is_some());
        let (first, rest) = message.split_at(end.unwrap_or(message.len()));
        let label = label.as_ref().map_or_else(String::new, |label| format!("in {label}, "));
        write!(f, "{op}: {first} ({label}at {}:{}){rest}", location.file(), location.line())
    }
}

impl fmt::Debug for ErrorDetails {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// `message`, stamped with the call in progress.
#[cold]
pub fn details(message: fmt::Arguments<'_>) -> ErrorDetails {
    ErrorDetails::new(message.to_string(), Site::current(), None)
}

/// `message` about the call at `site`, with what [`evidence`] gives back.
pub fn details_with(message: String, site: Option<Site>, evidence: Box<Evidence>) -> ErrorDetails {
    ErrorDetails::new(message, site, Some(evidence))
}

/// What `error` holds beside its text, if that is a `T`.
pub fn evidence<T: Any>(error: &Error) -> Option<&T> {
    let evidence: &dyn Any = error.details().0.evidence.as_deref()?;
    evidence.downcast_ref()
}

/// An [`Error`] of the given variant, with a formatted message.
#[macro_export]
macro_rules! error {
    ($variant:ident, $($message:tt)+) => {
        $crate::Error::$variant($crate::error::details(format_args!($($message)+)))
    };
}

/// Returns an [`error!`](crate::error!).
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::error!($($error)+))
    };
}

/// Returns an [`error!`](crate::error!) unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            $crate::bail!($($error)+);
        }
    };
}
