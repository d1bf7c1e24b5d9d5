//! Whether the library can be preloaded into a program, judged from its file before it starts.

use std::ffi::CStr;
use std::io::Write;

use rustix::fs::{self, Access, AtFlags, CWD, FileType, Mode, OFlags, StatVfsMountFlags};
use rustix::process::{getegid, geteuid, getgid, getuid};

use crate::COLLECTOR_NOTE;
use crate::arch::ELF_MACHINE;
use crate::fd::Fd;

/// Why a program, or a part of what it does, is not traced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Obstacle {
    Static = 1,
    Setuid,
    OtherProcessor,
    Musl,
    LibraryUnreadable,
    Sanitizer,
    Heaptrace,
    /// Found by a forked child itself.
    Unreachable,
    /// A running process has forbidden what recording it takes.
    Sandboxed,
    /// The same, for following its children.
    ChildrenSandboxed,
    /// A running process has a second C library, from `dlmopen`. The last, as `from_byte` knows.
    OtherNamespace,
}

impl Obstacle {
    pub fn from_byte(byte: u8) -> Option<Self> {
        let is_obstacle = (Self::Static as u8..=Self::OtherNamespace as u8).contains(&byte);
        // SAFETY: the obstacles are numbered without a gap.
        is_obstacle.then(|| unsafe { std::mem::transmute::<u8, Self>(byte) })
    }

    /// Completes "not traced: ...", or for a running process follows the name of the program.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Static => "it is statically linked, so no library can be preloaded into it",
            Self::Setuid => {
                "it is setuid, setgid or has file capabilities, so the loader ignores LD_PRELOAD"
            }
            Self::OtherProcessor => "it is a 32-bit program, or one for another processor",
            Self::Musl => "it uses musl, which can be traced only on x86-64, from 1.2.2 on",
            Self::LibraryUnreadable => {
                "libheaptrace.so can't be read under its user or root directory"
            }
            Self::Sanitizer => "it is built with a sanitizer, which must own the heap",
            Self::Heaptrace => "it is heaptrace itself",
            Self::Unreachable => {
                "it could not reach the collector from its network namespace or sandbox, or under \
                 its limits on descriptors and file size"
            }
            Self::Sandboxed => {
                "sandboxed itself so that recording would kill it; its later events and its \
                 children are missing"
            }
            Self::ChildrenSandboxed => {
                "sandboxed itself so that any process or program that it then starts is not traced"
            }
            Self::OtherNamespace => {
                "called dlmopen, so the numbers miss what the libraries in that namespace allocate"
            }
        }
    }

    /// Whether `LD_PRELOAD` may stay, for the program's own children. A loader would complain of
    /// it, or fail.
    pub fn tolerates_preload(self) -> bool {
        self == Self::Static
    }
}

/// How many interpreters the kernel follows.
const SCRIPT_DEPTH: usize = 5;
const SANITIZERS: [&str; 5] =
    ["libasan.", "libhwasan.", "liblsan.", "libtsan.", "libclang_rt.asan"];
const DT_NEEDED: u64 = 1;
const DT_STRTAB: u64 = 5;
const DT_SONAME: u64 = 14;
const DT_DEBUG: u64 = 21;

/// What keeps the library out of the program at `path`. A file that can't be read is given the
/// benefit of the doubt.
pub fn obstacle(path: &CStr) -> Option<Obstacle> {
    let mut start = [0; 256];
    let mut file = open(path);
    if file.is_none() && is_privileged(path) {
        return Some(Obstacle::Setuid);
    }
    for depth in 0..SCRIPT_DEPTH {
        start.fill(0);
        rustix::io::pread(file.as_ref()?, &mut start[..255], 0).ok()?;
        if start.starts_with(b"\x7fELF") {
            let privileged = || (depth == 0 && is_privileged(path)).then_some(Obstacle::Setuid);
            return elf_obstacle(&file?, &start).or_else(privileged);
        }
        let line = start.strip_prefix(b"#!")?.trim_ascii_start();
        let first = 256 - line.len();
        let length = line.iter().position(|byte| *byte == 0 || byte.is_ascii_whitespace())?;
        start[first + length] = 0;
        file = open(CStr::from_bytes_until_nul(&start[first..]).ok()?);
    }
    None
}

/// The pid of the process that a pidfd stands for, as its own PID namespace knows it.
pub fn pid_of(pidfd: i32) -> Option<u32> {
    let mut path = [0; 32];
    write!(&mut path[..], "/proc/self/fdinfo/{pidfd}").ok()?;
    let text = read::<256>(&open(CStr::from_bytes_until_nul(&path).ok()?)?, 0)?;
    // The later line has a number for each namespace, the innermost last.
    let is_pid = |line: &&[u8]| line.starts_with(b"Pid:") || line.starts_with(b"NSpid:");
    let line = text.split(|&byte| byte == b'\n').rfind(is_pid)?;
    str::from_utf8(line).ok()?.rsplit('\t').next()?.parse().ok()
}

fn open(path: &CStr) -> Option<Fd> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
    fs::open(path, flags, Mode::empty()).ok().map(Fd::from)
}

/// Whether the kernel will tell the loader to distrust the environment.
fn is_privileged(path: &CStr) -> bool {
    let Ok(status) = fs::stat(path) else { return false };
    let mode = Mode::from_raw_mode(status.st_mode);
    let honoured = || {
        !rustix::thread::no_new_privs().unwrap_or(false)
            && !fs::statvfs(path).is_ok_and(|it| it.f_flag.contains(StatVfsMountFlags::NOSUID))
    };
    let uid =
        if mode.contains(Mode::SUID) && honoured() { status.st_uid } else { geteuid().as_raw() };
    let setgid = mode.contains(Mode::SGID | Mode::XGRP) && honoured();
    let gid = if setgid { status.st_gid } else { getegid().as_raw() };
    let capable = || fs::getxattr(path, c"security.capability", &mut [0u8; 0]).is_ok();
    let user = getuid();
    uid != user.as_raw() || gid != getgid().as_raw() || (!user.is_root() && capable() && honoured())
}

fn elf_obstacle(file: &Fd, header: &[u8]) -> Option<Obstacle> {
    if header[libc::EI_CLASS] != libc::ELFCLASS64 || number::<2>(header, 18) != ELF_MACHINE.into() {
        return Some(Obstacle::OtherProcessor);
    }
    let (mut interpreted, mut dynamic, mut base) = (false, None, None);
    for index in 0..number::<2>(header, 56) {
        let segment = read::<56>(file, number::<8>(header, 32).wrapping_add(index * 56))?;
        let offset = number::<8>(&segment, 8);
        let holds = |text: &[u8]| {
            let length = number::<8>(&segment, 32).min(256) as usize;
            read::<256>(file, offset)
                .is_some_and(|it| it[..length].windows(text.len()).any(|it| it == text))
        };
        match number::<4>(&segment, 0) as u32 {
            libc::PT_INTERP if !cfg!(target_arch = "x86_64") && holds(b"ld-musl") => {
                return Some(Obstacle::Musl);
            }
            libc::PT_NOTE if holds(COLLECTOR_NOTE) => return Some(Obstacle::Heaptrace),
            libc::PT_INTERP => interpreted = true,
            libc::PT_DYNAMIC => dynamic = read::<512>(file, offset),
            libc::PT_LOAD => _ = base.get_or_insert(number::<8>(&segment, 16).wrapping_sub(offset)),
            _ => {}
        }
    }
    let entry = |tag: u64| {
        let entries = dynamic.as_ref()?.chunks(16).take_while(|it| number::<8>(it, 0) != 0);
        entries.filter(|it| number::<8>(it, 0) == tag).map(|it| number::<8>(it, 8)).next()
    };
    if !interpreted {
        // The loader itself, run as a program, has no interpreter either; but it has a library's
        // name, or like musl's lacks the entry that every program has for debuggers.
        let is_loader =
            entry(DT_SONAME).is_some() || (dynamic.is_some() && entry(DT_DEBUG).is_none());
        return (!is_loader).then_some(Obstacle::Static);
    }
    // Compilers put a sanitizer's library first.
    let name = entry(DT_STRTAB)?.wrapping_sub(base?).wrapping_add(entry(DT_NEEDED)?);
    let name = read::<16>(file, name)?;
    SANITIZERS.iter().any(|it| name.starts_with(it.as_bytes())).then_some(Obstacle::Sanitizer)
}

fn read<const N: usize>(file: &Fd, offset: u64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    rustix::io::pread(file, &mut bytes, offset).ok().map(|_| bytes)
}

fn number<const N: usize>(bytes: &[u8], offset: usize) -> u64 {
    bytes[offset..offset + N].iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

pub fn is_executable(path: &CStr) -> bool {
    fs::stat(path).is_ok_and(|status| FileType::from_raw_mode(status.st_mode).is_file())
        && fs::accessat(CWD, path, Access::EXEC_OK, AtFlags::empty()).is_ok()
}

/// Joins `parts` in `buffer`, if they fit.
pub fn join<'a>(parts: &[&[u8]], buffer: &'a mut [u8]) -> Option<&'a CStr> {
    let mut length = 0;
    for part in parts.iter().chain(&[&b"\0"[..]]) {
        buffer.get_mut(length..length + part.len())?.copy_from_slice(part);
        length += part.len();
    }
    CStr::from_bytes_until_nul(buffer).ok()
}

/// Finds a program as `execvp` does, given the value of `PATH`.
pub fn search<'a>(name: &[u8], path: Option<&[u8]>, buffer: &'a mut [u8]) -> Option<&'a CStr> {
    let folders = if name.contains(&b'/') { b"" } else { path.unwrap_or(b"/bin:/usr/bin") };
    let found = folders.split(|&byte| byte == b':').any(|folder| {
        let slash: &[u8] = if folder.is_empty() { b"" } else { b"/" };
        join(&[folder, slash, name], buffer).is_some_and(is_executable)
    });
    found.then(|| CStr::from_bytes_until_nul(buffer).ok())?
}
