//! The DWARF sections of one file, as gimli takes them.

use gimli::SectionId;

use crate::symbols::bytes::Bytes;
use crate::symbols::elf::Elf;

pub type Sections = gimli::Dwarf<Bytes>;

pub fn sections(elf: &Elf, name: fn(SectionId) -> Option<&'static str>) -> Option<Sections> {
    Sections::load(section_loader(elf, name)).ok()
}

pub fn section_loader(
    elf: &Elf,
    name: fn(SectionId) -> Option<&'static str>,
) -> impl FnMut(SectionId) -> gimli::Result<Bytes> {
    let absent = Bytes::default();
    move |id| Ok(name(id).and_then(|name| elf.section(name)).unwrap_or_else(|| absent.clone()))
}
