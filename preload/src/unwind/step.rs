//! What a processor's [`Rule`](crate::arch::Rule) tells the walk.

use crate::arch::Registers;

pub enum Step {
    Caller(Registers),
    /// The caller was interrupted by a signal, perhaps on another stack.
    Interrupted(Registers),
    Outermost,
    Unreadable,
}

/// The stack slots that a step read, besides the return address. 0 stands for none.
pub struct Slots {
    pub fp: usize,
    pub cfa: usize,
}
