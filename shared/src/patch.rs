//! How the entry points of an allocator inside a module lead to the library's hooks.
//!
//! The library maps an **area** within a jump's reach of the module. The collector makes its
//! contents, and for each entry point a jump that takes the place of the first instructions:
//!
//! ```text
//!   caller -> jump -> stub -> hook -> trampoline -> the rest of the function
//!                      |               the first instructions, moved
//!                      loads the address of its slot
//! ```
//!
//! An area starts with a [`Head`] and its slots. It never changes and outlasts a detach, as a
//! thread may be in it at any time.

pub const AREA_BYTES: usize = 64 << 10;
pub const JUMP_BYTES: usize = 5;
/// So many bytes may have to move: an instruction of 15 can start in the jump's last byte.
pub const MOST_MOVED: usize = JUMP_BYTES + 14;
/// How many modules of a process can have an area.
pub const MAX_MODULES: usize = 32;
/// The library's variable that holds its [`Table`].
pub const TABLE_SYMBOL: &str = "heaptrace_patched";

/// A structure that travels as its bytes.
///
/// # Safety
/// It has no padding, and any bytes are a valid value.
pub unsafe trait Plain: Copy {
    fn bytes(&self) -> &[u8] {
        // SAFETY: it has no padding.
        unsafe { std::slice::from_raw_parts(std::ptr::from_ref(self).cast(), size_of::<Self>()) }
    }

    /// From the start of `bytes`.
    fn read(bytes: &[u8]) -> Option<Self> {
        // SAFETY: there are enough bytes, and any are valid.
        (bytes.len() >= size_of::<Self>())
            .then(|| unsafe { bytes.as_ptr().cast::<Self>().read_unaligned() })
    }
}

/// What a function does, in terms of the arguments that its [`Signature`] names.
pub mod form {
    /// Returns a new block, or null.
    pub const ALLOCATE: u8 = 1;
    /// Stores a new block where `block` points, and returns 0 if it has.
    pub const ALLOCATE_INDIRECTLY: u8 = 2;
    pub const REALLOCATE: u8 = 3;
    /// The old block is freed even if there is no new one.
    pub const REALLOCATE_OR_FREE: u8 = 4;
    /// `block` points to the block, before and after. Returns 0 on success.
    pub const REALLOCATE_INDIRECTLY: u8 = 5;
    /// Resizes a block in place, and returns it or null.
    pub const EXPAND: u8 = 6;
    /// The same, by up to `count` bytes more if it can. Returns the size that the block then has.
    pub const EXTEND: u8 = 7;
    pub const FREE: u8 = 8;
    /// Returns a new string. It allocates nothing if it is given a buffer, as `block`.
    pub const STRING: u8 = 9;
    pub const WIDE_STRING: u8 = 10;
    /// Stores a new string or null where `block` points, and returns 0 if it has.
    pub const STRING_INDIRECTLY: u8 = 11;
    /// Frees all blocks of the heap in `block`. Without that argument, they can't be listed.
    pub const DESTROY_HEAP: u8 = 12;
    /// What it allocates and frees is the allocator's own.
    pub const INTERNAL: u8 = 13;
    pub const FREE_WITH_RESULT: u8 = 14;
}

/// Stands for an argument that a function does not have.
pub const ABSENT: u8 = u8::MAX;

/// A function's [`form`], and the indexes of its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Signature {
    pub form: u8,
    pub block: u8,
    pub size: u8,
    /// Multiplies the size.
    pub count: u8,
    /// The size is in units of 2 to this power.
    pub unit_shift: u8,
    /// Not 0 if it has a seventh argument, which is on the stack.
    pub uses_stack: u8,
}

/// The addresses to which stubs jump. Each expects the slot's address in `r11`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Hooks {
    pub plain: u64,
    /// Changes no register but the result's. The stub has pushed `r11`.
    pub preserving: u64,
    /// Records nothing. It is for the library's exported hooks, which record the call themselves.
    pub silent: u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Head {
    /// 0 until the area has been filled.
    pub slots: u64,
    pub hooks: Hooks,
}

/// One entry point.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Slot {
    /// Calling this runs the function as it was.
    pub trampoline: u64,
    /// mimalloc's `mi_heap_visit_blocks`, for [`form::DESTROY_HEAP`].
    pub visit_blocks: u64,
    pub signature: Signature,
    pub jump: [u8; JUMP_BYTES],
    /// The bytes that the jump and the trampoline stand for, and how many they are.
    pub original: [u8; MOST_MOVED + 1],
    pub original_length: u8,
    pub function: u64,
    /// Where the jump goes: at the function's start, or after its `endbr64`.
    pub place: u64,
    /// The address after the original bytes.
    pub rest: u64,
    /// The stub for [`Hooks::silent`].
    pub silent_stub: u64,
}

impl Slot {
    pub fn original(&self) -> &[u8] {
        &self.original[..usize::from(self.original_length).clamp(JUMP_BYTES, MOST_MOVED)]
    }
}

/// The slots in an area's bytes.
pub fn slots(area: &[u8]) -> impl Iterator<Item = Slot> + Clone {
    let count = Head::read(area).map_or(0, |head| head.slots as usize);
    let rest = area.get(size_of::<Head>()..).unwrap_or_default();
    rest.chunks(size_of::<Slot>()).take(count).filter_map(Slot::read)
}

/// A module that has an area.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Module {
    /// What the loader added to the addresses in its file.
    pub bias: u64,
    /// The address of its dynamic section.
    pub dynamic: u64,
    /// 0 in an unused row.
    pub area: u64,
}

/// What a tracer reads to patch a running process, or to restore it.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Table {
    pub hooks: Hooks,
    pub modules: [Module; MAX_MODULES],
}

/// Asks the collector for the contents of an area. The module's build id and path follow it.
///
/// The answer is one message: an [`answer`] byte, and after [`answer::AREA`] the contents.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Request {
    /// The session's, with every bit flipped, so that it can't be taken for a hello.
    pub token: [u8; 16],
    pub hooks: Hooks,
    pub module: Module,
    pub is_executable: u8,
    /// No code of the module has run yet, so no thread can be inside it.
    pub is_new: u8,
    pub build_id_length: u8,
    pub unused: [u8; 5],
}

impl Request {
    pub fn token(session: u128) -> [u8; 16] {
        (!session).to_le_bytes()
    }
}

/// The first byte of an answer. Any other is an [`Unpatched`].
pub mod answer {
    /// Another message will follow.
    pub const WORKING: u8 = 0x80;
    pub const NO_ALLOCATOR: u8 = 0x81;
    pub const AREA: u8 = 0x82;
    /// The same, where no seccomp filter forbids making code writable.
    pub const AREA_MAY_PROTECT: u8 = 0x83;
}

// SAFETY: they hold only integers, and the sizes below leave no room for padding.
unsafe impl Plain for Head {}
// SAFETY: as above.
unsafe impl Plain for Slot {}
// SAFETY: as above.
unsafe impl Plain for Table {}
// SAFETY: as above.
unsafe impl Plain for Request {}
const _: () = assert!(size_of::<Slot>() == 6 * 8 + 6 + JUMP_BYTES + MOST_MOVED + 2);
const _: () = assert!(size_of::<Request>() == 16 + 6 * 8 + 8);

/// Why calls of an allocator may get past the hooks in one process, though its file allows them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Unpatched {
    NoAnswer = 1,
    NoRoom,
    Forbidden,
    Changed,
    Busy,
    ShadowStack,
    NoFile,
    DestroyedHeap,
    /// It serves `malloc` before the library does, and has no entry point that can be patched.
    Unknown,
}

impl Unpatched {
    pub fn from_byte(byte: u8) -> Option<Self> {
        let is_cause = (Self::NoAnswer as u8..=Self::Unknown as u8).contains(&byte);
        // SAFETY: the causes are numbered without a gap.
        is_cause.then(|| unsafe { std::mem::transmute::<u8, Self>(byte) })
    }

    /// Completes "it has the allocator linked in, but ...".
    pub fn reason(self) -> &'static str {
        match self {
            Self::NoAnswer => "the collector did not answer in time to patch it",
            Self::NoRoom => "there are no free addresses near it for the code that patching takes",
            Self::Forbidden => "a sandbox or a security policy forbids patching it",
            Self::Changed => "its code differs from its file, as under a breakpoint or a probe",
            Self::Busy => "its threads could not all be stopped outside it, to patch it",
            Self::ShadowStack => "it can't be patched in a process with a shadow stack",
            Self::NoFile => "its file could not be read to patch it",
            Self::DestroyedHeap => {
                "it destroyed a heap whose blocks can't be listed, with mi_subproc_destroy or \
                 without mi_heap_visit_blocks"
            }
            Self::Unknown => "heaptrace does not know how to patch it",
        }
    }
}
