//! Registers, stack frames and thread-local storage; and the parts of stacks that are dead.

use std::ops::Range;

use super::{Finder, Trust};
use crate::allocators::glibc;
use crate::process::Descriptor;
use crate::process::Thread;
use crate::process::arch::{self, CALLEE_SAVED, RED_ZONE, REGISTER_NAMES};
use crate::process::{Role, Stack, StackReader, ThreadLocals};
use crate::symbols::SymbolKind;
use crate::trace::{Edge, RootKind};

/// `_start` and two functions of libc call `main`.
const START_FRAMES: usize = 3;

impl Finder<'_> {
    pub(super) fn scan_threads(&mut self, descriptors: &[Descriptor]) {
        let copy = &self.capture.copy;
        let (mut unwinder, locals) = (
            StackReader::new(copy, &copy.mappings, &copy.modules),
            ThreadLocals::new(&copy.memory, &copy.modules),
        );
        let mut dead = Vec::new();
        for thread in &copy.threads {
            let (name, registers) = (Some(&*thread.name), &thread.registers);
            for (module, block) in locals.of(thread) {
                if module.role == Role::Own {
                    // The library notes there what the thread has given to `sigaltstack`.
                    let edges = self.claim_edges(block, |_| true);
                    self.add(RootKind::Untracked, name, 0, Trust::Doubtful, edges, |_| {
                        "a signal stack".into()
                    });
                } else {
                    self.scan_variables(module, SymbolKind::ThreadLocal, block.start, block, name);
                }
            }
            let pointer = registers.thread_pointer();
            let known = descriptors.binary_search_by_key(&pointer, |it| it.thread_pointer);
            let known = known.ok().map(|index| &descriptors[index]);
            let descriptor = known.map_or_else(
                || arch::descriptor(pointer, |at| copy.memory.word(at)),
                |it| it.range.clone(),
            );
            let edges = self.claim_edges(descriptor.clone(), |_| true);
            self.add(RootKind::ThreadLocal, name, descriptor.start, Trust::Firm, edges, |_| {
                "pthread descriptor".into()
            });

            let stack = unwinder.unwind(thread);
            let is_exiting =
                registers.system_call().is_some_and(|call| call.number == libc::SYS_exit_group);
            self.scan_frames(thread, &stack, is_exiting);
            if !is_exiting {
                self.scan_scratch(thread, &stack);
            }
            let own_stack = known.and_then(|it| it.stack.clone());
            dead.extend(self.scan_rest_of_stack(thread, &stack, own_stack));
        }
        dead.into_iter().for_each(|range| _ = self.claims.claim(range));
        descriptors.iter().filter(|it| it.has_ended).for_each(|it| self.scan_ended_thread(it));
    }

    fn scan_frames(&mut self, thread: &Thread, stack: &Stack, is_exiting: bool) {
        let (copy, frames) = (&self.capture.copy, &stack.frames);
        // The frames of `exit`, and those that called `main`, lie where the program's have been.
        let exit_frames =
            frames.iter().take_while(|it| is_exiting && it.role != Role::Program).count();
        let last_start = frames.len().saturating_sub(START_FRAMES);
        let has_started = stack.is_whole
            && frames.len() > START_FRAMES
            && frames[last_start..][..2].iter().all(|frame| frame.role == Role::CLibrary)
            && copy
                .mapping_at(frames[last_start].range.start)
                .is_some_and(|it| it.name == "[stack]");
        for (index, frame) in frames.iter().enumerate() {
            let is_start = has_started && index >= last_start;
            let is_own = frame.role == Role::Program && !is_start;
            let trust = if is_own { Trust::Firm } else { Trust::Doubtful };
            let mut edges = Vec::new();
            // Where unwinding has failed, the last frame has the registers of those beyond it.
            for variable in
                frame.variables.iter().filter(|_| index >= exit_frames.min(frames.len() - 1))
            {
                match variable.register {
                    Some(register) => {
                        self.add_register(
                            thread,
                            frame.code,
                            REGISTER_NAMES[register],
                            &[variable.value],
                            trust,
                        );
                    }
                    None => edges.extend(self.register_edge(variable.value, trust)),
                }
            }
            let is_live = index >= exit_frames && !is_start;
            edges.extend(
                self.claim_edges(frame.range.clone(), |at| is_live && !frame.saves.contains(&at)),
            );
            self.add(
                RootKind::Stack,
                Some(&thread.name),
                frame.range.start,
                trust,
                edges,
                |names| names.function(copy, frame.code),
            );
        }
    }

    /// The registers that calls don't preserve, and the red zone.
    fn scan_scratch(&mut self, thread: &Thread, stack: &Stack) {
        let (registers, frame) = (&thread.registers, &stack.frames[0]);
        if let Some(call) = registers.system_call().filter(|_| frame.role == Role::CLibrary) {
            // The call into libc has ended the life of all other registers. Of the functions that
            // sleep, only those that take a lock have pointers of their own in these.
            if !call.was_asleep() || call.number == libc::SYS_futex {
                self.add_register(
                    thread,
                    frame.code,
                    "system call",
                    &call.arguments,
                    Trust::Doubtful,
                );
            }
            return;
        }
        let trust = if frame.role == Role::Program { Trust::Firm } else { Trust::Doubtful };
        for (register, value) in registers.general().into_iter().enumerate() {
            if !CALLEE_SAVED.contains(&register) {
                self.add_register(thread, frame.code, REGISTER_NAMES[register], &[value], trust);
            }
        }
        self.add_register(thread, frame.code, "vector register", &thread.vectors, Trust::Doubtful);
        let zone = frame.range.start.saturating_sub(RED_ZONE)..frame.range.start;
        let (edges, copy) = (self.claim_edges(zone.clone(), |_| true), &self.capture.copy);
        self.add(
            RootKind::Stack,
            Some(&thread.name),
            zone.start,
            Trust::Doubtful,
            edges,
            |names| names.function(copy, frame.code),
        );
    }

    fn add_register(
        &mut self,
        thread: &Thread,
        code: u64,
        name: &str,
        values: &[u64],
        trust: Trust,
    ) {
        let edges = values.iter().filter_map(|&value| self.register_edge(value, trust)).collect();
        let copy = &self.capture.copy;
        self.add(RootKind::Register, Some(&thread.name), 0, trust, edges, |names| {
            format!("{} ({name})", names.function(copy, code))
        });
    }

    /// Inside `malloc` and `free`, a block may be known by its chunk alone.
    fn register_edge(&self, value: u64, trust: Trust) -> Option<Edge> {
        let by_chunk = self.capture.edge(0, value.wrapping_add(glibc::HEADER));
        let is_old = |edge: &Edge| self.capture.graph.nodes[edge.to].born.0 == 0;
        let by_chunk =
            by_chunk.filter(|edge| trust == Trust::Doubtful && !edge.interior && is_old(edge));
        by_chunk.or_else(|| self.capture.edge(0, value))
    }

    /// Scans what the frames leave of the thread's own stack. Returns the part below them, if that
    /// is known to be dead.
    fn scan_rest_of_stack(
        &mut self,
        thread: &Thread,
        stack: &Stack,
        own_stack: Option<Range<u64>>,
    ) -> Option<Range<u64>> {
        let (copy, pointer) = (&self.capture.copy, thread.registers.thread_pointer());
        let is_main = own_stack.is_none();
        let on_own_stack = stack.frames.iter().filter_map(|frame| {
            let at = frame.range.start;
            let whole = match &own_stack {
                Some(own) => own.start..own.end.min(pointer),
                None => copy.mapping_at(at).filter(|it| it.name == "[stack]")?.range.clone(),
            };
            whole.contains(&at).then_some((at..whole.end, whole.start))
        });
        let (used, bottom) = on_own_stack.min_by_key(|(used, _)| used.start)?;
        let name =
            if is_main && stack.is_whole { "arguments and environment" } else { "outer frames" };
        let edges = self.claim_edges(used.clone(), |_| true);
        self.add(RootKind::Stack, Some(&thread.name), used.start, Trust::Firm, edges, |_| {
            name.into()
        });

        // `makecontext` may have put this stack into a frame, with other frames below it.
        let roles: Vec<Role> = stack.frames.iter().rev().take(2).map(|frame| frame.role).collect();
        let is_coroutine = roles == [Role::CLibrary, Role::Program];
        (!is_coroutine).then_some(bottom..used.start)
    }

    /// glibc keeps its stack for a later thread. Until it is joined, it keeps its result.
    fn scan_ended_thread(&mut self, thread: &Descriptor) {
        let Some(stack) = thread.stack.clone() else { return };
        let table = arch::tls_table_slot(thread.thread_pointer);
        let edges = self.claim_edges(thread.range.clone(), |at| !thread.is_released || at == table);
        self.add(RootKind::ThreadLocal, None, thread.range.start, Trust::Doubtful, edges, |_| {
            "ended thread".into()
        });
        self.claims.claim(stack);
    }
}
