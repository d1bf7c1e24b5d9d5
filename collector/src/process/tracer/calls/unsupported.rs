//! Stands in for `calls` on the processors that have no code to finish a system call.

use anyhow::Result;

use super::Target;
use crate::process::arch::Registers;

#[derive(Default)]
pub struct Sleep {}

impl Sleep {
    pub fn before_stop(_: u32) -> Result<Self> {
        Ok(Self {})
    }
}

pub struct Mender;

impl Mender {
    pub fn for_library(_: Target) -> Self {
        Self
    }

    pub fn mend(&mut self, _: u32, _: Sleep) {}
}

pub fn program_registers(_: u32, registers: Registers) -> Registers {
    registers
}
