//! A process or thread, as `/proc` shows it. Its name is the program's word, and may hold anything.

use std::fs;

fn read(id: u32, name: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(format!("/proc/{id}/{name}")).ok()?).into_owned())
}

/// The entries of a folder that are named by a number.
pub fn numbered(folder: &str) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// The processes whose parent's pid passes `is_parent`.
pub fn children(is_parent: impl Fn(u32) -> bool) -> impl Iterator<Item = u32> {
    let is_child =
        move |&pid: &u32| Status::of(pid).is_some_and(|it| is_parent(it.number("PPid") as u32));
    numbered("/proc").into_iter().filter(is_child)
}

pub fn thread_ids(pid: u32) -> Vec<u32> {
    numbered(&format!("/proc/{pid}/task"))
}

/// The `status` file. The default is that of a thread which is gone.
#[derive(Default)]
pub struct Status(String);

impl Status {
    pub fn of(id: u32) -> Option<Self> {
        read(id, "status").map(Self)
    }

    pub fn field(&self, name: &str) -> &str {
        let value = self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(":\t"));
        value.unwrap_or_default()
    }

    pub fn numbers(&self, name: &str) -> impl Iterator<Item = u64> {
        self.field(name).split_whitespace().map_while(|word| word.parse().ok())
    }

    /// The field's first number, or 0.
    pub fn number(&self, name: &str) -> u64 {
        self.numbers(name).next().unwrap_or(0)
    }

    pub fn state(&self) -> char {
        self.field("State").chars().next().unwrap_or('X')
    }

    /// Of this thread alone.
    pub fn is_alive(&self) -> bool {
        !"ZX".contains(self.state())
    }
}

/// A main thread that has exited is a zombie while the others still run.
pub fn is_running(pid: u32) -> bool {
    Status::of(pid).is_some_and(|status| status.is_alive() || status.number("Threads") > 1)
}

/// By a signal, as after Ctrl-Z.
pub fn is_stopped(pid: u32) -> bool {
    Status::of(pid).is_some_and(|status| status.state() == 'T')
}

/// In clock ticks since the boot.
pub fn start_ticks(pid: u32) -> Option<u64> {
    stat(pid)?.get(19)?.parse().ok()
}

/// A thread's state, and the processor that it last ran on.
pub fn state_and_processor(id: u32) -> Option<(char, usize)> {
    let fields = stat(id)?;
    Some((fields.first()?.chars().next()?, fields.get(36)?.parse().ok()?))
}

/// The wait status of a process that has ended and is not reaped yet.
pub fn zombie_status(pid: u32) -> Option<i32> {
    let fields = stat(pid).filter(|fields| fields.first().is_some_and(|state| state == "Z"))?;
    fields.get(49)?.parse().ok()
}

/// The fields of the `stat` file that follow the name.
fn stat(pid: u32) -> Option<Vec<String>> {
    // The file outside `task` sums up all threads, which takes longer the more there are.
    Some(
        read(pid, &format!("task/{pid}/stat"))?
            .rsplit_once(')')?
            .1
            .split_whitespace()
            .map(str::to_owned)
            .collect(),
    )
}
