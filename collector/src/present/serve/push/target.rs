//! Where profiles are pushed and what goes with them, checked before recording starts.
//!
//! A URL or a header may hold a secret, so no message repeats one.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ureq::http::{HeaderName, HeaderValue, Uri};

/// The label that Pyroscope knows an application by.
const SERVICE: &str = "service_name";
const HEADER_FILE_LIMIT: u64 = 64 << 10;

/// The options as they were typed.
#[derive(Clone, Debug)]
pub struct PushOptions {
    pub url: String,
    pub labels: Vec<String>,
    pub headers: Vec<String>,
    pub every: Duration,
}

pub struct Target {
    pub(super) url: Uri,
    /// `app{label=value}`
    pub(super) name: String,
    pub(super) headers: Vec<(HeaderName, HeaderValue)>,
    pub(super) every: Duration,
    /// Shows the user a failure at once.
    pub(super) tell: fn(&str),
}

impl Target {
    pub fn new(options: &PushOptions, program: &str, tell: fn(&str)) -> Result<Self> {
        let url = ingest_url(options.url.trim())
            .context("--push needs a URL such as http://localhost:4040, with no query")?;
        let mut headers = Vec::new();
        for given in &options.headers {
            let text = match given.trim().strip_prefix('@') {
                Some(path) => {
                    read(path).with_context(|| format!("can't read headers from {path}"))?
                }
                None => given.clone(),
            };
            for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
                headers.push(header(line).context("--push-header needs 'NAME: VALUE' or @FILE")?);
            }
        }
        let name = name(&options.labels, program)?;
        Ok(Self { url, name, headers, every: options.every, tell })
    }
}

fn ingest_url(text: &str) -> Option<Uri> {
    let scheme = if text.contains("://") { "" } else { "http://" };
    let base = text.trim_end_matches('/').trim_end_matches("/ingest");
    let url: Uri = format!("{scheme}{base}/ingest").parse().ok()?;
    let (host, after_user) = (url.host()?, url.authority()?.as_str().rsplit('@').next()?);
    let usable = matches!(url.scheme_str()?, "http" | "https")
        && !host.is_empty()
        && (url.port().is_some() || host == after_user)
        && !text.contains(['?', '#']);
    usable.then_some(url)
}

fn read(path: &str) -> Result<String> {
    let mut text = String::new();
    File::open(path)?.take(HEADER_FILE_LIMIT + 1).read_to_string(&mut text)?;
    ensure!(text.len() as u64 <= HEADER_FILE_LIMIT, "it is larger than 64 KiB");
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn header(line: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once(':')?;
    Some((name.trim().parse().ok()?, value.trim().parse().ok()?))
}

fn name(given: &[String], program: &str) -> Result<String> {
    let is_plain = |it: char, more: &str| it.is_ascii_alphanumeric() || more.contains(it);
    let mut labels = BTreeMap::new();
    for pair in given.iter().flat_map(|list| list.split(',')).filter(|it| !it.trim().is_empty()) {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        let (key, value) = (key.trim(), value.trim());
        ensure!(
            key.starts_with(|it: char| it.is_ascii_alphabetic())
                && key.chars().all(|it| is_plain(it, "_."))
                && !value.is_empty()
                && !value.contains(|it: char| it.is_control() || "{}=".contains(it)),
            "--push-label needs NAME=VALUE, with letters, digits and _ in NAME and no {{, }} or = \
             in VALUE, not {pair:?}"
        );
        labels.insert(key, value);
    }
    let service =
        labels.remove(SERVICE).unwrap_or(program).replace(|it| !is_plain(it, "_.-/"), "_");
    let labels = Vec::from_iter(labels.iter().map(|(key, value)| format!("{key}={value}")));
    Ok(format!("{service}{{{}}}", labels.join(",")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_read_as_typed() {
        for text in ["host:4040", "http://host:4040", "http://host:4040/", "host:4040/ingest"] {
            assert_eq!(ingest_url(text).unwrap(), "http://host:4040/ingest", "{text}");
        }
        assert_eq!(ingest_url("https://u:p@host/team").unwrap(), "https://u:p@host/team/ingest");
        for text in ["", "http://", "ftp://host", "host:99999", "a b", "http://host/?name=x"] {
            assert_eq!(ingest_url(text), None, "{text}");
        }
    }

    #[test]
    fn a_program_cannot_add_labels_through_its_name() {
        assert_eq!(name(&["b=2, a = 1,".into()], "x{y=z}").unwrap(), "x_y_z_{a=1,b=2}");
    }
}
