//! Suppression files, in LeakSanitizer's form: one `leak:pattern` on each line.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use regex::{Regex, RegexBuilder};

const FILE_LIMIT: u64 = 1 << 20;
/// The other sanitizers' rules, which projects keep in the same file.
const OTHER_KINDS: [&str; 12] = [
    "called_from_lib",
    "deadlock",
    "interceptor_name",
    "interceptor_via_fun",
    "interceptor_via_lib",
    "mutex",
    "odr_violation",
    "race",
    "race_top",
    "signal",
    "thread",
    "vptr_check",
];

/// Each is one expression for all the rules of its kind.
#[derive(Clone, Debug)]
pub struct Suppressions {
    /// For a function, a source file or a module.
    pub(super) anywhere: Option<Regex>,
    /// From the rules with a list of parameters, which only a function has.
    pub(super) functions: Option<Regex>,
}

/// A pattern's expression, and one more if it names a function with its parameters.
type Rule = (String, Option<String>);

/// `None` if there are no rules.
pub fn read_suppressions(paths: &[PathBuf]) -> Result<Option<Suppressions>> {
    let mut rules = Vec::new();
    for path in paths {
        let context = || format!("can't read the suppressions in {}", path.display());
        rules.extend(read(path).with_context(context)?);
    }
    (!rules.is_empty()).then(|| compile(rules)).transpose()
}

fn compile(rules: Vec<Rule>) -> Result<Suppressions> {
    let any_of = |all: Vec<String>| {
        let build = || RegexBuilder::new(&all.join("|")).size_limit(256 << 20).build();
        (!all.is_empty()).then(build).transpose().context("there are too many suppressions")
    };
    let (anywhere, functions): (_, Vec<_>) = rules.into_iter().unzip();
    let functions = any_of(functions.into_iter().flatten().collect())?;
    Ok(Suppressions { anywhere: any_of(anywhere)?, functions })
}

fn read(path: &Path) -> Result<Vec<Rule>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(FILE_LIMIT + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= FILE_LIMIT, "the file is larger than the limit of 1 MiB");
    parse(&encoding_rs::UTF_8.decode(&bytes).0)
}

fn parse(text: &str) -> Result<Vec<Rule>> {
    let mut rules = Vec::new();
    for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
        let line =
            without_comment(line).trim_matches(|it: char| it.is_whitespace() || it == '\u{feff}');
        let (kind, pattern) = line.split_once(':').unwrap_or((line, ""));
        match (kind.trim().to_lowercase().as_str(), pattern.trim()) {
            _ if line.is_empty() => {}
            ("leak", "") => bail!("line {number} has no pattern after `leak:`"),
            ("leak", pattern) => {
                let function = without_parameters(pattern).map(|it| expression(&format!("{it}$")));
                rules.push((expression(pattern), function));
            }
            (kind, _) if OTHER_KINDS.contains(&kind) => {}
            ("{", _) => bail!("line {number} is in Valgrind's form; write `leak:FUNCTION` lines"),
            _ if line.chars().count() <= 60 => {
                bail!("line {number} is not like `leak:PATTERN`: {line}")
            }
            _ => bail!("line {number} is not like `leak:PATTERN`: {line:.59}…"),
        }
    }
    Ok(rules)
}

/// A `#` inside a word is no comment: Rust's closures have one.
fn without_comment(line: &str) -> &str {
    let starts_word =
        |&(at, _): &(usize, &str)| line[..at].chars().next_back().is_none_or(char::is_whitespace);
    line.match_indices('#').find(starts_word).map_or(line, |(at, _)| &line[..at])
}

/// LeakSanitizer prints C++ functions with their parameters, and a trace has them without.
fn without_parameters(pattern: &str) -> Option<&str> {
    let opens_list = |&(at, _): &(usize, &str)| {
        let (name, list) = pattern.split_at(at);
        name.contains(char::is_alphanumeric)
            && !name.ends_with("operator")
            && !list.starts_with("(anonymous namespace)")
    };
    pattern.match_indices('(').find(opens_list).map(|(at, _)| &pattern[..at])
}

/// A pattern matches anywhere, unless `^` or `$` ties it to an end. `*` stands for any text.
fn expression(pattern: &str) -> String {
    let (start, pattern) = pattern.strip_prefix('^').map_or(("", pattern), |rest| ("^", rest));
    let (end, pattern) = pattern.strip_suffix('$').map_or(("", pattern), |rest| ("$", rest));
    let parts: Vec<_> = pattern.split('*').map(regex::escape).collect();
    format!("{start}{}{end}", parts.join(".*"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(file: &str, name: &str) -> bool {
        let Suppressions { anywhere, functions } = compile(parse(file).unwrap()).unwrap();
        anywhere.iter().chain(&functions).any(|it| it.is_match(name))
    }

    #[test]
    fn patterns_mean_what_they_mean_to_leak_sanitizer() {
        assert!(matches("leak:cache", "warm_cache_up"));
        assert!(matches("leak:^warm*up$", "warm_cache_up"));
        assert!(!matches("leak:^cache", "warm_cache_up"));
        assert!(!matches("leak:libz.so", "libzzso"));
        assert!(matches("leak:Pool::grow(unsigned long) const", "db::Pool::grow"));
        assert!(!matches("leak:Pool::grow(int)", "db::Pool::grow_later"));
        assert!(matches("race:x\nLeak : run::{closure#0} # why", "app::run::{closure#0}"));
        assert!(!matches("leak:run::{closure#0}", "app::run::{closure#1}"));
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (file, cause) in
            [("\r\nleak:", "line 2 has no"), ("# a\nleek:x", "line 2 is not"), ("{", "Valgrind")]
        {
            assert!(parse(file).unwrap_err().to_string().contains(cause), "{file}");
        }
    }
}
