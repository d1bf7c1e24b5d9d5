//! Makes the threads that the library has halted at an exit look as they did just before.
//!
//! Their registers lie in a signal's frame, along with the stale values that a graph ignores. That
//! frame may be on an alternate stack, and so inside a block or a variable.

use std::ops::Range;

use heaptrace_shared::layout::HALT_RETURN;

use super::arch::{RED_ZONE, Registers, SIGNAL_CONTEXT, STACK_POINTER};
use super::{ProcessCopy, Role, Stack, Unwinder};

const ALTERNATE_STACK: u64 = std::mem::offset_of!(libc::ucontext_t, uc_stack) as u64;
const STACK_SIZE: u64 = std::mem::offset_of!(libc::stack_t, ss_size) as u64;

impl ProcessCopy {
    pub fn undo_halts(&mut self) {
        let mut unwinder = Unwinder::new(self);
        let threads = self.threads.iter().enumerate().filter(|(_, thread)| {
            let module = self.module_at(thread.registers.instruction_pointer());
            module.is_some_and(|module| module.role != Role::Program)
        });
        let halts = threads.filter_map(|(index, thread)| {
            Some((index, self.halt(&thread.registers, &unwinder.unwind(thread))?))
        });
        for (index, (registers, written)) in Vec::from_iter(halts) {
            self.threads[index].registers = registers;
            self.memory.erase(written);
        }
    }

    /// The registers from before the signal, and the memory that has been written since.
    fn halt(&self, now: &Registers, stack: &Stack) -> Option<(Registers, Range<u64>)> {
        let frame = stack.frames.iter().find(|frame| frame.code == HALT_RETURN - 1)?;
        let start = frame.registers[STACK_POINTER];
        let context = start.checked_add(SIGNAL_CONTEXT)?;
        let word = |offset: u64| self.memory.word(context.checked_add(offset)?);
        let bottom = word(ALTERNATE_STACK)?;
        let alternate = bottom..bottom.saturating_add(word(ALTERNATE_STACK + STACK_SIZE)?);
        let before = now.before_signal(context, self)?;
        let has_switched =
            alternate.contains(&start) && !alternate.contains(&before.stack_pointer());
        let end = if has_switched {
            alternate.end
        } else {
            before.stack_pointer().checked_sub(RED_ZONE)?
        };
        let written = if alternate.contains(&start) { bottom } else { now.stack_pointer() }..end;
        Some((before, written))
    }
}
