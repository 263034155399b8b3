//! `twinsor bench --sweep`: single ops from every family, to find the slow ones.
//!
//! The rows are the lines of `rows.txt`. Each is measured against the device itself: its share is the time that its
//! bytes or its arithmetic would take at the device's best rate, over the time that it takes.

mod ops;
mod row;
mod work;

use std::collections::HashMap;
use std::io::{self, Write};

use serde::Serialize;
use twinsor::{DType, Device, DeviceKind, Generator, Tensor};

use self::row::Row;
use self::work::Work;
use super::Options;
use super::report::{figure, note_profile};
use super::timing::Method;
use super::workload::{Measurement, measure};
use crate::{Result, message, write_json};

/// What `--json` prints for a row. A failed row has an `error` and no figures.
#[derive(Serialize)]
struct Record<'a> {
    row: String,
    #[serde(flatten)]
    description: &'a Row,
    #[serde(flatten)]
    figures: Option<Figures>,
    error: Option<String>,
}

#[derive(Serialize)]
struct Figures {
    median_ms: f64,
    first_ms: f64,
    launches: u64,
    share: f64,
}

pub fn run(options: &Options, device: &Device, out: &mut dyn Write) -> Result<()> {
    let mut rows = Row::all()?;
    if device.info().kind == DeviceKind::Cpu {
        rows.iter_mut().for_each(Row::shrink);
    }
    let names = |text: &String, row: &Row| row.to_string().contains(text);
    if let Some(text) = options.filter.iter().find(|text| !rows.iter().any(|row| names(text, row)))
    {
        return Err(format!("no row of the sweep has `{text}` in its name: see `--list`").into());
    }
    rows.retain(|row| {
        options.filter.is_empty() || options.filter.iter().any(|text| names(text, row))
    });
    rows.retain(|row| device.supports(row.dtype));
    if !options.json {
        write_cells(out, ["median", "launches", "share", "row"])?;
    }

    let (mut peaks, mut records) = (Peaks::default(), Vec::new());
    for row in &rows {
        let method = Method::QUICK.profiling(options.profile);
        let outcome = (!options.list).then(|| figures(row, device, method, &mut peaks)).transpose();
        device.release_idle_memory();
        let error = outcome.as_ref().err().map(|error| message(&**error));
        let record = Record {
            row: row.to_string(),
            description: row,
            figures: outcome.unwrap_or(None),
            error,
        };
        if !options.json {
            record.write_line(out)?;
        }
        records.push(record);
    }
    if options.json {
        write_json(out, &records)?;
    }
    match records.iter().filter(|record| record.error.is_some()).count() {
        0 => Ok(()),
        failed => Err(format!("{failed} of {} rows failed", records.len()).into()),
    }
}

fn figures(row: &Row, device: &Device, method: Method, peaks: &mut Peaks) -> Result<Figures> {
    let work = Work::new(row, device)?;
    let Measurement { timing, .. } = measure(&work, device, method)?;
    note_profile(&row.to_string(), &timing);
    let mut least = work.bytes as f64 / peaks.bandwidth(device)?;
    if work.flops > 0.0 {
        least = least.max(work.flops / peaks.rate(row.dtype, device)?);
    }
    Ok(Figures {
        median_ms: timing.median * 1e3,
        first_ms: timing.first.as_secs_f64() * 1e3,
        launches: timing.launches,
        share: least / timing.median,
    })
}

/// The device's best rates, each measured when it is first needed.
#[derive(Default)]
struct Peaks {
    bandwidth: Option<f64>,
    rates: HashMap<DType, f64>,
}

impl Peaks {
    /// Bytes per second, in a large map.
    fn bandwidth(&mut self, device: &Device) -> Result<f64> {
        if let Some(known) = self.bandwidth {
            return Ok(known);
        }
        let (x, seconds) = Self::time(2, DType::F32, device, |x| Ok(x + 1))?;
        Ok(*self.bandwidth.insert(8.0 * x.numel() as f64 / seconds))
    }

    /// Operations per second, in a large product. Integers are held to the rate of f32.
    fn rate(&mut self, dtype: DType, device: &Device) -> Result<f64> {
        let dtype = if dtype.is_float() { dtype } else { DType::F32 };
        if let Some(&known) = self.rates.get(&dtype) {
            return Ok(known);
        }
        let (x, seconds) = Self::time(1, dtype, device, |x| x.matmul(x))?;
        Ok(*self.rates.entry(dtype).or_insert(2.0 * (x.shape()[0] as f64).powi(3) / seconds))
    }

    /// A square matrix whose side is `scale` times a large one's, and the seconds that `op` takes on it.
    fn time(
        scale: usize,
        dtype: DType,
        device: &Device,
        op: fn(&Tensor) -> twinsor::Result<Tensor>,
    ) -> Result<(Tensor, f64)> {
        let side = scale * if device.info().kind == DeviceKind::Cpu { 1024 } else { 4096 };
        let x = Tensor::randn([side; 2], dtype, device, &Generator::new(0))?;
        x.realize()?;
        let (timing, _) = Method::QUICK.time_realized(device, || Ok(vec![op(&x)?]))?;
        Ok((x, timing.median))
    }
}

impl Record<'_> {
    fn write_line(&self, out: &mut dyn Write) -> io::Result<()> {
        match (&self.figures, &self.error) {
            (Some(Figures { median_ms, launches, share, .. }), _) => {
                let share = format!("{:.0}%", 100.0 * share);
                write_cells(
                    out,
                    [&figure(*median_ms, "ms"), &launches.to_string(), &share, &self.row],
                )
            }
            (_, Some(error)) => {
                write_cells(out, ["FAILED", "", "", &format!("{}: {error}", self.row)])
            }
            _ => write_cells(out, ["", "", "", &self.row]),
        }
    }
}

fn write_cells(out: &mut dyn Write, [median, launches, share, row]: [&str; 4]) -> io::Result<()> {
    writeln!(out, "{median:>11} {launches:>8} {share:>5}  {row}")
}
