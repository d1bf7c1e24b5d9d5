//! A loaded object's segments, read from the program headers in memory.

use std::ffi::c_int;
use std::ops::Range;
use std::slice;

use libc::{Elf64_Ehdr, Elf64_Phdr};

use super::next::{self, call_address};
use super::object::{Object, objects};
use crate::sys;

#[derive(Clone, Copy)]
pub struct Image {
    pub object: &'static Object,
    segments: &'static [Elf64_Phdr],
}

/// glibc's `struct dl_find_object`.
#[repr(C)]
struct Found {
    flags: u64,
    start: usize,
    end: usize,
    object: *const Object,
    rest: [u64; 12],
}

impl Image {
    /// The object that has `address` in one of its segments.
    pub fn at(address: usize) -> Option<Self> {
        let holds = |image: &Self| image.segment_at(address).is_some();
        let likeliest = match next::FIND_OBJECT.address() {
            // Before glibc 2.35. A shared library's ELF header lies at its bias.
            0 => (objects().filter(|it| it.bias <= address).max_by_key(|it| it.bias))
                .and_then(Self::at_bias),
            // SAFETY: zeros are a valid Found, and the object is as long-lived as its code.
            find => unsafe {
                let mut found: Found = std::mem::zeroed();
                let is_known = call_address!(find, (address, &raw mut found) -> c_int) == 0;
                let object = found.object.as_ref().filter(|_| is_known);
                object.and_then(|object| Self::with_header(object, found.start))
            },
        };
        // One object may lie in a gap between another's segments, and be taken for it. Nor does
        // glibc know an object that is being relocated, whose resolvers may run.
        likeliest.filter(holds).or_else(|| {
            let around = |it: &&Object| {
                it.is_executable() || (it.bias..=it.dynamic as usize).contains(&address)
            };
            objects().filter(around).filter_map(Self::at_bias).find(holds)
        })
    }

    pub fn of(object: &'static Object) -> Option<Self> {
        Self::at(object.dynamic as usize).or_else(|| Self::at_bias(object))
    }

    /// Not for a library whose first address is above 0.
    pub fn at_bias(object: &'static Object) -> Option<Self> {
        Self::with_header(object, object.bias)
    }

    fn with_header(object: &'static Object, header: usize) -> Option<Self> {
        // SAFETY: musl describes all headers, and the kernel the executable's; the others are checked first.
        let segments = unsafe {
            if let Some(entry) = object.of_musl() {
                (!entry.headers.is_null()).then_some(())?;
                slice::from_raw_parts(entry.headers, entry.header_count as usize)
            } else if object.is_executable() {
                let count = sys::aux_value(libc::AT_PHNUM);
                slice::from_raw_parts(sys::aux_value(libc::AT_PHDR) as *const _, count)
            } else {
                let elf = sys::is_readable(header).then(|| &*(header as *const Elf64_Ehdr))?;
                let (offset, count) = (elf.e_phoff as usize, usize::from(elf.e_phnum));
                let end = offset.checked_add(count * size_of::<Elf64_Phdr>())?;
                let mapped =
                    || end <= sys::MIN_PAGE || sys::is_readable(header.wrapping_add(end) - 8);
                (elf.e_ident.starts_with(b"\x7fELF") && mapped()).then_some(())?;
                slice::from_raw_parts((header + offset) as *const _, count)
            }
        };
        let image = Self { object, segments };
        // Tools that rewrite ELF files can leave other bytes where the headers should be.
        (image.segments(libc::PT_DYNAMIC).next()?.start == object.dynamic as usize).then_some(image)
    }

    pub fn segments(&self, kind: u32) -> impl DoubleEndedIterator<Item = Range<usize>> + use<> {
        let bias = self.object.bias;
        self.segments.iter().filter(move |segment| segment.p_type == kind).map(move |segment| {
            let start = bias.wrapping_add(segment.p_vaddr as usize);
            start..start.wrapping_add(segment.p_memsz as usize)
        })
    }

    /// Whether `address` is in a loaded segment that has this flag.
    pub fn is_in_segment(&self, address: usize, flag: u32) -> bool {
        let offset = address.wrapping_sub(self.object.bias) as u64;
        self.segments.iter().any(|it| {
            it.p_type == libc::PT_LOAD
                && it.p_flags & flag != 0
                && offset.wrapping_sub(it.p_vaddr) < it.p_memsz
        })
    }

    /// The loaded segment that holds `address`.
    pub fn segment_at(&self, address: usize) -> Option<Range<usize>> {
        self.segments(libc::PT_LOAD).find(|segment| segment.contains(&address))
    }

    /// From its first segment to its last. Other objects may lie in the gaps.
    pub fn range(&self) -> Range<usize> {
        let mut loads = self.segments(libc::PT_LOAD);
        let first = loads.next().unwrap_or_default();
        first.start..loads.next_back().map_or(first.end, |last| last.end)
    }

    /// The memory from `address` to the end of its segment.
    pub fn bytes_from(&self, address: usize) -> Option<&'static [u8]> {
        let segment = self.segment_at(address)?;
        // SAFETY: it is mapped while the object is loaded.
        Some(unsafe { slice::from_raw_parts(address as *const u8, segment.end - address) })
    }

    pub fn build_id(&self) -> Option<&'static [u8]> {
        const NT_GNU_BUILD_ID: u32 = 3;
        self.note(b"GNU\0", NT_GNU_BUILD_ID).filter(|id| (1..=u8::MAX.into()).contains(&id.len()))
    }

    /// The contents of the note with this owner and type.
    pub fn note(&self, owner: &[u8], kind: u32) -> Option<&'static [u8]> {
        self.segments(libc::PT_NOTE).find_map(|segment| {
            let mut notes = self.bytes_from(segment.start)?.get(..segment.len())?;
            loop {
                let (header, rest) = notes.split_first_chunk::<12>()?;
                let field = |index: usize| u32::from_ne_bytes(header.as_chunks().0[index]) as usize;
                let (name, rest) = rest.split_at_checked(field(0).next_multiple_of(4))?;
                if name == owner && field(2) == kind as usize {
                    return rest.get(..field(1));
                }
                notes = rest.get(field(1).next_multiple_of(4)..)?;
            }
        })
    }
}
