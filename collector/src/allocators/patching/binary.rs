//! A module's file, as patching needs it. All addresses are the file's own.

use std::cell::OnceCell;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hashbrown::HashMap;
use iced_x86::{Decoder, DecoderOptions, Instruction};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};

use crate::process::modules::file::reader;
use crate::symbols::elf::Elf;
use crate::symbols::{DynamicSymbols, RawSymbol, SymbolKind, SymbolTables};

pub struct LoadedFile<'a> {
    pub path: &'a Path,
    pub file: Arc<File>,
    /// The root directory of its process, where that differs from ours.
    pub root: Option<PathBuf>,
    pub is_executable: bool,
}

pub struct Binary {
    file: Arc<File>,
    elf: Elf,
    /// The addresses of each executable segment, and its offset in the file.
    pub segments: Vec<(Range<u64>, u64)>,
    pub dynamic: DynamicSymbols,
    /// Its functions, in the order of their addresses, and then its variables.
    pub symbols: Vec<RawSymbol>,
    function_count: usize,
    /// It has more symbols than its exports.
    pub has_symbol_table: bool,
    /// Its code may name a variable by its absolute address.
    pub is_at_fixed_address: bool,
    imports_by_slot: OnceCell<HashMap<u64, String>>,
}

impl Binary {
    /// `None` unless it may have an allocator. The library's `patch::modules::candidate` is the same
    /// rule, for a loaded object.
    pub fn open(module: &LoadedFile) -> Option<Self> {
        let data = &reader(&module.file);
        let header = FileHeader64::<LE>::parse(data).ok()?;
        (header.e_machine(LE) == elf::EM_X86_64).then_some(())?;
        let table = header.program_headers(LE, data).ok()?;
        let elf = Elf::new(module.file.clone())?;
        let dynamic = DynamicSymbols::of(&elf)?;
        let has_caches = table.iter().any(|it| it.p_type(LE) == elf::PT_TLS);
        let has_new = || elf.section(".strtab").unwrap_or_default().has_texts(&["_Znwm\0"])[0];
        let has_own = || {
            ["malloc", "_Znwm", "_Znam"].into_iter().any(|it| dynamic.exports.contains(it))
                || (!dynamic.imports.contains("_Znwm") && has_new())
        };
        let is_candidate = (has_caches && dynamic.imports.contains("madvise"))
            || (module.is_executable && has_own());
        is_candidate.then_some(())?;

        let code = table.iter().filter(|it| it.p_type(LE) == elf::PT_LOAD);
        let segments = code.filter(|it| it.p_flags(LE).contains(elf::PF_X)).map(|it| {
            (it.p_vaddr(LE)..it.p_vaddr(LE).saturating_add(it.p_filesz(LE)), it.p_offset(LE))
        });
        let tables =
            SymbolTables::of_file(module.path, Elf::new(module.file.clone())?, module.root.clone());
        let (mut symbols, has_symbol_table) = tables.all();
        symbols.retain(|it| !it.range.is_empty());
        symbols.sort_by_key(|it| (it.kind != SymbolKind::Function, it.range.start));
        Some(Self {
            file: module.file.clone(),
            elf,
            segments: segments.collect(),
            dynamic,
            function_count: symbols.partition_point(|it| it.kind == SymbolKind::Function),
            symbols,
            has_symbol_table,
            is_at_fixed_address: header.e_type(LE) == elf::ET_EXEC,
            imports_by_slot: OnceCell::new(),
        })
    }

    pub fn functions(&self) -> &[RawSymbol] {
        &self.symbols[..self.function_count]
    }

    /// The functions that start in `range`.
    pub fn functions_in(&self, range: Range<u64>) -> &[RawSymbol] {
        let from = |address| self.functions().partition_point(|it| it.range.start < address);
        &self.functions()[from(range.start)..from(range.end.max(range.start))]
    }

    pub fn function_around(&self, address: u64) -> Option<&RawSymbol> {
        let last = self.functions_in(0..address.saturating_add(1)).last()?;
        let aliases = self.functions_in(last.range.start..last.range.start + 1);
        aliases.iter().find(|it| it.range.contains(&address))
    }

    pub fn variable_around(&self, address: u64) -> Option<&RawSymbol> {
        let variables = &self.symbols[self.function_count..];
        let last = variables[..variables.partition_point(|it| it.range.start <= address)].last();
        last.filter(|it| it.range.contains(&address))
    }

    /// The part of `range` that lies in the same segment as its start.
    pub fn code(&self, range: Range<u64>) -> Vec<u8> {
        let read = |(segment, offset): &(Range<u64>, u64)| {
            let mut bytes = vec![0; range.end.min(segment.end).checked_sub(range.start)? as usize];
            let offset = offset.checked_add(range.start - segment.start)?;
            self.file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
        };
        self.segments
            .iter()
            .find(|it| it.0.contains(&range.start))
            .and_then(read)
            .unwrap_or_default()
    }

    /// The instructions in `range`, from first to last.
    pub fn instructions(&self, range: Range<u64>) -> Vec<Instruction> {
        Decoder::with_ip(64, &self.code(range.clone()), range.start, DecoderOptions::NONE)
            .into_iter()
            .collect()
    }

    /// Up to `length` bytes of constants.
    pub fn constants(&self, address: u64, length: usize) -> Vec<u8> {
        self.elf.loaded_bytes(address, length).unwrap_or_default()
    }

    /// The function whose address the loader puts at `slot`.
    pub fn import_at(&self, slot: u64) -> Option<&str> {
        let imports = self
            .imports_by_slot
            .get_or_init(|| DynamicSymbols::slots(&self.elf).unwrap_or_default());
        imports.get(&slot).map(String::as_str)
    }
}
