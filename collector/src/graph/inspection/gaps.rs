//! Says what a core lacks, and what that means for its graph.

use std::ops::Range;

use indicatif::HumanBytes;
use itertools::Itertools;

use crate::graph::scan::Draft;
use crate::graph::symbols::SymbolCache;
use crate::process::core_file::Missing;
use crate::process::maps::{mapping_at, unmapped_bytes};
use crate::process::{Memory, Role, page_size};
use crate::system::files::file_name;
use crate::trace::{BlindSpot, Hides};

/// The kernel places a new mapping just below others. A gap that is larger is taken for empty.
const LARGEST_UNLISTED: u64 = 256 << 30;
/// The functions by which a program leaves a pointer with the kernel.
const KERNEL_HOLDERS: [&str; 2] = ["epoll_ctl", "timer_create"];

pub fn of_core(missing: &Missing, draft: &Draft) -> Vec<BlindSpot> {
    let mut spots = Vec::new();
    let mut add = |text: String, hides| spots.push(BlindSpot { text, hides });
    let has_unreached = draft.reached.contains(&false);
    // Rust gives each thread such a stack, for the overflow of its own.
    let are_stacks = missing.unwritten_stacks > 0 && calls_any(draft, &["sigaltstack"]);
    let unwritten = missing.unwritten + if are_stacks { 0 } else { missing.unwritten_stacks };
    if let Some(cause) = loss(missing, draft) {
        add(format!("the answer is partial, as {cause}"), Hides::Pointers);
    } else if unwritten > 0 {
        let text = format!(
            "the core has no contents for {} of memory, which is marked with MADV_DONTDUMP or was \
             never used",
            HumanBytes(unwritten)
        );
        match has_unreached {
            true => add(format!("the answer may be partial, as {text}"), Hides::Pointers),
            false => add(text, Hides::Nothing),
        }
    } else if missing.may_lack_mappings && has_unreached && points_into_gap(draft) {
        let text = "the answer may be partial, as the program points to memory that the core lacks; \
                    gcore leaves out what is marked with MADV_DONTDUMP, unless it is given -a";
        add(text.into(), Hides::Pointers);
    }
    if has_unreached && draft.copy.mappings.iter().any(|it| it.name.ends_with("[io_uring]")) {
        let text = "a core does not have the pointers in the requests of an io_uring";
        add(text.into(), Hides::Pointers);
    } else if has_unreached && calls_any(draft, &KERNEL_HOLDERS) {
        let text = "a core does not have the pointers in epoll sets and timers, so a block that \
                    only those hold counts as leaked";
        add(text.into(), Hides::Nothing);
    }
    if !missing.modules.is_empty() {
        let names = missing.modules.iter().take(3).map(|it| file_name(it)).join(", ");
        let more = missing.modules.len().checked_sub(3).filter(|&it| it > 0);
        let text = format!(
            "the build of {names}{} that the process had was not found, so names, frames or an \
             allocator's blocks may be missing; give the root of its files with --sysroot, or its \
             executable with --exe",
            more.map_or(String::new(), |count| format!(" and {count} more"))
        );
        add(text, Hides::Leaks);
    }
    if missing.has_unverified_modules {
        let text = "the core lacks the build ids of some modules, so their files were checked only \
                    by their layout";
        add(text.into(), Hides::Nothing);
    }
    spots
}

/// The gravest reason why memory is certainly missing.
fn loss(missing: &Missing, draft: &Draft) -> Option<String> {
    let (nodes, mappings) = (draft.graph.nodes.iter(), &draft.copy.mappings);
    let large = nodes.filter(|it| missing.may_lack_mappings && it.size >= page_size());
    let in_blocks = large.map(|node| unmapped_bytes(mappings, &node.range()));
    let filtered = in_blocks.fold(missing.filtered, u64::saturating_add);
    let filter = "see /proc/PID/coredump_filter and MADV_DONTDUMP";
    Some(match missing.cut {
        _ if missing.is_damaged => "the core is damaged, or cut off in its headers".into(),
        (cut @ 1.., all) => format!(
            "the core is cut off, and lacks {} of {}; see `ulimit -c` and the room on its disk",
            HumanBytes(cut),
            HumanBytes(all)
        ),
        _ if missing.lacks_threads => {
            "the core is cut off, and lacks the threads' registers".into()
        }
        _ if missing.lacks_stacks => {
            format!("the core is filtered, and lacks the stacks and the heap; {filter}")
        }
        _ if filtered > 0 => {
            format!("the core is filtered, and lacks {} of memory; {filter}", HumanBytes(filtered))
        }
        _ => return None,
    })
}

/// Whether a variable or a block that is held has the address of a page that may be in a mapping
/// which the core does not list.
fn points_into_gap(draft: &Draft) -> bool {
    let (copy, page) = (&draft.copy, page_size());
    let is_in_gap = |word: u64| {
        word.is_multiple_of(page) && word != 0 && {
            let next = copy.mappings.partition_point(|it| it.range.end <= word);
            // The kernel's own data lies before its code.
            let above = copy.mappings.get(next).filter(|it| next > 0 && it.name != "[vdso]");
            above.is_some_and(|it| {
                word >> 32 != 0
                    && word < it.range.start
                    && it.range.start - word <= LARGEST_UNLISTED
                    && !["[heap]", "[stack]"].contains(&&*it.name)
            })
        }
    };
    // The end of a buffer is kept beside its start.
    let is_an_end = |at: u64, word: u64| {
        mapping_at(&copy.mappings, word - 1).is_some_and(|below| {
            let mut beside = [at.wrapping_sub(16), at.wrapping_sub(8), at + 8].into_iter();
            // glibc notes where its last heap's reserved room ends.
            !below.writable
                || beside.any(|it| copy.memory.word(it).is_some_and(|it| below.range.contains(&it)))
        })
    };
    let points = |range: Range<u64>| {
        copy.memory.words(range).any(|(at, word)| is_in_gap(word) && !is_an_end(at, word))
    };
    let programs = copy.modules.iter().filter(|it| it.role == Role::Program);
    let held = draft.graph.nodes.iter().zip(draft.reached.iter()).filter(|it| *it.1);
    let frames =
        draft.stacks.iter().flat_map(|it| &it.frames).filter(|it| it.role == Role::Program);
    programs.flat_map(|it| it.data()).chain(held.map(|it| it.0.range())).any(points)
        || frames.flat_map(|it| &it.variables).any(|it| is_in_gap(it.value))
}

/// Whether the program or one of its libraries has a use for one of these functions of the C library.
fn calls_any(draft: &Draft, names: &[&'static str]) -> bool {
    let mut symbols = SymbolCache::default();
    draft.copy.modules.iter().filter(|it| it.role == Role::Program).any(|module| {
        let tables = symbols.of(module);
        match module.is_static {
            true => !tables.ending_with(names).is_empty(),
            false => names.iter().any(|name| tables.links_with(name)),
        }
    })
}
