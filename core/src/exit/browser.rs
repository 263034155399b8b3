//! A page has no exit.

pub fn atexit(_handler: super::Handler) {}

pub fn keep_exit_status() {}
