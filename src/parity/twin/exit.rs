//! Printing a twin's summary as the process ends, for a program that does not know of the twin.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use twinsor_core::{at_exit, lock};

use super::Summary;

/// Each twin's spec and summary.
static WAITING: Mutex<Vec<(String, Arc<Mutex<Summary>>)>> = Mutex::new(Vec::new());

pub fn print_at_exit(spec: &str, summary: &Arc<Mutex<Summary>>) {
    extern "C" fn print() {
        for (spec, summary) in lock(&WAITING).iter() {
            // There is nowhere left to report that stderr is closed.
            let _ = write!(io::stderr(), "\nwhat the twin {spec} found:\n{}", lock(summary));
        }
    }
    let mut waiting = lock(&WAITING);
    if waiting.is_empty() {
        at_exit(print);
    }
    waiting.push((spec.into(), summary.clone()));
}
