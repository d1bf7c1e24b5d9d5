//! Keeps modules' files open, as a program may delete them before their addresses are named.
//!
//! A [`ModuleFile`] is shared by the images that map it and by the locations that wait for their
//! names, and closes with the last of them. A module that comes back is opened again.

use std::collections::VecDeque;
use std::fs::File;
use std::sync::{Arc, Weak};

use hashbrown::HashSet;
use parking_lot::Mutex;

use super::FileStamp;
use super::debug_files::FileSearch;
use super::elf::Elf;
use super::module::ModuleNames;
use crate::process::modules::MappedModule;
use crate::system::descriptors;
use crate::system::files::is_linked;
use crate::trace::{Module, ModuleId};

/// So many modules stay open after their last use, for programs that are run again and again.
const RECENT: usize = 16;
/// No more files are held, nor more than a third of the limit on descriptors.
const MOST_OPEN: usize = 1024;

pub struct ModuleFile {
    pub id: ModuleId,
    pub path: String,
    state: Mutex<State>,
}

#[derive(Clone)]
struct State {
    /// The mapping in the process that used it last.
    latest: MappedModule,
    file: Option<Arc<File>>,
    /// Of `file`, also once that has been closed to make room. `None` if none was found.
    stamp: Option<FileStamp>,
}

impl ModuleFile {
    /// It has no file until [`ModuleFiles::open`].
    pub fn new(id: ModuleId, mapped: &MappedModule) -> Arc<Self> {
        let state = Mutex::new(State { latest: mapped.clone(), file: None, stamp: None });
        Arc::new(Self { id, path: mapped.identity.path.clone(), state })
    }

    /// The module as the trace has it.
    pub fn describe(&self) -> Module {
        let state = self.state.lock();
        state.latest.identity.module(state.file.as_deref())
    }

    /// It changes when a missing or rewritten file is found again.
    pub(super) fn stamp(&self) -> Option<FileStamp> {
        self.state.lock().stamp
    }

    pub fn file(&self) -> Option<Arc<File>> {
        self.state.lock().file.clone()
    }

    pub(super) fn read(&self) -> ModuleNames {
        let State { mut latest, file: held, stamp } = self.state.lock().clone();
        // A file that was never found can't be told from one that has taken its place since.
        let was_found = latest.has_build_id() || stamp.is_some();
        let read = |latest: &MappedModule, file: Arc<File>| {
            let module = latest.identity.module(Some(&file));
            Some((module, Some(Elf::of_module(&latest.identity, file)?)))
        };
        let (module, own) = (held.and_then(|file| read(&latest, file)))
            .or_else(|| was_found.then(|| latest.open())?.and_then(|it| read(&latest, it.into())))
            .unwrap_or_else(|| (latest.identity.module(None), None));
        ModuleNames::open(FileSearch::new(&module, latest.root()), own)
    }

    /// Whether its file is open, and could be opened again by a name.
    fn is_linked(&self) -> bool {
        self.file().is_some_and(|file| is_linked(&file))
    }
}

#[derive(Default)]
pub struct ModuleFiles {
    /// The latest is last.
    recent: VecDeque<Arc<ModuleFile>>,
    /// Those that hold a file, oldest first, and some that have been dropped.
    open: Vec<Weak<ModuleFile>>,
    /// Those whose file was not found when they were last seen.
    missing: HashSet<ModuleId>,
}

impl ModuleFiles {
    /// Opens the file that a process has mapped, unless it is open and unchanged. Returns whether a
    /// file that was missing has now been found.
    pub fn open(&mut self, shared: &Arc<ModuleFile>, mut mapped: MappedModule) -> bool {
        let id = shared.id;
        self.recent.retain(|it| it.id != id);
        self.recent.push_back(Arc::clone(shared));
        if self.recent.len() > RECENT {
            self.recent.pop_front();
        }

        let (held, stamp) = {
            let mut state = shared.state.lock();
            state.latest = mapped.clone();
            (state.file.clone(), state.stamp)
        };
        if held.as_ref().is_some_and(|file| FileStamp::of(file) == stamp) {
            return false;
        }
        let Some(file) = mapped.open() else {
            self.missing.extend(held.is_none().then_some(id));
            return false;
        };
        if held.is_none() {
            self.make_room();
            self.open.push(Arc::downgrade(shared));
        }
        let mut state = shared.state.lock();
        (state.stamp, state.file) = (FileStamp::of(&file), Some(Arc::new(file)));
        // Opening may have completed its identity.
        state.latest = mapped;
        self.missing.remove(&id)
    }

    /// Closes a file if too many are open: one that can be opened again, or else the newest.
    fn make_room(&mut self) {
        let most_open = descriptors::share(3, MOST_OPEN);
        if self.open.len() >= most_open {
            self.open.retain(|it| it.strong_count() > 0);
        }
        if self.open.len() >= most_open {
            let linked =
                self.open.iter().position(|it| it.upgrade().is_none_or(|it| it.is_linked()));
            if let Some(closed) = self.open.remove(linked.unwrap_or(self.open.len() - 1)).upgrade()
            {
                closed.state.lock().file = None;
            }
        }
    }
}
