//! Deals out the address space: each byte goes to the first who asks for it.

use std::collections::BTreeMap;
use std::ops::Range;

/// From the end of each range that is taken to its start. They do not overlap.
#[derive(Default)]
pub struct Claims(BTreeMap<u64, u64>);

impl Claims {
    /// Returns the parts of `range` that were still free, in order.
    pub fn claim(&mut self, range: Range<u64>) -> Vec<Range<u64>> {
        let (mut parts, mut at) = (Vec::new(), range.start);
        let later = self.0.range(range.start.saturating_add(1)..);
        for (&end, &start) in later.take_while(|&(_, &start)| start < range.end) {
            parts.push(at..start);
            at = end;
        }
        parts.push(at..range.end);
        parts.retain(|part| !part.is_empty());
        self.0.extend(parts.iter().map(|part| (part.end, part.start)));
        parts
    }
}
