//! Has one of a process's threads call a function.

use std::hash::{BuildHasher, RandomState};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail, ensure};
use heaptrace_shared::attach::ENTRY;
use itertools::Itertools;
use nix::libc::{self, user_regs_struct};
use nix::sys::ptrace;

use super::layout::Layout;
use super::{musl, safe_point, seccomp};
use crate::process::LiveMemory;
use crate::process::arch::stub::{self, Diversion, Job, Mail, Progress};
use crate::process::procfs::{Status, pid, thread_ids};
use crate::process::tracer::calls::{Sleep, program_registers};
use crate::process::tracer::stop::StoppedThread;

/// The thread waits no longer than this for another one to leave the loader.
const LOCK_TIMEOUT: Duration = Duration::from_millis(20);
/// Loading the library can mean waiting for a disk.
const JOB_TIMEOUT: Duration = Duration::from_secs(20);
/// After this long, the layout may be out of date.
const ROUND: Duration = Duration::from_millis(150);
/// glibc's signal that makes every thread change its user. Its sender holds a lock of the loader's.
const SIGSETXID: i32 = 33;
/// Marks the C library's own use of the loader.
const RTLD_DLOPEN: u64 = 0x8000_0000;

pub enum Function<'a> {
    At(u64),
    /// The entry of the library at this path, which is loaded first.
    EntryOf(&'a str),
}

#[derive(Clone, Copy)]
pub enum Argument<'a> {
    Number(u64),
    Text(&'a str),
}

pub enum Outcome {
    Returned(i64),
    /// With the loader's error message.
    NotLoaded(String),
}

pub struct Call<'a> {
    pub layout: &'a Layout,
    pub function: Function<'a>,
    pub arguments: [Argument<'a>; 3],
    /// As for [`safe_point::is_safe`].
    pub accepts_unsure: bool,
}

impl Call<'_> {
    /// `None` if no thread was at a safe point for a while. Nothing has been done then.
    pub fn try_for_a_round(&self) -> Result<Option<Outcome>> {
        let (job, began) = (self.job()?, Instant::now());
        while began.elapsed() < ROUND {
            for id in self.candidates().into_iter().take_while(|_| began.elapsed() < ROUND * 4) {
                let send = |thread: &_, registers| match self.is_at_safe_point(thread, registers) {
                    true => seccomp::check(self.layout, id)
                        .map(|()| self.divert(thread, registers, job)),
                    false => Ok(None),
                };
                if Sleep::before_stop(id).is_ok()
                    && let Some(ticket) = self.layout.with_stopped(id, send)?
                {
                    return self.collect(ticket);
                }
            }
            thread::sleep(Duration::from_micros(100) + began.elapsed() / 100);
        }
        Ok(None)
    }

    /// The parts that are the same for every thread.
    fn job(&self) -> Result<Job> {
        let function = |name| self.layout.function(name).unwrap_or(0);
        let mailbox = &self.layout.mailbox;
        let mut job = Job {
            mail: mailbox.start,
            text_room: mailbox.end - mailbox.start - size_of::<Mail>() as u64,
            errno_location: function("__errno_location"),
            timedlock: function("pthread_mutex_timedlock"),
            unlock: function("pthread_mutex_unlock"),
            open_flags: libc::RTLD_NOW as u64,
            dlopen: function("dlopen"),
            dlsym: function("dlsym"),
            dlerror: function("dlerror"),
            ..Job::default()
        };
        // Before glibc 2.34, a program has these only with libpthread and libdl.
        if job.timedlock != 0 {
            job.lock = self.layout.loader_lock.unwrap_or(0);
        }
        if job.dlopen == 0 {
            (job.dlopen, job.dlsym) = (function("__libc_dlopen_mode"), function("__libc_dlsym"));
            job.open_flags |= RTLD_DLOPEN;
        }
        if [job.errno_location, job.dlopen, job.dlsym].contains(&0) && self.layout.is_same_program()
        {
            bail!("its C library has no way to load another library");
        }
        Ok(job)
    }

    /// Threads that wait come first, as they lose nothing by the call.
    fn candidates(&self) -> Vec<u32> {
        let rank = |id: u32| "SR".find(Status::of(id)?.state());
        let threads = thread_ids(self.layout.process.pid).into_iter();
        threads.filter_map(|id| Some((rank(id)?, id))).sorted().map(|(_, id)| id).collect()
    }

    fn is_at_safe_point(&self, thread: &StoppedThread, registers: user_regs_struct) -> bool {
        let program = program_registers(thread.tid, registers).into();
        thread.was_only_interrupted()
            && safe_point::is_safe(self.layout, program, self.accepts_unsure)
    }

    /// Sends the thread to the stub, and returns the job's ticket.
    fn divert(
        &self,
        thread: &StoppedThread,
        registers: user_regs_struct,
        mut job: Job,
    ) -> Option<u64> {
        let mut stack = Diversion::new(registers);
        match self.function {
            Function::At(address) => job.function = address,
            Function::EntryOf(path) => (job.path, job.name) = (stack.push(path), stack.push(ENTRY)),
        }
        job.arguments = self.arguments.map(|argument| match argument {
            Argument::Number(number) => number,
            Argument::Text(text) => stack.push(text),
        });
        let deadline = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() + LOCK_TIMEOUT;
        job.deadline = [deadline.as_secs(), deadline.subsec_nanos().into()];
        job.ticket = RandomState::new().hash_one(thread.tid);

        let to_all_threads = if self.layout.musl.is_some() { musl::SIGSYNCCALL } else { SIGSETXID };
        let unblocked = [libc::SIGSEGV, libc::SIGBUS, libc::SIGSYS, to_all_threads];
        let own_mask = thread.signal_mask()?;
        let mask = own_mask | !unblocked.iter().fold(0, |set, signal| set | 1 << (signal - 1));
        let registers = stack.finish(job, self.layout.stub_space, own_mask, mask);
        thread.write_code(self.layout.memory(), self.layout.stub_space, stub::code())?;
        LiveMemory(thread.tid).write(stack.address, &stack.bytes)?;
        ptrace::setregs(pid(thread.tid), registers).ok()?;
        // The stub does this too, but a signal could come first.
        thread.set_signal_mask(mask);
        Some(job.ticket)
    }

    /// Waits for the stub to leave the result of the job with this ticket in the mailbox.
    fn collect(&self, ticket: u64) -> Result<Option<Outcome>> {
        let (memory, mailbox, began) = (self.layout.memory(), &self.layout.mailbox, Instant::now());
        // Without its memory, the process has ended or begun another program.
        while memory.word(mailbox.start).is_some_and(|found| found != ticket) {
            ensure!(
                began.elapsed() <= JOB_TIMEOUT,
                "its thread has not finished loading our library; it may be frozen"
            );
            thread::sleep(Duration::from_micros(100) + began.elapsed() / 20);
        }
        let Some([_, progress, result]) = memory.fields(mailbox.start) else { return Ok(None) };
        Ok(match progress {
            step if step == Progress::Mapping as u64 => bail!("it has no memory left to map"),
            step if step == Progress::Called as u64 => Some(Outcome::Returned(result as i64)),
            step if step == Progress::Loading as u64 => {
                let start = mailbox.start + size_of::<Mail>() as u64;
                let text = memory.array(start, (mailbox.end - start) as usize).unwrap_or_default();
                let text = text.split(|&byte: &u8| byte == 0).next().unwrap_or_default();
                Some(Outcome::NotLoaded(String::from_utf8_lossy(text).into_owned()))
            }
            _ => None,
        })
    }
}
