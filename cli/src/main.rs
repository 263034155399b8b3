//! The twinsor command.
fn main() {}
