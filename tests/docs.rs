//! Every link in the Markdown files, and every mention of a page in the source, leads somewhere.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::source_path;

#[test]
fn links_and_anchors_lead_somewhere() {
    let link = Regex::new(r"\]\(([^):]+)\)").unwrap();
    assert_targets_exist(|file, text| {
        if file.extension() != Some("md".as_ref()) {
            return Vec::new();
        }
        let resolve = |target: &str| match target.starts_with('#') {
            true => format!("{}{target}", file.display()),
            false => format!("{}/{target}", file.parent().unwrap().display()),
        };
        link.captures_iter(&prose(text)).map(|found| resolve(&found[1])).collect()
    });
}

#[test]
fn pages_that_the_source_names_exist() {
    let page = Regex::new(r"(?m)(?:^|[^\w/])(docs/[\w/-]+\.\w+(?:#[\w-]+)?)").unwrap();
    assert_targets_exist(|_, text| {
        page.captures_iter(text).map(|found| source_path(&format!("../{}", &found[1]))).collect()
    });
}

/// `targets` lists what one file refers to, each as `PATH` or `PATH#ANCHOR`.
fn assert_targets_exist(targets: impl Fn(&Path, &str) -> Vec<String>) {
    let mut count = 0;
    let mut broken = Vec::new();
    for file in project_files(Path::new(&source_path(".."))) {
        let Ok(text) = fs::read_to_string(&file) else { continue };
        for target in targets(&file, &text) {
            count += 1;
            if !exists(&target) {
                broken.push(format!("{}: {target}", file.display()));
            }
        }
    }
    assert!(count > 0, "nothing was checked");
    assert!(broken.is_empty(), "these lead nowhere:\n{}", broken.join("\n"));
}

fn project_files(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else { return vec![path.to_owned()] };
    entries
        .map(Result::unwrap)
        .filter(|entry| entry.file_name() != "target" && entry.file_name() != ".git")
        .flat_map(|entry| project_files(&entry.path()))
        .collect()
}

fn exists(target: &str) -> bool {
    let Some((path, wanted)) = target.rsplit_once('#') else { return Path::new(target).exists() };
    let text = prose(&fs::read_to_string(path).unwrap_or_default());
    text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted)
}

/// The anchor that GitHub gives to a heading.
fn anchor(heading: &str) -> String {
    let is_kept = |c: &char| c.is_alphanumeric() || " -_".contains(*c);
    let words: String = heading.chars().filter(is_kept).collect();
    words.trim().to_lowercase().replace(' ', "-")
}

/// A Markdown text without its code blocks, in which `#` starts no heading.
fn prose(markdown: &str) -> String {
    markdown.split("```").step_by(2).collect()
}
