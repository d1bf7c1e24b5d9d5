//! Spares the calls of a process that has no code to finish them, as nothing may be loaded into it.
//!
//! A timeout can be shortened in the registers of the call that starts again. The rest of a transfer
//! can't be added up that way, so no thread is stopped while it waits in one.

use std::cell::OnceCell;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use hashbrown::HashMap;

use super::call::Call;
use super::transfers;
use crate::process::Role;
use crate::process::maps::mappings;
use crate::process::procfs::{self, thread_ids};

/// For how long transfers may keep a process from being stopped.
const PATIENCE: Duration = Duration::from_secs(3);
/// For how long threads that run are watched, as they may be in the midst of a transfer.
const WATCH: Duration = Duration::from_millis(50);
const POLL: Duration = Duration::from_millis(2);

/// Its functions make no use of an argument's register after a system call. Other code may.
#[derive(Default)]
pub struct CLibraryCode(OnceCell<Vec<Range<u64>>>);

impl CLibraryCode {
    pub fn holds(&self, tid: u32, address: u64) -> bool {
        let find = || {
            let all = mappings(tid).unwrap_or_default().into_iter();
            let own = all.filter(|it| it.executable && Role::by_name(&it.name) == Role::CLibrary);
            own.map(|it| it.range).collect()
        };
        self.0.get_or_init(find).iter().any(|it| it.contains(&address))
    }
}

/// Waits for a moment at which no thread is in a transfer that a stop could cut short.
///
/// The kernel shows no call for a thread that runs. So one that was seen in a transfer stays in it
/// until it sleeps elsewhere, or has spent time in the program's own code.
pub fn wait_for_transfers(pid: u32) -> Result<()> {
    let (began, mut busy) = (Instant::now(), HashMap::<u32, u64>::new());
    loop {
        let states = Vec::from_iter(thread_ids(pid).into_iter().map(|tid| (tid, state(tid))));
        let still_busy = |&(tid, state): &(u32, State)| {
            let ticks = (state != State::Elsewhere).then(|| procfs::user_ticks(tid))??;
            (state == State::InTransfer || busy.get(&tid) == Some(&ticks)).then_some((tid, ticks))
        };
        busy = states.iter().filter_map(still_busy).collect();
        let is_clear = began.elapsed() > WATCH || states.iter().all(|it| it.1 != State::Running);
        if busy.is_empty() && is_clear {
            return Ok(());
        }
        if let Some(tid) = busy.keys().min().filter(|_| began.elapsed() > PATIENCE) {
            bail!(
                "its thread {tid} waits in a read or write that a pause could cut short; try again, \
                 or use `heaptrace attach {pid} --graph`, which finishes such a call"
            );
        }
        std::thread::sleep(POLL);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    InTransfer,
    Running,
    Elsewhere,
}

fn state(tid: u32) -> State {
    let text = procfs::read(tid, "syscall").unwrap_or_default();
    let call = || {
        let mut words = text.split_whitespace();
        let number = words.next()?.parse().ok()?;
        let values = words.map_while(|it| u64::from_str_radix(it.strip_prefix("0x")?, 16).ok());
        let arguments = *Vec::from_iter(values).first_chunk()?;
        // The kernel does not show how far it has come.
        Some(Call { tid, number, arguments, done: 1, interruption: None, began: None })
    };
    match call() {
        Some(call) if transfers::may_be_partly_done(&call) => State::InTransfer,
        _ if text.trim() == "running" => State::Running,
        _ => State::Elsewhere,
    }
}
