//! A process and the descendants that it already has. Later ones connect by themselves.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result};
use heaptrace_shared::session::Session;

use super::Process;
use crate::collect::control;
use crate::collect::record::{Listener, Remote};
use crate::collect::tracer::{Job, Tracer};
use crate::system::files::is_same_file;
use crate::trace::Notice;

/// Makes `root` record for the listener's session. After an error, it runs as it did.
pub fn attach_root(root: Process, listener: &mut Listener) -> Result<()> {
    let mut joined = vec![PathBuf::from("/proc/self/ns/net")];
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
        for_descendants(root, |child| _ = listen_near(child, listener));
    }
    start_recording(root, listener.session)
}

/// Tells the recorder of those that refuse. Returns how many are recorded.
pub fn attach_descendants(root: Process, session: Session, recorder: &Remote) -> usize {
    let mut count = 0;
    for_descendants(root, |process| {
        if recorder.is_stopping() {
            return;
        }
        let name = String::from_utf8_lossy(&session.name()).into_owned();
        let has_followed = control::sessions(process.pid).is_ok_and(|all| all.contains(&name));
        let program = process.executable();
        match if has_followed { Ok(()) } else { start_recording(process, session) } {
            Ok(()) => count += 1,
            Err(_) if process.live_thread().is_none() => {}
            Err(error) => {
                let reason = format!("{error:#}");
                recorder.note(Notice::Untraced { pid: process.pid, program, reason });
            }
        }
    });
    count
}

/// A generation is listed once the one before it has been visited, so no fork falls in between.
fn for_descendants(root: Process, mut visit: impl FnMut(Process)) {
    let mut generation = vec![root];
    while !generation.is_empty() {
        generation = Process::children_of(&generation);
        generation.retain(|process| !process.shares("exe"));
        generation.iter().copied().for_each(&mut visit);
    }
}

/// Takes the hooks out of these processes. One that keeps them only passes its calls on.
pub fn detach_all(pids: Vec<u32>) {
    pids.into_iter().for_each(|pid| _ = remove_hooks(Process { pid }));
}

/// The same for a tree whose collector was killed. False if `root` had no hooks to take out.
pub fn detach_orphans(root: Process) -> Result<bool> {
    let had_hooks = remove_hooks(root)?;
    for_descendants(root, |process| {
        if had_hooks && control::sessions(process.pid).is_ok_and(|all| !all.is_empty()) {
            _ = remove_hooks(process);
        }
    });
    Ok(had_hooks)
}

fn start_recording(process: Process, mut session: Session) -> Result<()> {
    if !process.shares("ns/pid") {
        // That is how the kernel names a peer outside the namespace.
        session.collector_pid = 0;
    }
    Tracer::start()?.ask(&Job::Attach { pid: process.pid, session: session.to_string() })
}

fn remove_hooks(process: Process) -> Result<bool> {
    Tracer::start()?.ask(&Job::Detach { pid: process.pid })
}
