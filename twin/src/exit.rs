//! Printing a twin's summary as the process ends, for a program that does not know of the twin.

use std::io::{self, Write};
use std::process;
use std::sync::{Arc, Mutex};

use twinsor_core::{at_exit, lock};

use crate::Summary;

static WAITING: Mutex<Vec<Waiting>> = Mutex::new(Vec::new());

struct Waiting {
    /// The process that opened the twin. A forked child leaves the summary to it.
    process: u32,
    spec: String,
    summary: Arc<Mutex<Summary>>,
}

pub fn print_at_exit(spec: &str, summary: &Arc<Mutex<Summary>>) {
    extern "C" fn print() {
        let waiting = lock(&WAITING);
        for Waiting { spec, summary, .. } in waiting.iter().filter(|it| it.process == process::id())
        {
            // There is nowhere left to report that stderr is closed.
            let _ = write!(io::stderr(), "\nwhat the twin {spec} found:\n{}", lock(summary));
        }
    }
    let mut waiting = lock(&WAITING);
    if waiting.is_empty() {
        at_exit(print);
    }
    waiting.push(Waiting { process: process::id(), spec: spec.into(), summary: summary.clone() });
}
