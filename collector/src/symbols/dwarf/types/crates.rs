//! What a module's units say of its source: whether it has types, whether it is Rust, and which of
//! its crates others wrote.

use gimli::{DebugInfoOffset, UnitRef};
use hashbrown::HashSet;

use super::{DebugTypes, SourceId, Type};
use crate::symbols::bytes::Bytes;
use crate::symbols::dwarf::Dwarf;
use crate::symbols::dwarf::unit::UnitFile;
use crate::symbols::package_of;

/// So many units are all opened to learn of crates. Of the later ones, one for each object file is.
const FIRST_UNITS: usize = 128;
const MOST_UNITS: usize = 2048;
/// The linker puts the program's own units first, but for some start-up code.
const LEADING_UNITS: usize = 8;

impl DebugTypes {
    /// Whether any of the module is written in Rust.
    pub fn has_rust(&self, source: SourceId) -> bool {
        self.sources[source].has_rust
    }

    /// Stripping can remove the section in which the compilers sign.
    pub(super) fn begins_with_rust(dwarf: &Dwarf) -> bool {
        let first = dwarf.units.starts(UnitFile::Main).first().and_then(|&it| dwarf.units.peek(it));
        first.is_some_and(|unit| crate_of(unit.get()).is_some())
    }

    /// Whether the module's own code has types, and not only lines.
    pub fn has_types(&self, source: SourceId) -> bool {
        let (units, has_rust) = (&self.sources[source].dwarf.units, self.has_rust(source));
        let leading = units.starts(UnitFile::Main).iter().take(LEADING_UNITS);
        leading.filter_map(|&start| units.peek(start)).any(|unit| {
            let unit = unit.get();
            let mut kinds = (1..).map_while(|code| unit.abbreviations.get(code));
            let is_own = || {
                let name = unit.name.as_ref().and_then(|name| name.text().ok());
                name.is_some_and(|name| {
                    !name.starts_with("/rustc/") && !name.starts_with("library/")
                })
            };
            (!has_rust || is_own())
                && kinds.any(|it| it.attributes().iter().any(|it| it.name() == gimli::DW_AT_type))
        })
    }

    /// Whether a record is of a crate that was fetched or vendored.
    pub fn is_of_dependency(&mut self, record: &Type) -> bool {
        let source = record.record().and_then(|it| it.source).filter(|&it| self.has_rust(it));
        let (Some(source), Some((name, _))) = (source, record.name.split_once("::")) else {
            return false;
        };
        let source = &mut self.sources[source];
        source.index.dependencies.get_or_insert_with(|| dependencies(&source.dwarf)).contains(name)
    }
}

/// The package of the first unit is the program, also if `cargo install` has built it.
fn dependencies(dwarf: &Dwarf) -> HashSet<String> {
    let (units, mut objects) = (&dwarf.units, HashSet::new());
    let mut is_new = |start: DebugInfoOffset| {
        let header = units.sections.unit_header(start);
        header.is_ok_and(|header| objects.insert(header.debug_abbrev_offset()))
    };
    let starts = units.starts(UnitFile::Main).iter().enumerate();
    let starts = starts.filter(|&(index, &start)| is_new(start) || index < FIRST_UNITS);
    let (mut found, mut own) = (HashSet::new(), None);
    for unit in starts.take(MOST_UNITS).filter_map(|(_, &start)| units.peek(start)) {
        let unit = unit.get();
        let Some((path, name)) = crate_of(unit) else { continue };
        let base = unit.comp_dir.as_ref().and_then(|it| it.text().ok()).unwrap_or_default();
        let package = |path: &str| {
            let path = std::path::Path::new(&base).join(path);
            Some(package_of(path.to_str()?)?.name.replace('-', "_"))
        };
        let own = own.get_or_insert_with(|| package(&path));
        let foreign = |path: &str| package(path).filter(|it| Some(it) != own.as_ref());
        found.extend(foreign(&path).map(|_| name));
        // A crate whose code is all generic has no unit.
        let folders = unit.line_program.iter().flat_map(|it| it.header().include_directories());
        let folders = folders.filter_map(|it| unit.attr_string(it.clone()).ok()?.text().ok());
        found.extend(folders.filter_map(|folder| foreign(&format!("{folder}/lib.rs"))));
    }
    found
}

/// The root file and the crate of a unit, which rustc calls `src/lib.rs/@/crate.hash-cgu.0`.
fn crate_of(unit: UnitRef<Bytes>) -> Option<(String, String)> {
    let name = unit.name.as_ref()?.text().ok()?;
    let (path, rest) = name.split_once("/@/")?;
    Some((path.into(), rest.split('.').next()?.into()))
}
