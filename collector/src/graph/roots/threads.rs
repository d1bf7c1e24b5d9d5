//! Registers, stack frames and thread-local storage; and the parts of stacks that are stale.

use std::ops::Range;

use nix::libc;

use super::finder::Trust::{self, Doubtful, Firm};
use super::finder::{Finder, root};
use crate::process::arch::{self, CALLEE_SAVED, RED_ZONE, REGISTER_NAMES};
use crate::process::maps::mapping_at;
use crate::process::{Descriptor, Memory, Role, Stack, Thread, ThreadLocals};
use crate::symbols::SymbolKind;
use crate::trace::{Edge, RootKind};

/// `_start` and two functions of libc call `main`.
const START_FRAMES: usize = 3;

/// A function that a thread is in: the thread's name, and an address in the function's code.
type Caller<'a> = (&'a str, u64);

impl Finder<'_> {
    pub fn scan_threads(&mut self, descriptors: &[Descriptor]) {
        let copy = &self.draft.copy;
        let (locals, mut stale) = (ThreadLocals::new(&copy.memory, &copy.modules), Vec::new());
        for (thread, stack) in copy.threads.iter().zip(&self.draft.stacks) {
            let (name, registers) = (Some(&*thread.name), &thread.registers);
            for (module, block) in locals.of(thread) {
                if module.role == Role::Own {
                    // Our library notes there what the thread has given to `sigaltstack`.
                    let edges = self.take_edges(block, |_| true);
                    self.add(root(RootKind::Untracked, "a signal stack", name, 0), Doubtful, edges);
                } else {
                    self.scan_variables(module, SymbolKind::ThreadLocal, block.start, block, name);
                }
            }
            let pointer = registers.thread_pointer;
            let known = descriptors.binary_search_by_key(&pointer, |it| it.thread_pointer);
            let known = known.ok().map(|index| &descriptors[index]);
            let range = known.map_or_else(
                || arch::descriptor(pointer, |at| copy.memory.word(at)),
                |it| it.range.clone(),
            );
            self.add_range(RootKind::ThreadLocal, "pthread descriptor", name, Firm, range);
            let keys = known.map(|it| it.keys.clone()).unwrap_or_default();
            self.add_range(RootKind::ThreadLocal, "pthread descriptor", name, Firm, keys);

            let is_exiting =
                registers.system_call.is_some_and(|call| call.number == libc::SYS_exit_group);
            self.scan_frames(thread, stack, is_exiting);
            if !is_exiting {
                self.scan_scratch(thread, stack);
            }
            let own_stack = known.and_then(|it| it.stack.clone());
            stale.extend(self.scan_rest_of_stack(thread, stack, own_stack));
        }
        stale.into_iter().for_each(|range| _ = self.take(range));
        descriptors.iter().filter(|it| it.has_ended).for_each(|it| self.scan_ended_thread(it));
    }

    fn scan_frames(&mut self, thread: &Thread, stack: &Stack, is_exiting: bool) {
        let frames = &stack.frames;
        // The frames of `exit`, and those that called `main`, lie where the program's have been.
        let exit_frames =
            frames.iter().take_while(|it| is_exiting && it.role != Role::Program).count();
        let first_start = frames.len().saturating_sub(START_FRAMES);
        let has_start_frames = stack.is_whole
            && frames.len() > START_FRAMES
            && frames[first_start..][..2].iter().all(|frame| frame.role == Role::CLibrary)
            && self.main_stack_at(frames[first_start].range.start).is_some();
        for (index, frame) in frames.iter().enumerate() {
            let is_start = has_start_frames && index >= first_start;
            let trust = if frame.role == Role::Program && !is_start { Firm } else { Doubtful };
            let (caller, mut edges) = ((&*thread.name, frame.code), Vec::new());
            // Where unwinding has failed, the last frame has the registers of those beyond it.
            let has_registers = index >= exit_frames.min(frames.len() - 1);
            for variable in frame.variables.iter().filter(|_| has_registers) {
                match variable.register.map(|number| REGISTER_NAMES[number]) {
                    Some(name) => self.add_register(caller, name, &[variable.value], trust),
                    None => edges.extend(self.register_edge(variable.value, trust)),
                }
            }
            let is_live = |at| index >= exit_frames && !is_start && !frame.saves.contains(&at);
            edges.extend(self.take_edges(frame.range.clone(), is_live));
            self.add_frame(caller, frame.range.start, trust, edges);
        }
    }

    /// The registers that calls don't preserve, and the red zone.
    fn scan_scratch(&mut self, thread: &Thread, stack: &Stack) {
        let (registers, frame) = (&thread.registers, &stack.frames[0]);
        let caller = (&*thread.name, frame.code);
        if let Some(call) = registers.system_call.filter(|_| frame.role == Role::CLibrary) {
            // The call into libc has ended the life of all other registers. Of the functions that
            // sleep, only those that take a lock have pointers of their own in these.
            if !call.was_asleep() || call.number == libc::SYS_futex {
                self.add_register(caller, "system call", &call.arguments, Doubtful);
            }
            return;
        }
        let trust = if frame.role == Role::Program { Firm } else { Doubtful };
        for (register, value) in registers.general.into_iter().enumerate() {
            if !CALLEE_SAVED.contains(&register) {
                self.add_register(caller, REGISTER_NAMES[register], &[value], trust);
            }
        }
        self.add_register(caller, "vector register", &thread.vectors, Doubtful);
        let zone = frame.range.start.saturating_sub(RED_ZONE)..frame.range.start;
        let edges = self.take_edges(zone.clone(), |_| true);
        self.add_frame(caller, zone.start, Doubtful, edges);
    }

    /// Like `add_register`, it looks the function's name up only if there are edges.
    fn add_frame(&mut self, (thread, code): Caller, address: u64, trust: Trust, edges: Vec<Edge>) {
        if !edges.is_empty() {
            let name = self.symbols.function(&self.draft.copy, code);
            self.add(root(RootKind::Stack, &name, Some(thread), address), trust, edges);
        }
    }

    fn add_register(&mut self, (thread, code): Caller, name: &str, values: &[u64], trust: Trust) {
        let edges = Vec::from_iter(values.iter().filter_map(|&it| self.register_edge(it, trust)));
        if !edges.is_empty() {
            let name = format!("{} ({name})", self.symbols.function(&self.draft.copy, code));
            self.add(root(RootKind::Register, &name, Some(thread), 0), trust, edges);
        }
    }

    /// Inside `malloc` and `free`, a block may be known by the address of its header alone. That
    /// matters only for a block that the walk has found, as the hooks see the others come and go.
    fn register_edge(&self, value: u64, trust: Trust) -> Option<Edge> {
        let is_meant = |edge: &Edge| {
            trust == Doubtful && !edge.interior && self.draft.graph.nodes[edge.to].is_older()
        };
        let by_header = self.draft.edges(self.draft.copy.heaps.block_starts(value)).find(is_meant);
        by_header.or_else(|| self.draft.edge(value))
    }

    /// Scans what the frames leave of the thread's own stack. Returns the part below them, if that
    /// is known to be stale.
    fn scan_rest_of_stack(
        &mut self,
        thread: &Thread,
        stack: &Stack,
        own_stack: Option<Range<u64>>,
    ) -> Option<Range<u64>> {
        let pointer = thread.registers.thread_pointer;
        let on_own_stack = stack.frames.iter().filter_map(|frame| {
            let at = frame.range.start;
            let whole = match &own_stack {
                Some(own) if own.contains(&pointer) => own.start..pointer,
                Some(own) => own.clone(),
                None => self.main_stack_at(at)?,
            };
            whole.contains(&at).then_some((at..whole.end, whole.start))
        });
        let (used, bottom) = on_own_stack.min_by_key(|(used, _)| used.start)?;
        let is_above_main = own_stack.is_none() && stack.is_whole;
        let name = if is_above_main { "arguments and environment" } else { "outer frames" };
        self.add_range(RootKind::Stack, name, Some(&thread.name), Firm, used.clone());

        // `makecontext` may have put this stack into a frame, with other frames below it.
        let outermost = stack.frames.iter().rev().take(2).map(|frame| frame.role);
        // musl lacks it, and starts every stack so.
        let is_coroutine =
            outermost.eq([Role::CLibrary, Role::Program]) && self.draft.copy.modules.musl.is_none();
        (!is_coroutine).then_some(bottom..used.start)
    }

    fn main_stack_at(&self, address: u64) -> Option<Range<u64>> {
        let mapping = mapping_at(&self.draft.copy.mappings, address)?;
        (mapping.name == "[stack]").then(|| mapping.range.clone())
    }

    /// The thread's result is kept until it is joined, and glibc keeps its stack for a later one.
    fn scan_ended_thread(&mut self, thread: &Descriptor) {
        let Some(stack) = thread.stack.clone() else { return };
        let table = arch::tls_table_slot(thread.thread_pointer);
        let edges = self.take_edges(thread.range.clone(), |at| !thread.is_released || at == table);
        let root = root(RootKind::ThreadLocal, "ended thread", None, thread.range.start);
        self.add(root, Doubtful, edges);
        self.take(stack);
    }
}
