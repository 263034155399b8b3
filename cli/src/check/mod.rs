//! `twinsor check`: runs the op catalogue on a device, or an op that a twin has saved.

mod catalogue;
mod replay;

use std::io::Write;
use std::path::PathBuf;

use crate::{Result, parse_name};

/// Checks a device's answers against the reference, for every op and dtype.
#[derive(clap::Args)]
pub struct Options {
    /// The device, such as `opencl`, or two to check against each other too, such as `opencl+wgpu`
    /// [default: the best; for a replay, the backends that disagreed]
    #[arg(long, value_name = "SPEC")]
    device: Option<String>,
    /// Check only these ops and families, separated by commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = parse_name)]
    only: Vec<String>,
    /// Run the op that a twin saved in this file, instead of the catalogue
    #[arg(long, value_name = "FILE", conflicts_with = "only")]
    replay: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    // The verdict decides the status, even if the reader has gone before the end.
    let mut text = Vec::new();
    let agrees = match &options.replay {
        Some(path) => replay::run(path, options, &mut text),
        None => catalogue::run(options, &mut text),
    }?;
    let written = out.write_all(&text);
    if agrees { Ok(written?) } else { Err("the answers differ".into()) }
}
