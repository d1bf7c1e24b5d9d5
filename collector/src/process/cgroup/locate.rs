//! Finds the folders of a process's memory cgroup.
//!
//! The kernel spells both a process's cgroup and the root of a mount from the root of the reader's
//! cgroup namespace, with `..` for what lies outside it. So the two can always be compared.

use std::fs::{self, File};
use std::path::{Component, Path, PathBuf};

use crate::process::procfs;
use crate::system::files::descriptor_path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Version {
    One,
    Two,
}

pub struct Cgroup {
    pub(super) version: Version,
    /// As `/proc` spells it.
    name: PathBuf,
    /// Its own folder, and then those of the ancestors that we can see.
    pub(super) levels: Vec<PathBuf>,
    /// A mount that only the process has. This keeps it in reach after the process's end.
    _mount: Option<File>,
}

impl Cgroup {
    pub fn of(pid: u32) -> Option<Self> {
        Self::find(pid, membership(&procfs::read(pid, "cgroup")?)?)
    }

    pub fn own() -> Option<Self> {
        Self::find(std::process::id(), own_membership()?)
    }

    /// Whether the process is known to be in another one.
    pub fn has_lost(&self, pid: u32) -> bool {
        let now = procfs::read(pid, "cgroup").and_then(|text| membership(&text));
        // Version 1 lists a process that is exiting in the root.
        now.is_some_and(|(_, name)| name != self.name && procfs::executable(pid).is_some())
    }

    /// Whether we are charged to the level with this index too.
    pub(super) fn holds_us(&self, level: usize) -> bool {
        let group = self.name.ancestors().nth(level).unwrap_or("/".as_ref());
        let is_below = |(_, own): (_, PathBuf)| {
            own.strip_prefix(group).is_ok_and(|rest| steps_up(rest) == 0)
                || (steps_up(group) > steps_up(&own) && group.file_name().is_none())
        };
        own_membership().is_some_and(is_below)
    }

    fn find(pid: u32, (version, name): (Version, PathBuf)) -> Option<Self> {
        let within = |mounts: &str, reach: &dyn Fn(PathBuf) -> Option<(PathBuf, Option<File>)>| {
            mounts.lines().rev().filter_map(|line| mount(line, version)).find_map(|(root, top)| {
                let (top, _mount) = reach(top)?;
                let folder = folder_of(&name, &root, &top, pid)?;
                let levels = folder.ancestors().take_while(|it| it.starts_with(&top));
                let levels = levels.map(Path::to_owned).collect();
                Some(Self { version, name: name.clone(), levels, _mount })
            })
        };
        let ours = fs::read(procfs::own_path("mountinfo")).unwrap_or_default();
        within(&String::from_utf8_lossy(&ours), &|top| Some((top, None))).or_else(|| {
            within(&procfs::read(pid, "mountinfo")?, &|top| {
                let mount = File::open(procfs::in_root(pid, top)).ok()?;
                Some((descriptor_path(&mount), Some(mount)))
            })
        })
    }
}

fn own_membership() -> Option<(Version, PathBuf)> {
    membership(&fs::read_to_string(procfs::own_path("cgroup")).ok()?)
}

/// Reads `/proc/PID/cgroup`. The controller is in version 2 only if no hierarchy of version 1 has it.
fn membership(text: &str) -> Option<(Version, PathBuf)> {
    let lines = || text.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let one = lines().find(|(controllers, _)| has_memory(controllers)).map(|it| (Version::One, it));
    let two = || lines().find(|(controllers, _)| controllers.is_empty());
    let (version, (_, name)) = one.or_else(|| Some((Version::Two, two()?)))?;
    Some((version, name.trim_end_matches(procfs::DELETED).into()))
}

fn has_memory(list: &str) -> bool {
    list.split(',').any(|it| it == "memory")
}

/// The cgroup at the top of a line of `mountinfo`, and where it is mounted.
fn mount(line: &str, version: Version) -> Option<(PathBuf, PathBuf)> {
    let (place, kind) = line.split_once(" - ")?;
    let is_wanted = match (version, &Vec::from_iter(kind.split(' '))[..]) {
        (Version::One, ["cgroup", .., options]) => has_memory(options),
        (Version::Two, ["cgroup2", ..]) => true,
        _ => false,
    };
    let unescape = |path: &str| {
        path.replace("\\040", " ").replace("\\011", "\t").replace("\\134", "\\").into()
    };
    let mut paths = place.split(' ').skip(3).map(unescape);
    is_wanted.then(|| paths.next().zip(paths.next()))?
}

fn steps_up(path: &Path) -> usize {
    path.components().filter(|it| *it == Component::ParentDir).count()
}

/// The folder of the cgroup `name`, under a mount of the cgroup `root` at `top`.
fn folder_of(name: &Path, root: &Path, top: &Path, pid: u32) -> Option<PathBuf> {
    if let Some(rest) = name.strip_prefix(root).ok().filter(|rest| steps_up(rest) == 0) {
        return Some(top.join(rest)).filter(|it| it.is_dir());
    }
    // The mount is older than our namespace, and the names between the two are hidden.
    let hidden = steps_up(root).checked_sub(steps_up(name))?;
    let mut folders = Vec::from_iter(root.file_name().is_none().then(|| top.to_owned()));
    for _ in 0..hidden {
        let entries = folders.iter().flat_map(fs::read_dir).flatten().flatten();
        let inner = entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()));
        folders = inner.map(|it| it.path()).collect();
    }
    let rest =
        PathBuf::from_iter(name.components().filter(|it| matches!(it, Component::Normal(_))));
    folders.into_iter().map(|folder| folder.join(&rest)).find(|folder| {
        let members = fs::read_to_string(folder.join("cgroup.procs")).unwrap_or_default();
        members.lines().any(|line| line.parse() == Ok(pid))
    })
}
