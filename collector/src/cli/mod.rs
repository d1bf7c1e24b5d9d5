//! The command line: one file per command, and the exit statuses that they share.

pub mod values;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// The status of a failed command that only reads.
const ERROR: u8 = 2;

/// A heap profiler for native Linux programs
#[derive(Parser)]
#[command(name = "heaptrace", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {}

pub fn main() -> ExitCode {
    let _ = Cli::try_parse();
    ExitCode::from(ERROR)
}
