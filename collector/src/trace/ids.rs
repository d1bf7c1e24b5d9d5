//! Ids. Each is the position of its item among the definitions of that kind in the trace.

use std::marker::PhantomData;
use std::ops::{Deref, Index, IndexMut};

/// An index into a [`Table`].
pub trait Id: Copy {
    fn from_index(index: usize) -> Self;
    fn index(self) -> usize;
}

/// Defines id types, as `u32` unless the list starts with another type.
macro_rules! ids {
    (as $integer:ty; $($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub struct $name(pub $integer);

        impl $crate::trace::Id for $name {
            fn from_index(index: usize) -> Self {
                Self(index as $integer)
            }

            fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
    ($($names:tt)*) => { $crate::trace::ids!(as u32; $($names)*); };
}
pub(crate) use ids;

ids! {
    /// A process image. A pid has a new one after each `exec`.
    ProcessId;
    /// A thread name. Threads of the same name are counted together.
    ThreadId;
    ModuleId;
    LocationId;
    /// A node of the trace tree, and so the stack that runs from it to the root.
    StackId;
    OriginId;
    StringId;
    TypeId;
    /// A block's position in one graph.
    NodeId;
    RootId;
}

ids! {
    as u16;
    /// The name of an edge in one graph.
    FieldId;
}

impl FieldId {
    pub const NONE: Self = Self(0);
    /// The most names that a graph can have, with the empty one.
    pub const LIMIT: usize = 1 << 16;
}

impl StackId {
    /// The empty stack. No record defines it, so the first frame defined has id 1.
    pub const ROOT: Self = Self(0);
}

impl TypeId {
    pub const UNKNOWN: Self = Self(0);
}

/// A vector that only its own kind of id can index.
#[derive(Clone, Debug)]
pub struct Table<I, T> {
    items: Vec<T>,
    id: PhantomData<I>,
}

impl<I: Id, T> Table<I, T> {
    pub fn push(&mut self, item: T) -> I {
        self.items.push(item);
        I::from_index(self.items.len() - 1)
    }

    pub fn has(&self, id: I) -> bool {
        id.index() < self.items.len()
    }

    pub fn entries(&self) -> impl DoubleEndedIterator<Item = (I, &T)> + ExactSizeIterator {
        self.items.iter().enumerate().map(|(index, item)| (I::from_index(index), item))
    }
}

impl<I, T> Default for Table<I, T> {
    fn default() -> Self {
        Self { items: Vec::new(), id: PhantomData }
    }
}

impl<I, T> FromIterator<T> for Table<I, T> {
    fn from_iter<Items: IntoIterator<Item = T>>(items: Items) -> Self {
        Self { items: items.into_iter().collect(), id: PhantomData }
    }
}

impl<I, T> Deref for Table<I, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}

impl<I, T> From<Vec<T>> for Table<I, T> {
    fn from(items: Vec<T>) -> Self {
        Self { items, id: PhantomData }
    }
}

impl<I: Id, T> Index<I> for Table<I, T> {
    type Output = T;

    fn index(&self, id: I) -> &T {
        &self.items[id.index()]
    }
}

impl<I: Id, T> IndexMut<I> for Table<I, T> {
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.items[id.index()]
    }
}
