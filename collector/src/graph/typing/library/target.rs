//! What a rule can say of a pointer.

use crate::symbols::types::TypeKey;
use crate::trace::Strength;

/// What a pointer leads to. Distances count from the pointer, to other words of its holder.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Target {
    #[default]
    Unknown,
    /// Nothing that it keeps alive.
    Weak,
    /// One such object, or perhaps several.
    Object(TypeKey),
    Elements(TypeKey, Used),
    /// The control bytes of a hashbrown table, which has its entries before them.
    Table {
        entry: TypeKey,
        mask: i64,
    },
    /// What a Rust vtable says. It is the `pointee`, or else the end of it.
    Dynamic {
        vtable: i64,
        pointee: TypeKey,
    },
    /// The first block of a channel's list, of whose messages so many have been `read`.
    Queue {
        block: TypeKey,
        read: i64,
    },
}

impl Target {
    pub fn strength(self) -> Strength {
        if self == Self::Weak { Strength::Weak } else { Strength::Firm }
    }
}

/// Which elements of an array are in use. The others may hold pointers that have gone stale.
#[derive(Clone, Copy, PartialEq)]
pub enum Used {
    All,
    /// All, and there must be so many.
    Exactly(i64),
    /// The same, behind the counts of an `Rc` or `Arc`, which take `header` bytes.
    Counted {
        length: i64,
        header: u64,
    },
    First(i64),
    Ring {
        head: i64,
        length: i64,
    },
    /// From one address to another. One outside the block stands for the block's own start or end.
    Between(i64, i64),
}
