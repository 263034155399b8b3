//! A row's outcome, as a line of the table or as JSON.

use std::io::{self, Write};

use serde::Serialize;
use twinsor::Device;

use super::measure::Measurement;
use super::rows::Row;
use crate::Result;

/// What `--json` prints for a row. A failed row has an `error` and no figures.
#[derive(Default, Serialize)]
pub struct Record {
    row: &'static str,
    device: String,
    dtype: &'static str,
    sizes: Vec<usize>,
    inputs: Vec<Vec<usize>>,
    median_ms: Option<f64>,
    first_ms: Option<f64>,
    tflop_per_s: Option<f64>,
    gb_per_s: Option<f64>,
    error: Option<String>,
}

impl Record {
    pub fn new(row: &Row, sizes: &[usize], device: &Device, outcome: Result<Measurement>) -> Self {
        let record = Self {
            row: row.name,
            device: device.info().spec.clone(),
            dtype: row.dtype.name(),
            sizes: sizes.to_vec(),
            inputs: row.inputs.iter().map(|axes| row.shape(axes, sizes)).collect(),
            ..Self::default()
        };
        match outcome {
            Ok(Measurement { timing, bytes }) => Self {
                median_ms: Some(timing.median * 1e3),
                first_ms: Some(timing.first.as_secs_f64() * 1e3),
                tflop_per_s: row.flops.map(|flops| flops(sizes) / timing.median / 1e12),
                gb_per_s: row.flops.is_none().then(|| bytes as f64 / timing.median / 1e9),
                ..record
            },
            Err(error) => Self { error: Some(error.to_string()), ..record },
        }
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
        let rate = cell(self.tflop_per_s, "TFLOP/s") + &cell(self.gb_per_s, "GB/s   ");
        let (median, first) = (cell(self.median_ms, "ms"), cell(self.first_ms, "ms"));
        write_cells(out, [self.row, &sizes, &median, &rate, &first])
    }
}

pub fn write_heading(out: &mut dyn Write) -> io::Result<()> {
    write_cells(out, ["row", "sizes", "median", "rate        ", "first call"])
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
fn figure(value: f64, unit: &str) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 6.0) as usize;
    format!("{value:.decimals$} {unit}")
}
