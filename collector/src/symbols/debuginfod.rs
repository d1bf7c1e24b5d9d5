//! Downloads debug files from the servers in `DEBUGINFOD_URLS`, into the cache that gdb and
//! elfutils use too. Without that variable nothing here does anything.

use std::env;
use std::fs::{self, DirBuilder};
use std::io::{self, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use tempfile::NamedTempFile;
use ureq::Agent;
use ureq::http::Uri;

use super::elf::{self, Elf};
use crate::http;

// What holds unless `DEBUGINFOD_TIMEOUT`, `DEBUGINFOD_MAXTIME` or `DEBUGINFOD_MAXSIZE` is set.
const SILENCE_SECONDS: u64 = 10;
const DOWNLOAD_SECONDS: u64 = 300;
const SIZE_LIMIT: u64 = 8 << 30;
/// Longer times would overflow the clock.
const LONGEST_SECONDS: u64 = 1 << 24;

/// Those that have not failed. Each wait for a dead one would delay the trace.
static SERVERS: LazyLock<Mutex<Vec<String>>> = LazyLock::new(|| {
    let urls = env::var("DEBUGINFOD_URLS").unwrap_or_default();
    Mutex::new(urls.split_whitespace().map(|url| url.trim_end_matches('/').to_owned()).collect())
});

static AGENT: LazyLock<Agent> = LazyLock::new(|| {
    let time = |name, default| Duration::from_secs(setting(name, default).min(LONGEST_SECONDS));
    let client = http::client(time("DEBUGINFOD_TIMEOUT", SILENCE_SECONDS));
    client.timeout_global(Some(time("DEBUGINFOD_MAXTIME", DOWNLOAD_SECONDS))).build().into()
});

static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// What has gone wrong since the last call. Each is a sentence, less its full stop.
pub fn take_warnings() -> Vec<String> {
    std::mem::take(&mut WARNINGS.lock().unwrap_or_else(PoisonError::into_inner))
}

/// The debug file of a build, and its path in the cache.
pub fn find(build_id: &[u8]) -> Option<(PathBuf, Elf)> {
    env::var("DEBUGINFOD_URLS")
        .ok()
        .filter(|urls| !urls.trim().is_empty() && !build_id.is_empty())?;
    let id = hex::encode(build_id);
    let path = cache().unwrap_or_default().join(&id).join("debuginfo");
    let cached = path.is_absolute().then(|| Elf::new(fs::File::open(&path).ok()?)).flatten();
    if let Some(elf) = cached.filter(|elf| elf.build_id() == build_id) {
        return Some((path, elf));
    }

    let mut found = None;
    SERVERS.lock().unwrap_or_else(PoisonError::into_inner).retain(|server| {
        let Some(Err(failure)) =
            found.is_none().then(|| download(server, build_id).map(|file| found = file))
        else {
            return true;
        };
        let name =
            server.parse().map_or("in DEBUGINFOD_URLS".into(), |url| http::server_name(&url));
        let unreachable = failure.downcast_ref::<ureq::Error>();
        let cause = unreachable.map_or_else(|| format!("{failure:#}"), http::cause);
        let warning = format!("the debuginfod server {name} gave no file for build {id}: {cause}");
        WARNINGS.lock().unwrap_or_else(PoisonError::into_inner).push(warning);
        unreachable.is_none()
    });
    let file = found?;
    // Without a cache that can be written, the file serves this once.
    let can_keep = path.is_absolute() && fs::create_dir_all(path.parent()?).is_ok();
    let file = match can_keep {
        true => file.persist(&path).unwrap_or_else(|refused| refused.file.into_file()),
        false => file.into_file(),
    };
    Some((path, Elf::new(file)?))
}

/// `None` if the server does not have it. A [`ureq::Error`] means that the server is of no use.
fn download(server: &str, build_id: &[u8]) -> Result<Option<NamedTempFile>> {
    let scheme = if server.contains("://") { "" } else { "http://" };
    let url = format!("{scheme}{server}/buildid/{}/debuginfo", hex::encode(build_id));
    let url: Uri = url.parse().map_err(|_| ureq::Error::BadUri("it is not a URL".into()))?;
    let body = match AGENT.get(url).call() {
        Err(ureq::Error::StatusCode(404)) => return Ok(None),
        response => response?.into_body(),
    };
    let limit = setting("DEBUGINFOD_MAXSIZE", SIZE_LIMIT);
    let too_large = || anyhow!("it is larger than {limit} bytes; raise DEBUGINFOD_MAXSIZE");
    ensure!(body.content_length().is_none_or(|length| length <= limit), too_large());

    let in_cache = cache().and_then(|cache| {
        DirBuilder::new().recursive(true).mode(0o700).create(&cache).ok()?;
        NamedTempFile::new_in(cache).ok()
    });
    let mut file = in_cache.map_or_else(NamedTempFile::new, Ok).context("it can't be saved")?;
    let mut body = body.into_reader().take(limit.saturating_add(1));
    ensure!(io::copy(&mut body, &mut file).map_err(ureq::Error::from)? <= limit, too_large());
    ensure!(elf::build_id(file.as_file()).as_deref() == Some(build_id), "it sent another file");
    Ok(Some(file))
}

fn cache() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    let cache = variable("DEBUGINFOD_CACHE_PATH").or_else(|| {
        let base = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")))?;
        Some(base.join("debuginfod_client"))
    });
    std::path::absolute(cache?).ok()
}

/// As in elfutils, 0 means no limit.
fn setting(name: &str, default: u64) -> u64 {
    match env::var(name).ok().and_then(|text| text.trim().parse().ok()) {
        Some(0) => u64::MAX,
        value => value.unwrap_or(default),
    }
}
