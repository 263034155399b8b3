//! Running a saved op again.

use std::io::Write;
use std::path::Path;

use serde_json::json;
use twinsor::parity::Replay;

use super::Options;
use crate::{Result, write_json};

/// Prints how the op in `path` fares, and says whether the answers agree.
pub fn run(path: &Path, options: &Options, out: &mut dyn Write) -> Result<bool> {
    let replay = Replay::open(path)?;
    let device = replay.open_device(options.device.as_deref())?;
    let summary = replay.run(&device)?;
    let disagreement = summary.disagreements().next();
    let against_reference = device.twin_summary().is_none()
        || summary.tallies.iter().any(|tally| tally.against_reference > 0);
    if options.json {
        let record = json!({
            "op": replay.to_string(),
            "saved_report": replay.report(),
            "device": device.info().spec,
            "against_reference": against_reference,
            "agrees": summary.agrees(),
            "blame": disagreement.map(|found| format!("{:?}", found.blame()).to_lowercase()),
            "report": disagreement.map(|found| found.to_string()),
        });
        write_json(out, &record)?;
    } else {
        let against = if against_reference { ", against the reference" } else { "" };
        writeln!(out, "when it was saved:\n{}\n\nnow, on {device}{against}:", replay.report())?;
        match disagreement {
            Some(found) => writeln!(out, "{found}")?,
            None => writeln!(out, "{replay} agrees")?,
        }
    }
    Ok(summary.agrees())
}
