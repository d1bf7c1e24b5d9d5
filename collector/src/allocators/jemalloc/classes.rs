//! The size classes: the multiples of a quantum, and then four for each doubling. jemalloc fills a
//! table with them as it starts, so that table also shows that it is in use.

use std::ops::Range;

/// The quantum is 16 bytes, or 8 as in redis.
const QUANTA: [u64; 2] = [16, 8];
const SMALLEST: u64 = 8;
const LARGEST: u64 = 7 << 60;
/// A block is small, and so lies in a slab, if it is below this many pages.
const SMALL_PAGES: u64 = 4;

pub struct Classes {
    /// By the number of the class.
    pub sizes: Vec<u64>,
    /// Where the table lies.
    pub table: Range<u64>,
}

impl Classes {
    /// `variables` are the words that are not zero, each after its address.
    pub fn find(variables: &[(u64, u64)]) -> Option<Self> {
        QUANTA.into_iter().map(sizes).find_map(|sizes| {
            let length = 8 * sizes.len() as u64;
            let table = variables.windows(sizes.len()).find(|words| {
                words[0].1 == SMALLEST
                    && words[sizes.len() - 1].0.wrapping_sub(words[0].0) == length - 8
                    && words.iter().map(|it| &it.1).eq(&sizes)
            })?;
            Some(Self { table: table[0].0..table[0].0 + length, sizes })
        })
    }

    /// How many classes are small.
    pub fn small_count(&self, page: u64) -> usize {
        self.sizes.partition_point(|&size| size < SMALL_PAGES * page)
    }

    /// The size of the class that serves this request.
    pub fn round(&self, requested: u64) -> u64 {
        let class = self.sizes.partition_point(|&size| size < requested);
        self.sizes.get(class).copied().unwrap_or(0)
    }
}

fn sizes(quantum: u64) -> Vec<u64> {
    let next = |&size: &u64| {
        let step = ((1 << size.ilog2()) / 4).max(quantum.min(size));
        (size < LARGEST).then(|| size + step)
    };
    std::iter::successors(Some(SMALLEST), next).collect()
}
