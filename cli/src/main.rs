//! The `twinsor` command. Results go to stdout, and everything else to stderr.

mod bench;
mod chat;
mod check;
mod devices;
mod run;
mod tune;

use std::error::Error;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use twinsor::Device;

type Result<T, E = Box<dyn Error>> = std::result::Result<T, E>;

/// Runs models on any GPU, and shows what Twinsor can do on this machine.
#[derive(Parser)]
#[command(name = "twinsor", version)]
enum Command {
    Chat(chat::Options),
    Run(run::Options),
    Devices(devices::Options),
    Check(check::Options),
    Bench(bench::Options),
    Tune(tune::Options),
}

fn main() -> ExitCode {
    let out = &mut io::stdout();
    let outcome = match Command::parse() {
        Command::Chat(options) => chat::run(&options, out),
        Command::Run(options) => run::run(&options, out),
        Command::Devices(options) => devices::run(&options, out),
        Command::Check(options) => check::run(&options, out),
        Command::Bench(options) => bench::run(&options, out),
        Command::Tune(options) => tune::run(&options, out),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // A reader that has seen enough, such as `head`, is no failure.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    // There is nowhere left to report that stderr is closed.
    let _ = writeln!(io::stderr(), "error: {}", message(&*error));
    ExitCode::FAILURE
}

/// The text of `error`, without a line of our code, which would tell the user nothing.
fn message(error: &(dyn Error + 'static)) -> String {
    let own = match (error.downcast_ref(), error.downcast_ref()) {
        (Some(twinsor_models::Error::Tensor(error)), _) => Some(error),
        (_, Some(twinsor_onnx::Error::Tensor(error))) => Some(error),
        _ => error.downcast_ref::<twinsor::Error>(),
    };
    match own.map(|error| (error.details().label(), error.details().message())) {
        Some((Some(label), message)) => format!("{label}: {message}"),
        Some((None, message)) => message.into(),
        None => error.to_string(),
    }
}

/// The device that `--device` names, or else the best.
fn open(spec: Option<&str>) -> Result<Device> {
    Ok(spec.map_or_else(Device::best, Device::open)?)
}

/// One of a list of names. An empty one would be part of every name.
fn parse_name(text: &str) -> Result<String, &'static str> {
    Some(text.trim()).filter(|name| !name.is_empty()).map(String::from).ok_or("a name is empty")
}

/// A bar on stderr, if that is a terminal.
fn progress_bar() -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{elapsed:>4} {bar:40} {pos}/{len} {msg}")?;
    Ok(ProgressBar::no_length().with_style(style))
}

fn write_json(out: &mut dyn Write, value: &impl Serialize) -> Result<()> {
    Ok(writeln!(out, "{}", serde_json::to_string_pretty(value)?)?)
}
