//! Splits a line into commands and words much as a shell does, and remembers where each byte was.

use super::ByteRange;

#[derive(Default)]
pub struct Word {
    /// Without its quotes.
    pub text: String,
    /// For each byte of `text`, its place in the line.
    places: Vec<usize>,
}

impl Word {
    pub fn in_line(&self, span: ByteRange) -> Option<ByteRange> {
        let places = &self.places[span];
        Some(*places.first()?..places.last()? + 1)
    }

    fn push(&mut self, at: usize, character: char) {
        self.text.push(character);
        self.places.extend(at..at + character.len_utf8());
    }
}

/// Whether a script follows this option, as after `-c` or `-ec`.
pub fn takes_script(option: &str) -> bool {
    let letters = option.strip_prefix('-').and_then(|rest| rest.strip_suffix('c'));
    letters.is_some_and(|letters| letters.chars().all(|it| "eilux".contains(it)))
}

pub fn commands(line: &str) -> Vec<Vec<Word>> {
    let (mut commands, mut words, mut word) = (Vec::new(), Vec::new(), None::<Word>);
    let (mut characters, mut quote) = (line.char_indices().peekable(), None);
    while let Some((at, character)) = characters.next() {
        match (character, quote) {
            ('\\', None | Some('"')) => {
                let is_escaped = |it: &(_, char)| quote.is_none() || "\"\\$`\n".contains(it.1);
                match characters.next_if(is_escaped).unwrap_or((at, character)) {
                    (_, '\n') => {}
                    (at, escaped) => word.get_or_insert_default().push(at, escaped),
                }
            }
            ('"' | '\'', None) => {
                quote = Some(character);
                word.get_or_insert_default();
            }
            _ if quote == Some(character) => quote = None,
            (';' | '|' | '&' | '\n' | '(' | ')' | '`', None)
                if ends_command(character, word.is_some(), &line[at + 1..]) =>
            {
                words.extend(word.take());
                commands.push(std::mem::take(&mut words));
            }
            (_, None) if character.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(at, character),
        }
    }
    words.extend(word);
    commands.push(words);
    commands
}

/// A process title has no quotes, so a mark in the middle of a word may be part of a password.
fn ends_command(mark: char, is_in_word: bool, rest: &str) -> bool {
    let is_at_end = rest.chars().next().is_none_or(|next| next.is_whitespace() || next == mark);
    mark == '\n' || !is_in_word || is_at_end
}
