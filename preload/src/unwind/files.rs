//! Which file a module came from, though the program may delete or replace it at once.
//!
//! A library's file is opened while `dlopen` is still at work, and handed to the collector, so the
//! program waits for nothing. A module without a build id is known by its file's [`FileStamp`].

use std::ffi::CStr;
use std::io::Write;

use heaptrace_shared::event::FileStamp;
use heaptrace_shared::program;
use heaptrace_shared::seccomp::OPEN_TO_READ;
use rustix::fs::{self, AtFlags, CWD};

use crate::loader::{Image, Object, holds_lock, objects};
use crate::patch;
use crate::session::sandbox::{self, Work};
use crate::session::{self, connection, current_session};
use crate::sys::{self, CriticalSection, Guarded, INTERNAL, PATH_MAX, critical_section, local};

/// So many stamps are kept. Other files are stamped when they show up, if they are still there.
const CAPACITY: usize = 1024;

/// Objects go by their [`Object::id`].
struct Files {
    /// The end of the loader's list when it was last looked at.
    last: usize,
    count: usize,
    /// Of libraries without a build id, as they were loaded.
    stamps: [(usize, FileStamp); CAPACITY],
}

// SAFETY: zeros are an empty list, and its users below do not call each other.
static FILES: Guarded<Files> = unsafe { Guarded::zeroed() };

/// For when the loader allocates. It does so before it maps a library, and again before any code
/// of that library runs. It also allocates for threads, while another may be unloading a library.
/// Under musl, which unloads none, it is for before and after a `dlopen`.
#[cold]
#[inline(never)]
pub fn notice_loading() {
    let may_walk = || sys::is_musl() || holds_lock();
    if local().busy.get() != INTERNAL && sandbox::allows(Work::Record) && may_walk() {
        critical_section(|section| FILES.with(section, |files| files.add_new(section)));
    }
}

impl Files {
    fn add_new(&mut self, section: CriticalSection) {
        let last = self.last;
        for object in objects().skip_while(|&it| it.id() != last).skip(1) {
            self.retain(|other| other != object.id());
            if sandbox::allows(Work::ReadFiles) {
                self.add(object, section);
            }
            patch::on_load(section, object);
        }
        self.last = objects().last().map_or(0, Object::id);
    }

    fn add(&mut self, object: &'static Object, section: CriticalSection) -> Option<()> {
        let image = Image::of(object)?;
        let has_id = image.build_id().is_some();
        // These stay where they are.
        let is_installed = [&b"/usr/"[..], b"/lib"].iter().any(|it| object.name().starts_with(it));
        let wanted =
            session::is_recording() && sandbox::allows(Work::FollowChildren) && !is_installed;
        (wanted || !has_id).then_some(())?;
        let file = sys::open(program::join(&[object.name()], &mut [0; PATH_MAX])?, OPEN_TO_READ)?;
        if !has_id {
            // The name may have gone to another file since the loader opened it.
            let is_deleted = mapped_path(&image, &mut [0; PATH_MAX]).is_some_and(is_deleted);
            let status = fs::statat(&file, c"", AtFlags::EMPTY_PATH).ok()?;
            (!is_deleted || status.st_nlink == 0).then_some(())?;
            self.remember(object, FileStamp::new(&status));
        }
        connection::send_file(section, &file, current_session().filter(|_| wanted)?);
        Some(())
    }

    fn remember(&mut self, object: &Object, stamp: FileStamp) {
        if self.count == CAPACITY {
            self.retain(is_listed);
        }
        if let Some(free) = self.stamps.get_mut(self.count) {
            *free = (object.id(), stamp);
            self.count += 1;
        }
    }

    fn retain(&mut self, keep: impl Fn(usize) -> bool) {
        for index in (0..self.count).rev() {
            if !keep(self.stamps[index].0) {
                self.count -= 1;
                self.stamps.swap(index, self.count);
            }
        }
    }
}

/// For when libraries may have come and gone unseen.
pub(super) fn forget_all(section: CriticalSection) {
    FILES.with(section, |files| (files.last, files.count) = (0, 0));
}

/// For the start. The program may change its root before its first allocation.
pub fn stamp_executable(section: CriticalSection) {
    let image = objects().next().and_then(Image::of).filter(|it| it.build_id().is_none());
    if let Some(image) = image.filter(|_| session::is_recording()) {
        stamp(section, &image);
    }
}

/// The stamp of the very file that is mapped.
pub(super) fn stamp(section: CriticalSection, image: &Image) -> Option<FileStamp> {
    let id = image.object.id();
    let known =
        FILES.with(section, |it| it.stamps[..it.count].iter().find(|it| it.0 == id).copied());
    if let Some((_, stamp)) = known.filter(|_| is_listed(id)) {
        return Some(stamp);
    }
    sandbox::allows(Work::ReadFiles).then_some(())?;
    let stamp = |path: &CStr| Some(FileStamp::new(&fs::statat(CWD, path, AtFlags::empty()).ok()?));
    // With no interpreter, the loader was run by hand and is what the kernel takes for the program.
    if image.object.is_executable() && sys::aux_value(libc::AT_BASE) != 0 {
        // The first is gone once the main thread is, and both are after a `chroot`.
        let found = stamp(c"/proc/self/exe").or_else(|| stamp(c"/proc/thread-self/exe"))?;
        FILES.with(section, |it| it.remember(image.object, found));
        return Some(found);
    }
    let stamp = stamp(mapped_path(image, &mut [0; PATH_MAX])?)?;
    // Asked again, as the name may have gone to another file in between.
    (!is_deleted(mapped_path(image, &mut [0; PATH_MAX])?)).then_some(stamp)
}

/// False for a library that is gone, or in another namespace.
fn is_listed(object: usize) -> bool {
    objects().any(|it| it.id() == object)
}

fn is_deleted(mapped_path: &CStr) -> bool {
    mapped_path.to_bytes().ends_with(b" (deleted)")
}

/// The kernel's present name for the mapped file.
pub fn mapped_path<'a>(image: &Image, path: &'a mut [u8]) -> Option<&'a CStr> {
    let (page, room) = (sys::page_size(), path.len() - 1);
    let length = image.segments(libc::PT_LOAD).find_map(|segment| {
        let (start, end) = (segment.start / page * page, segment.end.next_multiple_of(page));
        let mut link = [0; 64];
        write!(&mut link[..], "/proc/self/map_files/{start:x}-{end:x}").ok()?;
        fs::readlinkat_raw(CWD, CStr::from_bytes_until_nul(&link).ok()?, &mut path[..room]).ok()
    })?;
    path[length] = 0;
    CStr::from_bytes_until_nul(path).ok()
}
