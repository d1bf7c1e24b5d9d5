//! Finds the modules that allocate without passing the hooks, from their files alone.
//!
//! Such a module may never call `malloc`, so it can't be left until it shows in a stack.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use gimli::Reader;
use hashbrown::{HashMap, HashSet};
use memchr::memmem;
use object::LittleEndian;
use object::elf::Sym64;
use object::read::elf::Sym;

use super::allocator::Allocator;
use super::detect::{others, replaces_malloc, unhooked_entry_point};
use super::glibc::Glibc;
use super::opaque::KNOWN;
use crate::process::maps::mappings;
use crate::process::modules::file::open_plain;
use crate::process::procfs;
use crate::symbols::elf::Elf;
use crate::symbols::{FileStamp, ModuleFile};
use crate::system::files::file_name;
use crate::system::panics;
use crate::trace::{AllocatorSign, Notice};

/// Once so many files have been searched, all are forgotten.
const REMEMBERED: usize = 4096;
/// A section is searched in pieces of this size.
const PIECE: u64 = 1 << 20;

type Names = HashSet<String>;

/// A process to search.
pub struct Program {
    pub pid: u32,
    pub executable: String,
    /// Its calls of `malloc` do not lead to the library's.
    pub has_own_malloc: bool,
    pub is_attached: bool,
}

#[derive(Default)]
pub struct AllocatorSearch {
    /// For each file, whether it reports its blocks itself.
    searched: HashMap<FileStamp, bool>,
    /// The allocators that are loaded as shared libraries, and whose entry points are not hooked.
    unhooked: HashSet<&'static str>,
    /// A module, an allocator and its function. The name means that allocator only if it is loaded.
    imports: Vec<(String, &'static str, String)>,
    reported: HashSet<String>,
    /// For the caller to take.
    pub notices: Vec<Notice>,
}

impl AllocatorSearch {
    /// Searches the executable, and the libraries if the process still runs.
    pub fn in_program(&mut self, program: &Program) {
        let Program { pid, executable, has_own_malloc, is_attached } = program;
        self.unhooked.extend(is_attached.then_some(Glibc.name()));
        let is_same = procfs::executable(*pid).as_ref() == Some(executable);
        let place = if is_same { procfs::path(*pid, "exe") } else { executable.into() };
        if !self.in_file(executable, open_plain(&place).map(Arc::new)) && *has_own_malloc {
            self.report(executable, AllocatorSign::OwnMalloc);
        }
        for mapping in mappings(*pid).into_iter().flatten() {
            if mapping.executable && mapping.name.starts_with('/') {
                let file = open_plain(&procfs::in_root(*pid, &mapping.name));
                self.in_file(&mapping.name, file.map(Arc::new));
            }
        }
    }

    /// For a library that was loaded later, or by a process that has ended.
    pub fn in_module(&mut self, module: &ModuleFile) {
        self.in_file(&module.path, module.file());
    }

    /// Returns whether the file uses `heaptrace.h` or `Traced`, and so reports its own blocks.
    fn in_file(&mut self, module: &str, file: Option<Arc<File>>) -> bool {
        let Some((stamp, file)) = file.and_then(|it| Some((FileStamp::of(&it)?, it))) else {
            return false;
        };
        self.searched.get(&stamp).copied().unwrap_or_else(|| {
            let search = || Elf::new(file).is_some_and(|elf| self.in_elf(module, &elf));
            let reports_itself = panics::contain(search).unwrap_or(false);
            if self.searched.len() == REMEMBERED {
                self.searched.clear();
            }
            self.searched.insert(stamp, reports_itself);
            reports_itself
        })
    }

    fn in_elf(&mut self, module: &str, elf: &Elf) -> bool {
        let [imports, exports] = dynamic_symbols(elf).unwrap_or_default();
        // The calls of the API go through this function of the C library.
        if imports.contains("memfrob") {
            return true;
        }
        // heaptrace itself holds the very texts that are looked for.
        if elf.section(".note.heaptrace").is_some() {
            return false;
        }
        let offered = exports.iter().find_map(|it| unhooked_entry_point(it));
        let is_named = offered.is_some_and(|allocator| file_name(module).contains(allocator));
        let is_allocator = is_named || replaces_malloc(|name| exports.contains(name));
        if file_name(module).contains(".so") && is_allocator {
            self.unhooked.extend(offered);
            // An old loader has a `malloc` of its own, but no `memalign`.
            if exports.contains("memalign") && !exports.contains("__libc_malloc") {
                self.unhooked.insert(Glibc.name());
            }
            self.report_imports();
            return false;
        }
        // jemalloc lacks glibc's names, so calls to those pass the hooks once it is loaded.
        let libraries = others().map(|it| (it, it.name())).chain([(&Glibc as _, "jemalloc")]);
        for (allocator, library) in libraries {
            // A module that wraps a function only passes its calls on.
            let is_wrapped = |name: &str| exports.contains(name.trim_start_matches("__libc_"));
            let called =
                imports.iter().filter(|it| allocator.is_entry_point(it) && !is_wrapped(it));
            // One that allocates says the most.
            let rank =
                |it: &str| (!it.contains("malloc"), !it.contains("align"), it.contains("free"));
            let Some(function) = called.min_by_key(|&it| (rank(it), it)) else { continue };
            self.imports.push((module.into(), allocator.name(), function.clone()));
            if find(elf, ".dynstr", &[format!("lib{library}")])[0] {
                self.unhooked.insert(allocator.name());
            }
        }
        self.report_imports();
        if let Some(sign) = linked_in(elf, &imports, &exports) {
            self.report(module, sign);
        }
        false
    }

    fn report_imports(&mut self) {
        let loaded = self.imports.extract_if(.., |it| self.unhooked.contains(it.1));
        for (module, allocator, function) in Vec::from_iter(loaded) {
            self.report(&module, AllocatorSign::Calls { allocator: allocator.into(), function });
        }
    }

    fn report(&mut self, module: &str, sign: AllocatorSign) {
        if self.reported.insert(module.into()) {
            self.notices.push(Notice::Allocator { module: module.into(), sign });
        }
    }
}

/// The sign that the file has an allocator inside it, if it shows one.
fn linked_in(elf: &Elf, imports: &Names, exports: &Names) -> Option<AllocatorSign> {
    // CPython carries mimalloc, but uses it by default only if it is built without the GIL.
    if exports.contains("Py_Initialize") && !exports.contains("_Py_DecRefShared") {
        return None;
    }
    let is_imported = |symbol: &str| imports.iter().any(|name| name.ends_with(symbol));
    let marks: Vec<_> = (KNOWN.iter())
        .flat_map(|it| it.symbols.iter().map(|&symbol| (it.name, symbol)))
        .filter(|(_, symbol)| !is_imported(symbol))
        .collect();
    // Rust's entry point, and the default behind it, unless LTO has inlined that.
    let symbols = marks.iter().map(|it| it.1).chain(["__rust_alloc", "__rdl_alloc"]);
    let found = find(elf, ".strtab", &Vec::from_iter(symbols.map(|it| format!("{it}\0"))));
    let by_symbol = marks.iter().zip(&found).find(|it| *it.1).map(|it| it.0.0);
    let by_message = || {
        // Every allocator gives memory back in this way. Few other files need be read.
        imports.get("madvise")?;
        let found = find(elf, ".rodata", &KNOWN.each_ref().map(|it| it.message.to_owned()));
        KNOWN.iter().zip(found).find(|it| it.1).map(|it| it.0.name)
    };
    let is_rust_global = found[marks.len()..] == [true, false] && !is_imported("__rust_alloc");
    let linked_in = by_symbol.or_else(by_message).map(|name| AllocatorSign::LinkedIn(name.into()));
    linked_in.or(is_rust_global.then_some(AllocatorSign::RustGlobal))
}

/// The names that a file imports, and those that it exports. Leaves out C++ names, of which a library
/// can have millions.
fn dynamic_symbols(elf: &Elf) -> Option<[Names; 2]> {
    let (entries, names) = (elf.section(".dynsym")?, elf.section(".dynstr")?);
    let (entries, names) = (entries.to_slice().ok()?, names.to_slice().ok()?);
    let [mut imports, mut exports] = [Names::new(), Names::new()];
    for symbol in object::slice_from_all_bytes::<Sym64<LittleEndian>>(&entries).ok()? {
        let rest = names.get(symbol.st_name(LittleEndian) as usize..)?;
        let name = &rest[..memchr::memchr(0, &rest[..rest.len().min(256)]).unwrap_or(0)];
        if !name.starts_with(b"_Z") {
            let set = if symbol.is_undefined(LittleEndian) { &mut imports } else { &mut exports };
            set.insert(String::from_utf8_lossy(name).into_owned());
        }
    }
    Some([imports, exports])
}

/// Whether each text is in the section.
fn find(elf: &Elf, section: &str, texts: &[String]) -> Vec<bool> {
    let (mut found, mut piece) = (vec![false; texts.len()], Vec::new());
    let overlap = texts.iter().map(String::len).max().unwrap_or(0);
    let mut bytes = elf.section(section).unwrap_or_default();
    while Read::take(&mut bytes, PIECE).read_to_end(&mut piece).is_ok_and(|length| length > 0) {
        for (text, found) in texts.iter().zip(&mut found) {
            *found |= memmem::find(&piece, text.as_bytes()).is_some();
        }
        piece.drain(..piece.len().saturating_sub(overlap));
    }
    found
}
