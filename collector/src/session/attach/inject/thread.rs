//! One thread, stopped so that it can make a call. If we die, the kernel lets it go on as it is.

use std::ffi::c_uint;
use std::io;
use std::time::Instant;

use anyhow::Result;
use heaptrace_shared::arch::resume;
use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};

use super::arch::{self, Registers};
use super::refusal;
use super::survey::Survey;
use crate::process::tracer::calls::{self, Mender, Sleep};
use crate::process::tracer::deadline;
use crate::process::tracer::tracee::{self, Stop};
use crate::session::attach::Process;

const PTRACE_GETSIGMASK: c_uint = 0x420a;
const PTRACE_SETSIGMASK: c_uint = 0x420b;

pub struct Stopped {
    pub id: u32,
    stop: Stop,
    /// With which it would go on, perhaps to finish a system call.
    pub registers: Registers,
    /// As the program has left them.
    pub program_registers: Registers,
}

impl Stopped {
    /// `None` if the thread has ended, or the process has begun another program.
    pub fn new(process: Process, id: u32, survey: &Survey) -> Result<Option<Self>> {
        let (sleep, pid) = (Sleep::before_stop(id)?, tracee::pid(id));
        deadline::extend()?;
        if let Err(error) = ptrace::seize(pid, Options::empty()) {
            deadline::lift();
            return refusal::of_thread(process, id, &error.into()).map(|()| None);
        }
        _ = ptrace::interrupt(pid);
        let Some(stop) = tracee::wait_for_stop(id, Instant::now())? else {
            // Its parent hears of its end only after us.
            tracee::report(Some(id), 0);
            deadline::lift();
            return Ok(None);
        };
        let blank = Registers::default();
        let mut thread = Self { id, stop, registers: blank, program_registers: blank };
        let has_code = survey.is_same_program()
            && thread.provide(survey, survey.resume_space, resume::code()).is_ok();
        Mender::with_code(has_code.then_some(survey.resume_space)).mend(id, sleep);
        let Some(now) = ptrace::getregs(pid).ok().filter(|_| has_code) else { return Ok(None) };
        thread.registers = now.into();
        thread.program_registers =
            calls::program_registers(id, crate::process::arch::Registers(now)).0.into();
        Ok(Some(thread))
    }

    /// It stopped for no other reason than that we asked.
    pub fn is_ours(&self) -> bool {
        self.stop == Stop::OURS
    }

    pub fn set_registers(&self, registers: Registers) -> io::Result<()> {
        Ok(ptrace::setregs(tracee::pid(self.id), registers.into())?)
    }

    pub fn signal_mask(&self) -> io::Result<u64> {
        let mut mask = 0u64;
        // SAFETY: the request writes that many bytes.
        Errno::result(unsafe { libc::ptrace(PTRACE_GETSIGMASK, self.id, 8usize, &raw mut mask) })?;
        Ok(mask)
    }

    pub fn set_signal_mask(&self, mask: u64) -> io::Result<()> {
        // SAFETY: the request reads that many bytes.
        Errno::result(unsafe {
            libc::ptrace(PTRACE_SETSIGMASK, self.id, 8usize, &raw const mask)
        })?;
        Ok(())
    }

    pub fn provide_stub(&self, survey: &Survey) -> io::Result<()> {
        self.provide(survey, survey.stub_space, arch::stub())
    }

    /// Writes code of whole words to a read-only page, unless it is there.
    fn provide(&self, survey: &Survey, address: u64, code: &[u8]) -> io::Result<()> {
        if survey.memory.array(address, code.len()).as_deref() != Some(code) {
            for (address, &word) in (address..).step_by(8).zip(code.as_chunks().0) {
                ptrace::write(tracee::pid(self.id), address as _, i64::from_ne_bytes(word))?;
            }
        }
        Ok(())
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        tracee::go_on(libc::PTRACE_DETACH, self.id, self.stop);
        deadline::lift();
    }
}
