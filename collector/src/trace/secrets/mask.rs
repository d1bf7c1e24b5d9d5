//! Finds the secrets in each word of a command, and replaces them.

use super::programs::Options;
use super::{ByteRange, inside, names, shell};

pub(super) const MASK: &str = "***";
/// How many command lines may lie in each other, as in `ssh host "sh -c '...'"`.
const MOST_NESTED: usize = 4;

pub fn mask_command(words: &[String]) -> Vec<String> {
    let words = Vec::from_iter(words.iter().map(String::as_str));
    words.iter().zip(find(&words, 0)).map(|(word, spans)| replace(word, spans)).collect()
}

pub fn mask_text(text: &str) -> String {
    replace(text, find(&[text], 0).remove(0))
}

/// The secrets in each word of a command.
fn find(words: &[&str], depth: usize) -> Vec<Vec<ByteRange>> {
    let mut options = Options::default();
    let in_word = |(index, &word): (usize, &&str)| {
        let before = &words[..index];
        let previous = before.last().copied().unwrap_or_default();
        let mut spans = Vec::from_iter(options.secret(previous, word));
        if names::announces_secret(before, word) {
            spans.push(0..word.len());
        }
        let is_line = depth < MOST_NESTED && word.contains(char::is_whitespace);
        // In a script a value ends with its word, and not with the script.
        if !(is_line && shell::takes_script(previous)) {
            spans.extend(inside::secrets(word));
        }
        if is_line {
            spans.extend(inside::spaced_secrets(word));
            spans.extend(find_in_line(word, depth + 1));
        }
        spans
    };
    words.iter().enumerate().map(in_word).collect()
}

fn find_in_line(line: &str, depth: usize) -> Vec<ByteRange> {
    let mut spans = Vec::new();
    for command in shell::commands(line) {
        let texts = Vec::from_iter(command.iter().map(|word| word.text.as_str()));
        for (word, found) in command.iter().zip(find(&texts, depth)) {
            spans.extend(found.into_iter().filter_map(|span| word.in_line(span)));
        }
    }
    spans
}

fn replace(word: &str, mut spans: Vec<ByteRange>) -> String {
    spans.retain(|span| !span.is_empty());
    spans.sort_unstable_by_key(|span| span.start);
    let (mut masked, mut done) = (String::new(), None);
    for span in spans {
        if done.is_none_or(|done| done < span.start) {
            masked.extend([&word[done.unwrap_or(0)..span.start], MASK]);
        }
        done = done.max(Some(span.end));
    }
    masked + &word[done.unwrap_or(0)..]
}
