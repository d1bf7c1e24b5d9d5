//! What the streams hold. The names and the order of the fields are the format.

use std::sync::Arc;

use serde::Serialize;

use crate::analysis::heap::Retention;
use crate::trace::{TypeId, ids};

ids! {
    SymbolId;
    FunctionId;
    FrameId;
}

/// What is new in one process image.
#[derive(Debug, Default, Serialize)]
pub struct Emission {
    pub time_ms: u64,
    pub pid: u32,
    /// Only if the amounts are estimates.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample_bytes: Option<u64>,
    pub symbols: Vec<SymbolRow>,
    pub frames: Vec<FrameRow>,
    pub types: Vec<TypeRow>,
    pub chunks: Vec<ChunkRow>,
    /// Only at a heap graph.
    pub retentions: Vec<RetentionRow>,
    /// Only in the last emission of a process image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Vec<SnapshotRow>>,
}

#[derive(Debug, Serialize)]
pub struct SymbolRow {
    pub id: SymbolId,
    pub function_id: FunctionId,
    pub name: String,
    pub source: String,
    pub line: u32,
    pub column: u32,
}

#[derive(Debug, Serialize)]
pub struct FrameRow {
    pub id: FrameId,
    pub symbol_id: SymbolId,
    pub parent_id: FrameId,
}

#[derive(Debug, Serialize)]
pub struct TypeRow {
    pub id: TypeId,
    pub name: String,
}

#[derive(Debug, Serialize)]
pub struct ChunkRow {
    pub begin: u64,
    pub end: u64,
    pub stack_id: FrameId,
    pub type_id: TypeId,
    pub bytes: u64,
    pub objects: u64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub live: bool,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct RetentionRow {
    pub time: u64,
    pub stack_id: FrameId,
    pub type_id: TypeId,
    /// The length of `births`.
    pub n: usize,
    pub births: Vec<BirthRow>,
    pub retainers: Vec<RetainerRow>,
}

impl RetentionRow {
    pub fn new(time: u64, retention: Retention<(FrameId, TypeId)>) -> Self {
        let Retention { kind: (stack_id, type_id), births, retainers } = retention;
        let births =
            Vec::from_iter(births.into_iter().map(|(birth, count)| BirthRow { birth, count }));
        let row = |((retainer_stack_id, retainer_type_id), field)| RetainerRow {
            retainer_stack_id,
            retainer_type_id,
            field,
        };
        let retainers = retainers.into_iter().map(row).collect();
        Self { time, stack_id, type_id, n: births.len(), births, retainers }
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct BirthRow {
    pub birth: u64,
    pub count: u64,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct RetainerRow {
    pub retainer_stack_id: FrameId,
    pub retainer_type_id: TypeId,
    pub field: Arc<str>,
}

#[derive(Debug, Serialize)]
pub struct SnapshotRow {
    pub stack_id: FrameId,
    pub type_id: TypeId,
    pub bytes: u64,
    pub objects: u64,
}
