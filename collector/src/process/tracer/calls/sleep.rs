//! For how long a thread had slept when it was stopped, which is how much of its timeout is used.
//!
//! The scheduler shows when a thread last ran. Each processor keeps that time by a clock of its own,
//! which stands still during interrupts. So the answer may be too short, but is never too long.

use anyhow::{Result, ensure};
use hashbrown::HashMap;
use heaptrace_shared::clock::monotonic_nanos;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::{Pid, gettid};

use super::frame::Resuming;
use crate::process::procfs::{self, Status};

/// The default is that of a thread that was not asleep, or of a kernel that does not tell.
#[derive(Default)]
pub struct Sleep(Option<LastRun>);

struct LastRun {
    nanos: u64,
    processor: usize,
    /// How often the thread had gone to sleep in its life.
    sleeps: u64,
    is_asleep: bool,
}

impl Sleep {
    /// Fails if the thread must not be stopped now.
    pub fn before_stop(tid: u32) -> Result<Self> {
        ensure!(
            !is_put_off(tid),
            "a stop would put off the timeout of its thread {tid} for a second time; try again \
             once that call has returned"
        );
        Ok(Self(last_run(tid).filter(|it| it.is_asleep)))
    }
}

/// Whether the thread is finishing a call whose timeout an earlier stop has started over.
fn is_put_off(tid: u32) -> bool {
    let call = procfs::read(tid, "syscall").unwrap_or_default();
    let mut words = call
        .split_whitespace()
        .rev()
        .map_while(|it| u64::from_str_radix(it.strip_prefix("0x")?, 16).ok());
    let place = words.next().zip(words.next());
    let resuming = place.and_then(|(instruction, stack)| Resuming::at(tid, stack, instruction));
    resuming.is_some_and(|it| it.frame.is_put_off != 0)
}

fn last_run(tid: u32) -> Option<LastRun> {
    let text = procfs::read(tid, "sched")?;
    // The thread's name comes first, and may hold anything. Times are milliseconds with six decimals.
    let number = |name: &str| {
        let line = text.lines().rfind(|line| line.starts_with(name))?;
        line.rsplit(' ').next()?.replace('.', "").parse::<u64>().ok()
    };
    let (nanos, sleeps) =
        (number("se.exec_start").filter(|&it| it != 0)?, number("nr_voluntary_switches")?);
    let (state, processor) = procfs::state_and_processor(tid)?;
    Some(LastRun { nanos, processor, sleeps, is_asleep: state == 'S' })
}

/// A reading of each processor's clock, and of the monotonic one right after it.
#[derive(Default)]
pub struct Clocks(HashMap<usize, (u64, u64)>);

impl Clocks {
    /// For a thread that has stopped. 0 if it is not known.
    pub fn nanos_asleep(&mut self, tid: u32, sleep: &Sleep) -> u64 {
        let Some(before) = &sleep.0 else { return 0 };
        // The stop itself counts as one. With more, the thread has been awake in between.
        let sleeps = Status::of(tid).unwrap_or_default().number("voluntary_ctxt_switches");
        if sleeps != before.sleeps + 1 {
            return 0;
        }
        let stopped = last_run(tid).filter(|it| it.processor == before.processor);
        let now = stopped.map(|it| it.nanos).or_else(|| self.read(before.processor));
        let nanos = now.unwrap_or(0).saturating_sub(before.nanos);
        // The monotonic clock may be tuned to run slower than the scheduler's, by up to 0.05%.
        nanos - nanos / 1000
    }

    fn read(&mut self, processor: usize) -> Option<u64> {
        if !self.0.contains_key(&processor) {
            let (own, mut there) = (Pid::from_raw(0), CpuSet::new());
            let anywhere = sched_getaffinity(own).ok()?;
            there.set(processor).and_then(|()| sched_setaffinity(own, &there)).ok()?;
            let reading =
                last_run(gettid().as_raw() as u32).map(|it| (it.nanos, monotonic_nanos()));
            _ = sched_setaffinity(own, &anywhere);
            self.0.insert(processor, reading?);
        }
        self.0.get(&processor).map(|(nanos, then)| nanos + (monotonic_nanos() - then))
    }
}
