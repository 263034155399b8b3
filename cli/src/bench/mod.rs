//! `twinsor bench`: times ops and larger workloads through the public API, and checks what they computed.
//!
//! A row that fails or gives a wrong result has no time, and does not stop the others.

mod op;
mod report;
mod rows;
mod sweep;
pub mod timing;
mod workload;

use std::io::{self, Write};
use std::num::NonZeroUsize;

use twinsor::{Device, DeviceKind};

use self::report::Record;
use self::rows::{Row, Work};
use self::timing::Method;
use crate::{Result, open, parse_name, write_json};

/// Times ops, networks and solvers on a device, and checks their results.
#[derive(clap::Args)]
pub struct Options {
    /// The device, such as `opencl` or `wgpu:1` [default: the best]
    #[arg(long, value_name = "SPEC")]
    device: Option<String>,
    /// Run only the rows whose names contain one of these texts, separated by commas. The largest run only
    /// if the text has `llama`, `train-` or `poisson` in it
    #[arg(long, value_name = "TEXT", value_delimiter = ',', value_parser = parse_name)]
    filter: Vec<String>,
    /// Run the rows that have this many sizes at these instead, such as `1000x3000x777`; several
    /// may be separated by commas. Without `--filter`, only single ops run
    #[arg(long, value_name = "SIZES", value_delimiter = ',', value_parser = parse_sizes)]
    size: Vec<Sizes>,
    /// Run the sweep instead: hundreds of single ops from every family, each with its share of the device's peak
    #[arg(long, conflicts_with = "size")]
    sweep: bool,
    /// After each row, print the time of each of its kernels to stderr
    #[arg(long)]
    profile: bool,
    /// Print a JSON array, with an object for each row
    #[arg(long)]
    json: bool,
    /// List the rows with their sizes, and run none
    #[arg(long)]
    list: bool,
}

/// A size for each of a row's axes.
pub type Sizes = Box<[usize]>;

pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let device = open(options.device.as_deref())?;
    if options.sweep {
        return sweep::run(options, &device, out);
    }
    let plan = plan(&options.filter, &options.size, device.info().kind)?;
    if !options.list {
        // The results are still wanted if nobody reads this.
        let _ = writeln!(io::stderr(), "timing {device}");
    }
    if !options.json {
        report::write_heading(out)?;
    }
    let mut records = Vec::new();
    for (row, sizes) in plan {
        let mut record = Record::new(&row, sizes, &device);
        if !options.list {
            let device = Device::builder(&device.info().spec).tf32(row.is_tf32()).build()?;
            let method = Method::THOROUGH.profiling(options.profile);
            let outcome = row.measure(sizes, &device, method);
            outcome.iter().for_each(|measured| report::note_profile(row.name, &measured.timing));
            record.complete(outcome);
        }
        if !options.json {
            record.write_line(out)?;
        }
        records.push(record);
    }
    if options.json {
        write_json(out, &records)?;
    }
    let failed: Vec<_> = records.iter().filter_map(Record::failed_row).collect();
    if failed.is_empty() { Ok(()) } else { Err(format!("failed: {}", failed.join(", ")).into()) }
}

/// The rows to run, each with its sizes.
pub fn plan<'a>(
    filter: &[String],
    size: &'a [Sizes],
    kind: DeviceKind,
) -> Result<Vec<(Row, &'a [usize])>> {
    let mut rows = rows::usual();
    if !filter.is_empty() {
        rows.extend(rows::large());
    }
    // A text such as `f16` does not ask for a large row.
    let names = |text: &String, row: &Row| {
        let is_asked_for = |family| row.name.contains(family) == text.contains(family);
        row.name.contains(text) && rows::LARGE_FAMILIES.into_iter().all(is_asked_for)
    };
    if let Some(text) = filter.iter().find(|text| !rows.iter().any(|row| names(text, row))) {
        let known: Vec<_> = rows.iter().map(|row| row.name).collect();
        return Err(format!("no row has `{text}` in its name: {}", known.join(", ")).into());
    }
    if !filter.is_empty() {
        rows.retain(|row| filter.iter().any(|text| names(text, row)));
    } else if !size.is_empty() {
        // Sizes that suit a matrix mean something else to a network or a solver.
        rows.retain(|row| matches!(row.work, Work::Op(_)));
    }
    if size.is_empty() {
        let usual = |row: Row| if kind == DeviceKind::Cpu { row.cpu_sizes } else { row.sizes };
        return Ok(rows.into_iter().map(|row| (row, usual(row))).collect());
    }
    let mut plan = Vec::new();
    for sizes in size {
        let fitting = rows.iter().filter(|row| row.sizes.len() == sizes.len());
        if fitting.clone().next().is_none() {
            let usual = |row: &Row| format!("{} is {}", row.name, report::joined(row.sizes));
            let usual: Vec<_> = rows.iter().map(usual).collect();
            return Err(format!("no row has {} sizes: {}", sizes.len(), usual.join(", ")).into());
        }
        plan.extend(fitting.map(|&row| (row, &sizes[..])));
    }
    Ok(plan)
}

pub fn parse_sizes(text: &str) -> Result<Sizes, &'static str> {
    let sizes = text.split('x').map(|size| size.trim().parse().map(NonZeroUsize::get));
    sizes.collect::<Result<_, _>>().map_err(|_| "write positive sizes with `x` between them")
}
