//! The traces that a new recording would replace. They are kept beside it, as `app.earlier-7.htr`.
//!
//! A trace can't always tell a crash: the ending may be unknown, a wrapper may exit with 0, and a
//! worker may die alone. So every trace is kept, and its ending only decides for how long.
//!
//! A loop of restarts must not push out the crash that began it. So a run that does not just repeat
//! the one before is marked, as `app.earlier-7-first.htr`, and repeats never displace those.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use nix::libc::{SIGHUP, SIGINT, SIGTERM};

use crate::system::content::Content;
use crate::trace::{Ending, read_end, read_start};

/// So many of the latest traces are kept in any case.
const LATEST: usize = 2;
/// So many of those that begin a series are kept too.
const FIRSTS: usize = 4;
/// Two runs that both fit into this time belong to one series.
const SERIES: Duration = Duration::from_secs(3600);
const FIRST_MARK: &str = "-first";

pub struct KeptTraces {
    trace: PathBuf,
    /// Oldest first.
    kept: Vec<Kept>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Kept {
    number: u32,
    is_first: bool,
    path: PathBuf,
}

impl KeptTraces {
    pub fn beside(trace: &Path) -> io::Result<Self> {
        let mut all = Self { trace: trace.to_owned(), kept: Vec::new() };
        let entries = fs::read_dir(trace.parent().unwrap_or(trace))?.flatten();
        all.kept = entries.filter_map(|entry| all.recognise(entry.path())).collect();
        all.kept.sort_unstable();
        Ok(all)
    }

    /// Has `store` put the trace under its next name, removes what is then too much, and returns
    /// that name.
    pub fn add(mut self, store: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<PathBuf> {
        let previous = self.kept.last();
        let number = previous.map_or(1, |it| it.number.saturating_add(1));
        let is_first = previous.and_then(|it| repeats(&self.trace, &it.path)) != Some(true);
        let path = self.name(number, is_first);
        if path.symlink_metadata().is_ok() {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        store(&path)?;
        self.kept.push(Kept { number, is_first, path: path.clone() });
        self.remove_surplus();
        Ok(path)
    }

    fn remove_surplus(&self) {
        let older = &self.kept[..self.kept.len().saturating_sub(LATEST)];
        let (mut firsts, mut surplus): (Vec<_>, Vec<_>) = older.iter().partition(|it| it.is_first);
        while firsts.len() > FIRSTS {
            // Of failures alone, the oldest stays.
            let good = firsts[..firsts.len() - 1].iter().position(|it| has_ended_well(&it.path));
            surplus.push(firsts.remove(good.unwrap_or(1)));
        }
        for Kept { path, .. } in surplus {
            if path.is_file() && Content::Trace.check_replaces(path).is_ok() {
                _ = fs::remove_file(path);
            }
        }
    }

    fn name(&self, number: u32, is_first: bool) -> PathBuf {
        let mut name = OsString::from(self.trace.file_stem().unwrap_or_default());
        name.push(format!(".earlier-{number}{}", if is_first { FIRST_MARK } else { "" }));
        name.extend(self.trace.extension().into_iter().flat_map(|it| [".".as_ref(), it]));
        self.trace.with_file_name(name)
    }

    fn recognise(&self, path: PathBuf) -> Option<Kept> {
        let name = path.file_name()?.to_string_lossy();
        let (_, rest) = name.rsplit_once(".earlier-")?;
        let after = rest.trim_start_matches(|it: char| it.is_ascii_digit());
        let number = rest[..rest.len() - after.len()].parse().ok()?;
        let is_first = after.starts_with(FIRST_MARK);
        (self.name(number, is_first) == path).then_some(Kept { number, is_first, path })
    }
}

/// Whether the run in `trace` came soon after that in `previous`, and is no first failure.
fn repeats(trace: &Path, previous: &Path) -> Option<bool> {
    let start = read_start(&previous.is_file().then(|| File::open(previous))?.ok()?)?;
    let start = SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(start.unix_millis))?;
    let both = trace.metadata().ok()?.modified().ok()?.duration_since(start).unwrap_or_default();
    Some(both < SERIES && (has_ended_well(trace) || !has_ended_well(previous)))
}

/// Whether the trace is whole, and its program succeeded, was asked to stop, or ran on.
pub fn has_ended_well(trace: &Path) -> bool {
    let is_request = |signal| [SIGTERM, SIGINT, SIGHUP].contains(&signal);
    let end = trace.is_file().then(|| read_end(&File::open(trace).ok()?)).flatten();
    end.is_some_and(|end| match end.ending {
        Ending::Exited(status) => status == 0 || is_request(status.wrapping_sub(128)),
        Ending::Signalled(signal) => is_request(signal),
        Ending::StillRunning => true,
        Ending::Exec | Ending::Unknown => false,
    })
}
