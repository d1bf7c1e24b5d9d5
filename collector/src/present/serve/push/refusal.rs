//! The reason that a server gives with a failure status, made fit for a message.

use std::io::Read;

use ureq::Body;

use crate::present::terminal::text::{keep_start, safe};

const MOST_BYTES: u64 = 16 << 10;
const MOST_COLUMNS: usize = 400;

/// One line of plain text without any of `secrets`. Empty if the server gave no reason.
pub fn reason(body: &mut Body, secrets: &[String]) -> String {
    let mut bytes = Vec::new();
    _ = body.as_reader().take(MOST_BYTES).read_to_end(&mut bytes);
    let json = serde_json::from_slice::<serde_json::Value>(&bytes).unwrap_or_default();
    let text = json["message"].as_str().map_or_else(|| String::from_utf8_lossy(&bytes), Into::into);
    let text = secrets.iter().fold(text.into_owned(), |text, it| text.replace(it, "***"));
    let line = Vec::from_iter(text.split_whitespace()).join(" ");
    keep_start(&safe(&line), MOST_COLUMNS).chars().take(2 * MOST_COLUMNS).collect()
}
