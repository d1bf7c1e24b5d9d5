//! tcmalloc's variables, as words to search, and its table of size classes.

use std::ops::Range;

use crate::allocators::allocator::StoppedProcess;
use crate::allocators::host::Host;
use crate::process::maps::mapping_at;
use crate::process::page_map::pieces;
use crate::symbols::SymbolKind;

/// The variables that a walk needs. Without all of them, it searches all of the module's.
pub const SYMBOLS: [&str; 5] = [
    "8tcmalloc6Static8sizemap_E",
    "8tcmalloc6Static14central_cache_E",
    "8tcmalloc6Static9pageheap_E",
    "8tcmalloc6Static15span_allocator_E",
    "8tcmalloc11ThreadCache13thread_heaps_E",
];
/// No more is searched, as the program waits.
const MOST_BYTES: u64 = 64 << 20;
const PIECE: u64 = 1 << 20;
/// The size of the last class.
const LARGEST_SMALL: u32 = 256 << 10;
const MOST_CLASSES: usize = 256;
/// tcmalloc aligns its tables and caches so.
const METADATA_ALIGNMENT: u64 = 64;

/// Stretches of words, each after its address.
pub struct Variables(Vec<(u64, Vec<u64>)>);

impl Variables {
    pub fn read(process: &StoppedProcess, host: &Host) -> Option<Self> {
        let named: Option<Vec<_>> =
            SYMBOLS.iter().map(|name| host.symbol(SymbolKind::Variable, name)).collect();
        let ranges = named.unwrap_or_else(|| host.module.data().collect());
        let size =
            ranges.iter().fold(0u64, |sum, it| sum.saturating_add(it.end.wrapping_sub(it.start)));
        (size <= MOST_BYTES).then_some(())?;
        let read = |range: Range<u64>| {
            let (start, mut words) = (range.start & !7, Vec::new());
            for piece in pieces(start..range.end, PIECE) {
                let count = (piece.end - piece.start) as usize / 8;
                words.extend(process.memory.array::<u64>(piece.start, count)?);
            }
            Some((start, words))
        };
        ranges.into_iter().map(read).collect::<Option<_>>().map(Self)
    }

    /// Each address, with the words from there on.
    pub fn places(&self) -> impl Iterator<Item = (u64, &[u64])> {
        self.0.iter().flat_map(|(start, words)| {
            (0..words.len()).map(move |index| (start + 8 * index as u64, &words[index..]))
        })
    }

    /// The words that may point to so many bytes of metadata, each after its address.
    pub fn pointers<'a>(
        &'a self,
        process: &'a StoppedProcess,
        length: u64,
    ) -> impl Iterator<Item = (u64, u64)> {
        let words = self.places().map(|(address, words)| (address, words[0]));
        words.filter(move |&(_, word)| may_be_metadata(process, word, length))
    }

    /// The size of each class. The first is 0, and stands for none.
    pub fn size_classes(&self) -> Option<Vec<u64>> {
        self.places().filter(|it| it.1[0] != 0).find_map(|(_, words)| {
            let halves: &[u32] =
                object::slice_from_all_bytes(object::bytes_of_slice(words)).ok()?;
            let first = halves.iter().take(2).position(|it| [8, 16].contains(it))?;
            let pairs = halves[first..].windows(2).take(MOST_CLASSES);
            let rising = pairs.take_while(|it| it[0] < it[1] && it[1] / 2 <= it[0]).count();
            let sizes = &halves[first..=first + rising];
            // A table of powers of two is another's.
            (sizes.len() > 32 && sizes.last() == Some(&LARGEST_SMALL))
                .then(|| [0].iter().chain(sizes).map(|&it| it.into()).collect())
        })
    }
}

pub fn may_be_metadata(process: &StoppedProcess, address: u64, length: u64) -> bool {
    address != 0
        && address.is_multiple_of(METADATA_ALIGNMENT)
        && mapping_at(process.mappings, address)
            .is_some_and(|it| it.writable && it.range.end - address >= length)
}
