//! `--own` and `--skip`: the user's word on which code is the application.

use regex::Regex;

use super::calls::{Call, Calls};
use super::installed::stem;
use super::roles::Role;
use super::short_names::plain_function;
use crate::system::files::file_name;
use crate::trace::Trace;

#[derive(Clone, Debug, Default)]
pub struct Corrections {
    pub own: Vec<Pattern>,
    pub skip: Vec<Pattern>,
}

/// A name in which `*` stands for any text.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub text: String,
    package: Regex,
    function: Regex,
    path: Regex,
}

/// What a pattern is taken for. A later one is narrower, and overrules an earlier one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Meaning {
    Package,
    Path,
    Function,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let name = text.trim_start_matches("./").trim_matches('/').trim_end_matches("::");
        if name.is_empty() {
            return Err("expected a package, a library, a function or a source folder".into());
        }
        let escaped = |name: &str| regex::escape(name).replace(r"\*", ".*");
        let regex = |it: String| Regex::new(&it).map_err(|_| "the name is too long".to_owned());
        Ok(Self {
            text: text.into(),
            package: regex(format!("^{}$", escaped(&name.replace('-', "_"))))?,
            function: regex(format!(r"(^|::|\.){}($|::|\.)", escaped(&plain_function(name))))?,
            path: regex(format!("(^|/){}($|/)", escaped(name)))?,
        })
    }

    fn matches(&self, meaning: Meaning, trace: &Trace, call: &Call) -> bool {
        let module = call.module.map(|id| trace.modules[id].path.as_str());
        let is_package = |name: &str| {
            let library = name.split_once(".so").map_or(name, |it| it.0);
            let names = [name, library, library.trim_start_matches("lib"), stem(name)];
            let mut names = names.into_iter().take(if library == name { 1 } else { 4 });
            names.any(|it| self.package.is_match(&it.replace('-', "_")))
        };
        // The standard library's inlined code is in every module, and has folders of any name.
        let is_runtime = call.role == Role::Runtime;
        match meaning {
            _ if call.role == Role::Marker => false,
            Meaning::Package if is_runtime => is_package(&call.package),
            Meaning::Package => {
                // An executable holds many packages, one of which has its name.
                let library = module.map(file_name).filter(|it| it.contains(".so"));
                is_package(&call.package) || library.is_some_and(is_package)
            }
            _ if is_runtime => false,
            Meaning::Path => call.file.into_iter().chain(module).any(|it| self.path.is_match(it)),
            Meaning::Function => self.function.is_match(&plain_function(&call.function)),
        }
    }
}

impl Corrections {
    /// Returns the patterns that match nothing.
    pub(super) fn apply(&self, calls: &mut Calls) -> Vec<String> {
        let (mut changes, mut unused) = (Vec::new(), Vec::new());
        let own = self.own.iter().map(|it| (it, Role::Own));
        for (pattern, role) in own.chain(self.skip.iter().map(|it| (it, Role::Dependency))) {
            // A package comes first, or `time` would mean every module of that name.
            let found =
                [Meaning::Package, Meaning::Function, Meaning::Path].into_iter().find_map(|it| {
                    let all = calls
                        .all
                        .entries()
                        .filter(|(_, call)| pattern.matches(it, calls.trace, call));
                    Some((it, role, Vec::from_iter(all.map(|it| it.0))))
                        .filter(|it| !it.2.is_empty())
                });
            unused.extend(found.is_none().then(|| pattern.text.clone()));
            changes.extend(found.map(|(meaning, role, ids)| (meaning, role, ids, pattern)));
        }
        changes.sort_by_key(|it| it.0);
        for (meaning, role, ids, pattern) in changes {
            for id in ids {
                let call = &mut calls.all[id];
                if role == Role::Own || call.role == Role::Own {
                    call.role = role;
                }
                // One who names a function itself, and not its scope, wants to see it as a site.
                if meaning == Meaning::Function && role == Role::Own {
                    call.is_pinned = plain_function(&call.function).ends_with(&pattern.text);
                    call.is_wrapper &= !call.is_pinned;
                }
            }
        }
        unused
    }
}
