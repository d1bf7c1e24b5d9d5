//! What a rule is asked about: one word of a record.

use crate::symbols::types::{Guard, Member, Record, Test, TypeKey};

pub const WORD: u64 = 8;

/// Whose rules apply to a record.
#[derive(Clone, Copy, PartialEq)]
pub enum Rules {
    Libstdcxx,
    Libcxx,
    Rust,
}

impl Rules {
    pub fn of(name: &str) -> Self {
        match name.strip_prefix("std::") {
            Some(rest) if rest.starts_with("__1::") || rest.starts_with("__ndk1::") => Self::Libcxx,
            Some(rest) if !rest.starts_with("sync::") => Self::Libstdcxx,
            _ => Self::Rust,
        }
    }
}

/// The word at `offset` of a record, which lies in `member`.
pub struct Word<'a> {
    /// The record's name without template arguments.
    pub owner: &'a str,
    pub rules: Rules,
    pub key: TypeKey,
    pub record: &'a Record,
    pub member: &'a Member,
    pub offset: u64,
}

impl Word<'_> {
    pub(super) fn distance(&self, sibling: &str) -> Option<i64> {
        Some(self.record.member(sibling)?.offset.wrapping_sub(self.offset) as i64)
    }

    pub(super) fn parameter(&self, index: usize) -> Option<TypeKey> {
        self.record.parameters.get(index).copied()
    }

    /// Its offset in the member.
    pub(super) fn inside(&self) -> u64 {
        self.offset - self.member.offset
    }

    pub(super) fn test(&self, sibling: &str, size: u64, test: Test) -> Option<Guard> {
        Some(Guard { offset: self.record.member(sibling)?.offset, size, test })
    }
}
