//! Split DWARF: entries that the compiler left in a `.dwo` file, or that went into a `.dwp` package.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use gimli::{DwarfPackage, DwoId, SectionId, Unit, UnitRef};

use crate::symbols::bytes::Bytes;
use crate::symbols::debug_files::FileSearch;
use crate::symbols::elf::Sections;

pub struct Finder {
    search: FileSearch,
    /// The file with the skeleton units.
    path: PathBuf,
    package: OnceCell<Option<DwarfPackage<Bytes>>>,
}

impl Finder {
    pub fn new(search: FileSearch, path: &Path) -> Self {
        Self { search, path: path.to_owned(), package: OnceCell::new() }
    }

    /// `None` if the unit is not split, or its other part is missing or from another build.
    pub fn find(&self, skeleton: UnitRef<Bytes>) -> Option<(Sections, Unit<Bytes>)> {
        let id = skeleton.dwo_id?;
        let (sections, mut unit) =
            self.packaged(skeleton, id).or_else(|| self.loose(skeleton, id))?;
        unit.copy_relocated_attributes(&skeleton);
        Some((sections, unit))
    }

    fn packaged(&self, skeleton: UnitRef<Bytes>, id: DwoId) -> Option<(Sections, Unit<Bytes>)> {
        let package = self.package.get_or_init(|| {
            let elf = self.search.packages(&self.path).next()?;
            DwarfPackage::load(elf.loader(SectionId::dwo_name), Bytes::default()).ok()
        });
        with_unit(package.as_ref()?.find_cu(id, skeleton.dwarf).ok()??, id)
    }

    fn loose(&self, skeleton: UnitRef<Bytes>, id: DwoId) -> Option<(Sections, Unit<Bytes>)> {
        let name = skeleton.attr_string(skeleton.dwo_name().ok()??).ok()?.text().ok()?;
        let directory = skeleton.comp_dir.as_ref().and_then(|directory| directory.text().ok());
        let directory = directory.unwrap_or_default();
        self.search.split_objects(directory.as_ref(), name.as_ref()).find_map(|elf| {
            let mut sections = Sections::load(elf.loader(SectionId::dwo_name)).ok()?;
            sections.make_dwo(skeleton.dwarf);
            with_unit(sections, id)
        })
    }
}

fn with_unit(sections: Sections, id: DwoId) -> Option<(Sections, Unit<Bytes>)> {
    let mut units = sections.units().map_while(|header| sections.unit(header.ok()?).ok());
    let unit = units.find(|unit| unit.dwo_id == Some(id))?;
    Some((sections, unit))
}
