//! Keeps modules' files open, as a program may delete them before their addresses are named.
//!
//! A [`ModuleFile`] is shared by the images that map it and by the locations that wait for their
//! names, and closes with the last of them. A module that comes back is opened again.

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use hashbrown::{HashMap, HashSet};

use super::FileStamp;
use super::debug_files::Search;
use super::elf::Elf;
use super::module::ModuleNames;
use crate::process::modules::MappedModule;
use crate::system::descriptors;
use crate::trace::ModuleId;

/// So many modules stay open after their last use, for programs that are run again and again.
const RECENT: usize = 16;
/// No more files are held, nor more than a third of the limit on descriptors.
const MOST_OPEN: usize = 1024;

pub struct ModuleFile {
    pub id: ModuleId,
    pub path: String,
    state: Mutex<State>,
}

struct State {
    latest: MappedModule,
    file: Option<Arc<File>>,
    /// Of `file`, also once that has been closed to make room. `None` if none was found.
    stamp: Option<FileStamp>,
}

impl ModuleFile {
    /// It changes when a missing or rewritten file is found again.
    pub(super) fn stamp(&self) -> Option<FileStamp> {
        self.state().stamp
    }

    pub fn file(&self) -> Option<Arc<File>> {
        self.state().file.clone()
    }

    pub(super) fn read(&self) -> ModuleNames {
        let (mut latest, held) = {
            let state = self.state();
            (state.latest.clone(), state.file.clone())
        };
        // A file that was never found can't be told from one that has taken its place since.
        let was_found = latest.has_build_id() || self.stamp().is_some();
        let read = |latest: &MappedModule, file: Arc<File>| {
            Some((
                latest.identity.module(Some(&file)),
                Some(Elf::of_module(&latest.identity, file)?),
            ))
        };
        let (module, own) = (held.and_then(|file| read(&latest, file)))
            .or_else(|| was_found.then(|| latest.open())?.and_then(|it| read(&latest, it.into())))
            .unwrap_or_else(|| (latest.identity.module(None), None));
        ModuleNames::open(Search::new(&module, latest.root()), own)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether its file is open, and could be opened again by a name.
    fn is_linked(&self) -> bool {
        self.state().file.as_ref().is_some_and(|it| it.metadata().is_ok_and(|it| it.nlink() > 0))
    }
}

pub struct ModuleFiles {
    in_use: HashMap<ModuleId, Weak<ModuleFile>>,
    /// The latest is last.
    recent: VecDeque<Arc<ModuleFile>>,
    /// Those that hold a file, oldest first, and some that have been dropped.
    open: Vec<Weak<ModuleFile>>,
    most_open: usize,
    /// Those whose file was not found when they were last seen.
    missing: HashSet<ModuleId>,
}

impl Default for ModuleFiles {
    fn default() -> Self {
        Self {
            in_use: HashMap::new(),
            recent: VecDeque::new(),
            open: Vec::new(),
            most_open: descriptors::share(3, MOST_OPEN),
            missing: HashSet::new(),
        }
    }
}

impl ModuleFiles {
    /// A process has the module mapped. `open` is called unless a good file is held already.
    /// Also returns whether a file that was missing has now been found.
    pub fn share(
        &mut self,
        id: ModuleId,
        mapped: &MappedModule,
        open: impl FnOnce() -> Option<File>,
    ) -> (Arc<ModuleFile>, bool) {
        let shared = self.in_use.get(&id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let state = Mutex::new(State { latest: mapped.clone(), file: None, stamp: None });
            let new = Arc::new(ModuleFile { id, path: mapped.identity.path.clone(), state });
            if self.in_use.len() == self.in_use.capacity() {
                self.in_use.retain(|_, it| it.strong_count() > 0);
            }
            self.in_use.insert(id, Arc::downgrade(&new));
            new
        });
        self.recent.retain(|it| it.id != id);
        self.recent.push_back(Arc::clone(&shared));
        if self.recent.len() > RECENT {
            self.recent.pop_front();
        }

        let (held, stamp) = {
            let mut state = shared.state();
            state.latest = mapped.clone();
            (state.file.clone(), state.stamp)
        };
        if held.as_ref().is_some_and(|file| FileStamp::of(file) == stamp) {
            return (shared, false);
        }
        let Some(file) = open() else {
            self.missing.extend(held.is_none().then_some(id));
            return (shared, false);
        };
        if held.is_none() {
            self.make_room();
            self.open.push(Arc::downgrade(&shared));
        }
        let mut state = shared.state();
        (state.stamp, state.file) = (FileStamp::of(&file), Some(Arc::new(file)));
        drop(state);
        (shared, self.missing.remove(&id))
    }

    /// Closes a file if too many are open: one that can be opened again, or else the newest.
    fn make_room(&mut self) {
        if self.open.len() >= self.most_open {
            self.open.retain(|it| it.strong_count() > 0);
        }
        if self.open.len() >= self.most_open {
            let linked =
                self.open.iter().position(|it| it.upgrade().is_none_or(|it| it.is_linked()));
            if let Some(closed) = self.open.remove(linked.unwrap_or(self.open.len() - 1)).upgrade()
            {
                closed.state().file = None;
            }
        }
    }
}
