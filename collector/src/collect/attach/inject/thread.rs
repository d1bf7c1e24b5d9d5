//! One thread, stopped by ptrace. If we die, the kernel lets it go on as it is.

use std::ffi::{c_uint, c_void};
use std::io;
use std::ptr::without_provenance_mut;
use std::time::{Duration, Instant};

use super::arch::Registers;

/// A thread that waits for a disk, or for a processor, stops late.
const STOP_PATIENCE: Duration = Duration::from_secs(2);
const PTRACE_GETSIGMASK: c_uint = 0x420a;
const PTRACE_SETSIGMASK: c_uint = 0x420b;
const PTRACE_SECCOMP_GET_FILTER: c_uint = 0x420c;

pub struct Stopped {
    pub id: u32,
    pub registers: Registers,
    /// It stopped on its way to this signal, and gets it when let go.
    signal: i32,
    /// It stopped for no other reason than that we asked.
    pub is_ours: bool,
}

/// # Safety
/// `data` is what the request takes.
unsafe fn ptrace(request: c_uint, id: u32, address: u64, data: *mut c_void) -> io::Result<usize> {
    // SAFETY: the caller's promise.
    let result = unsafe { libc::syscall(libc::SYS_ptrace, request, id, address, data) };
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

/// For the requests that take a plain number.
fn request(request: c_uint, id: u32, address: u64, data: u64) -> io::Result<()> {
    // SAFETY: none of them reads or writes our memory.
    unsafe { ptrace(request, id, address, without_provenance_mut(data as usize)) }.map(drop)
}

impl Stopped {
    /// After `TimedOut` the calling thread must end, as nothing else takes the request back.
    pub fn new(id: u32) -> io::Result<Self> {
        request(libc::PTRACE_SEIZE, id, 0, 0)?;
        _ = request(libc::PTRACE_INTERRUPT, id, 0, 0);
        let (began, mut status) = (Instant::now(), 0);
        // SAFETY: `status` is writable.
        while unsafe { libc::waitpid(id as i32, &mut status, libc::__WALL | libc::WNOHANG) } == 0 {
            if began.elapsed() > STOP_PATIENCE {
                return Err(io::ErrorKind::TimedOut.into());
            }
            std::thread::sleep((began.elapsed() / 16).min(Duration::from_millis(1)));
        }
        if !libc::WIFSTOPPED(status) {
            return Err(io::Error::from_raw_os_error(libc::ESRCH));
        }
        let (is_event, signal) = (status >> 16 != 0, libc::WSTOPSIG(status));
        let mut thread = Self {
            id,
            registers: Registers::default(),
            signal: if is_event { 0 } else { signal },
            is_ours: is_event && signal == libc::SIGTRAP,
        };
        // SAFETY: the request fills in a set of registers.
        unsafe { ptrace(libc::PTRACE_GETREGS, id, 0, (&raw mut thread.registers).cast()) }?;
        if thread.registers.take_back_interruption() {
            thread.set_registers(thread.registers)?;
        }
        Ok(thread)
    }

    pub fn set_registers(&self, mut registers: Registers) -> io::Result<()> {
        // SAFETY: the request reads a set of registers.
        unsafe { ptrace(libc::PTRACE_SETREGS, self.id, 0, (&raw mut registers).cast()) }.map(drop)
    }

    pub fn signal_mask(&self) -> io::Result<u64> {
        let mut mask = 0u64;
        // SAFETY: the request writes that many bytes.
        unsafe { ptrace(PTRACE_GETSIGMASK, self.id, 8, (&raw mut mask).cast()) }.map(|_| mask)
    }

    pub fn set_signal_mask(&self, mut mask: u64) -> io::Result<()> {
        // SAFETY: the request reads that many bytes.
        unsafe { ptrace(PTRACE_SETSIGMASK, self.id, 8, (&raw mut mask).cast()) }.map(drop)
    }

    /// Writes whole words, also to read-only pages.
    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        (address..).step_by(8).zip(bytes.as_chunks().0).try_for_each(|(address, &word)| {
            request(libc::PTRACE_POKEDATA, self.id, address, u64::from_ne_bytes(word))
        })
    }

    /// The thread's seccomp filters. Only root may read them.
    pub fn filters(&self) -> io::Result<Vec<Vec<libc::sock_filter>>> {
        let mut filters = Vec::new();
        loop {
            let nothing = libc::sock_filter { code: 0, jt: 0, jf: 0, k: 0 };
            let mut filter = vec![nothing; libc::BPF_MAXINSNS as usize];
            let (index, buffer) = (filters.len() as u64, filter.as_mut_ptr().cast());
            // SAFETY: no filter is longer than the buffer.
            match unsafe { ptrace(PTRACE_SECCOMP_GET_FILTER, self.id, index, buffer) } {
                Ok(length) => filter.truncate(length),
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(filters),
                Err(error) => return Err(error),
            }
            filters.push(filter);
        }
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        _ = request(libc::PTRACE_DETACH, self.id, 0, self.signal as u64);
    }
}
