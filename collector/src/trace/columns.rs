//! Stores long lists column by column, with ids as differences, because that compresses best.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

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
