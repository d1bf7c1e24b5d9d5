//! A recording seen from outside: starting a program, attaching to one, and commands.

pub mod attach;
pub mod control;
pub mod launch;
