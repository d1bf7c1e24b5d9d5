//! What depends on the processor: a stopped thread's registers, and the code that it is sent to.

mod stub;
mod x86_64;

pub use stub::{Job, Mail, Progress, divert, stub};
pub use x86_64::*;
