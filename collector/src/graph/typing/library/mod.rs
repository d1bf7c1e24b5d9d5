//! What the containers of libraries point to, where their declared types don't say.
//!
//! A layout that differs from the one assumed here fails the check of the block's size. `libstdcxx`,
//! `libcxx`, `rust` and `channels` have the rules, and `nodes` makes the types that they need.

mod channels;
mod libcxx;
mod libstdcxx;
mod nodes;
mod rust;
mod target;
mod word;

pub use channels::{consumed, stamp};
pub use nodes::{larger, member, node_label, plain_target, record, table_entry};
pub use rust::unsized_offset;
pub use target::{Target, Used};
pub use word::{Rules, Word};

use crate::symbols::types::{DebugTypes, Guard, TypeKey};

impl Word<'_> {
    /// `None` if the word's declared type is to be believed.
    pub fn target(&self, types: &mut DebugTypes) -> Option<Target> {
        match (self.owner, &*self.member.name, self.rules) {
            ("std::basic_string", "text", _) => {
                Some(Target::Elements(types.get(self.member.key).pointee()?, Used::All))
            }
            ("std::unique_ptr", ..) => {
                Some(Target::Elements(types.get(self.parameter(0)?).element()?, Used::All))
            }
            (.., Rules::Libstdcxx) => libstdcxx::target(self, types),
            (.., Rules::Libcxx) => libcxx::target(self, types),
            (.., Rules::Rust) => {
                rust::target(self, types).or_else(|| channels::target(self, types))
            }
        }
    }

    /// What must hold for the word to be in use.
    pub fn guard(&self, types: &mut DebugTypes) -> Option<Guard> {
        let guard = match self.rules {
            Rules::Libstdcxx => libstdcxx::guard(self),
            Rules::Libcxx => libcxx::guard(self),
            Rules::Rust => rust::guard(self, types).or_else(|| channels::guard(self, types)),
        };
        guard.or_else(|| self.member.guard.clone())
    }

    /// The type in the member, which may be declared as plain bytes.
    pub fn stored(&self) -> TypeKey {
        let is_storage = match self.owner {
            "__gnu_cxx::__aligned_buffer" | "__gnu_cxx::__aligned_membuf" => true,
            "std::__shared_ptr_emplace" => self.member.name == "__storage_",
            _ => false,
        };
        self.parameter(0).filter(|_| is_storage).unwrap_or(self.member.key)
    }
}
