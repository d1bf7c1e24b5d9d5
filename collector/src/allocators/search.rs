//! Finds the modules whose allocations pass the hooks by, from their files alone.
//!
//! Such a module may never call `malloc`, so it can't be left until it shows in a stack.

use std::fs::File;
use std::io::Read;
use std::num::NonZeroUsize;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use gimli::Reader;
use hashbrown::HashSet;
use lru::LruCache;
use memchr::memmem;
use object::LittleEndian;
use object::elf::Sym64;
use object::read::elf::Sym;

use crate::process::maps::mappings;
use crate::process::procfs;
use crate::symbols::ModuleFile;
use crate::symbols::elf::Elf;
use crate::system::files::{descriptor_path, file_name};
use crate::system::panics;
use crate::trace::{AllocatorSign, Notice};

/// No more files are remembered as searched.
const REMEMBERED: NonZeroUsize = NonZeroUsize::new(4096).unwrap();
/// A section is searched in pieces of this size.
const PIECE: u64 = 1 << 20;

struct Allocator {
    name: &'static str,
    /// The ends of symbols that it has when linked in, under any prefix.
    symbols: &'static [&'static str],
    /// Text that is still there after stripping.
    message: &'static str,
}

const ALLOCATORS: [Allocator; 5] = [
    Allocator {
        name: "jemalloc",
        symbols: &["_rjem_mallocx", "je_mallocx"],
        message: "<jemalloc>: Error",
    },
    Allocator {
        name: "mimalloc",
        symbols: &["mi_malloc_aligned", "_mi_malloc_generic"],
        message: "mimalloc: error: ",
    },
    Allocator { name: "tcmalloc", symbols: &["tc_memalign"], message: "in page heap freelist" },
    Allocator { name: "snmalloc", symbols: &["sn_rust_alloc"], message: "snmalloc pagemap" },
    Allocator { name: "rpmalloc", symbols: &["rpmalloc_initialize"], message: "rpmalloc-page" },
];

/// The allocator whose own interface has this function, if that allocates or frees.
pub fn unhooked_entry_point(symbol: &str) -> Option<&'static str> {
    const VERBS: [&str; 9] =
        ["alloc", "free", "new", "delete", "memalign", "dup", "expand", "realpath", "destroy"];
    const QUERIES: [&str; 6] = ["_size", "_stats", "nallocx", "sallocx", "_conf", "_message"];
    // Other libraries use these names for other things, so our library must not export them.
    if ["_aligned_malloc", "reallocarr", "reallocf", "vfree"].contains(&symbol) {
        return Some("mimalloc");
    }
    let (allocator, function) = match symbol.trim_start_matches('_').split_once('_') {
        Some(("je" | "rjem", function)) => ("jemalloc", function),
        Some(("mi", function)) => ("mimalloc", function),
        Some(("tc", function)) => ("tcmalloc", function),
        None if symbol.ends_with("allocx") => ("jemalloc", symbol),
        _ => return None,
    };
    let frees = function.contains("free") || function.contains("delete");
    let only_asks = !frees && QUERIES.iter().any(|it| function.contains(it));
    (VERBS.iter().any(|verb| function.contains(verb)) && !only_asks).then_some(allocator)
}

/// glibc's own names for its functions. They reach the hooks if the process has had them from its
/// start, and its allocator has these names too.
const SECOND_NAMES: [&str; 7] = [
    "__libc_malloc",
    "__libc_calloc",
    "__libc_realloc",
    "__libc_memalign",
    "__libc_valloc",
    "__libc_pvalloc",
    "__libc_free",
];
const GLIBC: &str = "glibc";

/// A process to search.
pub struct Program {
    pub pid: u32,
    pub executable: String,
    /// Its calls of `malloc` do not lead to the library's.
    pub has_own_malloc: bool,
    pub is_attached: bool,
}

pub struct AllocatorSearch {
    /// By device, inode and time of change: whether the file reports its blocks itself.
    searched: LruCache<(u64, u64, i64, i64), bool>,
    /// The allocators that have been seen as shared libraries, and glibc if its second names are unseen.
    shared: HashSet<&'static str>,
    /// A module, an allocator and its function. The name means that allocator only if it is loaded.
    imports: Vec<(String, &'static str, String)>,
    reported: HashSet<String>,
    /// For the caller to take.
    pub notices: Vec<Notice>,
}

impl Default for AllocatorSearch {
    fn default() -> Self {
        Self {
            searched: LruCache::new(REMEMBERED),
            shared: HashSet::new(),
            imports: Vec::new(),
            reported: HashSet::new(),
            notices: Vec::new(),
        }
    }
}

impl AllocatorSearch {
    /// Searches the executable, and the libraries if the process still runs.
    pub fn in_program(&mut self, program: &Program) {
        let Program { pid, executable, has_own_malloc, is_attached } = program;
        self.shared.extend(is_attached.then_some(GLIBC));
        let is_same = procfs::executable(*pid).as_ref() == Some(executable);
        let place = if is_same { procfs::path(*pid, "exe") } else { executable.into() };
        if !self.in_file(executable, &place) && *has_own_malloc {
            self.report(executable, AllocatorSign::OwnMalloc);
        }
        for mapping in mappings(*pid).into_iter().flatten() {
            if mapping.executable && mapping.name.starts_with('/') {
                self.in_file(&mapping.name, &procfs::in_root(*pid, &mapping.name));
            }
        }
    }

    /// For a library that was loaded later, or by a process that has ended.
    pub fn in_module(&mut self, module: &ModuleFile) {
        if let Some(file) = module.file() {
            self.in_file(&module.path, &descriptor_path(&*file));
        }
    }

    /// Returns whether the file uses `heaptrace.h` or `Traced`, and so reports its own blocks.
    fn in_file(&mut self, module: &str, place: &Path) -> bool {
        let Some(status) = place.metadata().ok().filter(|it| it.is_file()) else { return false };
        let key = (status.dev(), status.ino(), status.mtime(), status.mtime_nsec());
        if let Some(&reports_itself) = self.searched.get(&key) {
            return reports_itself;
        }
        let Ok(file) = File::open(place) else { return false };
        let search = || Elf::new(file).is_some_and(|elf| self.in_elf(module, &elf));
        let reports_itself = panics::contain(search).unwrap_or(false);
        self.searched.put(key, reports_itself);
        reports_itself
    }

    fn in_elf(&mut self, module: &str, elf: &Elf) -> bool {
        let Linkage { imports, exports } = Linkage::of(elf).unwrap_or_default();
        // The calls of the API go through this function of the C library.
        if imports.contains("memfrob") {
            return true;
        }
        // heaptrace itself holds the very texts that are looked for.
        if elf.section(".note.heaptrace").is_some() {
            return false;
        }
        let is_library = file_name(module).contains(".so");
        let offered = exports.iter().find_map(|it| unhooked_entry_point(it));
        let is_named = offered.is_some_and(|allocator| file_name(module).contains(allocator));
        if is_library && (is_named || exports.contains("malloc")) {
            self.shared.extend(offered);
            // An old loader has a `malloc` of its own, but no `memalign`.
            if exports.contains("memalign") && !exports.contains(SECOND_NAMES[0]) {
                self.shared.insert(GLIBC);
            }
            self.report_imports();
            return false;
        }
        for allocator in &ALLOCATORS {
            let is_its = |name: &&String| unhooked_entry_point(name) == Some(allocator.name);
            // One that allocates says the most.
            let rank =
                |it: &&String| (!it.contains("malloc"), !it.contains("align"), (*it).clone());
            let Some(function) = imports.iter().filter(is_its).min_by_key(rank) else { continue };
            self.imports.push((module.into(), allocator.name, function.clone()));
            if find(elf, ".dynstr", &[format!("lib{}", allocator.name)])[0] {
                self.shared.insert(allocator.name);
            }
        }
        // One that wraps a function only passes its calls on.
        let is_wrapped = |name: &str| exports.contains(name.trim_start_matches("__libc_"));
        let direct = SECOND_NAMES.into_iter().find(|&it| imports.contains(it) && !is_wrapped(it));
        if let Some(function) = direct {
            self.imports.push((module.into(), GLIBC, function.into()));
            if find(elf, ".dynstr", &["libjemalloc".into()])[0] {
                self.shared.insert(GLIBC);
            }
        }
        self.report_imports();
        if let Some(sign) = linked_in(elf, &imports, &exports) {
            self.report(module, sign);
        }
        false
    }

    fn report_imports(&mut self) {
        let loaded = self.imports.extract_if(.., |it| self.shared.contains(it.1));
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

fn linked_in(
    elf: &Elf,
    imports: &HashSet<String>,
    exports: &HashSet<String>,
) -> Option<AllocatorSign> {
    // CPython carries mimalloc, but uses it by default only if it is built without the GIL.
    if exports.contains("Py_Initialize") && !exports.contains("_Py_DecRefShared") {
        return None;
    }
    let marks: Vec<_> = (ALLOCATORS.iter())
        .flat_map(|it| it.symbols.iter().map(|&symbol| (it.name, symbol)))
        .filter(|(_, symbol)| !imports.iter().any(|name| name.ends_with(symbol)))
        .collect();
    // Rust's entry point, and the default behind it, unless LTO has inlined that.
    let symbols = marks.iter().map(|it| it.1).chain(["__rust_alloc", "__rdl_alloc"]);
    let found = find(elf, ".strtab", &Vec::from_iter(symbols.map(|it| format!("{it}\0"))));
    let by_symbol = marks.iter().zip(&found).find(|it| *it.1).map(|it| it.0.0);
    let by_message = || {
        // Every allocator gives memory back in this way. Few other files need be read.
        imports.get("madvise")?;
        let found = find(elf, ".rodata", &ALLOCATORS.map(|it| it.message.to_owned()));
        ALLOCATORS.iter().zip(found).find(|it| it.1).map(|it| it.0.name)
    };
    match by_symbol.or_else(by_message) {
        Some(name) => Some(AllocatorSign::LinkedIn(name.into())),
        None => {
            let is_imported = imports.iter().any(|name| name.ends_with("__rust_alloc"));
            (found[marks.len()..] == [true, false] && !is_imported)
                .then_some(AllocatorSign::RustGlobal)
        }
    }
}

/// The names in a file's dynamic symbol table.
#[derive(Default)]
struct Linkage {
    imports: HashSet<String>,
    exports: HashSet<String>,
}

impl Linkage {
    /// Leaves out C++ names, of which a library can have millions.
    fn of(elf: &Elf) -> Option<Self> {
        let (entries, names) = (elf.section(".dynsym")?, elf.section(".dynstr")?);
        let (entries, names) = (entries.to_slice().ok()?, names.to_slice().ok()?);
        let mut linkage = Self::default();
        for symbol in object::slice_from_all_bytes::<Sym64<LittleEndian>>(&entries).ok()? {
            let rest = names.get(symbol.st_name(LittleEndian) as usize..)?;
            let name = &rest[..memchr::memchr(0, &rest[..rest.len().min(256)]).unwrap_or(0)];
            if !name.starts_with(b"_Z") {
                let is_import = symbol.is_undefined(LittleEndian);
                let set = if is_import { &mut linkage.imports } else { &mut linkage.exports };
                set.insert(String::from_utf8_lossy(name).into_owned());
            }
        }
        Some(linkage)
    }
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
