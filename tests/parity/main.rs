//! The op catalogue on every device, one test for each family.
//!
//! `TWINSOR_TEST_OPS=exp,argmax` runs only those ops or families, and `--nocapture` shows every
//! finding. `TWINSOR_TEST_ELEMENTS=5000` runs only samples of up to that size, in one dtype.

#[path = "../common/mod.rs"]
mod common;

mod coverage;

use std::collections::BTreeMap;
use std::env;

use twinsor::parity::{self, Check, Entry, Verdict};
use twinsor::{Device, Error};

use self::common::{say, targets};

macro_rules! families {
    ($($family:ident),*) => {
        const FAMILIES: &[&str] = &[$(stringify!($family)),*];
        $(
            #[test]
            fn $family() {
                check(stringify!($family));
            }
        )*
    };
}

families! {
    views, maps, creation, unary, binary, composed, reductions, scans, sorting, indexing,
    products, normalize, convolution, attention, pooling, images, detection, losses, quantized, blocks,
    gradients, fft, filters, linalg, sparse
}

fn setting(variable: &str) -> Option<String> {
    env::var(variable).ok().filter(|value| !value.is_empty())
}

fn check(family: &str) {
    let mut ops: Vec<_> = parity::entries();
    if let Some(names) = setting("TWINSOR_TEST_OPS") {
        let is = |op: &Entry, name: &str| name == op.name || name == op.family;
        for name in names.split(',') {
            assert!(ops.iter().any(|op| is(op, name)), "there is no op called `{name}`");
        }
        ops.retain(|op| names.split(',').any(|name| is(op, name)));
    }
    ops.retain(|op| op.family == family);
    if ops.is_empty() {
        return;
    }

    let targets = targets();
    let devices: Vec<_> = targets.iter().map(|target| target.open()).collect();
    let target = |device| &targets[devices.iter().position(|known| known == device).unwrap()];
    let mut check = Check::new(devices.clone()).only(ops.iter().map(|op| op.name));
    if let Some(elements) = setting("TWINSOR_TEST_ELEMENTS") {
        check = check.thinned(elements.parse().unwrap());
    }
    let report = check.run().unwrap();

    let (mut differences, mut unsupported) = (Vec::new(), BTreeMap::<_, usize>::new());
    for finding in &report.findings {
        let (op, dtype, device) = (finding.entry.name, finding.dtype, target(&finding.device));
        let peer = finding.peer.as_ref().map(|peer| format!(" against {}", target(peer)));
        let line =
            format!("{op} in {dtype} on {device}{} {}", peer.unwrap_or_default(), finding.verdict);
        match finding.verdict {
            Verdict::Differs { .. } => differences.push(line),
            Verdict::Unsupported { .. } if finding.peer.is_none() => {
                assert!(dtype.bits() == 64, "every device has {dtype}, but {line}");
                *unsupported.entry(format!("{dtype} on {device}")).or_default() += 1;
            }
            _ if env::args().any(|argument| argument == "--nocapture") => println!("{line}"),
            _ => {}
        }
    }
    for (what, count) in unsupported {
        say(format_args!("{family}: {count} ops are unsupported in {what}"));
    }
    for device in &devices {
        println!("{family}: {} kernels built on {}", device.stats().compiles, target(device));
    }
    assert!(report.agrees(), "{} differ:\n{}", differences.len(), differences.join("\n"));
}

#[test]
fn every_family_has_a_test() {
    let mut families: Vec<_> = parity::entries().iter().map(|entry| entry.family).collect();
    families.dedup();
    assert_eq!(families, FAMILIES);
}

#[test]
fn a_check_tells_its_progress() {
    let mut told = Vec::new();
    let check = Check::new([Device::cpu()]).only(["floor", "ceil"]);
    check.progress(|now| told.push((now.entry.name, now.done, now.total))).run().unwrap();
    assert_eq!(told, [("floor", 0, 2), ("ceil", 1, 2)]);
}

#[test]
fn a_check_of_nothing_is_refused() {
    let on_cpu = || Check::new([Device::cpu()]);
    for check in
        [Check::new([]), on_cpu().only(["abacus"]), on_cpu().only([""; 0]), on_cpu().thinned(0)]
    {
        let outcome = check.run();
        assert!(matches!(outcome, Err(Error::Argument(_))), "{outcome:?}");
    }
}
