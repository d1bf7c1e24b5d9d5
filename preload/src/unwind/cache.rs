//! From return address to [`Rule`], for all threads. An entry is one word, so readers need no lock.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::arch::INSTRUCTION_ALIGNMENT;
use super::rule::Rule;

const SET_BITS: u32 = 14;
const WAYS: usize = 6;
/// An entry is the address's bits above `SET_BITS`, and then the rule. The set implies the rest.
const RULE_BITS: u32 = 29;
const RULE_MASK: u64 = (1 << RULE_BITS) - 1;

/// Way by way, so that the first, where most rules are, is dense and the last stay untouched.
static ENTRIES: [[AtomicU64; 1 << SET_BITS]; WAYS] =
    [const { [const { AtomicU64::new(0) }; 1 << SET_BITS] }; WAYS];

#[inline(always)]
fn tag(address: usize) -> u64 {
    address as u64 >> SET_BITS
}

/// Where the lowest bits are always the same, the tag's take their place, so that all sets are used.
#[inline(always)]
fn set(address: usize) -> usize {
    (address ^ (tag(address) as usize & (INSTRUCTION_ALIGNMENT - 1))) & ((1 << SET_BITS) - 1)
}

/// An empty entry answers for the lowest addresses, with [`Rule::INVALID`].
#[inline(always)]
pub fn find(address: usize) -> Option<Rule> {
    for way in &ENTRIES {
        // Pairs with the store in `insert`, which follows the announcement of the rule's module.
        let entry = way[set(address)].load(Acquire);
        if entry >> RULE_BITS == tag(address) {
            return Some(Rule(entry & RULE_MASK));
        }
    }
    None
}

/// A rule that does not fit, for a frame above 8 MiB (1 MiB on aarch64), is derived each time.
pub fn insert(address: usize, rule: Rule) {
    if rule.0 <= RULE_MASK && tag(address).leading_zeros() >= RULE_BITS {
        let entries = ENTRIES.each_ref().map(|way| &way[set(address)]);
        let empty = entries.into_iter().find(|entry| entry.load(Relaxed) == 0);
        empty
            .unwrap_or(entries[tag(address) as usize % WAYS])
            .store(tag(address) << RULE_BITS | rule.0, Release);
    }
}

/// Also drops some rules near the range.
pub fn forget_rules(addresses: Range<usize>) {
    let tags = tag(addresses.start).max(1)..=tag(addresses.end);
    for entry in ENTRIES.as_flattened() {
        if tags.contains(&(entry.load(Relaxed) >> RULE_BITS)) {
            entry.store(0, Relaxed);
        }
    }
}
