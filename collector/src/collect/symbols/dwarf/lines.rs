//! The line table of a unit.

use std::path::PathBuf;

use gimli::{ColumnType, UnitRef};

use super::{Bytes, Place};

/// Marks the row that ends a run of code.
const NO_FILE: u32 = u32::MAX;

#[derive(Clone, Copy)]
#[repr(Rust, packed(4))]
struct Row {
    address: u64,
    file: u32,
    line: u32,
    column: u32,
}

pub struct Lines {
    /// Sorted by address. Each row holds until the next.
    rows: Vec<Row>,
}

impl Lines {
    pub fn read(unit: &gimli::Unit<Bytes>) -> Self {
        let (mut rows, mut run) = (Vec::new(), Vec::<Row>::new());
        let mut program = unit.line_program.clone().map(|program| program.rows());
        while let Some(Ok(Some((_, row)))) = program.as_mut().map(|program| program.next_row()) {
            run.pop_if(|previous| previous.address == row.address());
            run.push(Row {
                address: row.address(),
                file: if row.end_sequence() { NO_FILE } else { row.file_index() as u32 },
                line: row.line().map_or(0, |line| line.get() as u32),
                column: match row.column() {
                    ColumnType::Column(column) => column.get() as u32,
                    ColumnType::LeftEdge => 0,
                },
            });
            if row.end_sequence() {
                // The linker moves code that it discards to address 0.
                if run[0].address != 0 {
                    rows.append(&mut run);
                }
                run.clear();
            }
        }
        // One run may start where another ends.
        rows.sort_by_key(|row| (row.address, row.file != NO_FILE));
        rows.shrink_to_fit();
        Self { rows }
    }

    pub fn memory(&self) -> usize {
        size_of_val(&self.rows[..])
    }

    pub fn place(&self, unit: UnitRef<Bytes>, address: u64) -> Option<Place> {
        let after = self.rows.partition_point(|row| row.address <= address);
        let Row { file, line, column, .. } = *self.rows[..after].last()?;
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
