//! Ownership of the driver's objects, and its error codes.
//!
//! opencl3's owning types panic if a release fails, as it may after a device is lost. These ignore it.

use std::ffi::c_void;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use opencl3::error_codes::{self as codes, error_text};
use opencl3::types::cl_int;
use twinsor_core::error::{details_with, evidence};
use twinsor_core::{Error, Result, Site, error, gate};

/// A share in one reference to an object of the driver.
#[derive(Clone)]
pub struct Handle(Arc<Reference>);

struct Reference {
    raw: *mut c_void,
    was_launched_with: AtomicBool,
    release: unsafe fn(*mut c_void) -> Result<(), cl_int>,
}

// SAFETY: every OpenCL call is thread-safe, except setting the arguments of a kernel, for which
// `Program` holds a lock.
unsafe impl Send for Reference {}
// SAFETY: as above.
unsafe impl Sync for Reference {}

impl Handle {
    /// Takes over a reference.
    ///
    /// # Safety
    /// The caller owns one reference to `raw`, and `release` is the function that gives it up.
    pub unsafe fn new(
        raw: *mut c_void,
        release: unsafe fn(*mut c_void) -> Result<(), cl_int>,
    ) -> Self {
        Self(Arc::new(Reference { raw, release, was_launched_with: AtomicBool::new(false) }))
    }

    /// Takes a reference of its own.
    ///
    /// # Safety
    /// `raw` is a valid object, of the kind that `retain` and `release` are for.
    pub unsafe fn retain(
        raw: *mut c_void,
        retain: unsafe fn(*mut c_void) -> Result<(), cl_int>,
        release: unsafe fn(*mut c_void) -> Result<(), cl_int>,
    ) -> Result<Self> {
        // SAFETY: as the caller promises.
        unsafe { retain(raw).or_failed_to("retain an object").map(|()| Self::new(raw, release)) }
    }

    /// The driver's pointer, which is valid while this handle lives.
    pub fn raw(&self) -> *mut c_void {
        self.0.raw
    }

    /// Whether the driver has accepted a launch with this buffer, and so has found memory for it.
    pub fn was_launched_with(&self) -> bool {
        self.0.was_launched_with.load(Ordering::Relaxed)
    }

    pub fn note_launch(&self) {
        self.0.was_launched_with.store(true, Ordering::Relaxed);
    }
}

impl Drop for Reference {
    fn drop(&mut self) {
        let Some(_inside) = gate::try_enter() else { return };
        // SAFETY: `new` was given this reference, and nothing else releases it.
        let _ = unsafe { (self.release)(self.raw) };
    }
}

/// Turns a driver's error code into an error.
pub trait Status<T> {
    /// `what` completes "OpenCL could not ...".
    fn or_failed_to(self, what: impl Display) -> Result<T>;
}

impl<T> Status<T> for Result<T, cl_int> {
    fn or_failed_to(self, what: impl Display) -> Result<T> {
        self.map_err(|code| failure(code, &what))
    }
}

#[cold]
fn failure(code: cl_int, what: &dyn Display) -> Error {
    let text = format!("OpenCL could not {what}: {} ({code})", error_text(code));
    match code {
        codes::CL_MEM_OBJECT_ALLOCATION_FAILURE | codes::CL_OUT_OF_HOST_MEMORY => {
            error!(OutOfMemory, "{text}")
        }
        codes::CL_OUT_OF_RESOURCES => {
            Error::OutOfMemory(details_with(text, Site::current(), Box::new(OutOfResources)))
        }
        // Drivers give these for everything once they have reset the device.
        codes::CL_INVALID_COMMAND_QUEUE | codes::CL_DEVICE_NOT_AVAILABLE => lost(&text),
        _ => error!(Driver, "{text}"),
    }
}

/// The evidence of `CL_OUT_OF_RESOURCES`, which drivers give both for a failed allocation and for any
/// call on a device that they have reset.
struct OutOfResources;

/// `error`, unless it may tell of a lost device and `is_lost` finds that it does.
pub fn or_lost(error: Error, is_lost: &dyn Fn() -> bool) -> Error {
    match evidence::<OutOfResources>(&error).is_some() && is_lost() {
        true => lost(error.details().message()),
        false => error,
    }
}

fn lost(text: &str) -> Error {
    error!(
        Driver,
        "{text}; if every call fails so, the device was lost, and `Device::builder` opens it anew"
    )
}
