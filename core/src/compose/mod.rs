//! The optional ops, built from required ones.
//!
//! These run wherever a backend declines an op. They keep a new backend small, and they give each
//! tuned kernel a different algorithm to be checked against.

mod attention;
mod conv;
mod pieces;
mod rows;

pub(crate) use self::attention::attention;
pub(crate) use self::conv::conv;
pub(crate) use self::rows::{normalize, softmax};
