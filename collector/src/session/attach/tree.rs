//! A process and the descendants that it already has. Later ones connect by themselves.

use std::collections::VecDeque;
use std::fs::File;
use std::thread::{self, Scope};

use anyhow::{Context, Result};
use crossbeam_channel::unbounded;
use hashbrown::HashSet;
use heaptrace_shared::session::Session;

use crate::process::tracer::{Job, Tracer};
use crate::process::{Process, procfs};
use crate::record::{Listener, RecorderHandle};
use crate::session::control;
use crate::system::files::is_same_file;

/// So many processes are attached to, or detached from, at once. Each takes a tracer.
const AT_ONCE: usize = 16;

/// Makes `root` record for the listener's session. After an error, it runs as it did.
pub fn attach_root(
    root: Process,
    listener: &mut Listener,
    recorder: &RecorderHandle,
) -> Result<()> {
    let mut joined = vec![procfs::own_path("ns/net")];
    let mut listen_near = |process: Process, listener: &mut Listener| {
        let path = process.path("ns/net");
        // Where we may not look, the attempt itself will say why.
        if let Ok(namespace) = File::open(&path)
            && !joined.iter().any(|other| is_same_file(other, &path))
        {
            listener.listen_in(namespace)?;
            joined.push(path);
        }
        std::io::Result::Ok(())
    };
    listen_near(root, listener)
        .context("it is in another network namespace, which only root can enter")?;
    if listener.session.children {
        all_descendants(root).into_iter().for_each(|child| _ = listen_near(child, listener));
    }
    start_recording(root, listener.session, recorder)
}

/// Attaches to them side by side, so that one which is slow to reach holds up no other. The recorder
/// is told of each that is not reached. Returns how many are recorded.
pub fn attach_descendants(root: Process, session: Session, recorder: &RecorderHandle) -> usize {
    let attach = |process: Process| {
        let name = String::from_utf8_lossy(&session.name()).into_owned();
        let has_connected = control::sessions(process.pid).is_ok_and(|all| all.contains(&name));
        let outcome =
            if has_connected { Ok(()) } else { start_recording(process, session, recorder) };
        match &outcome {
            // The recorder knows best whether it has taken the process in.
            Ok(()) if !has_connected => {}
            // Once the recording stops, every attempt fails, and the recorder gives the reason.
            Err(_) if recorder.is_stopping() => {}
            _ => {
                let refusal = outcome.as_ref().err().filter(|_| process.live_thread().is_some());
                recorder.note_attempt(process.pid, refusal.map(|error| format!("{error:#}")));
            }
        }
        outcome.is_ok()
    };
    let (mut known, mut waiting) = (HashSet::from([root.pid]), VecDeque::new());
    let (mut running, mut recorded) = (0, 0);
    let (finish, finished) = unbounded();
    thread::scope(|scope| {
        // A process may fork until it is attached to, so its children are listed again after that.
        let mut parents = vec![root];
        loop {
            for process in descendants(std::mem::take(&mut parents), &mut known) {
                recorder.expect_attempt(process.pid, process.executable());
                waiting.push_back(process);
            }
            while running < AT_ONCE
                && !recorder.is_stopping()
                && let Some(process) = waiting.pop_front()
            {
                let finish = &finish;
                spawn_or_run(scope, move || _ = finish.send((process, attach(process))));
                running += 1;
            }
            if running == 0 {
                return recorded;
            }
            for (process, is_recorded) in finished.iter().take(1).chain(finished.try_iter()) {
                running -= 1;
                recorded += usize::from(is_recorded);
                parents.push(process);
            }
        }
    })
}

/// Without a thread to spare, the work is done at once.
fn spawn_or_run<'s>(scope: &'s Scope<'s, '_>, work: impl FnOnce() + Send + Copy + 's) {
    if thread::Builder::new().name("attach".into()).spawn_scoped(scope, work).is_err() {
        work();
    }
}

/// The descendants of `parents` that are not yet `known`, which they then are. Parents come first.
fn descendants(mut parents: Vec<Process>, known: &mut HashSet<u32>) -> Vec<Process> {
    let mut all = Vec::new();
    while !parents.is_empty() {
        let children =
            procfs::children(|pid| parents.contains(&Process { pid })).map(|pid| Process { pid });
        // heaptrace's own processes are left out.
        parents = children.filter(|it| !it.shares("exe") && known.insert(it.pid)).collect();
        all.extend(&parents);
    }
    all
}

fn all_descendants(root: Process) -> Vec<Process> {
    descendants(vec![root], &mut HashSet::new())
}

/// Takes the hooks out of these processes. One that keeps them only passes its calls on.
pub fn detach_all(pids: Vec<u32>) {
    let (all, queue) = unbounded();
    pids.iter().for_each(|&pid| _ = all.send(Process { pid }));
    let work = || queue.try_iter().for_each(|process| _ = remove_hooks(process));
    thread::scope(|scope| (0..pids.len().min(AT_ONCE)).for_each(|_| spawn_or_run(scope, work)));
}

/// The same for a tree whose collector was killed. False if `root` had no hooks to take out.
pub fn detach_orphans(root: Process) -> Result<bool> {
    let had_hooks = remove_hooks(root)?;
    if had_hooks {
        let pids = all_descendants(root).into_iter().map(|process| process.pid);
        detach_all(
            pids.filter(|&pid| control::sessions(pid).is_ok_and(|it| !it.is_empty())).collect(),
        );
    }
    Ok(had_hooks)
}

/// It gives up when the recording stops.
fn start_recording(
    process: Process,
    mut session: Session,
    recorder: &RecorderHandle,
) -> Result<()> {
    if !process.shares("ns/pid") {
        // That is how the kernel names a peer outside the namespace.
        session.collector_pid = 0;
    }
    let job = Job::Attach { pid: process.pid, session: session.to_string() };
    Tracer::start()?.ask_while(&job, || !recorder.is_stopping())
}

fn remove_hooks(process: Process) -> Result<bool> {
    Tracer::start()?.ask(&Job::Detach { pid: process.pid })
}
