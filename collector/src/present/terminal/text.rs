//! Names from the traced program, made safe for a terminal and short enough for a column.

use std::borrow::Cow;

use crate::analysis::{plain_function, without_arguments};

/// Replaces whatever a terminal would act on: control codes, line breaks and changes of direction.
pub fn safe(text: &str) -> Cow<'_, str> {
    let acts = |letter: char| {
        letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if text.contains(acts) { text.replace(acts, "?").into() } else { text.into() }
}

/// How many columns of a terminal the text takes.
pub fn width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { console::measure_text_width(text) }
}

/// Cuts off the end if the text is wider than `room`.
pub fn keep_start(text: &str, room: usize) -> String {
    if width(text) <= room {
        text.into()
    } else {
        fitting(text.chars(), room).chain(['…']).collect()
    }
}

/// Cuts off the start if the text is wider than `room`.
pub fn keep_end(text: &str, room: usize) -> String {
    if width(text) <= room {
        return text.into();
    }
    let end: Vec<_> = fitting(text.chars().rev(), room).chain(['…']).collect();
    end.into_iter().rev().collect()
}

/// As many letters as leave one column of `room` free.
fn fitting(letters: impl Iterator<Item = char>, room: usize) -> impl Iterator<Item = char> {
    let mut used = 0;
    letters.take_while(move |letter| {
        used += width(letter.encode_utf8(&mut [0; 4]));
        used < room
    })
}

/// Drops folders from the front until the path fits.
pub fn short_path(path: &str, room: usize) -> String {
    let mut tails = [path].into_iter().chain(path.match_indices('/').map(|it| &path[it.0 + 1..]));
    let fits = |tail: &&str| tail.len() <= room.saturating_mul(4) && width(tail) <= room;
    tails.find(fits).map_or_else(|| keep_end(path, room), Into::into)
}

/// Drops template arguments, the innermost first, and then scopes until the name fits.
pub fn short_function(name: &str, room: usize) -> String {
    if width(name) <= room {
        return name.into();
    }
    for depth in [2, 1, 0] {
        let short = without_arguments(name, depth);
        if width(&short) <= room {
            return short;
        }
    }
    let plain = plain_function(name);
    without_middle(&plain, room).unwrap_or_else(|| keep_end(&plain, room))
}

/// `store::…::Table::insert`: the outermost scope tells whose function it is.
fn without_middle(name: &str, room: usize) -> Option<String> {
    let scopes: Vec<_> = name.split("::").collect();
    let function = scopes.iter().rposition(|it| !it.starts_with('{'))?;
    let starts = function.saturating_sub(room).max(2)..=function;
    let mut shorter = starts.map(|at| format!("{}::…::{}", scopes[0], scopes[at..].join("::")));
    shorter.find(|it| width(it) <= room).filter(|_| scopes.len() > 3 && width(name) > room)
}

/// A word as it must be typed into a shell.
pub fn quoted(word: &str) -> String {
    let plain = |letter: char| letter.is_alphanumeric() || "%+,-./:=@_".contains(letter);
    if !word.is_empty() && word.chars().all(plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_loses_its_least_telling_parts_first() {
        let name = "db::Index<std::map<std::string, std::vector<int>>>::operator<<";
        assert_eq!(short_function(name, 70), name);
        assert_eq!(short_function(name, 40), "db::Index<std::map<…>>::operator<<");
        assert_eq!(short_function(name, 24), "db::Index<…>::operator<<");
        assert_eq!(short_function(name, 18), "…Index::operator<<");
        let deep = "store::write::batch::Table::insert::{{closure}}";
        assert_eq!(short_function(deep, 40), "store::…::Table::insert::{{closure}}");
        let rust = "<app::Row<fn() -> u8> as core::clone::Clone>::clone";
        assert_eq!(short_function(rust, 45), "<app::Row<…> as core::clone::Clone>::clone");
        assert_eq!(short_function(rust, 20), "app::Row::clone");
    }

    #[test]
    fn wide_letters_count_twice() {
        assert_eq!(keep_start("日本語です", 6), "日本…");
        assert_eq!(short_path("/源/码/main.c:7", 11), "码/main.c:7");
    }

    #[test]
    fn nothing_reaches_the_terminal_as_a_command() {
        assert_eq!(safe("a\x1b[2J\n\u{9b}\u{202e}é"), "a?[2J???é");
    }
}
