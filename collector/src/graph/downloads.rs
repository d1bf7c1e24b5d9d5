//! Fetches the debug files that a graph needs from debuginfod, into the cache where its steps look.

use std::time::Duration;

use anyhow::Result;
use crossbeam_channel::RecvTimeoutError;
use hashbrown::HashSet;

use super::copy::ProcessCopy;
use super::inventory::Inventory;
use super::progress::Progress;
use crate::process::Role;
use crate::symbols::types::missing_build;
use crate::symbols::{Identity, download_to_cache, may_download};

/// How often progress is reported during a download.
const POLL: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Downloads {
    tried: HashSet<Identity>,
}

impl Downloads {
    /// For the executable, and for the modules that have allocated. The process runs meanwhile.
    pub fn fetch(
        &mut self,
        copy: &ProcessCopy,
        inventory: &Inventory,
        progress: &Progress,
    ) -> Result<()> {
        if !may_download() {
            return Ok(());
        }
        let callers = inventory.callers.iter().flat_map(|(_, callers)| callers);
        let modules =
            copy.executable().into_iter().chain(callers.filter_map(|&it| copy.modules.at(it)));
        for module in modules.filter(|it| it.role == Role::Program) {
            if !self.tried.contains(&module.identity)
                && self.tried.insert(module.identity.clone())
                && let Some(build) =
                    missing_build(&module.identity, module.file.as_ref(), &module.root)
            {
                let (running, ended) = crossbeam_channel::bounded::<()>(0);
                std::thread::Builder::new().name("download".into()).spawn(move || {
                    download_to_cache(&build);
                    drop(running);
                })?;
                while ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                    progress.report("downloading debug info")?;
                }
            }
        }
        Ok(())
    }
}
