//! Stands in for `calls` on the processors that have no code to finish a system call.

use anyhow::Result;
use nix::libc::user_regs_struct;

use super::protocol::Target;

#[derive(Default)]
pub struct Sleep {}

impl Sleep {
    pub fn before_stop(_: u32) -> Result<Self> {
        Ok(Self {})
    }
}

pub fn resume_code(_: Target) -> Option<u64> {
    None
}

pub fn wait_for_transfers(_: u32) -> Result<()> {
    Ok(())
}

#[derive(Default)]
pub struct CallRepair {}

impl CallRepair {
    pub fn repair(&mut self, _: u32, _: Sleep, _: Option<u64>) {}
}

pub fn program_registers(_: u32, registers: user_regs_struct) -> user_regs_struct {
    registers
}
