//! Makes a type from its entry.

use std::rc::Rc;

use super::entry::{Attributes, Entry, is_declaration, is_record, number};
use super::{DebugTypes, Guard, Member, Record, Shape, Test, Type};

/// The most aliases, qualifiers and arrays around one type.
const MOST_DEPTH: usize = 32;

impl DebugTypes {
    pub(super) fn read(&mut self, entry: Entry, depth: usize) -> Option<Type> {
        let attributes = entry.read().filter(|_| depth < MOST_DEPTH)?;
        let size = number(&attributes, gimli::DW_AT_byte_size);
        let name = || entry.name(&attributes).unwrap_or_default();
        match attributes.tag() {
            gimli::DW_TAG_typedef
            | gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type
            | gimli::DW_TAG_atomic_type => {
                let inner = self.follow(&entry, &attributes, gimli::DW_AT_type)?;
                let mut inner = self.read(inner, depth + 1)?;
                if inner.name.is_empty() && matches!(inner.shape, Shape::Record(_) | Shape::Scalar)
                {
                    inner.name = name();
                }
                Some(inner)
            }
            gimli::DW_TAG_base_type | gimli::DW_TAG_enumeration_type => {
                Some(Type { name: name(), size: size?, shape: Shape::Scalar })
            }
            gimli::DW_TAG_pointer_type
            | gimli::DW_TAG_reference_type
            | gimli::DW_TAG_rvalue_reference_type => {
                let shape = Shape::Pointer(self.type_of(&entry, &attributes));
                Some(Type { name: name(), size: size.unwrap_or(8), shape })
            }
            gimli::DW_TAG_array_type => {
                let element = self.follow(&entry, &attributes, gimli::DW_AT_type)?;
                let size = self.read(element.clone(), depth + 1)?.size;
                let size = entry.children().iter().map(length).try_fold(size, u64::checked_mul)?;
                Some(Type { name: String::new(), size, shape: Shape::Array(self.key(element)) })
            }
            tag if is_record(tag) && is_declaration(&attributes) => {
                let name = self.scoped_name(&entry)?;
                let defined = self.standard_string(&name).or_else(|| {
                    self.definition(&entry, &name).and_then(|it| self.read(it, depth + 1))
                });
                Some(defined.unwrap_or(Type { name, ..Type::default() }))
            }
            tag if is_record(tag) => {
                let (name, size) = (self.scoped_name(&entry).unwrap_or_default(), size?);
                self.standard_string(&name).filter(|it| it.size == size).or_else(|| {
                    Some(Type {
                        name,
                        size,
                        shape: Shape::Record(self.record(&entry, &attributes)),
                    })
                })
            }
            _ => None,
        }
    }

    fn record(&mut self, entry: &Entry, attributes: &Attributes) -> Record {
        let implementor = self.follow(entry, attributes, gimli::DW_AT_containing_type);
        let (implementor, source) = (implementor.map(|it| self.key(it)), Some(entry.source));
        let mut record = Record { implementor, source, ..Record::default() };
        for child in entry.children() {
            match child.tag() {
                gimli::DW_TAG_member | gimli::DW_TAG_inheritance => {
                    let member = self.member(entry, &child);
                    record.is_partial |= member.is_none() && !is_declaration(&child);
                    record.members.extend(member);
                }
                gimli::DW_TAG_template_type_parameter => {
                    record.parameters.extend(self.type_of(entry, &child));
                }
                gimli::DW_TAG_variant_part => {
                    let part = entry.at(child.offset());
                    let variants = self.variants(&part, &child);
                    record.line = first_line(&part);
                    record.is_partial |= variants.is_none();
                    record.members.extend(variants.unwrap_or_default());
                }
                _ => {}
            }
        }
        record
    }

    /// `None` for a static member, a bit field and a virtual base, which has no fixed place.
    fn member(&mut self, record: &Entry, member: &Attributes) -> Option<Member> {
        if is_declaration(member) || member.attr(gimli::DW_AT_bit_size).is_some() {
            return None;
        }
        let place = member.attr(gimli::DW_AT_data_member_location);
        Some(Member {
            name: record.name(member).unwrap_or_default(),
            offset: place.map_or(Some(0), |place| place.udata_value())?,
            key: self.type_of(record, member)?,
            guard: None,
        })
    }

    fn variants(&mut self, part: &Entry, attributes: &Attributes) -> Option<Vec<Member>> {
        let mut variants = part.children();
        variants.retain(|child| child.tag() == gimli::DW_TAG_variant);
        let tag = match self.follow(part, attributes, gimli::DW_AT_discr) {
            Some(tag) => {
                let attributes = tag.read()?;
                let kind = self.follow(&tag, &attributes, gimli::DW_AT_type)?.read()?;
                let size =
                    number(&kind, gimli::DW_AT_byte_size).filter(|size| (1..=8).contains(size))?;
                Some((number(&attributes, gimli::DW_AT_data_member_location)?, size))
            }
            None => None,
        };
        let value = |variant: &Attributes| number(variant, gimli::DW_AT_discr_value);
        let values: Rc<[u64]> = variants.iter().filter_map(value).collect();
        let members = variants.iter().filter_map(|variant| {
            let member = self.member(part, part.at(variant.offset()).children().first()?)?;
            let test = value(variant).map_or_else(|| Test::IsNoneOf(values.clone()), Test::Is);
            let guard = tag.map(|(offset, size)| Guard { offset, size, test });
            Some(Member { name: String::new(), guard, ..member })
        });
        Some(members.collect())
    }
}

/// The line of the first variant. Only the states of a coroutine have one.
fn first_line(part: &Entry) -> Option<u64> {
    let first = part.children().into_iter().find(|child| child.tag() == gimli::DW_TAG_variant)?;
    number(part.at(first.offset()).children().first()?, gimli::DW_AT_decl_line)
}

/// Of one dimension of an array. 0 if it is open.
fn length(range: &Attributes) -> u64 {
    let by_bound = || Some(number(range, gimli::DW_AT_upper_bound)?.wrapping_add(1));
    number(range, gimli::DW_AT_count).or_else(by_bound).unwrap_or(0)
}
