//! The areas of this process. One is unmapped only once its module is gone.

use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use heaptrace_shared::patch::{AREA_BYTES, Hooks, Module, Table, slots};
use rustix::mm::{self, MapFlags, ProtFlags};

use crate::loader::{Image, Object, objects};
use crate::sys::{self, CriticalSection, READ_WRITE};

/// A jump or an operand reaches this far.
const REACH: usize = i32::MAX as usize;

#[repr(transparent)]
struct SharedTable(UnsafeCell<Table>);

// SAFETY: it is used only inside the critical section.
unsafe impl Sync for SharedTable {}

/// See [`heaptrace_shared::patch::TABLE_SYMBOL`].
#[unsafe(export_name = "heaptrace_patched")]
// SAFETY: zeros are an empty table.
static TABLE: SharedTable = unsafe { std::mem::zeroed() };

static IS_IN_USE: AtomicBool = AtomicBool::new(false);

fn with_table<R>(_: CriticalSection, work: impl FnOnce(&mut Table) -> R) -> R {
    // SAFETY: no other thread is in the critical section, and no `work` below comes here again.
    work(unsafe { &mut *TABLE.0.get() })
}

/// Whether [`Hooks::preserving`] saves vector registers with `xsave`, or else with `fxsave`.
#[cfg(target_arch = "x86_64")]
pub static HAS_XSAVE: AtomicBool = AtomicBool::new(false);

/// Readies the hooks, and returns their addresses.
#[cfg(target_arch = "x86_64")]
pub fn hooks() -> Hooks {
    const OSXSAVE: u32 = 1 << 27;
    let has_xsave = std::arch::x86_64::__cpuid(1).ecx & OSXSAVE != 0;
    HAS_XSAVE.store(has_xsave, Relaxed);
    unsafe extern "C" {
        fn heaptrace_private_plain();
        fn heaptrace_private_preserving();
        fn heaptrace_private_silent();
    }
    let all = [heaptrace_private_plain, heaptrace_private_preserving, heaptrace_private_silent];
    let [plain, preserving, silent] = all.map(|hook: unsafe extern "C" fn()| hook as usize as u64);
    Hooks { plain, preserving, silent }
}

#[cfg(not(target_arch = "x86_64"))]
pub fn hooks() -> Hooks {
    Hooks::default()
}

fn is_of(module: &Module, object: &Object) -> bool {
    (module.bias, module.dynamic) == (object.bias as u64, object.dynamic_address() as u64)
}

/// The areas' contents.
pub fn all(section: CriticalSection) -> impl Iterator<Item = &'static [u8]> + use<> {
    with_table(section, |table| table.modules).into_iter().filter(|it| it.area != 0).map(contents)
}

fn contents(module: Module) -> &'static [u8] {
    // SAFETY: an area in the table is mapped.
    unsafe { std::slice::from_raw_parts(module.area as *const u8, AREA_BYTES) }
}

/// Whether any module has ever had an area.
pub fn is_in_use() -> bool {
    IS_IN_USE.load(Relaxed)
}

pub fn has_area(section: CriticalSection, object: &Object) -> bool {
    with_table(section, |table| table.modules.iter().any(|it| it.area != 0 && is_of(it, object)))
}

/// Unmaps the areas of modules that are gone. The `new` one may lie where one of them did.
pub fn release_unloaded(section: CriticalSection, new: Option<&'static Object>) {
    with_table(section, |table| {
        for module in table.modules.iter_mut().filter(|it| it.area != 0) {
            let stays = |it| is_of(module, it) && (Some(it) != new || jumps_into(module, it));
            if !objects().any(stays) {
                unmap(std::mem::take(module).area as usize);
            }
        }
    });
}

fn jumps_into(module: &Module, object: &'static Object) -> bool {
    Image::of(object).is_some_and(|image| {
        slots(contents(*module)).any(|slot| {
            let code = image.bytes_from(slot.place as usize).unwrap_or_default();
            sys::is_readable(slot.place as usize & !7) && code.starts_with(&slot.jump)
        })
    })
}

fn unmap(area: usize) {
    // SAFETY: nothing leads to it.
    _ = unsafe { mm::munmap(area as *mut c_void, AREA_BYTES) };
}

/// Writable memory near a module. It is unmapped again unless it becomes an area.
pub struct Reservation(pub Module);

impl Reservation {
    /// Below the module if there is room, as the `brk` heap grows above an executable.
    pub fn near(image: &Image) -> Option<Self> {
        let Range { start, end } = image.range();
        let below = (0..15).filter_map(|step| start.checked_sub(AREA_BYTES << step));
        let above = (12..15).filter_map(|step| end.checked_add(AREA_BYTES << step));
        let area = below.chain(above).find_map(|hint| {
            let hint = (hint / AREA_BYTES * AREA_BYTES) as *mut c_void;
            // SAFETY: without MAP_FIXED, the kernel picks an unused address.
            let area =
                unsafe { mm::mmap_anonymous(hint, AREA_BYTES, READ_WRITE, MapFlags::PRIVATE) };
            let area = area.ok()? as usize;
            if end.max(area + AREA_BYTES) - start.min(area) < REACH {
                return Some(area as u64);
            }
            unmap(area);
            None
        })?;
        let (bias, dynamic) = (image.object.bias as u64, image.object.dynamic_address() as u64);
        Some(Self(Module { bias, dynamic, area }))
    }

    /// Makes it an empty area. It is mapped anew, as a policy may forbid making memory executable.
    pub fn into_area(self, section: CriticalSection) -> Option<usize> {
        let (place, access) = (self.0.area as *mut c_void, ProtFlags::READ | ProtFlags::EXEC);
        let flags = MapFlags::PRIVATE | MapFlags::FIXED;
        // SAFETY: the addresses are ours.
        unsafe { mm::mmap_anonymous(place, AREA_BYTES, access, flags) }.ok()?;
        with_table(section, |table| {
            table.hooks = hooks();
            table.modules.iter_mut().find(|it| it.area == 0).map(|row| *row = self.0)
        })?;
        IS_IN_USE.store(true, Relaxed);
        std::mem::forget(self);
        Some(place as usize)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        unmap(self.0.area as usize);
    }
}
