//! Comparing two results, element by element.

use crate::Scalar;
use twinsor_twin::host::{Host, shown, unequal};
use twinsor_twin::tolerance::Tolerance;

/// The worst error of `found`, in units in the last place of its dtype, or else its first wrong
/// element. `terms` is as [`Tolerance::Terms`] describes it.
pub fn compare(
    found: &Host,
    expected: &Host,
    tolerance: Tolerance,
    terms: Option<&Host>,
) -> Result<f64, String> {
    let kind = |host: &Host| format!("{} {:?}", host.dtype, host.shape);
    if (found.dtype, &found.shape) != (expected.dtype, &expected.shape) {
        return Err(format!("it is {}, not {}", kind(found), kind(expected)));
    }
    let (mut worst, mut first, mut wrong) = (0.0, None, 0);
    for position in unequal(found, expected) {
        let error = match (found.get(position), expected.get(position)) {
            (Scalar::Float(value), Scalar::Float(right)) => {
                let terms = terms.map(|terms| terms.get(position));
                tolerance.error(value, right, terms, found.dtype)
            }
            (value, right) => (value == right).then_some(0.0),
        };
        match error {
            Some(error) => worst = error.max(worst),
            None => (first, wrong) = (first.or(Some(position)), wrong + 1),
        }
    }
    let Some(position) = first else { return Ok(worst) };
    Err(format!(
        "element {:?} of {} is {}, not {} ({wrong} of {} are wrong, at {tolerance:?})",
        found.index(position),
        kind(found),
        shown(found.get(position), found.dtype),
        shown(expected.get(position), found.dtype),
        found.bytes.len() / found.width(),
    ))
}

#[cfg(test)]
mod tests {
    use super::Tolerance::*;
    use super::*;
    use crate::DType;

    fn agree(dtype: DType, found: f64, expected: f64, tolerance: Tolerance) -> bool {
        let host = |value| Host::of_reals(dtype, &[1], [value].into_iter());
        compare(&host(found), &host(expected), tolerance, Some(&host(1024.0))).is_ok()
    }

    #[test]
    fn a_tolerance_ends_at_its_count() {
        let unit = f64::from(f32::EPSILON);
        for (tolerance, expected, allowed) in [
            (Exact, 1.0, 0.0),
            (Ulps(3), 1.5, 3.0 * unit),
            (Near(3), 0.001, 3.0 * unit),
            (Terms(3), 1.0, 3.0 * 1024.0 * unit),
        ] {
            assert!(agree(DType::F32, expected + allowed * 0.99, expected, tolerance));
            assert!(!agree(DType::F32, expected + allowed + unit, expected, tolerance));
        }
    }

    #[test]
    fn a_half_may_round_the_other_way_unless_it_is_exact() {
        assert!(agree(DType::F16, 1025.0, 1024.0, Ulps(16)));
        assert!(!agree(DType::F16, 1026.0, 1024.0, Ulps(16)));
        assert!(!agree(DType::F16, 1025.0, 1024.0, Exact));
    }

    #[test]
    fn nan_and_infinity_match_only_themselves() {
        let values = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f32::MAX.into(), 0.0];
        for (i, found) in values.into_iter().enumerate() {
            for (j, expected) in values.into_iter().enumerate() {
                assert_eq!(agree(DType::F32, found, expected, Terms(16)), i == j);
            }
        }
    }

    #[test]
    fn only_what_is_denormal_in_the_arithmetic_may_be_flushed() {
        assert!(agree(DType::F32, 0.0, 1e-40, Exact));
        assert!(!agree(DType::F32, 0.0, 1e-37, Ulps(16)));
        assert!(!agree(DType::F16, 0.0, 1e-6, Ulps(16)));
    }

    #[test]
    fn integers_are_compared_in_all_their_bits() {
        let host = |value| Host::of_integers(DType::I64, &[1], [value].into_iter());
        assert!(compare(&host(i64::MAX - 1), &host(i64::MAX), Ulps(16), None).is_err());
    }
}
