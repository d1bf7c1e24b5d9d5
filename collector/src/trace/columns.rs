//! Stores long lists column by column, with ids as differences, because that compresses best.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{
    Amount, Births, Chunk, Frame, LocationId, Origin, OriginId, OriginPeak, ProcessId, Share, Span,
    StackId, Tally, ThreadId, Time, TypeId,
};

/// An item made of `N` integers.
pub trait Row<const N: usize> {
    /// How many of the leading columns hold the difference from the row before.
    const DELTAS: usize;

    fn split(&self) -> [u64; N];
    fn join(cells: [u64; N]) -> Self;
}

pub fn serialize<const N: usize, T: Row<N>, S: Serializer>(
    rows: &[T],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let mut cells = vec![0i64; rows.len() * N];
    let mut previous = [0; N];
    for (index, row) in rows.iter().enumerate() {
        for (column, cell) in row.split().into_iter().enumerate() {
            cells[column * rows.len() + index] = cell.wrapping_sub(previous[column]) as i64;
            if column < T::DELTAS {
                previous[column] = cell;
            }
        }
    }
    cells.serialize(serializer)
}

pub fn deserialize<'de, const N: usize, T: Row<N>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    let cells = Vec::<i64>::deserialize(deserializer)?;
    if cells.len() % N != 0 {
        return Err(D::Error::custom("columns of unequal length"));
    }
    let count = cells.len() / N;
    let mut row = [0u64; N];
    let rows = (0..count).map(|index| {
        for (column, cell) in row.iter_mut().enumerate() {
            let base = if column < T::DELTAS { *cell } else { 0 };
            *cell = base.wrapping_add(cells[column * count + index] as u64);
        }
        T::join(row)
    });
    Ok(rows.collect())
}

impl Row<2> for Frame {
    const DELTAS: usize = 1;

    fn split(&self) -> [u64; 2] {
        [self.parent.0.into(), self.location.0.into()]
    }

    fn join([parent, location]: [u64; 2]) -> Self {
        Self { parent: StackId(parent as u32), location: LocationId(location as u32) }
    }
}

impl Row<3> for Origin {
    const DELTAS: usize = 3;

    fn split(&self) -> [u64; 3] {
        [self.process.0.into(), self.thread.0.into(), self.stack.0.into()]
    }

    fn join(cells: [u64; 3]) -> Self {
        let [process, thread, stack] = cells.map(|cell| cell as u32);
        Self { process: ProcessId(process), thread: ThreadId(thread), stack: StackId(stack) }
    }
}

impl Row<5> for Births {
    const DELTAS: usize = 1;

    fn split(&self) -> [u64; 5] {
        let kept = self.born - self.died;
        [self.origin.0.into(), self.born.count, self.born.bytes, kept.count, kept.bytes]
    }

    fn join([origin, count, bytes, kept_count, kept_bytes]: [u64; 5]) -> Self {
        let born = Amount { count, bytes };
        let died = born - Amount { count: kept_count, bytes: kept_bytes };
        Self { origin: OriginId(origin as u32), born, died }
    }
}

impl Row<6> for Chunk {
    const DELTAS: usize = 2;

    fn split(&self) -> [u64; 6] {
        let Self { origin, born, type_id, amount } = *self;
        let width = born.end.0.wrapping_sub(born.start.0);
        [origin.0.into(), born.start.0, width, type_id.0.into(), amount.count, amount.bytes]
    }

    fn join([origin, start, width, type_id, count, bytes]: [u64; 6]) -> Self {
        Self {
            origin: OriginId(origin as u32),
            born: Span { start: Time(start), end: Time(start.wrapping_add(width)) },
            type_id: TypeId(type_id as u32),
            amount: Amount { count, bytes },
        }
    }
}

impl Row<3> for Tally {
    const DELTAS: usize = 1;

    fn split(&self) -> [u64; 3] {
        [self.origin.0.into(), self.class.into(), self.count]
    }

    fn join([origin, class, count]: [u64; 3]) -> Self {
        Self { origin: OriginId(origin as u32), class: class as u8, count }
    }
}

impl Row<3> for Share {
    const DELTAS: usize = 1;

    fn split(&self) -> [u64; 3] {
        [self.origin.0.into(), self.amount.count, self.amount.bytes]
    }

    fn join([origin, count, bytes]: [u64; 3]) -> Self {
        Self { origin: OriginId(origin as u32), amount: Amount { count, bytes } }
    }
}

impl Row<2> for OriginPeak {
    const DELTAS: usize = 1;

    fn split(&self) -> [u64; 2] {
        [self.origin.0.into(), self.bytes]
    }

    fn join([origin, bytes]: [u64; 2]) -> Self {
        Self { origin: OriginId(origin as u32), bytes }
    }
}
