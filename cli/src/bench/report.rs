//! A row's outcome, as a line of the table or as JSON.

use std::io::{self, Write};

use serde::Serialize;
use twinsor::Device;

use super::rows::{Row, Work};
use super::timing::Timing;
use super::workload::{Amount, Measurement};
use crate::{Result, message};

/// What `--json` prints for a row. A failed row has an `error` and no figures.
#[derive(Default, Serialize)]
pub struct Record {
    row: &'static str,
    device: String,
    dtype: &'static str,
    sizes: Vec<usize>,
    inputs: Vec<Vec<usize>>,
    /// What `median_ms` is the time of.
    unit: Option<&'static str>,
    median_ms: Option<f64>,
    first_ms: Option<f64>,
    tflop_per_s: Option<f64>,
    gb_per_s: Option<f64>,
    /// For each unit.
    launches: Option<f64>,
    /// The most of the device's memory that the row held, before it was checked.
    peak_bytes: Option<u64>,
    error: Option<String>,
}

impl Record {
    /// The record of a row that has yet to run.
    pub fn new(row: &Row, sizes: &[usize], device: &Device) -> Self {
        let inputs = match row.work {
            Work::Op(op) => op.inputs.iter().map(|axes| op.shape(axes, sizes)).collect(),
            Work::Workload(_) => Vec::new(),
        };
        Self {
            row: row.name,
            device: device.info().spec.clone(),
            dtype: row.dtype.name(),
            sizes: sizes.to_vec(),
            inputs,
            ..Self::default()
        }
    }

    pub fn complete(&mut self, outcome: Result<Measurement>) {
        let Measurement { timing, amount } = match outcome {
            Ok(measurement) => measurement,
            Err(error) => return self.error = Some(message(&*error)),
        };
        let (mut units, mut unit) = (1.0, "call");
        match amount {
            Amount::Flops(flops) => self.tflop_per_s = Some(flops / timing.median / 1e12),
            Amount::Bytes(bytes) => self.gb_per_s = Some(bytes as f64 / timing.median / 1e9),
            Amount::Units(count, name) => (units, unit) = (count as f64, name),
        }
        self.unit = Some(unit);
        self.median_ms = Some(timing.median * 1e3 / units);
        self.first_ms = Some(timing.first.as_secs_f64() * 1e3);
        self.launches = Some(timing.launches as f64 / units);
        self.peak_bytes = Some(timing.peak_bytes);
    }

    pub fn failed_row(&self) -> Option<&'static str> {
        self.error.as_ref().map(|_| self.row)
    }

    pub fn write_line(&self, out: &mut dyn Write) -> io::Result<()> {
        let sizes = joined(&self.sizes);
        if let Some(error) = &self.error {
            return write_cells(out, [self.row, &sizes, &format!("FAILED: {error}"), "", ""]);
        }
        let cell = |value: Option<f64>, unit| value.map_or(String::new(), |x| figure(x, unit));
        let rate = match self.unit.zip(self.median_ms) {
            Some((unit, ms)) if unit != "call" => figure(1e3 / ms, &format!("{unit}s/s")),
            _ => cell(self.tflop_per_s, "TFLOP/s") + &cell(self.gb_per_s, "GB/s   "),
        };
        let (median, first) = (cell(self.median_ms, "ms"), cell(self.first_ms, "ms"));
        write_cells(out, [self.row, &sizes, &median, &rate, &first])
    }
}

pub fn write_heading(out: &mut dyn Write) -> io::Result<()> {
    write_cells(out, ["row", "sizes", "median", "rate        ", "first call"])
}

/// Writes the profile of a row to stderr, if it has one. The results are still wanted if nobody reads that.
pub fn note_profile(row: &str, timing: &Timing) {
    if let Some(profile) = &timing.profile {
        let Timing { launches, allocations, .. } = timing;
        let _ = writeln!(
            io::stderr(),
            "{row} on {profile}\n{launches} launches, {allocations} new buffers\n"
        );
    }
}

/// Sizes as `--size` takes them.
pub fn joined(sizes: &[usize]) -> String {
    sizes.iter().map(usize::to_string).collect::<Vec<_>>().join("x")
}

fn write_cells(
    out: &mut dyn Write,
    [row, sizes, median, rate, first]: [&str; 5],
) -> io::Result<()> {
    let line = format!("{row:<19} {sizes:<19} {median:>12} {rate:>17} {first:>12}");
    writeln!(out, "{}", line.trim_end())
}

/// `value` to three significant digits, or to a whole number if that has more.
pub fn figure(value: f64, unit: &str) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 6.0) as usize;
    format!("{value:.decimals$} {unit}")
}
