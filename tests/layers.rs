//! The order of the code: a folder uses only those before it, and no files import each other.
//!
//! A file imports another if it names an item that the other defines, through any number of
//! re-exports. Declaring a module or re-exporting an item is no import, and unit tests don't count.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Item, UseTree, Visibility};

use crate::support::{Scratch, source_path};

const COLLECTOR: &str =
    "system trace process symbols allocators graph aging record session analysis present cli";
const PRELOAD: &str = "sys loader session patch unwind record hooks attach";

/// For each file, the files that it imports.
type Imports = BTreeMap<String, BTreeSet<String>>;
/// A path of modules, perhaps with an item at its end.
type ItemPath = Vec<String>;

#[derive(Default)]
struct Module {
    file: String,
    /// Each `use`: the name that it brings in (`*` for a glob), and its path.
    uses: Vec<(String, ItemPath)>,
    /// The paths of private `use` items and of all other code. Some are one word, such as a local.
    mentions: Vec<ItemPath>,
    defines: BTreeSet<String>,
}

impl Module {
    fn add(&mut self, item: &Item) {
        let tokens = item.to_token_stream();
        match item {
            Item::Use(item) => {
                let first = self.uses.len();
                flatten(&item.tree, Vec::new(), &mut self.uses);
                if matches!(item.vis, Visibility::Inherited) {
                    self.mentions.extend(self.uses[first..].iter().map(|(_, path)| path.clone()));
                }
            }
            Item::Mod(item) if item.content.is_none() || item.ident == "tests" => {}
            _ => {
                self.defines.extend(defined_names(item));
                add_paths(tokens, &mut self.mentions);
            }
        }
    }
}

fn flatten(tree: &UseTree, path: ItemPath, uses: &mut Vec<(String, ItemPath)>) {
    let with = |name: String| [&path[..], &[name]].concat();
    match tree {
        UseTree::Path(it) => flatten(&it.tree, with(it.ident.to_string()), uses),
        UseTree::Name(it) if it.ident == "self" => uses.push((path[path.len() - 1].clone(), path)),
        UseTree::Name(it) => uses.push((it.ident.to_string(), with(it.ident.to_string()))),
        UseTree::Rename(it) => uses.push((it.rename.to_string(), with(it.ident.to_string()))),
        UseTree::Glob(_) => uses.push(("*".into(), path)),
        UseTree::Group(it) => it.items.iter().for_each(|tree| flatten(tree, path.clone(), uses)),
    }
}

/// A macro may define any word that it is given.
fn defined_names(item: &Item) -> Vec<String> {
    let name = match item {
        Item::Const(it) => &it.ident,
        Item::Enum(it) => &it.ident,
        Item::Fn(it) => &it.sig.ident,
        Item::Static(it) => &it.ident,
        Item::Struct(it) => &it.ident,
        Item::Trait(it) => &it.ident,
        Item::Type(it) => &it.ident,
        Item::Macro(it) => match &it.ident {
            Some(name) => name,
            None => return it.mac.tokens.clone().into_iter().map(|it| it.to_string()).collect(),
        },
        _ => return Vec::new(),
    };
    vec![name.to_string()]
}

/// Works on tokens, so it also sees into macros' arguments and `use` items inside functions.
fn add_paths(tokens: TokenStream, paths: &mut Vec<ItemPath>) {
    let mut before = String::new();
    for token in tokens {
        match &token {
            TokenTree::Punct(mark) => {
                before.push(mark.as_char());
                continue;
            }
            TokenTree::Ident(_) if before == "." => {}
            TokenTree::Ident(word) => match paths.last_mut().filter(|_| before == "::") {
                Some(path) => path.push(word.to_string()),
                None => paths.push(vec![word.to_string()]),
            },
            TokenTree::Group(group) => add_paths(group.stream(), paths),
            TokenTree::Literal(_) => {}
        }
        before.clear();
    }
}

struct Crate(BTreeMap<ItemPath, Module>);

impl Crate {
    fn read(root: &Path) -> Self {
        let (mut modules, mut folders) = (BTreeMap::new(), vec![root.to_owned()]);
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                let file = path.strip_prefix(root).unwrap().display().to_string();
                folders.extend(path.is_dir().then(|| path.clone()));
                let Some(stem) = file.strip_suffix(".rs") else { continue };
                if stem == "main" || stem.ends_with("tests") {
                    continue;
                }
                let names = stem.split('/').filter(|name| !["mod", "lib"].contains(name));
                let mut module = Module { file: file.clone(), ..Module::default() };
                let parsed = syn::parse_file(&fs::read_to_string(&path).unwrap()).unwrap();
                parsed.items.iter().for_each(|item| module.add(item));
                modules.insert(names.map(String::from).collect(), module);
            }
        }
        Self(modules)
    }

    /// The modules that define what `path` names inside the module `at`. A name has several if
    /// `cfg` chooses among them, and none if it is not the crate's.
    fn definers(&self, at: &[String], path: &[String], depth: usize) -> Vec<ItemPath> {
        let (Some(module), [first, rest @ ..]) = (self.0.get(at), path) else { return Vec::new() };
        let child = [at, &path[..1]].concat();
        match first.as_str() {
            _ if depth > 8 => Vec::new(),
            "crate" => self.definers(&[], rest, depth),
            "self" => self.definers(at, rest, depth),
            "super" => self.definers(&at[..at.len() - 1], rest, depth),
            _ if !rest.is_empty() && self.0.contains_key(&child) => {
                self.definers(&child, rest, depth)
            }
            _ => {
                let through = |(name, used): &(String, ItemPath)| match name {
                    _ if name == first && used[0] != *first => Some([used, rest].concat()),
                    _ if name == first && self.0.contains_key(&child) => {
                        Some([used, rest].concat())
                    }
                    _ if name == "*" && used[0] != *first => Some([used, path].concat()),
                    _ => None,
                };
                if module.defines.contains(first) && module.uses.iter().all(|it| it.0 != *first) {
                    return vec![at.to_vec()];
                }
                let paths = module.uses.iter().filter_map(through);
                paths.flat_map(|path| self.definers(at, &path, depth + 1)).collect()
            }
        }
    }

    fn imports(&self) -> Imports {
        let of = |(at, module): (&ItemPath, &Module)| {
            let paths = BTreeSet::from_iter(&module.mentions);
            let others = paths.into_iter().flat_map(|path| self.definers(at, path, 0));
            let files = others.filter(|other| other != at).map(|other| self.0[&other].file.clone());
            (module.file.clone(), files.collect())
        };
        self.0.iter().map(of).collect()
    }
}

/// One cycle for each import that closes one.
fn cycles(imports: &Imports) -> Vec<String> {
    fn visit<'a>(
        imports: &'a Imports,
        trail: &mut Vec<&'a str>,
        seen: &mut BTreeSet<&'a str>,
        found: &mut Vec<String>,
    ) {
        let file = trail[trail.len() - 1];
        if let Some(start) = trail[..trail.len() - 1].iter().position(|it| *it == file) {
            found.push(trail[start..].join(" -> "));
        } else if seen.insert(file) {
            for other in &imports[file] {
                trail.push(other);
                visit(imports, trail, seen, found);
                trail.pop();
            }
        }
    }
    let (mut seen, mut found) = (BTreeSet::new(), Vec::new());
    imports.keys().for_each(|file| visit(imports, &mut vec![file], &mut seen, &mut found));
    found
}

/// All that breaks the rules in the crate at `root`, whose folders have this `order`.
fn violations(root: &Path, order: Option<&str>) -> Vec<String> {
    let imports = Crate::read(root).imports();
    assert!(imports.values().any(|files| !files.is_empty()), "no import was found");
    let mut found = cycles(&imports);
    let Some(order) = order else { return found };
    let rank = |file: &str| {
        let folder = file.split(['/', '.']).next();
        let rank = order.split(' ').chain(["lib"]).position(|it| Some(it) == folder);
        rank.unwrap_or_else(|| panic!("{file} has no place in the order"))
    };
    for (file, others) in &imports {
        let own = rank(file);
        let later = others.iter().filter(|other| rank(other) > own);
        found.extend(later.map(|other| format!("{file} imports {other}, of a later folder")));
    }
    found
}

#[test]
fn each_crate_depends_in_one_direction() {
    for (name, order) in
        [("collector", Some(COLLECTOR)), ("preload", Some(PRELOAD)), ("shared", None)]
    {
        let found = violations(source_path(&format!("../{name}/src")).as_ref(), order);
        assert!(found.is_empty(), "in {name}/src:\n{}", found.join("\n"));
    }
}

#[test]
fn the_scripts_of_the_page_depend_in_one_direction() {
    let pattern = regex::Regex::new(r#"(?m)^(?:import|\}).* "view/([\w.-]+)";"#).unwrap();
    let files = fs::read_dir(source_path("../collector/src/present/view/page")).unwrap();
    let of = |file: fs::DirEntry| {
        let text = fs::read_to_string(file.path()).unwrap();
        let imported = pattern.captures_iter(&text).map(|it| it[1].to_owned()).collect();
        (file.file_name().into_string().unwrap(), imported)
    };
    let imports: Imports = files.flatten().map(of).collect();
    assert!(imports["main.js"].len() > 1);
    assert_eq!(cycles(&imports), [""; 0]);
}

#[test]
fn an_import_is_seen_through_re_exports_and_macros() {
    let dir = Scratch::new();
    fs::create_dir(dir.join("high")).unwrap();
    dir.write("lib.rs", "mod high; mod low;");
    dir.write("low.rs", r#"fn f() { println!("{}", crate::high::A::N); }"#);
    dir.write("high/mod.rs", "mod a; mod b; pub use a::*; pub use b::{B as C};");
    dir.write("high/a.rs", "use super::C; pub struct A(C);");
    dir.write("high/b.rs", "use crate::high::{self}; pub struct B(Box<high::A>);");
    assert_eq!(
        violations(dir.path().as_ref(), Some("low high")),
        ["high/a.rs -> high/b.rs -> high/a.rs", "low.rs imports high/a.rs, of a later folder"]
    );
}
