//! The line table of a unit.

use std::path::PathBuf;

use gimli::{ColumnType, Range, UnitRef};

use super::address_map::AddressMap;
use crate::symbols::bytes::Bytes;
use crate::symbols::call::Place;

#[derive(Clone, Copy)]
#[repr(Rust, packed(4))]
struct Row {
    address: u64,
    file: u32,
    line: u32,
    column: u32,
}

pub struct Lines {
    /// Within a sequence, each row holds until the next.
    rows: Vec<Row>,
    /// The sequences of code, with the start and the end of their rows.
    sequences: AddressMap<(usize, usize)>,
}

impl Lines {
    pub fn read(unit: &gimli::Unit<Bytes>) -> Self {
        let (mut rows, mut sequence, mut sequences) = (Vec::new(), Vec::<Row>::new(), Vec::new());
        let mut program = unit.line_program.clone().map(|program| program.rows());
        while let Some(Ok(Some((_, row)))) = program.as_mut().map(|program| program.next_row()) {
            if row.end_sequence() {
                // The linker moves code that it discards to address 0.
                if let Some(begin) = sequence.first().map(|it| it.address).filter(|&it| it != 0) {
                    let range = Range { begin, end: row.address() };
                    sequences.push((range, (rows.len(), rows.len() + sequence.len())));
                    rows.append(&mut sequence);
                }
                sequence.clear();
                continue;
            }
            // The very first row has the line on which the function opens.
            if sequence.len() > 1 {
                sequence.pop_if(|previous| previous.address == row.address());
            }
            sequence.push(Row {
                address: row.address(),
                file: row.file_index() as u32,
                line: row.line().map_or(0, |line| line.get() as u32),
                column: match row.column() {
                    ColumnType::Column(column) => column.get() as u32,
                    ColumnType::LeftEdge => 0,
                },
            });
        }
        rows.shrink_to_fit();
        Self { rows, sequences: AddressMap::new(sequences) }
    }

    pub fn memory(&self) -> usize {
        size_of_val(&self.rows[..]) + self.sequences.memory()
    }

    /// Sequences overlap where functions were folded or discarded. The right one has a row at the
    /// `start` of the function, and opens nearest after the line on which that is `declared`.
    pub fn place(
        &self,
        unit: UnitRef<Bytes>,
        address: u64,
        start: Option<u64>,
        declared: Option<u32>,
    ) -> Option<Place> {
        let sequences = self.sequences.at(address).map(|(_, (first, end))| &self.rows[first..end]);
        let rows = sequences.min_by_key(|rows| {
            let has_start = start.map(|at| rows.binary_search_by_key(&at, |it| it.address).is_ok());
            (has_start == Some(false), declared.map(|line| rows[0].line.wrapping_sub(line)))
        })?;
        let after = rows.partition_point(|row| row.address <= address);
        let Row { file, line, column, .. } = *rows[..after].last()?;
        Some(Place { file: Some(file_path(unit, file.into())?), line, column })
    }
}

pub fn file_path(unit: UnitRef<Bytes>, index: u64) -> Option<String> {
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(index).filter(|_| index > 0 || header.version() >= 5)?;
    // Directory 0 is the compiler's own. An absolute part replaces those before it.
    let directory = file.directory(header).filter(|_| file.directory_index() != 0);
    let directory = directory.and_then(|directory| unit.attr_string(directory).ok());
    let parts = [unit.comp_dir.clone(), directory, Some(unit.attr_string(file.path_name()).ok()?)];
    let path: PathBuf = parts.iter().flatten().map(Bytes::text).collect::<Result<_, _>>().ok()?;
    Some(path.components().collect::<PathBuf>().to_string_lossy().into_owned())
}
