//! Decides what a block is when a plain pointer leads into it and its size is not that of the
//! pointer's type: an array, or a record that has that type as a member.

use super::library::Target;
use super::spelling::is_library;
use super::typer::{Form, Guess, InUse, Run, Typer};
use crate::process::Memory;
use crate::symbols::types::{Shape, TypeKey};
use crate::trace::NodeId;

/// With so many elements, a block is no larger struct that merely begins with one.
const MANY: u64 = 16;
/// How many of a block's pointers are compared with a guess.
const COMPARED: usize = 64;
/// The counts before the value of an `Rc` or `Arc`.
const COUNTS: u64 = 16;
/// The most that an allocator is taken to have added to a record's size.
const MOST_ROUNDING: u64 = 256;
/// The most types that are entered to find one member.
const MOST_STEPS: usize = 64;

impl Typer<'_> {
    pub fn try_guess(&mut self, guess: Guess) -> Option<()> {
        let Guess { node, key, inside, is_counted } = guess;
        (!self.is_typed(node)).then_some(())?;
        if self.is_of_rust(key) && inside > 0 {
            // As `Arc::into_raw` gives it.
            let has_counts =
                self.graph.edges.of(node).iter().all(|it| u64::from(it.offset) >= COUNTS);
            // A value that is aligned to more than the counts take lies that far into its block.
            let (address, size) = (self.graph.nodes[node].address, self.types.get(key).size);
            let is_aligned = inside > COUNTS
                && inside.is_power_of_two()
                && (address | size).is_multiple_of(inside);
            return ((inside == COUNTS || is_aligned) && has_counts)
                .then(|| self.assign_after_header(node, key, inside))?;
        }
        let as_array = |typer: &mut Self| (inside == 0).then(|| typer.try_array(&guess))?;
        if is_counted {
            as_array(self).or_else(|| self.try_container(&guess))
        } else {
            self.try_container(&guess).or_else(|| as_array(self))
        }
    }

    /// The link of an intrusive list or table, or a base, lies in a record that no pointer names.
    /// It is believed if the module has just one that has the link there, and the block's size.
    pub fn try_container(&mut self, &Guess { node, key, inside, .. }: &Guess) -> Option<()> {
        let key = self.container(node, key, inside)?;
        self.name(node, key, Form::Object).map(|()| self.queue_object(node, key))
    }

    fn container(&mut self, node: NodeId, key: TypeKey, inside: u64) -> Option<TypeKey> {
        let size = self.graph.nodes[node].size;
        let found = match self.containers.get(&(key, inside, size)) {
            Some(&known) => known,
            None => {
                let found = self.find_container(node, key, inside);
                *self.containers.entry((key, inside, size)).or_insert(found)
            }
        };
        found.filter(|&it| self.fits(node, it))
    }

    fn find_container(&mut self, node: NodeId, link: TypeKey, offset: u64) -> Option<TypeKey> {
        let (size, declared) = (self.graph.nodes[node].size, self.types.get(link));
        let source = declared.record()?.source?;
        let is_inside = offset.saturating_add(declared.size) <= size && !declared.name.is_empty();
        (is_inside && !is_library(&declared.name) && !self.is_of_rust(link)).then_some(())?;
        let sizes =
            (size.saturating_sub(MOST_ROUNDING)..=size).filter(|&it| self.has_size(node, it));
        let mut found = Vec::new();
        for size in Vec::from_iter(sizes) {
            found.extend(self.types.records_of_size(source, size));
        }
        found.retain(|&it| self.has_member(it, offset, &declared.name));
        found.retain(|&it| !is_library(&self.types.get(it).name));
        found.pop().filter(|_| found.is_empty())
    }

    /// Whether a record has the type called `name` at an offset, however deep.
    fn has_member(&mut self, record: TypeKey, offset: u64, name: &str) -> bool {
        let mut pending = vec![(record, offset)];
        for step in 0..MOST_STEPS {
            let Some((key, offset)) = pending.pop() else { break };
            let part = self.types.get(key);
            match &part.shape {
                _ if offset >= part.size => {}
                _ if offset == 0 && part.name == name => return step > 0,
                Shape::Array(element) => {
                    let inside = offset.checked_rem(self.types.get(*element).size);
                    pending.extend(inside.map(|inside| (*element, inside)));
                }
                Shape::Record(record) => {
                    let starts = record.members.iter().map(|it| it.offset);
                    let nearest = starts.filter(|&it| it <= offset).max();
                    let near = record.members.iter().filter(|it| Some(it.offset) == nearest);
                    pending.extend(near.map(|it| (it.key, offset - it.offset)));
                }
                Shape::Pointer(_) | Shape::Scalar | Shape::Unknown => {}
            }
        }
        false
    }

    /// A block of several times the type's size is an array, if its pointers bear that out.
    fn try_array(&mut self, &Guess { node, key, is_counted, .. }: &Guess) -> Option<()> {
        let element = self.types.get(key);
        let count = self.count(node, element.size)?;
        if element.record().is_some() && !is_counted && count < MANY {
            return None;
        }
        let last = self.graph.nodes[node].address + (count - 1) * element.size;
        let is_counted = is_counted || element.size == 16 && self.is_in_ring(last);
        let room = self.graph.nodes[node].range();
        let first = self.graph.edges.of(node).first().map(|it| room.start + u64::from(it.offset));
        let is_text = element.size == 1 && first.is_some_and(|it| self.is_behind_text(room, it));
        let compared = if is_text { 0 } else { COMPARED };
        for index in 0..self.graph.edges.of(node).len().min(compared) {
            let edge = self.graph.edges.of(node)[index];
            let slots = self.slots.at(self.types, key, u64::from(edge.offset) % element.size);
            if let Target::Object(pointee) = slots.iter().find(|it| it.is_pointer())?.target
                && self.types.get(pointee).record().is_some()
            {
                // A link of an intrusive list points to its like, wherever that is embedded.
                let is_link = self.types.get(pointee).name == element.name;
                let is_typed = self.is_typed(edge.to);
                let word =
                    self.copy.memory.word(self.graph.nodes[node].address + u64::from(edge.offset));
                let inside = word?.wrapping_sub(self.graph.nodes[edge.to].address);
                let is_doubtful = is_link && !is_counted
                    || matches!(element.shape, Shape::Pointer(_))
                        && !self.fits(edge.to, pointee)
                        && !(is_typed && count >= MANY)
                        && self.container(edge.to, pointee, inside).is_none();
                (!is_doubtful).then_some(())?;
            }
        }
        let form = if count == 1 { Form::Object } else { Form::Array };
        let in_use = InUse::Ring { first: 0, length: count };
        self.accept(form, Run { node, key, start: 0, count, in_use })
    }

    /// Whether a pair of links is in a doubly linked ring, as each bucket of some tables is.
    fn is_in_ring(&self, address: u64) -> bool {
        let word = |address: u64| self.copy.memory.word(address);
        word(address).and_then(|next| word(next.checked_add(8)?)) == Some(address)
    }
}
