//! All that patching needs to know of one file. Programs are started again and again, so it is
//! worked out once.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::{Arc, LazyLock, OnceLock};

use heaptrace_shared::patch::{Signature, form};
use iced_x86::Register;
use itertools::Itertools;
use lru::LruCache;
use parking_lot::Mutex;

use super::binary::{Binary, LoadedFile};
use super::bypasses::{self, Bypass};
use super::entries::{Entries, Entry, is_hooked};
use super::flow::Flow;
use super::locking::malloc_code;
use super::prologue::Prologue;
use super::references::{Reference, branches_to};
use crate::symbols::FileStamp;
use crate::system::panics;

const REMEMBERED: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
const ARGUMENTS: [Register; 6] =
    [Register::RDI, Register::RSI, Register::RDX, Register::RCX, Register::R8, Register::R9];

type Pending = Arc<OnceLock<Arc<Plan>>>;

static PLANS: LazyLock<Mutex<LruCache<(FileStamp, bool), Pending>>> =
    LazyLock::new(|| Mutex::new(LruCache::new(REMEMBERED)));

/// All addresses are the file's own.
#[derive(Default)]
pub struct Plan {
    /// The names of the allocators that get hooks.
    pub allocators: Vec<&'static str>,
    pub(super) patches: Vec<Patch>,
    /// The entry points that get none, each after its symbol.
    pub refused: Vec<(String, Bypass)>,
    /// Code in the module that gets past the hooks.
    pub bypass: Option<Bypass>,
    /// See [`bypasses::shares_inner_functions`].
    pub shares_inner_functions: bool,
    pub has_symbol_table: bool,
    pub(super) visit_blocks: Option<u64>,
    /// The allocator's code, if the module is an executable that serves `malloc`.
    pub malloc_code: Vec<Range<u64>>,
}

pub struct Patch {
    pub function: u64,
    pub prologue: Prologue,
    pub signature: Signature,
    /// See [`Hooks::preserving`](heaptrace_shared::patch::Hooks::preserving).
    pub preserves_registers: bool,
}

impl Plan {
    /// It is empty for a module without an allocator.
    pub fn of(module: &LoadedFile) -> Arc<Self> {
        let Some(stamp) = FileStamp::of(&module.file) else { return Arc::default() };
        let pending =
            PLANS.lock().get_or_insert((stamp, module.is_executable), Arc::default).clone();
        let make = || panics::contain(|| Self::make(module)).ok().flatten().unwrap_or_default();
        pending.get_or_init(|| Arc::new(make())).clone()
    }

    pub fn is_empty(&self) -> bool {
        self.patches.is_empty()
    }

    /// The bytes that give way to jumps.
    #[cfg(target_arch = "x86_64")]
    pub fn covered(&self) -> impl Iterator<Item = Range<u64>> {
        self.patches.iter().map(|it| it.prologue.covered())
    }

    fn make(module: &LoadedFile) -> Option<Self> {
        let binary = &Binary::open(module).filter(is_wanted)?;
        let flow = &mut Flow::new(binary);
        let entries = Entries::find(flow, module.is_executable);
        let prologues = entries
            .whole
            .values()
            .map(|it| (it, Prologue::of(binary, &it.symbol.range)))
            .collect_vec();
        let inner = bypasses::inner_functions(flow, &entries);
        let covered = prologues.iter().flat_map(|it| &it.1).flat_map(Prologue::covered);
        // A call of an entry point is no jump into it, and there may be a million.
        let mut targets = BTreeSet::from_iter(covered.filter(|it| !entries.whole.contains_key(it)));
        targets.extend(inner.keys());
        let references = branches_to(binary, &targets);

        let mut whole = binary.functions().iter().filter(|it| it.suffix.is_empty());
        let visit_blocks = whole.find(|it| it.name == "mi_heap_visit_blocks");
        let mut plan = Self {
            allocators: entries
                .whole
                .values()
                .chain(&entries.clones)
                .map(|it| it.allocator)
                .unique()
                .collect(),
            bypass: bypasses::find(flow, &entries, &inner, &references),
            shares_inner_functions: bypasses::shares_inner_functions(flow, &entries),
            has_symbol_table: binary.has_symbol_table,
            visit_blocks: visit_blocks.map(|it| it.range.start),
            ..Self::default()
        };
        let mut refused = Vec::new();
        for (entry, prologue) in prologues {
            match prologue.and_then(|it| Self::patch(flow, entry, it, &references)) {
                Ok(patch) => plan.patches.push(patch),
                Err(flaw) => refused.push((entry, flaw)),
            }
        }
        for (Entry { symbol, allocator, signature }, flaw) in refused {
            let is_patched = |address| plan.patches.iter().any(|it| it.function == address);
            let passes_on =
                flow.always_calls(symbol.range.start, &|it| is_hooked(binary, it, is_patched));
            if signature.form != form::INTERNAL
                && (!passes_on || signature.form == form::DESTROY_HEAP)
            {
                let cause = format!("{} {flaw}", bypasses::name(symbol));
                plan.refused.push((symbol.name.clone(), Bypass { allocator, cause }));
            }
        }
        if module.is_executable && binary.dynamic.exports.contains("malloc") {
            plan.malloc_code = malloc_code(flow, &entries);
        }
        Some(plan)
    }

    /// An error completes "the function ...".
    fn patch(
        flow: &mut Flow,
        Entry { symbol, signature, .. }: &Entry,
        prologue: Prologue,
        references: &[Reference],
    ) -> Result<Patch, &'static str> {
        let function = symbol.range.start;
        if flow.loops_to_start(function)
            || prologue.is_landed_in(flow.binary, &symbol.range, references)
        {
            return Err("has a jump into its first instructions, where the hook would go");
        }
        // LLVM drops an argument that all callers have the same for, and keeps the function's name.
        let sizes = [signature.size, signature.count]
            .into_iter()
            .filter_map(|it| ARGUMENTS.get(usize::from(it)));
        let is_exported = flow.binary.dynamic.exports.contains(&symbol.name);
        if !is_exported && !sizes.into_iter().all(|&it| flow.may_read(function, it)) {
            return Err("has lost some of its arguments to the optimiser");
        }
        let preserves_registers = !flow.calls_unseen_code(function);
        Ok(Patch { function, prologue, signature: *signature, preserves_registers })
    }
}

fn is_wanted(binary: &Binary) -> bool {
    let exports = |name| binary.dynamic.exports.contains(name);
    // A sanitizer must own the heap.
    cfg!(target_arch = "x86_64")
        && !exports("__sanitizer_get_allocated_size")
        && !binary.dynamic.has_idle_mimalloc()
}
