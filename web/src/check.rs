//! "Check my GPU".

use serde_json::{Value, json};
use twinsor::parity::{Check, Finding, Verdict};
use twinsor::{DType, Device};
use wasm_bindgen::prelude::*;

use crate::error::Result;
use crate::listener::Listener;

/// Runs the catalogue on WebGPU against the reference: the ops and families that `only` names, or
/// else all. The listener hears of each op as it begins and as it ends. The op that `faulty` names
/// gets a planted fault.
#[wasm_bindgen]
pub async fn check(only: Vec<String>, faulty: Option<String>, listener: Listener) -> Result<()> {
    // Poison shows an element that no kernel wrote.
    let device = Device::builder("wgpu").poison(true).tf32(false).build_async().await?;
    let dtypes: Vec<_> = DType::ALL.iter().copied().filter(|&it| device.supports(it)).collect();
    let mut check = Check::new([device]);
    if !only.is_empty() {
        check = check.only(only);
    }
    if let Some(op) = &faulty {
        check = check.planted_fault(op);
    }
    let mut steps = check.steps()?;

    let names: Vec<_> = dtypes.iter().map(|dtype| dtype.name()).collect();
    let version = env!("CARGO_PKG_VERSION");
    listener.tell(json!({ "kind": "plan", "version": version, "dtypes": names })).await?;
    while let Some(next) = steps.upcoming() {
        let (op, family, done, total) = (next.entry.name, next.entry.family, next.done, next.total);
        listener.tell(json!({ "kind": "begin", "op": op, "done": done, "total": total })).await?;
        let findings = steps.next_async().await.transpose()?.unwrap_or_default();
        let findings: Vec<_> = findings.iter().map(record).collect();
        let end = json!({ "kind": "end", "op": op, "family": family, "findings": findings });
        listener.tell(end).await?;
    }
    Ok(())
}

fn record(finding: &Finding) -> Value {
    let (verdict, worst_error) = match finding.verdict {
        Verdict::Agrees { worst_error, .. } => ("agrees", worst_error),
        Verdict::Unsupported { .. } => ("unsupported", 0.0),
        Verdict::NotRun { .. } => ("not-run", 0.0),
        _ => ("differs", 0.0),
    };
    json!({
        "dtype": finding.dtype.name(),
        "verdict": verdict,
        "worstError": worst_error,
        "detail": finding.verdict.to_string(),
    })
}
