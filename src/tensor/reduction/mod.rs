//! Reductions, scans and statistics.

pub(super) mod gradient;
mod histogram;
mod integers;
pub(super) mod moments;
pub(super) mod overflow;
mod reduce;
mod scan;
mod statistics;
