//! The rules for frames in musl, which has no unwind tables.

use heaptrace_shared::arch::frames::{Code, Frame};
use heaptrace_shared::musl::EXITS;

use super::rule::{Rule, SIGNAL};
use crate::loader::Image;

/// `address` is as in [`Registers`](super::arch::Registers). `None` if the code does not tell.
pub fn rule(image: &Image, address: usize, is_interrupted: bool) -> Option<Rule> {
    let segment = image.segment_at(address - 1)?;
    let bytes = image.bytes_from(segment.start)?;
    let read = |at: u64| {
        let (rest, mut window) = (bytes.get((at as usize).checked_sub(segment.start)?..)?, [0; 16]);
        window.iter_mut().zip(rest).for_each(|(to, &byte)| *to = byte);
        Some(window)
    };
    let exits = EXITS.map(|name| {
        let size = image.object.symbol(name).map_or(0, |it| it.st_size);
        let start = image.object.definition(name).unwrap_or(0) as u64;
        start..start + size
    });
    let next = (address - usize::from(is_interrupted)) as u64;
    Some(match (Code { read: &read, exits: &exits }).frame(next, !is_interrupted)? {
        Frame::Ordinary(layout) => Rule::for_layout(layout),
        Frame::Signal => Rule(SIGNAL),
        Frame::Outermost => Rule::OUTERMOST,
    })
}
