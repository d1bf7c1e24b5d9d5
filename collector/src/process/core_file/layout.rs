//! A core's mappings, as `/proc` would have listed them.
//!
//! The kernel writes a segment for each mapping, and gdb only for those whose contents it writes.
//! Neither says which one is the stack or the heap, or which are shared.

use std::ops::Range;

use hashbrown::HashMap;
use nix::libc;
use object::elf::{DT_DEBUG, PF_R, PF_W, PF_X};

use super::dump::{Dump, Segment, is_pages};
use super::notes::{MappedFile, Notes};
use crate::process::elf::ElfImage;
use crate::process::maps::Mapping;
use crate::process::modules::link_maps;
use crate::process::{Memory, page_size};

/// What stands for the executable's path in a core that does not have it.
pub const UNNAMED_EXECUTABLE: &str = "/executable";
/// The kernel starts the heap at a random place up to this far after the executable.
const HEAP_DISTANCE: u64 = 1 << 30;
const LONGEST_PATH: usize = 4096;

/// In the order of their addresses. Those without a segment are only known to be readable.
pub fn mappings(dump: &Dump, notes: &Notes) -> Vec<Mapping> {
    let guessed = notes.files.is_empty().then(|| files_by_headers(dump, notes));
    let files = guessed.as_ref().unwrap_or(&notes.files);
    let mut mappings = Vec::from_iter(dump.segments.iter().map(anonymous));
    let unwritten = files.iter().filter(|file| dump.overlapping(&file.range).is_empty());
    let bare = |range| Mapping { range, readable: true, ..Mapping::default() };
    mappings.extend(unwritten.map(|file| bare(file.range.clone())));
    mappings.sort_by_key(|it| it.range.start);
    let mut inodes = HashMap::new();
    for mapping in &mut mappings {
        let start = mapping.range.start;
        let file = files.get(files.partition_point(|it| it.range.end <= start));
        if let Some(MappedFile { range, offset, path }) = file.filter(|it| it.range.start <= start)
        {
            let next = inodes.len() as u64 + 1;
            mapping.inode = *inodes.entry(path).or_insert(next);
            mapping.file_offset = offset.wrapping_add(start - range.start);
            mapping.name.clone_from(path);
            mapping.shared = mapping.is_in_memory() && !path.starts_with("/anon_hugepage");
        }
    }
    for (key, name) in [(libc::AT_EXECFN, "[stack]"), (libc::AT_SYSINFO_EHDR, "[vdso]")] {
        let holds = |it: &&mut Mapping| notes.told(key).is_some_and(|at| it.range.contains(&at));
        if let Some(mapping) = mappings.iter_mut().find(holds).filter(|it| it.name.is_empty()) {
            mapping.name = name.into();
        }
    }
    mappings
}

fn anonymous(Segment { range, flags, .. }: &Segment) -> Mapping {
    let [readable, writable, executable] = [PF_R, PF_W, PF_X].map(|it| flags.contains(it));
    Mapping { range: range.clone(), readable, writable, executable, ..Mapping::default() }
}

/// Names the first stretch of anonymous memory that follows the `executable`.
pub fn name_heap(mappings: &mut [Mapping], executable: &ElfImage) {
    let end = executable.segments.iter().map(|it| it.range.end).max().unwrap_or(0);
    let first = mappings.partition_point(|it| it.range.start < end);
    let mut next = end..end.saturating_add(HEAP_DISTANCE + page_size());
    for mapping in &mut mappings[first..] {
        // musl begins its heap with a guard.
        if !mapping.name.is_empty() || mapping.executable || !next.contains(&mapping.range.start) {
            break;
        }
        mapping.name = "[heap]".into();
        next = mapping.range.end..mapping.range.end + 1;
    }
}

pub fn pages(range: &Range<u64>) -> Range<u64> {
    let page = page_size();
    range.start - range.start % page..range.end.div_ceil(page).saturating_mul(page)
}

/// For a core without a list of files: gdb writes that last, and the kernel leaves out a long one.
/// The modules are then known by their headers, and named by the loader's list.
fn files_by_headers(dump: &Dump, notes: &Notes) -> Vec<MappedFile> {
    let mut images = Vec::<ElfImage>::new();
    for segment in &dump.segments {
        if !images.last().is_some_and(|last| last.holds(segment.range.start)) {
            let image = ElfImage::read(dump, &[anonymous(segment)]);
            // The vDSO has no variables, and no file.
            images.extend(image.filter(|it| it.segments.iter().any(|it| it.flags.contains(PF_W))));
        }
    }
    let debug = images.iter().find_map(|it| it.dynamic_value(DT_DEBUG).filter(|&it| it != 0));
    let bias_and_name = |(link, _)| <dyn Memory>::fields::<2>(dump, link).map(<(_, _)>::from);
    let names: HashMap<u64, u64> =
        link_maps(dump, debug.unwrap_or(0)).filter_map(bias_and_name).collect();
    let path_at = |address: Option<u64>| {
        let text = dump.text(address?, LONGEST_PATH).filter(|it| it.starts_with(b"/"))?;
        String::from_utf8(text).ok()
    };
    let mut files = Vec::<MappedFile>::new();
    for (index, image) in images.iter().enumerate() {
        let path = match index {
            0 => path_at(notes.told(libc::AT_EXECFN)).unwrap_or(UNNAMED_EXECUTABLE.into()),
            _ => path_at(names.get(&image.bias).copied()).unwrap_or(format!("/library-{index}")),
        };
        for segment in &image.segments {
            let (start, file) = (segment.range.start, &segment.file_range);
            let range = pages(&(start..start.saturating_add(file.end - file.start)));
            if is_pages(&range) && files.last().is_none_or(|it| it.range.end <= range.start) {
                files.push(MappedFile { range, offset: pages(file).start, path: path.clone() });
            }
        }
    }
    files
}
