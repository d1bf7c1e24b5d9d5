//! The variables of a function that is at some instruction, and where they lie.

use gimli::{Expression, Operation};

use super::entry::{Attributes, Entry};
use super::{DebugTypes, SourceId, TypeKey};
use crate::symbols::bytes::Bytes;

/// The most blocks and inlined calls that are entered.
const MOST_SCOPES: usize = 256;

pub struct Local {
    pub name: String,
    pub key: TypeKey,
    /// The parts of the variable whose positions are known.
    pub pieces: Vec<Piece>,
}

pub struct Piece {
    /// Where the piece starts in the variable.
    pub offset: u64,
    /// `None` for all of it.
    pub size: Option<u64>,
    pub position: Position,
}

#[derive(Clone, Copy)]
pub enum Position {
    Register(u16),
    Memory(Base, i64),
}

#[derive(Clone, Copy)]
pub enum Base {
    /// The caller's stack pointer.
    FrameEnd,
    Register(u16),
}

impl DebugTypes {
    /// With those of inlined calls, outermost first; but only of the functions that are `wanted`.
    pub fn locals(
        &mut self,
        source: SourceId,
        address: u64,
        wanted: fn(&str) -> bool,
    ) -> Vec<Local> {
        let Some(function) = self.function_at(source, address) else { return Vec::new() };
        let base = frame_base(&function);
        let is_wanted = self.function_name(&function).is_some_and(|name| wanted(&name));
        let (mut scopes, mut locals) = (vec![(function, is_wanted)], Vec::new());
        for _ in 0..MOST_SCOPES {
            let Some((scope, is_wanted)) = scopes.pop() else { break };
            for child in scope.children() {
                let entry = scope.at(child.offset());
                match child.tag() {
                    gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter if is_wanted => {
                        let pieces = location(&entry, &child, address)
                            .map_or(Vec::new(), |it| pieces(&entry, it, base));
                        locals.extend(self.local(entry, pieces));
                    }
                    gimli::DW_TAG_lexical_block if covers(&entry, &child, address) => {
                        scopes.push((entry, is_wanted));
                    }
                    gimli::DW_TAG_inlined_subroutine if covers(&entry, &child, address) => {
                        let is_wanted = self.function_name(&entry).is_some_and(|it| wanted(&it));
                        scopes.push((entry, is_wanted));
                    }
                    _ => {}
                }
            }
        }
        locals
    }

    fn local(&mut self, entry: Entry, pieces: Vec<Piece>) -> Option<Local> {
        pieces.first()?;
        let (named, attributes) = self.with(entry.clone(), gimli::DW_AT_name)?;
        let name = named.name(&attributes)?;
        let (typed, attributes) = self.with(entry, gimli::DW_AT_type)?;
        Some(Local { name, key: self.type_of(&typed, &attributes)?, pieces })
    }
}

fn covers(entry: &Entry, scope: &Attributes, address: u64) -> bool {
    let Ok(mut ranges) = entry.unit.get().die_ranges(scope) else { return false };
    std::iter::from_fn(|| ranges.next().ok()?).any(|it| (it.begin..it.end).contains(&address))
}

fn frame_base(function: &Entry) -> Option<Base> {
    let expression = function.read()?.attr_value(gimli::DW_AT_frame_base)?.exprloc_value()?;
    let mut operations = expression.operations(function.unit.get().encoding());
    match (operations.next().ok()??, operations.next().ok()?) {
        (Operation::CallFrameCFA, None) => Some(Base::FrameEnd),
        (Operation::Register { register }, None) => Some(Base::Register(register.0)),
        _ => None,
    }
}

fn location(entry: &Entry, variable: &Attributes, address: u64) -> Option<Expression<Bytes>> {
    let value = variable.attr_value(gimli::DW_AT_location)?;
    value.exprloc_value().or_else(|| {
        let mut list = entry.unit.get().attr_locations(value).ok()??;
        let mut list = std::iter::from_fn(|| list.next().ok()?);
        Some(list.find(|it| (it.range.begin..it.range.end).contains(&address))?.data)
    })
}

/// Only a piece that one operation places is understood.
fn pieces(entry: &Entry, expression: Expression<Bytes>, base: Option<Base>) -> Vec<Piece> {
    let mut operations = expression.operations(entry.unit.get().encoding());
    let (mut found, mut offset, mut position, mut is_first) = (Vec::new(), 0u64, None, true);
    loop {
        let next = match operations.next() {
            Err(_) | Ok(Some(Operation::Piece { bit_offset: Some(_), .. })) => return found,
            Ok(None) => {
                let whole = position.filter(|_| offset == 0);
                found.extend(whole.map(|position| Piece { offset, size: None, position }));
                return found;
            }
            Ok(Some(Operation::Piece { size_in_bits, .. })) => {
                let size = Some(size_in_bits / 8);
                found.extend(position.take().map(|position| Piece { offset, size, position }));
                (offset, is_first) = (offset.saturating_add(size_in_bits / 8), true);
                continue;
            }
            Ok(Some(Operation::Register { register })) => Some(Position::Register(register.0)),
            Ok(Some(Operation::FrameOffset { offset })) => {
                base.map(|it| Position::Memory(it, offset))
            }
            Ok(Some(Operation::RegisterOffset { register, offset, .. })) => {
                Some(Position::Memory(Base::Register(register.0), offset))
            }
            Ok(Some(_)) => None,
        };
        position = next.filter(|_| is_first);
        is_first = false;
    }
}
