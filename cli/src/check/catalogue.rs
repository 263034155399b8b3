//! Running the catalogue, and laying its findings out by op and dtype.

use std::io::Write;

use serde_json::{Value, json};
use twinsor::parity::{Check, Finding, Report, Verdict};
use twinsor::{DType, Device};

use super::Options;
use crate::{Result, open, progress_bar, write_json};

/// Prints the findings, and says whether they all agree.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<bool> {
    let named = open(options.device.as_deref())?;
    // The two of a twin are checked each on its own, and against each other. Poison shows an
    // element that no kernel wrote.
    let mut specs: Vec<_> = named.info().spec.split('+').collect();
    specs.dedup();
    if specs.len() > 1 {
        // It is the reference, which the other is checked against anyway.
        specs.retain(|&spec| spec != "cpu");
    }
    let private = |spec| Device::builder(spec).poison(true).tf32(false).build();
    let devices = specs.into_iter().map(private).collect::<Result<Vec<_>, _>>()?;

    let bar = progress_bar()?;
    let mut check = Check::new(devices.clone()).progress(|progress| {
        bar.set_length(progress.total as u64);
        bar.set_position(progress.done as u64);
        bar.set_message(progress.entry.name);
    });
    if !options.only.is_empty() {
        check = check.only(&options.only);
    }
    let report = check.run();
    bar.finish_and_clear();
    let report = report?;

    if options.json {
        let devices = devices.iter().map(Device::info);
        let devices: Vec<_> = devices
            .map(|info| json!({ "spec": info.spec, "name": info.name, "driver": info.driver }))
            .collect();
        let findings: Vec<_> = report.findings.iter().map(record).collect();
        let whole = json!({ "devices": devices, "agrees": report.agrees(), "findings": findings });
        write_json(out, &whole)?;
    } else {
        write_tables(&report, out)?;
    }
    Ok(report.agrees())
}

fn record(finding: &Finding) -> Value {
    let (verdict, worst_error) = match finding.verdict {
        Verdict::Agrees { worst_error, .. } => ("agrees", Some(worst_error)),
        Verdict::Unsupported { .. } => ("unsupported", None),
        _ => ("differs", None),
    };
    json!({
        "op": finding.entry.name,
        "family": finding.entry.family,
        "dtype": finding.dtype.name(),
        "device": finding.device.info().spec,
        "against": finding.peer.as_ref().map_or("reference", |peer| &peer.info().spec),
        "verdict": verdict,
        "worst_error": worst_error,
        "detail": worst_error.is_none().then(|| finding.verdict.to_string()),
    })
}

fn cell(verdict: &Verdict) -> String {
    match verdict {
        Verdict::Agrees { worst_error: 0.0, .. } => "0".into(),
        Verdict::Agrees { worst_error, .. } => format!("{:.1}", worst_error.max(0.1)),
        Verdict::Unsupported { .. } => "n/a".into(),
        _ => "DIFFERS".into(),
    }
}

/// One table for each pair that was compared, and then what is not in order.
fn write_tables(report: &Report, out: &mut dyn Write) -> Result<()> {
    let mut pairs = Vec::new();
    for Finding { device, peer, .. } in &report.findings {
        if !pairs.contains(&(device, peer)) {
            pairs.push((device, peer));
        }
    }
    let width = report.findings.iter().map(|finding| finding.entry.name.len()).fold(2, usize::max);
    let line = |name: &str, cell: &dyn Fn(DType) -> String| {
        let cells = DType::ALL.iter().map(|&dtype| format!("{:>8}", cell(dtype)));
        format!("{name:<width$}{}", cells.collect::<String>().trim_end())
    };
    for (device, peer) in pairs {
        let against = peer.as_ref().map_or("the reference".into(), Device::to_string);
        writeln!(out, "{device} against {against}\n{}", line("op", &|dtype| dtype.to_string()))?;
        let own = |finding: &&Finding| (&finding.device, &finding.peer) == (device, peer);
        let findings: Vec<_> = report.findings.iter().filter(own).collect();
        for row in findings.chunk_by(|a, b| a.entry == b.entry) {
            let found = |dtype| row.iter().find(|finding| finding.dtype == dtype);
            let cell = |dtype| found(dtype).map_or(String::new(), |found| cell(&found.verdict));
            writeln!(out, "{}", line(row[0].entry.name, &cell))?;
        }
        writeln!(out)?;
    }

    let (mut agreeing, mut unsupported, mut differing) = (0, 0, 0);
    for finding in &report.findings {
        match finding.verdict {
            Verdict::Agrees { .. } => agreeing += 1,
            Verdict::Unsupported { .. } => unsupported += 1,
            _ => {
                differing += 1;
                writeln!(out, "{finding}")?;
            }
        }
    }
    Ok(writeln!(
        out,
        "{agreeing} agree (the number is the worst error, in units in the last place), \
         {unsupported} are unsupported (n/a), {differing} differ"
    )?)
}
