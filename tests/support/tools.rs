//! The programs that `scripts/setup` unpacks into `target/tools`.

use std::collections::BTreeMap;

use super::{Scratch, have, source_path};

/// The path of such a program; skips if it is missing.
pub fn tool(name: &str) -> Option<String> {
    Some(source_path(&format!("../target/tools/{name}"))).filter(|path| have(path))
}

/// What `pprof -top` says of a profile.
pub struct PprofTop {
    pub text: String,
    pub total: u64,
    /// Of each function with its callees.
    pub cumulative: BTreeMap<String, u64>,
}

impl PprofTop {
    /// The last argument is a file or a URL.
    #[track_caller]
    pub fn of(pprof: &str, dir: &Scratch, arguments: &[&str]) -> Self {
        let mut command = dir.command(&[pprof, "-top", "-unit=B", "-nodefraction=0"]);
        command.args(arguments).env("PPROF_TMPDIR", dir.path());
        let text = super::run(&mut command).success().stdout;
        let number = |word: &str| word.trim_end_matches('B').parse::<u64>().ok();
        let total =
            text.split_once(" total\n").and_then(|(before, _)| number(before.rsplit(' ').next()?));
        let cumulative = text.lines().filter_map(|line| {
            let words: Vec<_> = line.split_whitespace().collect();
            let name = words.get(5..)?.join(" ");
            Some((name.trim_end_matches(" (inline)").to_owned(), number(words[3])?))
        });
        Self { total: total.expect(&text), cumulative: cumulative.collect(), text }
    }
}
