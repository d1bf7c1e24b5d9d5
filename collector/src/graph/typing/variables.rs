//! Starts from the variables that debug information describes: global, thread-local and local.

use std::ops::Range;

use hashbrown::HashMap;

use super::propagate::set_strength;
use super::spelling::is_library;
use super::typer::{Typer, near};
use crate::process::arch::{CALLEE_SAVED, STACK_POINTER};
use crate::process::{Frame, Memory, Role, Stack, ThreadLocals};
use crate::symbols::types::{Base, Local, Position, Storage, TypeKey};
use crate::trace::{RootId, RootKind};

/// Where some bytes of a local variable are.
#[derive(Clone, Copy)]
enum Held {
    At(u64),
    Value(u64),
}

impl Typer<'_> {
    pub fn start_from_globals(&mut self) {
        let (copy, locals) = (self.copy, ThreadLocals::new(&self.copy.memory, &self.copy.modules));
        let mut blocks = Vec::from_iter(copy.threads.iter().flat_map(|thread| locals.of(thread)));
        blocks.sort_by_key(|(_, block)| block.start);
        let place = |kind: RootKind, address: u64| match kind {
            RootKind::Global => {
                let module = copy.modules.at(address)?;
                Some((module, Storage::Static(address.wrapping_sub(module.bias))))
            }
            RootKind::ThreadLocal => {
                let before = &blocks[..blocks.partition_point(|it| it.1.start <= address)];
                let (module, block) = before.last().filter(|it| it.1.contains(&address))?;
                Some((*module, Storage::ThreadLocal(address - block.start)))
            }
            _ => None,
        };
        let roots = self.graph.roots.entries();
        let found = roots.filter_map(|(id, root)| Some((id, place(root.kind, root.address)?)));
        for (root, (module, storage)) in Vec::from_iter(found) {
            if let Some(key) = self.variable(module, storage) {
                self.follow_global(root, key);
            }
        }
    }

    pub fn follow_global(&mut self, root: RootId, key: TypeKey) {
        let (name, address) = (self.graph.roots[root].name.clone(), self.graph.roots[root].address);
        for index in 0..self.graph.root_edges.of(root).len() {
            let edge = self.graph.root_edges.of(root)[index];
            let read = near(self.copy, address + u64::from(edge.offset));
            let slots = self.slots.at(self.types, key, edge.offset.into());
            let Some((slot, target)) = self.choose(&slots, &read, edge.to) else {
                let offset = u64::from(edge.offset);
                let strength = self.strength_of_unnamed(&slots, address + offset, offset);
                set_strength(&mut self.graph.root_edges.of_mut(root)[index], strength);
                continue;
            };
            if edge.offset > 0 || !slot.name.path.is_empty() || self.types.get(key).size > 8 {
                self.name_root_edge(root, index, &format!("{name}{}", slot.name.path));
            }
            set_strength(&mut self.graph.root_edges.of_mut(root)[index], target.strength());
            self.assign(edge.to, target, &read);
        }
    }

    fn name_root_edge(&mut self, root: RootId, index: usize, name: &str) {
        self.graph.root_edges.of_mut(root)[index].field = self.field(name, false);
    }

    /// The variables of library functions are left out, as they see half-made containers.
    pub fn start_from_locals(&mut self, stacks: &[Stack]) -> anyhow::Result<()> {
        let mut known = HashMap::new();
        let frames = self.graph.roots.entries().filter(|it| it.1.kind == RootKind::Stack);
        let roots: HashMap<u64, RootId> = frames.rev().map(|(id, it)| (it.address, id)).collect();
        let frames = stacks.iter().flat_map(|stack| stack.frames.iter().rev());
        for frame in frames.filter(|frame| frame.role == Role::Program) {
            let root = roots.get(&frame.range.start).copied();
            if root.is_none() && frame.variables.iter().all(|it| self.node_at(it.value).is_none()) {
                continue;
            }
            let locals = known.entry(frame.code).or_insert_with(|| {
                let (source, code) = self.source_at(frame.code)?;
                Some(self.types.locals(source, code, |name| !is_library(name)))
            });
            locals.iter().flatten().for_each(|local| self.follow_local(frame, root, local));
            self.propagate()?;
        }
        Ok(())
    }

    fn follow_local(&mut self, frame: &Frame, root: Option<RootId>, local: &Local) {
        let (memory, size) = (&self.copy.memory, self.types.get(local.key).size);
        let pieces = local.pieces.iter().filter_map(|piece| {
            let end = piece.offset.checked_add(piece.size.unwrap_or(size))?;
            Some((piece.offset..end.min(size), locate(frame, piece.position)?))
        });
        let pieces: Vec<(Range<u64>, Held)> = pieces.collect();
        let word_at = |offset: u64| match pieces.iter().find(|it| it.0.contains(&offset))? {
            (range, Held::At(address)) => memory.word(address.wrapping_add(offset - range.start)),
            (range, Held::Value(value)) => (offset == range.start).then_some(*value),
        };
        let mut pointers = Vec::new();
        for (range, held) in &pieces {
            match (*held, root) {
                (Held::Value(value), _) => {
                    pointers.extend(self.node_at(value).map(|node| (range.start, node, None)));
                }
                (Held::At(address), Some(root)) => {
                    let start = address.wrapping_sub(frame.range.start);
                    let edges = self.graph.root_edges.of(root).iter().enumerate();
                    pointers.extend(edges.filter_map(|(index, edge)| {
                        let offset =
                            u64::from(edge.offset).checked_sub(start)?.checked_add(range.start)?;
                        range.contains(&offset).then_some((offset, edge.to, Some((root, index))))
                    }));
                }
                (Held::At(_), None) => {}
            }
        }
        for (offset, node, edge) in pointers {
            let read = |distance: i64| word_at(offset.checked_add_signed(distance)?);
            let slots = self.slots.at(self.types, local.key, offset);
            let Some((slot, target)) = self.choose(&slots, &read, node) else { continue };
            if let Some((root, index)) = edge {
                self.name_root_edge(root, index, &slot.name.in_local(&local.name));
            }
            self.assign(node, target, &read);
        }
    }
}

/// Only the registers that calls preserve are known.
fn locate(frame: &Frame, position: Position) -> Option<Held> {
    let register = |number: u16| {
        let number = usize::from(number);
        (number == STACK_POINTER || CALLEE_SAVED.contains(&number)).then(|| frame.registers[number])
    };
    Some(match position {
        Position::Register(number) => Held::Value(register(number)?),
        Position::Memory(Base::FrameEnd, _) if frame.range.is_empty() => return None,
        Position::Memory(Base::FrameEnd, offset) => {
            Held::At(frame.range.end.checked_add_signed(offset)?)
        }
        Position::Memory(Base::Register(number), offset) => {
            Held::At(register(number)?.checked_add_signed(offset)?)
        }
    })
}
