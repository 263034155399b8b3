//! Printing a twin's summary as the process ends, for a program that does not know of the twin.

use std::ffi::c_int;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use twinsor_core::lock;

use super::Summary;

/// Each twin's spec and summary.
static WAITING: Mutex<Vec<(String, Arc<Mutex<Summary>>)>> = Mutex::new(Vec::new());

#[expect(unsafe_code, reason = "the standard library has no hook for the end of the process")]
// SAFETY: this is the signature that the C standard gives `atexit`, which only keeps the pointer.
unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> c_int;
}

pub fn print_at_exit(spec: &str, summary: &Arc<Mutex<Summary>>) {
    extern "C" fn print() {
        for (spec, summary) in lock(&WAITING).iter() {
            // There is nowhere left to report that stderr is closed.
            let _ = write!(io::stderr(), "\nwhat the twin {spec} found:\n{}", lock(summary));
        }
    }
    let mut waiting = lock(&WAITING);
    if waiting.is_empty() {
        atexit(print);
    }
    waiting.push((spec.into(), summary.clone()));
}
