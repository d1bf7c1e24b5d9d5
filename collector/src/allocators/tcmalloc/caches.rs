//! The lists of free blocks that spans count as given out: the central ones, and those of threads.

use std::ops::Range;

use hashbrown::HashSet;

use super::variables::{Variables, may_be_metadata};
use crate::allocators::allocator::StoppedProcess;

// A `CentralFreeList`, in words. There is one for each class.
const CENTRAL: usize = 152;
const CLASS: usize = 1;
/// The link to its first span that has a free block.
const FIRST_SPAN: usize = 10;
/// Each slot has the first and the last block of a list.
const SLOTS: usize = 16;
const SLOT_COUNT: usize = 64;
const USED_SLOTS: usize = SLOTS + 2 * SLOT_COUNT;

// A `ThreadCache` starts with a `FreeList` for each class, in words.
const LIST: usize = 4;
const BLOCK_SIZE: usize = 3;
/// It has room for one of these numbers of classes. Its links to other caches lie soon after.
const ROOMS: [usize; 2] = [96, 128];
const TAIL: usize = 16;
const MOST_THREADS: usize = 1 << 16;

#[derive(Default)]
pub struct Caches {
    /// The first block of each list.
    pub heads: Vec<u64>,
    /// The structures themselves.
    pub ranges: Vec<Range<u64>>,
    /// The address of some spans, each of which has a free block.
    pub spans: Vec<u64>,
}

impl Caches {
    /// `sizes` are those of the classes.
    pub fn find(process: &StoppedProcess, variables: &Variables, sizes: &[u64]) -> Option<Self> {
        let mut caches = Self::default();
        caches.add_central(variables, sizes.len())?;
        caches.add_threads(process, variables, sizes);
        Some(caches)
    }

    fn add_central(&mut self, variables: &Variables, classes: usize) -> Option<()> {
        let is_array = |words: &[u64]| {
            (0..classes).rev().all(|it| words.get(it * CENTRAL + CLASS) == Some(&(it as u64)))
        };
        let (start, words) = variables.places().find(|it| is_array(it.1))?;
        let own = start..start + (8 * CENTRAL * classes) as u64;
        for list in words.chunks_exact(CENTRAL).take(classes) {
            let used = list[USED_SLOTS] as u32 as usize;
            self.heads.extend(list[SLOTS..USED_SLOTS].get(..2 * used)?.iter().step_by(2));
            self.spans.extend(Some(list[FIRST_SPAN]).filter(|it| !own.contains(it)));
        }
        self.ranges.push(own);
        Some(())
    }

    fn add_threads(&mut self, process: &StoppedProcess, variables: &Variables, sizes: &[u64]) {
        let length = LIST * sizes.len().max(ROOMS[1]) + TAIL;
        let bytes = 8 * length as u64;
        let mut pending = Vec::from_iter(variables.pointers(process, bytes).map(|it| it.1));
        let (mut seen, mut count) = (HashSet::new(), 0);
        while let Some(address) = pending.pop().filter(|_| count < MOST_THREADS) {
            let words = seen.insert(address).then(|| process.memory.array::<u64>(address, length));
            let Some(words) = words.flatten() else { continue };
            let lists = || words.chunks(LIST).zip(sizes).skip(1);
            if lists().all(|(list, &size)| u64::from(list[BLOCK_SIZE] as u32) == size) {
                count += 1;
                self.heads.extend(lists().map(|(list, _)| list[0]));
                self.ranges.push(address..address + (8 * LIST * sizes.len()) as u64);
                let tails = ROOMS.iter().flat_map(|room| &words[LIST * room..][..TAIL]);
                pending.extend(tails.filter(|&&it| may_be_metadata(process, it, bytes)));
            }
        }
    }
}
