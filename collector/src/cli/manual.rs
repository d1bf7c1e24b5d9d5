//! `heaptrace completions` and `heaptrace manpages`, which are both made from the help.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, Command};
use clap_complete::Shell;

use crate::system::destination::print;

#[derive(Args)]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn run(self, all: &Command) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut public_commands(all), "heaptrace", &mut script);
        print(&String::from_utf8(script)?)
    }
}

#[derive(Args)]
pub struct Manpages {
    /// Such as ~/.local/share/man/man1
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Manpages {
    pub fn run(self, all: &Command) -> Result<()> {
        fs::create_dir_all(&self.folder)
            .and_then(|()| clap_mangen::generate_to(public_commands(all), &self.folder))
            .with_context(|| format!("can't write to {}", self.folder.display()))
    }
}

/// Completions would offer the hidden commands too.
fn public_commands(all: &Command) -> Command {
    Command::new("heaptrace")
        .version(env!("CARGO_PKG_VERSION"))
        .about(all.get_about().cloned().unwrap_or_default())
        .subcommand_required(true)
        .subcommands(all.get_subcommands().filter(|it| !it.is_hide_set()).cloned())
}
