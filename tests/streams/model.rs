//! A consumer of the streams, which checks their rules as it reads.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

/// Chunks that end this late were still live.
const LIVE: u64 = 1_000_000_000;

#[derive(Default, PartialEq, Debug)]
pub struct Streams {
    pub symbols: BTreeMap<u64, String>,
    /// From an id to its symbol and parent.
    frames: BTreeMap<u64, (u64, u64)>,
    types: BTreeSet<u64>,
    /// `begin, end, stack_id, type_id, bytes, objects`
    pub chunks: Vec<[u64; 6]>,
}

const CHUNK: [&str; 6] = ["begin", "end", "stack_id", "type_id", "bytes", "objects"];

fn numbers<const N: usize>(row: &Value, keys: [&str; N]) -> [u64; N] {
    keys.map(|key| row[key].as_u64().unwrap_or_else(|| panic!("no {key} in {row}")))
}

/// The whole lines of a stream.
pub fn emissions(text: &str) -> Vec<Value> {
    let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}

impl Streams {
    pub fn from_json(text: &str) -> Self {
        let (mut streams, emissions) = (Self::default(), emissions(text));
        assert!(emissions.is_sorted_by_key(|emission| numbers(emission, ["time_ms"])));
        for emission in &emissions {
            assert!(emission["retentions"].is_array() && emission["pid"].is_u64());
            for chunk in emission["chunks"].as_array().unwrap() {
                assert_eq!(chunk["live"] == true, numbers(chunk, ["end"])[0] >= LIVE);
            }
            streams.add(emission);
        }
        streams
    }

    pub fn from_csv(folder: &str) -> Self {
        let rows = |name: &str, keys: &[&str]| -> Vec<Value> {
            let path = format!("{folder}/{name}.csv");
            let reader = csv::ReaderBuilder::new().has_headers(false).from_path(path).unwrap();
            let rows = reader.into_records().map(Result::unwrap).map(|row| {
                assert_eq!(row.len(), keys.len());
                let cells =
                    row.iter().map(|cell| cell.parse::<u64>().map_or(json!(cell), Value::from));
                keys.iter().copied().zip(cells).collect()
            });
            rows.collect()
        };
        assert!(rows("retentions", &[]).is_empty());
        let mut streams = Self::default();
        streams.add(&json!({
            "symbols": rows("symbols", &["id", "function_id", "name", "source", "line", "column"]),
            "frames": rows("frames", &["id", "symbol_id", "parent_id"]),
            "types": rows("types", &["id", "name"]),
            "chunks": rows("chunks", &CHUNK),
        }));
        streams
    }

    /// Each id is defined once, before its first use.
    fn add(&mut self, emission: &Value) {
        let rows = |name: &str| emission[name].as_array().unwrap();
        for row in rows("symbols") {
            let [id, ..] = numbers(row, ["id", "function_id", "line", "column"]);
            assert_eq!(self.symbols.insert(id, row["name"].as_str().unwrap().into()), None);
        }
        for row in rows("frames") {
            let [id, symbol, parent] = numbers(row, ["id", "symbol_id", "parent_id"]);
            assert!(self.symbols.contains_key(&symbol), "{row}");
            assert!(id != 0 && (parent == 0 || self.frames.contains_key(&parent)), "{row}");
            assert_eq!(self.frames.insert(id, (symbol, parent)), None);
        }
        for row in rows("types") {
            assert!(self.types.insert(numbers(row, ["id"])[0]));
        }
        for row in rows("chunks") {
            let chunk @ [begin, end, stack, kind, ..] = numbers(row, CHUNK);
            assert!(begin <= end && self.frames.contains_key(&stack) && self.types.contains(&kind));
            self.chunks.push(chunk);
        }
    }

    /// Innermost first.
    pub fn stack(&self, frame: u64) -> Vec<&str> {
        let frames =
            std::iter::successors(self.frames.get(&frame), |(_, parent)| self.frames.get(parent));
        frames.map(|(symbol, _)| self.symbols[symbol].as_str()).collect()
    }

    /// The chunks with this function in their stacks.
    pub fn through(&self, function: &str) -> impl Iterator<Item = &[u64; 6]> {
        self.chunks.iter().filter(move |chunk| self.stack(chunk[2]).contains(&function))
    }
}

/// Objects and bytes, of all chunks and of the live ones.
pub fn sums<'a>(chunks: impl IntoIterator<Item = &'a [u64; 6]>) -> [u64; 4] {
    chunks.into_iter().fold([0; 4], |sum, &[_, end, _, _, bytes, objects]| {
        let live = u64::from(end >= LIVE);
        [sum[0] + objects, sum[1] + bytes, sum[2] + live * objects, sum[3] + live * bytes]
    })
}
