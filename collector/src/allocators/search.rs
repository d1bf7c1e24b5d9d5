//! Finds the modules that allocate without passing the hooks, from their files.
//!
//! Such a module may never call `malloc`, so it can't be left until it shows in a stack.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use heaptrace_shared::attach::ENTRY;
use heaptrace_shared::patch::Unpatched;

use super::allocator::Allocator;
use super::detect::{others, replaces_malloc, unhooked_entry_point};
use super::entry_points::standard::CONTROLS;
use super::entry_points::{INTERFACES, is_patched};
use super::glibc::Glibc;
use super::patching::{LoadedFile, Plan};
use crate::process::maps::{Mapping, mappings};
use crate::process::modules::file::open_plain;
use crate::process::procfs;
use crate::symbols::elf::Elf;
use crate::symbols::{DynamicSymbols, FileStamp, ModuleFile};
use crate::system::files::file_name;
use crate::system::panics;
use crate::trace::{AllocatorSign, Notice};

/// Once so many files have been searched, all are forgotten.
const REMEMBERED: usize = 4096;
const NO_SYMBOLS: &str =
    "it has no symbol table or debug file in which to find all of the allocator's functions";

/// A process to search.
pub struct Program {
    pub pid: u32,
    pub executable: String,
    /// Its calls of `malloc` do not lead to the library's.
    pub has_own_malloc: bool,
    pub is_attached: bool,
    pub unpatched: Option<Unpatched>,
}

/// A module to search.
struct Subject<'a> {
    path: &'a str,
    file: Option<Arc<File>>,
    root: Option<PathBuf>,
    is_executable: bool,
    /// Why some module of its process, perhaps this one, has not been patched.
    unpatched: Option<Unpatched>,
}

/// What the search of a file has found.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Found {
    Nothing,
    /// It uses `heaptrace.h` or `Traced`.
    OwnReports,
    EntryPoints,
}

#[derive(Default)]
pub struct AllocatorSearch {
    searched: HashMap<(FileStamp, Option<Unpatched>), Found>,
    /// The allocators that are loaded as shared libraries, each with whether it has been patched.
    shared: HashMap<&'static str, bool>,
    /// Their entry points that can't be patched.
    refused: HashSet<String>,
    /// A module, an allocator and its function. The name means that allocator only if it is loaded.
    imports: Vec<(String, &'static str, String)>,
    reported: HashSet<String>,
    /// An allocator that we don't know has more functions than those of C and C++. The program may
    /// have blocks from them, in memory that looks free.
    pub has_unknown_interface: bool,
    /// For the caller to take.
    pub notices: Vec<Notice>,
}

impl AllocatorSearch {
    /// Searches the executable, and the libraries if the process still runs.
    pub fn in_program(&mut self, program: &Program) {
        let &Program { pid, ref executable, has_own_malloc, is_attached, unpatched } = program;
        self.shared.extend(is_attached.then_some((Glibc.name(), false)));
        let subject = |path, file: Option<File>, is_executable| {
            let (file, root) = (file.map(Arc::new), Some(procfs::path(pid, "root")));
            Subject { path, file, root, is_executable, unpatched }
        };
        // The process may end or start another program at any time.
        let running = open_plain(&procfs::path(pid, "exe"));
        let running = running.filter(|_| procfs::executable(pid).as_ref() == Some(executable));
        let file = running.or_else(|| open_plain(executable.as_ref()));
        let mut found = vec![(executable, self.in_file(subject(executable, file, true)))];
        if has_own_malloc && unpatched.is_some() && found[0].1 != Some(Found::OwnReports) {
            self.report(executable, AllocatorSign::OwnMalloc);
        }
        let mappings = mappings(pid).unwrap_or_default();
        for Mapping { name, .. } in mappings.iter().filter(|it| it.executable) {
            if name.starts_with('/') {
                let file = open_plain(&procfs::in_root(pid, name));
                found.push((name, self.in_file(subject(name, file, false))));
            }
        }
        if let Some(cause) = unpatched {
            self.report_if_unplaced(cause, &found);
        }
        if unpatched.is_some_and(|it| ![Unpatched::Unknown, Unpatched::DestroyedHeap].contains(&it))
        {
            self.shared.values_mut().for_each(|is_patched| *is_patched = false);
            self.report_imports();
        }
    }

    /// For a library that was loaded later, or by a process that has ended.
    pub fn in_module(&mut self, module: &ModuleFile) {
        let (path, file) = (module.path.as_str(), module.file());
        self.in_file(Subject { path, file, root: None, is_executable: false, unpatched: None });
    }

    /// A cause is reported with the modules that have entry points. The one that it is about may be
    /// deleted or unloaded, though. `found` starts with the executable.
    fn report_if_unplaced(&mut self, cause: Unpatched, found: &[(&String, Option<Found>)]) {
        use Unpatched::*;
        let unread = found.iter().find(|it| it.1.is_none());
        let is_unplaced = match cause {
            Unknown => false,
            NoFile if unread.is_some() => true,
            // These come up before anyone has looked into the module.
            NoAnswer | NoRoom | Forbidden => unread.is_some(),
            _ => found.iter().all(|it| matches!(it.1, None | Some(Found::Nothing))),
        };
        if is_unplaced {
            let (allocator, cause) = ("what may be an allocator".into(), cause.reason().into());
            let module = unread.unwrap_or(&found[0]).0.trim_end_matches(" (deleted)");
            self.report(module, AllocatorSign::Unhooked { allocator, cause });
        }
    }

    /// `None` without a file.
    fn in_file(&mut self, subject: Subject) -> Option<Found> {
        let stamp = subject.file.as_ref().and_then(FileStamp::of)?;
        self.searched.get(&(stamp, subject.unpatched)).copied().or_else(|| {
            let found = panics::contain(|| self.in_elf(&subject)).ok().flatten();
            let found = found.unwrap_or(Found::Nothing);
            if self.searched.len() >= REMEMBERED {
                self.searched.clear();
            }
            self.searched.extend([None, subject.unpatched].map(|it| ((stamp, it), found)));
            Some(found)
        })
    }

    fn in_elf(&mut self, subject: &Subject) -> Option<Found> {
        let (module, file) = (subject.path, subject.file.clone()?);
        let elf = Elf::new(file.clone())?;
        let symbols = DynamicSymbols::of(&elf).unwrap_or_default();
        // The calls of the API go through this function of the C library.
        if symbols.imports.contains("memfrob") {
            return Some(Found::OwnReports);
        }
        // heaptrace itself holds the very texts that are looked for.
        elf.section(".note.heaptrace").is_none().then_some(())?;
        let (root, is_executable) = (subject.root.clone(), subject.is_executable);
        let plan = Plan::of(&LoadedFile { path: module.as_ref(), file, root, is_executable });

        self.has_unknown_interface |= plan.shares_inner_functions;
        let exports = &symbols.exports;
        let offered = exports.iter().find_map(|it| unhooked_entry_point(it));
        let is_named = offered.is_some_and(|allocator| file_name(module).contains(allocator));
        if file_name(module).contains(".so")
            && (is_named || replaces_malloc(|it| exports.contains(it)))
        {
            if let Some(allocator) = offered {
                *self.shared.entry(allocator).or_insert(true) &= !plan.is_empty();
            }
            // The C library, its loader and our library export these.
            let is_known = ["printf", "_r_debug", ENTRY].into_iter().any(|it| exports.contains(it));
            self.has_unknown_interface |=
                offered.is_none() && !is_known && !exports.iter().all(|it| is_usual(it));
            self.refused.extend(plan.refused.iter().map(|it| it.0.clone()));
            // An old loader has a `malloc` of its own, but no `memalign`.
            if exports.contains("memalign") && !exports.contains("__libc_malloc") {
                self.shared.insert(Glibc.name(), false);
            }
        } else {
            self.note_imports(module, &elf, &symbols);
            let sign =
                unhooked(&plan, subject.unpatched).or_else(|| linked_in(&elf, &symbols, &plan));
            sign.into_iter().for_each(|sign| self.report(module, sign));
        }
        self.report_imports();
        Some(if plan.allocators.is_empty() { Found::Nothing } else { Found::EntryPoints })
    }

    fn note_imports(&mut self, module: &str, elf: &Elf, symbols: &DynamicSymbols) {
        // jemalloc lacks glibc's names, so calls to those pass the hooks once it is loaded.
        let libraries = others().map(|it| (it, it.name())).chain([(&Glibc as _, "jemalloc")]);
        for (allocator, library) in libraries {
            // A module that wraps a function only passes its calls on.
            let is_wrapped =
                |name: &str| symbols.exports.contains(name.trim_start_matches("__libc_"));
            let called =
                symbols.imports.iter().filter(|it| allocator.is_entry_point(it) && !is_wrapped(it));
            let mut called = Vec::from_iter(called);
            // One that allocates says the most.
            called.sort_by_key(|&it| {
                (!it.contains("malloc"), !it.contains("align"), it.contains("free"), it)
            });
            if !called.is_empty() && has_texts(elf, ".dynstr", &[&format!("lib{library}")])[0] {
                let can_patch = cfg!(target_arch = "x86_64") && allocator.name() == library;
                *self.shared.entry(allocator.name()).or_insert(true) &= can_patch;
            }
            self.imports
                .extend(called.into_iter().map(|it| (module.into(), allocator.name(), it.clone())));
        }
    }

    fn report_imports(&mut self) {
        let gets_past = |(_, allocator, function): &mut (_, &str, String)| {
            let has_hook = is_patched(function) && !self.refused.contains(function);
            self.shared.get(allocator).is_some_and(|&is_patched| !(is_patched && has_hook))
        };
        for (module, allocator, function) in Vec::from_iter(self.imports.extract_if(.., gets_past))
        {
            self.report(&module, AllocatorSign::Calls { allocator: allocator.into(), function });
        }
    }

    fn report(&mut self, module: &str, sign: AllocatorSign) {
        if self.reported.insert(module.into()) {
            self.notices.push(Notice::Allocator { module: module.into(), sign });
        }
    }
}

/// Whether any library that replaces `malloc` may export this name.
fn is_usual(name: &str) -> bool {
    const OF_LINKER: [&str; 5] = ["_init", "_fini", "_end", "_edata", "__bss_start"];
    is_patched(name) || OF_LINKER.contains(&name) || CONTROLS.iter().any(|it| name.contains(it))
}

/// How blocks may get past the hooks of a module that has entry points.
fn unhooked(plan: &Plan, unpatched: Option<Unpatched>) -> Option<AllocatorSign> {
    let &first = plan.allocators.first()?;
    let bypass = plan.refused.first().map(|it| &it.1).or(plan.bypass.as_ref());
    let (allocator, cause) = match (unpatched.filter(|&it| it != Unpatched::Unknown), bypass) {
        (Some(cause), _) => (first, cause.reason().into()),
        (_, Some(bypass)) => (bypass.allocator, bypass.cause.clone()),
        _ => (first, (!plan.has_symbol_table).then_some(NO_SYMBOLS)?.into()),
    };
    Some(AllocatorSign::Unhooked { allocator: allocator.into(), cause })
}

/// The sign that the file has an allocator inside it beside those of its `plan`, if it shows one.
fn linked_in(elf: &Elf, symbols: &DynamicSymbols, plan: &Plan) -> Option<AllocatorSign> {
    (!symbols.has_idle_mimalloc()).then_some(())?;
    let unplanned = Vec::from_iter(others().filter(|it| !plan.allocators.contains(&it.name())));
    let is_imported = |symbol: &str| symbols.imports.iter().any(|name| name.ends_with(symbol));
    let marks: Vec<_> = (unplanned.iter())
        .flat_map(|it| it.signs().symbols.iter().map(|&symbol| (it.name(), symbol)))
        .filter(|(_, symbol)| !is_imported(symbol))
        .collect();
    // Rust's entry point, and the default behind it, unless LTO has inlined that.
    let names = marks.iter().map(|it| it.1).chain(["__rust_alloc", "__rdl_alloc"]);
    let names = Vec::from_iter(names.map(|it| format!("{it}\0")));
    let found = has_texts(elf, ".strtab", &Vec::from_iter(names.iter().map(String::as_str)));
    let by_symbol = marks.iter().zip(&found).find(|it| *it.1).map(|it| it.0.0);
    let by_message = || {
        // Every allocator gives memory back in this way. Few other files need be read.
        symbols.imports.get("madvise")?;
        let messages = Vec::from_iter(unplanned.iter().map(|it| it.signs().message));
        unplanned
            .iter()
            .zip(has_texts(elf, ".rodata", &messages))
            .find(|it| it.1)
            .map(|it| it.0.name())
    };
    let Some(name) = by_symbol.or_else(by_message) else {
        let is_rust_global = found[marks.len()..] == [true, false] && !is_imported("__rust_alloc");
        return (is_rust_global && plan.is_empty()).then_some(AllocatorSign::RustGlobal);
    };
    let could_patch = cfg!(target_arch = "x86_64") && INTERFACES.iter().any(|it| it.name == name);
    Some(match could_patch && elf.section(".symtab").is_none() {
        true => AllocatorSign::Unhooked { allocator: name.into(), cause: NO_SYMBOLS.into() },
        false => AllocatorSign::LinkedIn(name.into()),
    })
}

/// Whether each text is in the section.
fn has_texts(elf: &Elf, section: &str, texts: &[&str]) -> Vec<bool> {
    elf.section(section).unwrap_or_default().has_texts(texts)
}
