//! A profile by kernel.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use twinsor_core::device::profile::Record;

use super::Profile;
use crate::stable_sort::StableSort;

/// One row of a [`Profile`]: a kernel, over all its calls for the same ops under the same labels.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelTime {
    /// Its name. An op that takes several kernels is one row, with their names joined by ` + `.
    /// The names of built-in kernels may change with any release.
    pub kernel: String,
    /// The functions whose work it did, such as `matmul, add, relu`.
    pub ops: String,
    /// The [`Label`](crate::Label)s that they were called under, likewise.
    pub labels: String,
    /// How often it ran.
    pub calls: u64,
    /// The time of all those calls.
    pub time: Duration,
    /// The size of their inputs and outputs, with each element counted once: the least that had to
    /// move, not what did.
    pub bytes: u64,
    /// Their floating-point operations: two for each term of a product, one for any function of an
    /// element, and for a kernel of your own what [`Grid::flops`](crate::Grid::flops) says.
    pub flops: u64,
}

impl KernelTime {
    /// `bytes` over `time`, in GB/s. It is not finite if the time was too short to measure.
    pub fn gigabytes_per_second(&self) -> f64 {
        self.bytes as f64 / self.time.as_nanos() as f64
    }

    /// `flops` over `time`, in GFLOP/s. It is not finite if the time was too short to measure.
    pub fn gigaflops(&self) -> f64 {
        self.flops as f64 / self.time.as_nanos() as f64
    }
}

pub(super) fn rows(records: &[Record]) -> Vec<KernelTime> {
    let mut rows = BTreeMap::<_, KernelTime>::new();
    for record in records {
        let mut kernels = Vec::new();
        for (kernel, _) in &record.launches {
            if !kernels.contains(&kernel.as_str()) {
                kernels.push(kernel);
            }
        }
        let row = rows
            .entry((kernels.join(" + "), record.ops.join(", "), record.labels.join(", ")))
            .or_default();
        row.calls += 1;
        row.bytes = row.bytes.saturating_add(record.bytes);
        row.flops = row.flops.saturating_add(record.flops);
        let lengths =
            record.launches.iter().map(|(_, times)| times.end.saturating_sub(times.start));
        row.time += lengths.map(Duration::from_nanos).sum::<Duration>();
    }
    let named = |((kernel, ops, labels), row)| KernelTime { kernel, ops, labels, ..row };
    let mut rows: Vec<_> = rows.into_iter().map(named).collect();
    rows.stable_sort_by_key(|row| Reverse(row.time));
    rows
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = self.kernels.iter().map(|row| row.time).sum::<Duration>().as_secs_f64();
        let width = self.kernels.iter().map(|row| row.kernel.len()).fold(6, usize::max);
        writeln!(f, "{}: {:.3} ms in kernels", self.title(), total * 1e3)?;
        write!(f, "{:width$}   calls          ms      %      GB/s   GFLOP/s  ops", "kernel")?;
        let figure = |value: f64| match value {
            _ if value > 0.0 && value.is_finite() => format!("{value:.2}"),
            _ => "-".into(),
        };
        for row in &self.kernels {
            let KernelTime { kernel, ops, labels, calls, time, .. } = row;
            let (milliseconds, share) = (time.as_secs_f64() * 1e3, time.as_secs_f64() / total);
            let [share, bytes, flops] =
                [share * 100.0, row.gigabytes_per_second(), row.gigaflops()].map(figure);
            write!(f, "\n{kernel:width$} {calls:7} {milliseconds:11.3} {share:>6}")?;
            write!(f, " {bytes:>9} {flops:>9}  {ops}")?;
            if !labels.is_empty() {
                write!(f, " (in {labels})")?;
            }
        }
        Ok(())
    }
}
