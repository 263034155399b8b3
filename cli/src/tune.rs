//! `twinsor tune`: runs rows of the benchmark once, and tunes the classes of ops that they take.
//!
//! A row or a class that fails does not stop the others.

use std::io::{self, Write};
use std::time::Duration;

use twinsor::Tuned;

use crate::bench::{Sizes, parse_sizes, plan};
use crate::{Result, message, open, parse_name, progress_bar};

/// The rows with ops that have variants.
const ROWS: [&str; 9] =
    ["matmul", "matvec", "sum", "argmax", "conv", "attention", "gpt2", "minilm", "resnet"];

/// Finds the quickest kernels on an OpenCL device, and saves the choice for later runs. Stop it at any time: it goes
/// on from there when it is run again.
#[derive(clap::Args)]
pub struct Options {
    /// The device, such as `opencl:1` [default: the best]
    #[arg(long, value_name = "SPEC")]
    device: Option<String>,
    /// Tune only the benchmark's rows whose names contain one of these texts, separated by commas
    #[arg(long, value_name = "TEXT", value_delimiter = ',', value_parser = parse_name)]
    filter: Vec<String>,
    /// Tune the rows that have this many sizes at these instead, as for `twinsor bench`
    #[arg(long, value_name = "SIZES", value_delimiter = ',', value_parser = parse_sizes)]
    size: Vec<Sizes>,
    /// Also tune the classes that have been tuned before
    #[arg(long)]
    again: bool,
}

pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let device = open(options.device.as_deref())?;
    let takes_usual_rows = options.filter.is_empty() && options.size.is_empty();
    let filter = if takes_usual_rows { &ROWS.map(String::from)[..] } else { &options.filter };
    let rows = plan(filter, &options.size, device.info().kind)?;
    let tuner = device.tuner()?.again(options.again);
    let path = tuner.path().to_owned();
    let (bar, mut failures) = (progress_bar()?, 0);
    // The results are still wanted if nobody reads this.
    let note = |text: String| drop(bar.suspend(|| writeln!(io::stderr(), "{text}")));
    note(format!("tuning {device}"));

    bar.set_length(rows.len() as u64);
    for (row, sizes) in rows {
        bar.set_message(format!("running {}", row.name));
        if let Err(error) = row.run_once(sizes, &device) {
            note(format!("error: {}: {}", row.name, message(&*error)));
            failures += 1;
        }
        device.release_idle_memory();
        bar.inc(1);
    }

    let (steps, mut found) = (tuner.steps()?, Vec::new());
    let count = steps.len();
    bar.set_length(count as u64);
    bar.set_position(0);
    bar.set_message("tuning");
    for (number, step) in (1..).zip(steps) {
        bar.inc(1);
        let Ok(tuned) = step.inspect_err(|error| note(format!("error: {}", message(error)))) else {
            failures += 1;
            continue;
        };
        for (variant, error) in &tuned.rejected {
            note(format!("warning: {variant} is left out: {}", message(error)));
        }
        bar.suspend(|| writeln!(out, "[{number}/{count}] {tuned}"))?;
        found.push(tuned);
    }
    bar.finish_and_clear();

    if !found.is_empty() {
        writeln!(out, "{}\nsaved in {}", summary(&found), path.display())?;
    } else if failures == 0 {
        writeln!(out, "nothing is left to tune in {}; `--again` starts anew", path.display())?;
    }
    if failures == 0 { Ok(()) } else { Err(format!("{failures} rows or classes failed").into()) }
}

/// The gain, with each class counted as often as its ops ran.
fn summary(found: &[Tuned]) -> String {
    let total = |time: fn(&Tuned) -> Duration| {
        found.iter().map(|it| time(it).mul_f64(it.calls as f64)).sum::<Duration>()
    };
    let gain = total(|it| it.before).div_duration_f64(total(|it| it.after));
    let quicker = found.iter().filter(|tuned| tuned.variant.is_some()).count();
    format!(
        "{quicker} of {} classes are quicker, and their ops together {gain:.2} times as fast",
        found.len()
    )
}
