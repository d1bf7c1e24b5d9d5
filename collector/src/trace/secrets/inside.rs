//! Secrets within one word: `name=value`, `Name: value`, `"name": "value"` and `user:secret@host`.

use super::ByteRange;
use super::names::{holds_secret, is_name_part, is_secret};

/// In a URL's query, these are secrets too.
const QUERY_NAMES: [&str; 6] = ["key", "sig", "signature", "x-amz-signature", "code", "jwt"];
const AUTHORIZATION_SCHEMES: [&str; 4] = ["bearer", "basic", "token", "digest"];
/// A user's name of this length is taken for a token.
const TOKEN_LENGTH: usize = 20;
const QUOTES: [char; 2] = ['"', '\''];

pub fn secrets(word: &str) -> Vec<ByteRange> {
    let mut spans = Vec::new();
    spans.extend(in_oracle_url(word));
    for (at, mark) in word.match_indices(['=', ':']) {
        if mark == "=" {
            spans.extend(assigned(word, at));
        } else if word[at..].starts_with("://") {
            spans.extend(in_url(word, at + 3));
        } else {
            spans.extend(
                in_header(word, at).or_else(|| in_json(word, at)).or_else(|| in_login(word, at)),
            );
        }
    }
    spans
}

/// `name = value` and `"name": "value"`, which splitting at spaces would tear apart.
pub fn spaced_secrets(line: &str) -> Vec<ByteRange> {
    let assigned = line.match_indices(" =").filter_map(|(at, _)| {
        let rest = line[at + 2..].trim_start();
        let start = line.len() - rest.len();
        let span = quoted(line, start)
            .unwrap_or(start..start + rest.find([' ', ';']).unwrap_or(rest.len()));
        let is_secret = holds_secret(name_before(line, at), &line[span.clone()]);
        (is_secret && !rest.starts_with('=')).then_some(span)
    });
    assigned.chain(line.match_indices(':').filter_map(|(at, _)| in_json(line, at))).collect()
}

fn name_before(word: &str, end: usize) -> &str {
    &word[word[..end].trim_end_matches(is_name_part).len()..end]
}

/// What lies between the quotes or braces that open at `start`.
fn quoted(word: &str, start: usize) -> Option<ByteRange> {
    let closing = match word[start..].chars().next()? {
        '{' => '}',
        quote if QUOTES.contains(&quote) => quote,
        _ => return None,
    };
    let mut closings = word[start + 1..].match_indices(closing).map(|(at, _)| start + 1 + at);
    Some(start + 1..closings.find(|&at| !word[..at].ends_with('\\')).unwrap_or(word.len()))
}

/// The value after the `=` at `at`.
fn assigned(word: &str, at: usize) -> Option<ByteRange> {
    let (name, start) = (name_before(word, at), at + 1);
    let (before, rest) = (word[..at - name.len()].chars().next_back(), &word[start..]);
    let is_query = matches!(before, Some('?' | '&' | '#'));
    let is_query_secret = is_query && QUERY_NAMES.iter().any(|it| name.eq_ignore_ascii_case(it));
    (is_query_secret || is_secret(name)).then_some(())?;
    let up_to = |end: Option<usize>| start..start + end.unwrap_or(rest.len());
    let span = quoted(word, start)
        .filter(|span| !word[span.end..].chars().nth(1).is_some_and(char::is_alphanumeric));
    let span = span.unwrap_or_else(|| match before {
        // In a process title, the next option may follow.
        None if name.starts_with('-') => up_to(rest.find(" --")),
        _ if is_query => up_to(rest.find(['&', '#', ' '])),
        Some(';') => up_to(rest.find(';')),
        None | Some('=') => up_to(next_pair(rest).or(rest.strip_suffix(';').map(str::len))),
        _ => up_to([next_pair(rest), rest.find(char::is_whitespace)].into_iter().flatten().min()),
    });
    (is_query_secret || holds_secret(name, &word[span.clone()])).then_some(span)
}

/// Where the separator before the next `name=` of a connection string is.
fn next_pair(text: &str) -> Option<usize> {
    let mut separators = text.match_indices([';', ',', '&', ' ']);
    let found = separators.find(|&(at, separator)| {
        let rest = &text[at + 1..];
        // As in `;User Id=`.
        let after =
            rest.trim_start_matches(|it| is_name_part(it) || (separator == ";" && it == ' '));
        after.len() < rest.len() && after.starts_with('=')
    });
    found.map(|(at, _)| at)
}

/// The value after the `:` at `at`, less the name of a scheme.
fn in_header(word: &str, at: usize) -> Option<ByteRange> {
    let (name, value) = (name_before(word, at), word[at + 1..].trim_start());
    let (before, lower) = (&word[..at - name.len()], name.to_ascii_lowercase());
    // Without a space, `token:8080` is more likely a host, and `secret:latest` an image.
    let is_header = word[at + 1..].starts_with(' ')
        || lower.starts_with("x-")
        || ["authorization", "cookie", "private-token"].iter().any(|it| lower.ends_with(it));
    let is_first = before.is_empty() || before.ends_with(['=', '\n']);
    let (first, credentials) = value.split_once(' ').unwrap_or((value, ""));
    let has_scheme = AUTHORIZATION_SCHEMES.iter().any(|it| first.eq_ignore_ascii_case(it));
    let secret = if has_scheme { credentials } else { value };
    (is_header && is_first && holds_secret(name, value))
        .then(|| word.len() - secret.len()..word.len())
}

/// The string after the `:` at `at`.
fn in_json(word: &str, at: usize) -> Option<ByteRange> {
    let name = name_before(word, word[..at].strip_suffix(QUOTES)?.len());
    let value = word[at + 1..].trim_start();
    let span = quoted(word, word.len() - value.len()).filter(|_| value.starts_with(QUOTES))?;
    holds_secret(name, &word[span.clone()]).then_some(span)
}

/// The credentials of the URL whose authority begins at `start`.
fn in_url(word: &str, start: usize) -> Option<ByteRange> {
    let rest = word[start..].split(char::is_whitespace).next()?;
    let rest = rest.split("://").next()?;
    let authority = rest.split(['/', '?', '#']).next()?;
    // People leave a `/` or a `#` in a password as it is.
    let has_no_port = || {
        let is_port = |port: &str| {
            port.starts_with(|it: char| it.is_ascii_digit() || it == '$')
                && !port
                    .split([',', ';'])
                    .next()
                    .unwrap_or(port)
                    .contains(|it: char| it.is_ascii_lowercase())
        };
        !authority.starts_with('[') && authority.split_once(':').is_some_and(|it| !is_port(it.1))
    };
    let end = authority.rfind('@').or_else(|| rest.find('@').filter(|_| has_no_port()))?;
    let user = rest[..end].split(':').next()?;
    let kept = if user.len() >= TOKEN_LENGTH { 0 } else { (user.len() + 1).min(end) };
    Some(start + kept..start + end)
}

/// The password after the `:` at `at`, in a `user:password@host` that has no scheme.
fn in_login(word: &str, at: usize) -> Option<ByteRange> {
    let user = name_before(word, at);
    let before = &word[..at - user.len()];
    (!user.is_empty() && (before.is_empty() || before.ends_with('='))).then_some(())?;
    let (password, host) = word[at + 1..].split(char::is_whitespace).next()?.rsplit_once('@')?;
    // Paths, other URLs, and images with a digest are none.
    let is_login = !password.starts_with(['/', '~'])
        && !password.contains("://")
        && !host.starts_with("sha256:")
        && !["mailto", "jdbc", "npm"].contains(&user);
    is_login.then(|| at + 1..at + 1 + password.len())
}

/// The password in `jdbc:oracle:thin:user/password@host`.
fn in_oracle_url(word: &str) -> Option<ByteRange> {
    let start = word.find("jdbc:oracle:")?;
    let login = word[start..].split(char::is_whitespace).next()?.rsplit_once('@')?.0;
    Some(start + login.find('/')? + 1..start + login.len())
}
