//! Gives stacks, symbols and types their stream ids, and defines each at its first use.
//!
//! The ids are not the trace's: an inlined call is a frame of its own here, and addresses that
//! come from the same place in the source share a symbol.

use hashbrown::HashMap;

use super::rows::{Emission, FrameId, FrameRow, FunctionId, SymbolId, SymbolRow, TypeRow};
use crate::trace::{Id, Location, Pseudo, StackId, StringId, Symbol, Trace, TypeId};

/// The pseudo-frames whose symbol ids are fixed, from 1 on.
const FIXED: [Pseudo; 2] = [Pseudo::OutOfContext, Pseudo::AllocatedBeforeCollection];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum SymbolKey {
    Named(Symbol),
    Unnamed(Location),
}

#[derive(PartialEq, Eq, Hash)]
enum FunctionKey {
    /// The file tells static functions of the same name apart.
    Named {
        mangled: StringId,
        file: Option<StringId>,
    },
    Unnamed(Location),
}

#[derive(Default)]
pub struct StreamIds {
    symbols: HashMap<SymbolKey, SymbolId>,
    functions: HashMap<FunctionKey, FunctionId>,
    frames: HashMap<(FrameId, SymbolId), FrameId>,
    /// By [`StackId`].
    stacks: Vec<Option<FrameId>>,
    /// How many are defined, besides the unknown one.
    types: usize,
    /// Holds the definitions that no emission has yet.
    pending: Emission,
}

impl StreamIds {
    /// Moves the new definitions into an emission.
    pub fn define_in(&mut self, emission: &mut Emission) {
        emission.symbols.append(&mut self.pending.symbols);
        emission.frames.append(&mut self.pending.frames);
        emission.types.append(&mut self.pending.types);
    }

    /// Defines what the first emission must hold, unless that has been done.
    pub fn begin(&mut self, trace: &Trace) {
        if self.symbols.is_empty() {
            for pseudo in FIXED {
                self.symbol(trace, SymbolKey::Unnamed(Location::Pseudo(pseudo)));
            }
            self.pending.types.push(TypeRow { id: TypeId::UNKNOWN, name: "unknown".into() });
        }
    }

    /// Defines the types up to this one.
    pub fn type_id(&mut self, trace: &Trace, id: TypeId) -> TypeId {
        while self.types < id.index() {
            self.types += 1;
            let id = TypeId::from_index(self.types);
            self.pending.types.push(TypeRow { id, name: trace.types[id].clone() });
        }
        id
    }

    pub fn stack(&mut self, trace: &Trace, mut stack: StackId) -> FrameId {
        self.stacks.resize(trace.frames.len(), None);
        let mut undefined = Vec::new();
        while stack != StackId::ROOT && self.stacks[stack.index()].is_none() {
            undefined.push(stack);
            stack = trace.frames[stack].parent;
        }
        let mut frame = self.stacks[stack.index()].unwrap_or_default();
        for stack in undefined.into_iter().rev() {
            let location = trace.frames[stack].location;
            let named = trace.symbols[location].as_deref().unwrap_or_default();
            let unnamed = named.is_empty().then(|| SymbolKey::Unnamed(trace.locations[location]));
            for key in named.iter().rev().copied().map(SymbolKey::Named).chain(unnamed) {
                frame = self.frame(trace, frame, key);
            }
            self.stacks[stack.index()] = Some(frame);
        }
        frame
    }

    /// The stack of the blocks that are older than the recording.
    pub fn earlier_stack(&mut self, trace: &Trace) -> FrameId {
        let key = SymbolKey::Unnamed(Location::Pseudo(Pseudo::AllocatedBeforeCollection));
        self.frame(trace, FrameId::default(), key)
    }

    fn frame(&mut self, trace: &Trace, parent_id: FrameId, key: SymbolKey) -> FrameId {
        let symbol_id = self.symbol(trace, key);
        let id = FrameId(self.frames.len() as u32 + 1);
        *self.frames.entry((parent_id, symbol_id)).or_insert_with(|| {
            self.pending.frames.push(FrameRow { id, symbol_id, parent_id });
            id
        })
    }

    fn symbol(&mut self, trace: &Trace, key: SymbolKey) -> SymbolId {
        let id = SymbolId(self.symbols.len() as u32 + 1);
        *self.symbols.entry(key).or_insert_with(|| {
            let (function, name, file, line, column) = match key {
                SymbolKey::Named(symbol @ Symbol { function, mangled, file, line, column }) => {
                    let file = file.filter(|_| symbol.source(&trace.strings).is_some());
                    let name = trace.strings[function].clone();
                    (FunctionKey::Named { mangled, file }, name, file, line, column)
                }
                SymbolKey::Unnamed(location) => {
                    (FunctionKey::Unnamed(location), trace.label(location), None, 0, 0)
                }
            };
            let next = FunctionId(self.functions.len() as u32 + 1);
            let function_id = *self.functions.entry(function).or_insert(next);
            let source = file.map(|file| trace.strings[file].clone()).unwrap_or_default();
            self.pending.symbols.push(SymbolRow { id, function_id, name, source, line, column });
            id
        })
    }
}
