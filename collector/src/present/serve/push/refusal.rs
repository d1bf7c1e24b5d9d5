//! The reason that a server gives with a failure status, made fit for a message.

use std::cmp::Reverse;
use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use ureq::Body;

use super::target::Target;
use crate::present::terminal::text::{keep_start, safe};

const MOST_BYTES: u64 = 16 << 10;
const MOST_COLUMNS: usize = 400;

/// One line of plain text without the target's secrets. Empty if the server gave no reason.
pub fn reason(body: &mut Body, target: &Target) -> String {
    let mut bytes = Vec::new();
    _ = body.as_reader().take(MOST_BYTES).read_to_end(&mut bytes);
    let json = serde_json::from_slice::<serde_json::Value>(&bytes).unwrap_or_default();
    let text = json["message"].as_str().map_or_else(|| String::from_utf8_lossy(&bytes), Into::into);
    let text = secrets(target).fold(text.into_owned(), |text, it| text.replace(&it, "***"));
    let line = text.split_whitespace().join(" ");
    keep_start(&safe(&line), MOST_COLUMNS).chars().take(2 * MOST_COLUMNS).collect()
}

/// What a server that repeats the request would reveal, the longest first.
fn secrets(target: &Target) -> impl Iterator<Item = String> {
    let user = target.url.authority().and_then(|it| it.as_str().rsplit_once('@'));
    let login = user.into_iter().flat_map(|(login, _)| {
        [BASE64_STANDARD.encode(login), login.split_once(':').map_or(login, |it| it.1).into()]
    });
    let values = target.headers.iter().filter_map(|(_, value)| value.to_str().ok());
    let last_words = values.filter_map(|value| value.rsplit(' ').next()).map(str::to_owned);
    // Hiding a shorter one would garble the text, and it is too short to protect anything.
    login.chain(last_words).filter(|it| it.len() >= 4).sorted_by_key(|it| Reverse(it.len()))
}
