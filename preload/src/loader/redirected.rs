//! The functions that [`redirect`](super::redirect) leads to our hooks. Their symbols then point at
//! the hooks, so only this table still knows the real addresses.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const CAPACITY: usize = 128;

static TABLE: [[AtomicUsize; 3]; CAPACITY] =
    [const { [const { AtomicUsize::new(0) }; 3] }; CAPACITY];
static COUNT: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy)]
pub struct Function {
    pub real: usize,
    pub hook: usize,
    /// The address of the value in its symbol.
    pub symbol_value: usize,
}

pub fn functions() -> impl Iterator<Item = Function> {
    TABLE[..COUNT.load(Acquire)].iter().map(|row| {
        let [real, hook, symbol_value] = row.each_ref().map(|cell| cell.load(Relaxed));
        Function { real, hook, symbol_value }
    })
}

/// Does nothing if the table has been filled before.
pub fn fill(functions: impl Iterator<Item = Function>) {
    let store = |(cells, it): (&[AtomicUsize; 3], Function)| {
        let row = [it.real, it.hook, it.symbol_value];
        cells.iter().zip(row).for_each(|(cell, value)| cell.store(value, Relaxed));
    };
    if COUNT.load(Relaxed) == 0 {
        COUNT.store(TABLE.iter().zip(functions).map(store).count(), Release);
    }
}

/// The address that a symbol had before it was redirected.
pub fn original(symbol: &libc::Elf64_Sym) -> Option<usize> {
    let place = &raw const symbol.st_value as usize;
    functions().find(|function| function.symbol_value == place).map(|function| function.real)
}
