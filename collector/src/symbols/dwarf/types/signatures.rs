//! The types that a function works with: its generic arguments, its result and its variables.

use super::entry::{Entry, number};
use super::{DebugTypes, SourceId, TypeKey};

/// The most blocks of one function whose variables are listed.
const MOST_BLOCKS: usize = 64;

pub struct Signature {
    /// Demangled, with its scopes.
    pub name: String,
    pub parameters: Vec<TypeKey>,
    pub result: Option<TypeKey>,
    /// The line that it is at. 0 if that is unknown.
    pub line: u32,
    /// In all its blocks, wherever they lie.
    pub variables: Vec<Variable>,
}

pub struct Variable {
    pub key: TypeKey,
    /// Of its declaration.
    pub line: Option<u64>,
}

impl DebugTypes {
    /// Of the calls that are inlined at an address, innermost first, and last of the function there.
    pub fn signatures(&mut self, source: SourceId, address: u64) -> Vec<Signature> {
        let Some(function) = self.function_at(source, address) else { return Vec::new() };
        let unit = &function.unit;
        let calls = unit.functions().inlined_at(unit.get(), function.offset, address);
        // Each call is made in the line that the one inside it names as its site.
        let mut place = unit.place(address, None, None);
        let signatures = calls.into_iter().filter_map(|call| {
            let own = std::mem::replace(&mut place, unit.call_site(call));
            self.signature(function.at(call), own.map_or(0, |it| it.line))
        });
        signatures.collect()
    }

    fn signature(&mut self, call: Entry, line: u32) -> Option<Signature> {
        let name = self.function_name(&call)?;
        let result = self.with(call.clone(), gimli::DW_AT_type);
        let result = result.and_then(|(entry, attributes)| self.type_of(&entry, &attributes));
        let origin = self.origin(call);
        let mut children = origin.children();
        children.retain(|child| child.tag() == gimli::DW_TAG_template_type_parameter);
        let parameters = children.iter().filter_map(|it| self.type_of(&origin, it)).collect();
        Some(Signature { name, parameters, result, line, variables: self.variables(origin) })
    }

    fn variables(&mut self, function: Entry) -> Vec<Variable> {
        let (mut blocks, mut found) = (vec![function], Vec::new());
        for _ in 0..MOST_BLOCKS {
            let Some(block) = blocks.pop() else { break };
            for child in block.children() {
                let line = number(&child, gimli::DW_AT_decl_line);
                match child.tag() {
                    gimli::DW_TAG_variable => {
                        found.extend(self.type_of(&block, &child).map(|key| Variable { key, line }))
                    }
                    gimli::DW_TAG_lexical_block => blocks.push(block.at(child.offset())),
                    _ => {}
                }
            }
        }
        found
    }

    /// The entry of an inline function, for a copy of it.
    fn origin(&mut self, function: Entry) -> Entry {
        let link = gimli::DW_AT_abstract_origin;
        function.read().and_then(|it| self.follow(&function, &it, link)).unwrap_or(function)
    }
}
