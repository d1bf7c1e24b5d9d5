//! Walks over a unit's entries. Attributes are skipped unless they are wanted, which is much
//! quicker than parsing them. A damaged entry ends the walk, and what was read before it stands.

use gimli::{Abbreviation, UnitOffset, UnitRef};

use crate::symbols::bytes::Bytes;

pub type Attributes = gimli::DebuggingInformationEntry<Bytes>;

/// Visits `root` and its descendants, or else the whole unit. An entry that is not `wanted` comes
/// without its attributes.
pub fn walk(
    unit: UnitRef<Bytes>,
    root: Option<UnitOffset>,
    wanted: impl Fn(&Abbreviation) -> bool,
    mut visit: impl FnMut(&Attributes),
) -> Option<()> {
    let (mut entries, mut entry) = (unit.entries_raw(root).ok()?, Attributes::null());
    while !entries.is_empty() {
        (entry.offset, entry.depth) = (entries.next_offset(), entries.next_depth());
        if let Some(kind) = entries.read_abbreviation().ok()? {
            entry.tag = kind.tag();
            entry.attrs.clear();
            match wanted(kind) {
                true => entries.read_attributes(kind.attributes(), &mut entry.attrs).ok()?,
                false => entries.skip_attributes(kind.attributes()).ok()?,
            }
            visit(&entry);
        }
        if root.is_some() && entries.next_depth() <= 0 {
            break;
        }
    }
    Some(())
}
