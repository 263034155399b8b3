//! The catalogue, an op at a time and without blocking.

use std::collections::BTreeSet;

use super::faulty::Plan;
use crate::parity::{Check, Finding, Verdict};
use crate::{Error, Result};

fn findings(check: Check<'_>) -> Result<Vec<Finding>> {
    let (mut steps, mut all) = (check.steps()?, Vec::new());
    while let Some(upcoming) = steps.upcoming() {
        let step: &mut (dyn Future<Output = _> + Send + Unpin) = &mut Box::pin(steps.next_async());
        let found = pollster::block_on(step).expect("an op is upcoming")?;
        assert!(!found.is_empty() && found.iter().all(|finding| finding.entry == upcoming.entry));
        all.extend(found);
    }
    assert!(pollster::block_on(steps.next_async()).is_none());
    Ok(all)
}

fn ops(findings: &[Finding], is_wanted: fn(&Verdict) -> bool) -> BTreeSet<&'static str> {
    findings.iter().filter(|it| is_wanted(&it.verdict)).map(|it| it.entry.name).collect()
}

fn differs(verdict: &Verdict) -> bool {
    matches!(verdict, Verdict::Differs { .. })
}

#[test]
fn the_ops_that_are_not_run_are_those_that_the_docs_list() -> Result<()> {
    let found = findings(Check::new([Plan::default().device()]).thinned(1 << 14))?;
    assert_eq!(ops(&found, differs), BTreeSet::new());
    let docs = include_str!("../../../docs/parity.md");
    let (_, list) = docs.split_once("These are not run:").expect("the docs have the list");
    let listed = list.split("\n\n").next().unwrap().split('`').skip(1).step_by(2).collect();
    assert_eq!(ops(&found, |verdict| matches!(verdict, Verdict::NotRun { .. })), listed);
    Ok(())
}

#[test]
fn a_fault_is_found_in_its_own_op_alone() -> Result<()> {
    let check =
        |plan: Plan| Check::new([plan.device()]).only(["tanh", "eq", "argmax"]).thinned(1 << 14);
    for op in ["tanh", "eq", "argmax"] {
        let planted = || check(Plan::default()).planted_fault(op);
        assert_eq!(ops(&findings(planted())?, differs), [op].into());
        assert_eq!(ops(&planted().run()?.findings, differs), [op].into());
    }
    assert!(matches!(check(Plan::default()).planted_fault("exp").steps(), Err(Error::Argument(_))));

    let faulty = Plan::with(|done| {
        if let twinsor_core::op::Op::Reduce(_) = done.op {
            done.change_last(|index: i32| index + 1);
        }
    });
    assert_eq!(ops(&findings(check(faulty))?, differs), ["argmax"].into());
    Ok(())
}
