//! Runs cases whose answers PyTorch computed, with contiguous and strided inputs.
//!
//! The backends share the core, so they can agree with each other and still be wrong. These answers
//! come from outside. The project's own are in `cases/`, written by `scripts/cases/generate.py`;
//! [`case`] describes the format.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `TWINSOR_CASES` | A folder whose `.jsonl` files are run instead |
//! | `TWINSOR_CASE_SHARE` | Runs only every Nth op on other devices than the built-in CPU. For our own cases, the default is 2. |
//! | `TWINSOR_CASE_IDS` | Runs only ids that contain one of these words, separated by commas |

mod args;
mod case;
#[path = "../common/mod.rs"]
mod common;
mod compare;
mod layers;
mod ops;
mod verdict;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::{env, thread};

use self::case::{Case, Storage};
use self::common::{Target, say, takes, targets};
use self::verdict::{Verdict, judge};

/// How many runs came to each verdict, by target.
type Tally = Mutex<Vec<BTreeMap<&'static str, usize>>>;

#[test]
fn every_case_has_pytorchs_answer() {
    let cases = chosen_cases();
    let tally = Tally::new(vec![BTreeMap::new(); targets().len()]);
    // The cases of one op need the same kernels, which two threads would both wait for.
    let queue = Mutex::new(cases.chunk_by(|a, b| a.op == b.op).enumerate());
    let next = || queue.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from).min(4) {
            scope.spawn(|| run(std::iter::from_fn(next), &tally));
        }
    });

    let (count, gradients) =
        (cases.len(), cases.iter().filter(|case| !case.grads.is_empty()).count());
    say(format!("{count} cases, {gradients} with gradients, on contiguous and on strided inputs"));
    let tally = tally.into_inner().unwrap();
    for (target, counts) in targets().iter().zip(&tally) {
        let counts =
            Verdict::NAMES.map(|name| format!("{} {name}", counts.get(name).unwrap_or(&0)));
        say(format!("{target:>12}: {}", counts.join(", ")));
    }
    let failed: usize = tally.iter().filter_map(|counts| counts.get("failed")).sum();
    assert!(failed == 0, "{failed} runs failed");
}

fn chosen_cases() -> Vec<Case> {
    let own = || PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/pytorch/cases");
    let folder = env::var_os("TWINSOR_CASES").map_or_else(own, PathBuf::from);
    let mut cases = case::read_folder(&folder).unwrap_or_else(|error| panic!("{error}"));
    if let Ok(words) = env::var("TWINSOR_CASE_IDS") {
        cases.retain(|case| words.split(',').any(|word| case.id.contains(word)));
    }
    assert!(!cases.is_empty(), "there are no cases to run in {}", folder.display());
    cases
}

/// Runs the cases of each of the numbered `ops`.
fn run<'a>(ops: impl Iterator<Item = (usize, &'a [Case])>, tally: &Tally) {
    let devices: Vec<_> = targets().iter().map(Target::open).collect();
    let share = if env::var_os("TWINSOR_CASES").is_some() { 1 } else { 2 };
    for (number, cases) in ops {
        let places: Vec<_> = (0..devices.len()).filter(|&it| takes(it, number, share)).collect();
        let devices: Vec<_> = places.iter().map(|&place| devices[place].clone()).collect();
        for case in cases {
            for storage in [Storage::Contiguous, Storage::Strided] {
                for (&place, verdict) in places.iter().zip(judge(case, storage, &devices)) {
                    if let Verdict::Failed(reason) = &verdict {
                        let (id, target) = (&case.id, &targets()[place]);
                        say(format!("FAILED {id} on {target}, {storage:?}: {reason}"));
                    }
                    *tally.lock().unwrap()[place].entry(verdict.name()).or_default() += 1;
                }
            }
        }
    }
}
