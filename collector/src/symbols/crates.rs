//! The crate of a Rust function that has no debug info, and whether Cargo fetched that crate.
//!
//! A Rust program holds the path of each source file that can panic or log, however it was built.
//! Those of Cargo's registry and checkouts name their crates. The others are the workspace's, and
//! are matched to crates by the names of their folders and modules.

use std::io::Read;

use hashbrown::{HashMap, HashSet};

use super::bytes::Bytes;
use super::demangle::readable;
use super::packages::package_of;

const PIECE: u64 = 1 << 20;
/// How far a path is followed to each side of its `src/`.
const REACH: usize = 200;
/// The most crates and files that are kept.
const MOST: usize = 4000;

pub fn is_rust_symbol(mangled: &str) -> bool {
    mangled.starts_with("_R") || (mangled.starts_with("_ZN") && mangled.contains("17h"))
}

/// The crates that could have written a function, the standard library's aside.
/// `<Type as Trait>::method` has the type's and then the trait's.
pub fn crates_of(function: &str) -> impl Iterator<Item = &str> {
    let qualified = function.strip_prefix('<');
    let (mut depth, mut last) = (0, ' ');
    let trait_name = qualified.and_then(|text| {
        let (at, _) = text.char_indices().find(|&(at, letter)| {
            depth += i32::from(letter == '<') - i32::from(letter == '>' && last != '-');
            last = letter;
            depth == 0 && text[at..].starts_with(" as ")
        })?;
        Some(&text[at + 4..])
    });
    [qualified.unwrap_or(function)].into_iter().chain(trait_name).filter_map(|path| {
        let path = path.trim_start_matches(['&', '<', '[', '(']);
        let name = path.trim_start_matches("mut ").trim_start_matches("dyn ").split_once("::")?.0;
        let is_name = !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || it == '_');
        (is_name && !["std", "core", "alloc"].contains(&name)).then_some(name)
    })
}

/// The crates of one module, by the names that they have in code.
#[derive(Default)]
pub struct Crates {
    fetched: HashSet<String>,
    /// Those that a path of the workspace leads to, and those with a `main`.
    own: HashSet<String>,
    /// The workspace has a library that could be any crate.
    has_unknown_library: bool,
}

/// A source file of the workspace: the folder that holds its `src`, and its outermost module.
type OwnFile = (String, String);

impl Crates {
    /// `functions` are all that the module has. They are read only if it has a fetched crate.
    pub fn find(constants: Bytes, functions: impl Iterator<Item = String>) -> Self {
        let (fetched, files) = paths_in(constants);
        if fetched.is_empty() {
            return Self::default();
        }
        // Each crate that was not fetched, with its outermost modules and functions.
        let mut others = HashMap::<String, HashSet<String>>::new();
        for function in functions.filter(|it| is_rust_symbol(it)).map(|it| readable(&it)) {
            let mut path = function.trim_start_matches('<').split("::");
            let name = crates_of(&function).next().filter(|&it| path.next() == Some(it));
            if let Some(name) = name.filter(|&it| !fetched.contains(it) && others.len() < MOST) {
                others.entry_ref(name).or_default().extend(path.next().map(str::to_owned));
            }
        }
        let has_main = |name: &String| others[name].contains("main");
        let mut own: HashSet<_> = others.keys().filter(|it| has_main(it)).cloned().collect();
        let mut known_libraries = HashSet::new();
        for (folder, module) in &files {
            let is_named = |name: &&String| {
                let mut words = name.split('_');
                folder.ends_with(*name) || words.any(|word| word == folder)
            };
            let mut found: Vec<_> = others.keys().filter(is_named).collect();
            if found.is_empty() {
                found.extend(others.iter().filter(|it| it.1.contains(module)).map(|it| it.0));
            }
            if found.iter().any(|it| !has_main(it) || is_named(it)) {
                known_libraries.insert(folder);
            }
            own.extend(found.into_iter().cloned());
        }
        let is_unknown =
            |(folder, module): &OwnFile| module == "lib" && !known_libraries.contains(folder);
        Self { has_unknown_library: files.iter().any(is_unknown), fetched, own }
    }

    /// The crate of a function, if each one that could have written it was fetched.
    pub fn fetched<'f>(&self, function: &'f str) -> Option<&'f str> {
        crates_of(function).next().filter(|_| crates_of(function).all(|it| self.is_fetched(it)))
    }

    /// A crate that never panics leaves no path. It goes with its family, as `store_types` does with
    /// `store`, and failing that is taken for fetched: an application's crates are seldom so small.
    fn is_fetched(&self, name: &str) -> bool {
        let is_related = |other: &String| other.split('_').next() == name.split('_').next();
        self.fetched.contains(name)
            || (!self.fetched.is_empty()
                && !self.own.iter().any(is_related)
                && (!self.has_unknown_library || self.fetched.iter().any(is_related)))
    }
}

/// The fetched crates and the workspace's files that a module's constants name.
fn paths_in(mut constants: Bytes) -> (HashSet<String>, HashSet<OwnFile>) {
    let (mut fetched, mut files, mut piece) = (HashSet::new(), HashSet::new(), Vec::new());
    while Read::take(&mut constants, PIECE).read_to_end(&mut piece).is_ok_and(|it| it > 0) {
        let paths =
            memchr::memmem::find_iter(&piece, b"src/").filter_map(|at| path_around(&piece, at));
        for path in paths.filter(|it| !it.contains("library/") && !it.contains("/rust/deps/")) {
            if fetched.len() + files.len() >= MOST {
                break;
            } else if let Some(package) = package_of(path) {
                fetched.insert(package.name.replace('-', "_"));
            } else if let Some((before, after)) = path.rsplit_once("src/") {
                let folder = before.strip_suffix('/').and_then(|it| it.rsplit('/').next());
                let module = after.split(['/', '.']).next().unwrap_or_default();
                files.insert((folder.unwrap_or_default().replace('-', "_"), module.to_owned()));
            }
        }
        piece.drain(..piece.len().saturating_sub(2 * REACH));
    }
    (fetched, files)
}

/// Rust's strings follow each other with nothing between, so the path may begin with other text.
fn path_around(bytes: &[u8], at: usize) -> Option<&str> {
    let is_in_path = |byte: &&u8| byte.is_ascii_alphanumeric() || b"/._-+".contains(byte);
    let start = at - bytes[..at].iter().rev().take(REACH).take_while(is_in_path).count();
    let end = at + bytes[at..].iter().take(REACH).take_while(is_in_path).count();
    let text = str::from_utf8(&bytes[start..end]).ok()?;
    let (before, after) = text.split_at(at - start);
    let from = before.rfind(".rs").map_or(0, |it| it + 3);
    Some(&text[from..before.len() + after.find(".rs")? + 3])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_is_fetched_only_if_no_crate_of_the_application_could_have_written_it() {
        let text = b"oops/h/.cargo/registry/src/index-19/json-kit-1.0.2/src/de.rsengine/src/lib.rs\
            \xff/h/.cargo/git/checkouts/store-cddc/061a527/src/env.rssrc/main.rssrc/orders.rssrc/lib.rs";
        let constants = Bytes::new(text.len(), |offset, buffer| {
            buffer.copy_from_slice(&text[offset..][..buffer.len()]);
            Ok(())
        });
        let functions = ["6engine5index", "3app4main", "7backend6orders4take", "4poll4wait"];
        let functions = functions.iter().map(|it| format!("_ZN{it}17h0123456789abcdefE"));
        let crates = Crates::find(constants, functions);
        for (function, expected) in [
            ("json_kit::de::from_str", Some("json_kit")),
            ("store_types::Key::new", Some("store_types")),
            ("<&mut json_kit::Reader<R> as store::Source>::next", Some("json_kit")),
            ("<alloc::vec::Vec<<T as engine::A>::B> as store::Source>::next", Some("store")),
            ("<json_kit::Value as engine::Render>::render", None),
            ("<engine::Row as store::Source>::next", None),
            ("engine::index", None),
            ("engine_types::Row::new", None),
            ("backend::start", None),
            ("app::serve", None),
            ("poll::wait", Some("poll")),
            ("alloc::raw_vec::finish_grow", None),
        ] {
            assert_eq!(crates.fetched(function), expected, "{function}");
        }
    }
}
