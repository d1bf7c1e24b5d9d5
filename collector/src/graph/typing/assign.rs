//! Decides whether a block has the type that a pointer to it promises.

use super::library::{self, Target, Used};
use super::slots::Nearby;
use super::spelling::{display_name, full_name, is_library};
use super::typer::{Form, Guess, InUse, Run, Typer};
use super::walk::is_open_ended;
use crate::process::Memory;
use crate::symbols::types::{Storage, TypeKey};
use crate::trace::NodeId;

/// How many control bytes hashbrown reads at once, by processor.
const GROUPS: [u64; 2] = [16, 8];
/// The largest header before the elements of `new T[n]`, which is as large as their alignment.
const LARGEST_COOKIE: u64 = 128;
/// Where the length of an array is looked for, from the pointer to it.
const NEIGHBOURS: [i64; 9] = [8, 12, 16, 20, 24, -4, -8, -12, -16];

impl Typer<'_> {
    /// Whether `size` bytes were asked for. A block that is older than the recording has the size
    /// that its allocator rounded it to.
    pub fn has_size(&self, node: NodeId, size: u64) -> bool {
        let block = self.graph.nodes[node];
        // glibc, whose sizes are no multiples of 16, adds a rest that is too small to split off.
        let rests: &[u64] = if block.size % 16 == 8 { &[0, 16, 32] } else { &[0] };
        let is_rounded = |&rest: &u64| match self.is_stored {
            true => block.size - size <= (size / 4).max(32),
            false => {
                (rest < 32 || size.is_multiple_of(32))
                    && self.copy.heaps.may_round(size, block.size.wrapping_sub(rest))
            }
        };
        size > 0
            && (block.size == size
                || block.is_older() && size < block.size && rests.iter().any(is_rounded))
    }

    /// How many elements fill the block, if they do.
    pub fn count(&self, node: NodeId, stride: u64) -> Option<u64> {
        let count = self.graph.nodes[node].size.checked_div(stride)?;
        self.has_size(node, count * stride).then_some(count)
    }

    /// Gives a block the type that a pointer promises, if it has none and its size agrees.
    pub fn assign(&mut self, node: NodeId, target: Target, read: &impl Nearby) {
        if let Target::Queue { block, read: count } = target {
            self.note_consumed(node, block, read(count));
        }
        if self.is_typed(node) {
            return;
        }
        let block = self.graph.nodes[node];
        let Some(inside) = read(0).map(|it| it.wrapping_sub(block.address)) else { return };
        _ = match target {
            Target::Table { entry, .. } if self.is_stored => self.assign_table_by_size(node, entry),
            Target::Table { entry, mask } => self.assign_table(node, entry, inside, read(mask)),
            Target::Elements(key, Used::All) if inside != 0 => {
                self.assign_new_array(node, key, inside)
            }
            Target::Object(key) if inside != 0 => {
                self.assign_new_array(node, key, inside).or_else(|| {
                    self.types.get(key).record()?;
                    self.guesses.push(Guess { node, key, inside, is_counted: false });
                    None
                })
            }
            // All other pointers lead to the start of their block.
            _ if inside != 0 => None,
            Target::Object(key) | Target::Queue { block: key, .. } => {
                self.assign_object(node, key, read)
            }
            Target::Elements(key, used) => self.assign_elements(node, key, used, read),
            Target::Dynamic { vtable, pointee } => self.assign_dynamic(node, read(vtable), pointee),
            Target::Unknown | Target::Weak => None,
        };
    }

    fn note_consumed(&mut self, node: NodeId, block: TypeKey, count: Option<u64>) -> Option<()> {
        let first = (block, self.graph.nodes[node].address);
        for range in library::consumed(self.types, &self.copy.memory, first, count?)? {
            self.consumed.insert(self.node_at(range.start)?, range);
        }
        Some(())
    }

    /// If `T` has a destructor, `new T[n]` keeps `n` in the word before the elements.
    fn assign_new_array(&mut self, node: NodeId, key: TypeKey, start: u64) -> Option<()> {
        (start.is_power_of_two() && (8..=LARGEST_COOKIE).contains(&start)).then_some(())?;
        let element = self.types.get(key);
        let count = self.copy.memory.word(self.graph.nodes[node].address + start - 8)?;
        let size = count.checked_mul(element.size)?.checked_add(start)?;
        let is_aligned = start == 8 || element.size.is_multiple_of(start);
        let is_cpp = !self.is_of_rust(key) && element.record().is_some();
        (is_cpp && is_aligned && count > 0 && self.has_size(node, size)).then_some(())?;
        let in_use = InUse::Ring { first: 0, length: count };
        self.accept(Form::Array, Run { node, key, start, count, in_use })
    }

    /// Whether it is a record of a module in Rust.
    pub fn is_of_rust(&mut self, key: TypeKey) -> bool {
        let declared = self.types.get(key);
        let source = declared.record().and_then(|it| it.source);
        source.is_some_and(|it| self.types.has_rust(it)) && declared.name.contains("::")
    }

    pub fn fits(&mut self, node: NodeId, key: TypeKey) -> bool {
        let (block, declared) = (self.graph.nodes[node], self.types.get(key));
        self.has_size(node, declared.size)
            || block.size >= declared.size.saturating_sub(7) && is_open_ended(self.types, &declared)
    }

    /// Whether what passes for the rounding of an older block may be the rest of a larger record:
    /// it has a pointer, or is more than the allocator usually adds.
    fn may_exceed(&mut self, node: NodeId, key: TypeKey) -> bool {
        let (block, declared) = (self.graph.nodes[node], self.types.get(key));
        let mut offsets = self.graph.edges.of(node).iter().map(|it| u64::from(it.offset));
        block.is_older()
            && block.size > declared.size
            && (offsets.any(|it| it >= declared.size)
                || !self.is_stored && !self.copy.heaps.may_round(declared.size, block.size))
            && !is_library(&declared.name)
            && !self.is_of_rust(key)
            && !is_open_ended(self.types, &declared)
    }

    fn assign_object(&mut self, node: NodeId, key: TypeKey, read: &impl Nearby) -> Option<()> {
        let declared = self.types.get(key);
        let is_record = declared.record().is_some();
        let fits = is_record && self.fits(node, key);
        if fits && self.may_exceed(node, key) {
            if self.try_container(&Guess { node, key, inside: 0, is_counted: false }).is_some() {
                return Some(());
            }
            self.maybe_larger.insert(node);
        }
        if let Some(key) = if fits { Some(key) } else { library::larger(self.types, key) } {
            (fits || self.fits(node, key)).then_some(())?;
            return self.name(node, key, Form::Object).map(|()| self.queue_object(node, key));
        }
        let count = self.count(node, declared.size);
        (is_record || count.is_some()).then_some(())?;
        let is_count = |&at: &i64| {
            let near = read(at).map(|it| u64::from(it as u32));
            count.is_some()
                && near.is_some_and(|it| self.has_size(node, it.saturating_mul(declared.size)))
        };
        let is_counted = is_record && NEIGHBOURS.iter().any(is_count);
        self.guesses.push(Guess { node, key, inside: 0, is_counted });
        Some(())
    }

    fn assign_elements(
        &mut self,
        node: NodeId,
        key: TypeKey,
        used: Used,
        read: &impl Nearby,
    ) -> Option<()> {
        let (block, stride) = (self.graph.nodes[node], self.types.get(key).size);
        let start = if let Used::Counted { header, .. } = used { header } else { 0 };
        let count = match used {
            Used::Counted { length, .. } => read(length)?,
            _ => self.count(node, stride)?,
        };
        let index = |distance: i64, otherwise: u64| {
            let offset = read(distance).map(|it| it.wrapping_sub(block.address));
            offset.filter(|&it| it <= block.size).map_or(otherwise, |it| it / stride)
        };
        let (first, length) = match used {
            Used::All => (0, count),
            Used::Exactly(_) | Used::First(_) | Used::Ring { .. } if self.is_stored => (0, count),
            Used::Exactly(length) => {
                (0, read(length).filter(|it| self.has_size(node, it.saturating_mul(stride)))?)
            }
            Used::Counted { .. } => {
                let size =
                    count.checked_mul(stride)?.checked_add(start)?.checked_next_multiple_of(8)?;
                self.has_size(node, size).then_some((0, count))?
            }
            Used::First(length) => (0, read(length)?),
            Used::Ring { head, length } => (read(head)?, read(length)?),
            Used::Between(from, to) => {
                let first = index(from, 0);
                (first, index(to, count).checked_sub(first)?)
            }
        };
        (first <= count && length <= count).then_some(())?;
        let stamp = library::stamp(&self.types.get(key));
        let in_use = stamp.map_or(InUse::Ring { first, length }, InUse::Stamped);
        self.accept(Form::Array, Run { node, key, start, count, in_use })
    }

    /// Each entry has a control byte, and one group of those is repeated.
    pub fn assign_table_by_size(&mut self, node: NodeId, entry: TypeKey) -> Option<()> {
        let (size, stride) = (self.graph.nodes[node].size, self.types.get(entry).size);
        GROUPS.iter().find_map(|group| {
            let count =
                1u64 << (size.checked_sub(*group)? / stride.checked_add(1)?).checked_ilog2()?;
            self.assign_table(
                node,
                entry,
                (count * stride).next_multiple_of(*group),
                Some(count - 1),
            )
        })
    }

    fn assign_table(
        &mut self,
        node: NodeId,
        key: TypeKey,
        control: u64,
        mask: Option<u64>,
    ) -> Option<()> {
        let count = mask?.checked_add(1).filter(|it| it.is_power_of_two())?;
        let stride = self.types.get(key).size;
        let start = control.checked_sub(count.checked_mul(stride)?).filter(|&it| it < 64)?;
        let end = control.checked_add(count)?;
        GROUPS.iter().find(|&&group| self.has_size(node, end.saturating_add(group)))?;
        self.accept(Form::Table, Run { node, key, start, count, in_use: InUse::Table })
    }

    /// A vtable begins with the destructor, the size and the alignment.
    fn assign_dynamic(
        &mut self,
        node: NodeId,
        vtable: Option<u64>,
        pointee: TypeKey,
    ) -> Option<()> {
        let (key, alignment) =
            (self.implementor(vtable?)?, self.copy.word(vtable?.checked_add(16)?)?);
        let start = library::unsized_offset(self.types, pointee, alignment)?;
        self.assign_after_header(node, key, start)
    }

    /// The type whose methods a vtable of Rust lists.
    pub fn implementor(&mut self, vtable: u64) -> Option<TypeKey> {
        let module = self.copy.modules.at(vtable)?;
        let table = self.variable(module, Storage::Static(vtable.wrapping_sub(module.bias)))?;
        self.types.get(table).record()?.implementor
    }

    /// For an object that fills the block, but for counts or a lock in its first `start` bytes.
    pub fn assign_after_header(&mut self, node: NodeId, key: TypeKey, start: u64) -> Option<()> {
        let size = self.types.get(key).size.checked_add(start)?;
        let size = if start > 0 { size.checked_next_multiple_of(8)? } else { size };
        self.has_size(node, size).then_some(())?;
        self.accept(Form::Object, Run { node, key, start, count: 1, in_use: InUse::One })
    }

    /// Gives a block its type, and has its pointers followed.
    pub fn accept(&mut self, form: Form, run: Run) -> Option<()> {
        self.name(run.node, run.key, form)?;
        self.runs.extend((!self.graph.edges.of(run.node).is_empty()).then_some(run));
        Some(())
    }

    pub fn name(&mut self, node: NodeId, key: TypeKey, form: Form) -> Option<()> {
        let id = self.ids.entry((key, form)).or_insert_with(|| {
            let name = display_name(&full_name(self.types, key)?);
            Some(self.names.id(&match form {
                Form::Object => name,
                Form::Array => name + "[]",
                Form::Table => name.trim_end_matches("::entry").into(),
            }))
        });
        self.graph.nodes[node].type_id = (*id)?;
        Some(())
    }
}
