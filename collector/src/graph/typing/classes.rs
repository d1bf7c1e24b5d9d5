//! Names the C++ objects that begin with a pointer to a vtable.
//!
//! ```text
//! object:  vptr ----------------------------v
//! vtable:  offset to top (0) | typeinfo | functions…
//! typeinfo:  its own vptr | name
//! ```

use hashbrown::HashMap;

use super::spelling::display_name;
use super::typer::{Guess, Typer};
use crate::graph::copy::ProcessCopy;
use crate::graph::symbols::SymbolCache;
use crate::process::Memory;
use crate::symbols::types::TypeKey;
use crate::symbols::{SymbolKind, demangle};
use crate::trace::{Id, NodeId, TypeId};

const LONGEST_NAME: usize = 4096;
/// How many of a vtable's functions are tried as the way to its class's debug information.
const MOST_METHODS: u64 = 32;
/// How far into a block the second element of an array is looked for.
const LONGEST_STRIDE: u64 = 4096;

struct Class {
    name: String,
    id: Option<TypeId>,
    layout: Option<TypeKey>,
}

impl Typer<'_> {
    pub fn name_classes(&mut self, symbols: &mut SymbolCache) -> anyhow::Result<()> {
        let (copy, mut classes) = (self.copy, HashMap::new());
        for node in (0..self.graph.nodes.len()).map(NodeId::from_index) {
            self.tick()?;
            let block = self.graph.nodes[node];
            let first = copy.memory.word(block.address).filter(|it| it % 8 == 0 && block.size >= 8);
            let Some(vptr) = first.filter(|&it| copy.modules.at(it).is_some()) else { continue };
            let class = classes.entry(vptr).or_insert_with(|| {
                let name = class_name(copy, symbols, vptr)?;
                let layout = self.layout(vptr, &name);
                Some(Class { layout, name: display_name(&name), id: None })
            });
            let Some(class) = class else { continue };
            let is_whole = match class.layout {
                Some(key) => self.fits(node, key),
                None => !repeats(copy, block.address, block.size, vptr),
            };
            if is_whole {
                let id = class.id.get_or_insert_with(|| self.names.id(&class.name));
                self.graph.nodes[node].type_id = *id;
                class.layout.into_iter().for_each(|key| self.queue_object(node, key));
            } else if let Some(key) = class.layout {
                // It is an array if a second object follows, or else perhaps a first member.
                let second = block.address.saturating_add(self.types.get(key).size);
                let guess = Guess { node, key, inside: 0, is_counted: true };
                self.guesses.extend((copy.memory.word(second) == Some(vptr)).then_some(guess));
            }
        }
        Ok(())
    }

    /// The class in the debug information, which is found through one of its methods.
    fn layout(&mut self, vptr: u64, name: &str) -> Option<TypeKey> {
        let copy = self.copy;
        let mut methods = (0..MOST_METHODS).map_while(|index| {
            let code = copy.word(vptr + 8 * index)?;
            Some((copy.modules.at(code)?, code))
        });
        methods.find_map(|(module, code)| {
            let source = self.source(module)?;
            let key = self.types.class_of_method(source, code.wrapping_sub(module.bias), name)?;
            (self.types.get(key).size > 0).then_some(key)
        })
    }
}

/// Whether the block is evenly divided by a second object of the class.
fn repeats(copy: &ProcessCopy, address: u64, size: u64, vptr: u64) -> bool {
    let mut words = copy.memory.words(address + 8..address + (size / 2).min(LONGEST_STRIDE) + 8);
    words.any(|(at, word)| word == vptr && size.is_multiple_of(at - address))
}

fn class_name(copy: &ProcessCopy, symbols: &mut SymbolCache, vptr: u64) -> Option<String> {
    (copy.word(vptr.checked_sub(16)?)? == 0).then_some(())?;
    let typeinfo = copy.word(vptr - 8)?;
    if typeinfo == 0 {
        // Compiled with -fno-rtti.
        let module = copy.modules.at(vptr)?;
        let (symbol, range) = symbols.symbol(module, SymbolKind::Variable, module.bias, vptr)?;
        let name = symbol.strip_prefix("vtable for ")?;
        return (vptr == range.start + 16).then(|| name.into());
    }
    let kind = mangled_name(copy, copy.word(copy.word(typeinfo)?.checked_sub(8)?)?)?;
    (kind.starts_with("N10__cxxabiv1") && kind.ends_with("class_type_infoE")).then_some(())?;
    let name = demangle(&format!("_ZTS{}", mangled_name(copy, typeinfo)?.trim_start_matches('*')))?;
    Some(name.strip_prefix("typeinfo name for ")?.into())
}

/// It is read from a module's file, so nothing that the program has written can pass for a name.
fn mangled_name(copy: &ProcessCopy, typeinfo: u64) -> Option<String> {
    copy.modules.at(typeinfo)?;
    let address = copy.word(typeinfo + 8)?;
    let module = copy.modules.at(address)?;
    let segment = module.segment_at(address)?;
    let in_file = segment.file_range.end - segment.file_range.start;
    let left = in_file.checked_sub(address - segment.range.start)?;
    let mut bytes = vec![0; LONGEST_NAME.min(left as usize)];
    module.read(address, &mut bytes)?;
    Some(std::ffi::CStr::from_bytes_until_nul(&bytes).ok()?.to_str().ok()?.into())
}
