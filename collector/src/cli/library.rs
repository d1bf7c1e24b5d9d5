//! `heaptrace library`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::session::launch::library;

#[derive(Args)]
pub struct Library {
    /// Copy it into this folder
    #[arg(long, value_name = "DIR")]
    install: Option<PathBuf>,
}

impl Library {
    pub fn run(self) -> Result<()> {
        let path = match self.install {
            Some(folder) => library::install(&std::path::absolute(folder)?)?,
            None => library::locate()?,
        };
        std::io::stdout().write_all(&[path.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
        Ok(())
    }
}
