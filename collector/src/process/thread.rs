//! A thread as it was when it was stopped.

use serde::{Deserialize, Serialize};

use super::arch::Registers;

#[derive(Clone, Serialize, Deserialize)]
pub struct Thread {
    pub tid: u32,
    pub name: String,
    pub registers: Registers,
    /// The vector registers, as words.
    pub vectors: Vec<u64>,
}
