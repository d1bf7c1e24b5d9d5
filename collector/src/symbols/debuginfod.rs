//! Downloads debug files from the servers in `DEBUGINFOD_URLS`, into the cache that gdb and
//! elfutils use too. Without that variable nothing here does anything.

use std::collections::BTreeMap;
use std::env;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use crossbeam_channel::RecvTimeoutError;
use parking_lot::Mutex;
use tempfile::NamedTempFile;
use ureq::Agent;
use ureq::http::Uri;

use super::elf::{self, Elf};
use crate::system::http;

// The defaults, unless `DEBUGINFOD_TIMEOUT`, `DEBUGINFOD_MAXTIME` or `DEBUGINFOD_MAXSIZE` is set.
const SILENCE_SECONDS: u64 = 10;
const DOWNLOAD_SECONDS: u64 = 300;
const SIZE_LIMIT: u64 = 8 << 30;
/// Longer times would overflow the clock.
const LONGEST_SECONDS: u64 = 1 << 24;
/// How long downloads may go on after [`hurry_downloads`].
const GRACE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(50);

/// The names of a file in the cache. gdb and elfutils trust a file with the first name. We check no
/// signatures, so a file from a server for which the user demands them gets the second.
const CACHE_NAMES: [&str; 2] = ["debuginfo", "debuginfo.unverified"];

#[derive(Clone, PartialEq)]
struct Server {
    url: String,
    wants_signatures: bool,
}

/// The servers that have not failed. Asking a dead one again would delay the trace.
static SERVERS: LazyLock<Mutex<Vec<Server>>> = LazyLock::new(|| Mutex::new(listed_servers()));

static AGENT: LazyLock<Agent> = LazyLock::new(|| {
    let time = |name, default| Duration::from_secs(setting(name, default).min(LONGEST_SECONDS));
    let client = http::client(time("DEBUGINFOD_TIMEOUT", SILENCE_SECONDS));
    client.timeout_global(Some(time("DEBUGINFOD_MAXTIME", DOWNLOAD_SECONDS))).build().into()
});

/// For each build, whether asking for it has failed. Names and heap graphs want the same files, so
/// the second to ask waits for the first.
static REQUESTS: Mutex<BTreeMap<Vec<u8>, Arc<Mutex<bool>>>> = Mutex::new(BTreeMap::new());
static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());
/// When downloads are given up.
static DEADLINE: OnceLock<Instant> = OnceLock::new();

pub fn may_download() -> bool {
    !listed_servers().is_empty()
}

/// A word such as `ima:enforcing` is no server. It sets the policy for those that follow.
fn listed_servers() -> Vec<Server> {
    let (mut servers, mut wants_signatures) = (Vec::new(), false);
    for word in env::var("DEBUGINFOD_URLS").unwrap_or_default().split_whitespace() {
        let url = word.trim_end_matches('/').into();
        match word.strip_prefix("ima:") {
            Some(policy) => wants_signatures = policy == "enforcing",
            None => servers.push(Server { url, wants_signatures }),
        }
    }
    servers
}

/// The user wants the trace now, so downloads get only a little more time.
pub fn hurry_downloads() {
    DEADLINE.get_or_init(|| Instant::now() + GRACE);
}

/// What has gone wrong since the last call. Each is a sentence, less its full stop.
pub fn take_warnings() -> Vec<String> {
    std::mem::take(&mut WARNINGS.lock())
}

/// The debug file of a build and its path, if the cache has it.
pub fn cached(build_id: &[u8]) -> Option<(PathBuf, Elf)> {
    (!build_id.is_empty() && may_download()).then_some(())?;
    cache_paths(build_id).into_iter().flatten().find_map(|path| {
        let elf = Elf::new(File::open(&path).ok()?)?;
        (elf.build_id() == build_id).then_some((path, elf))
    })
}

fn cache_paths(build_id: &[u8]) -> [Option<PathBuf>; 2] {
    CACHE_NAMES.map(|name| cache().map(|it| it.join(hex::encode(build_id)).join(name)))
}

/// Has the debug file of a build put into the cache, if a server has it.
pub fn download_to_cache(build_id: &[u8]) {
    find(build_id);
}

/// The debug file of a build, and its path in the cache.
pub fn find(build_id: &[u8]) -> Option<(PathBuf, Elf)> {
    if build_id.is_empty() || !may_download() {
        return None;
    }
    let request = Arc::clone(REQUESTS.lock().entry(build_id.into()).or_default());
    let mut has_failed = request.lock();
    cached(build_id).or_else(|| {
        let answer = (!*has_failed).then(|| ask_servers(build_id)).flatten();
        *has_failed = answer.is_none();
        let ((server, file), paths) = (answer?, cache_paths(build_id));
        let path = &paths[usize::from(server.wants_signatures)];
        // Without a cache that can be written, the file serves this once.
        let writable =
            path.as_ref().filter(|it| it.parent().is_some_and(|it| fs::create_dir_all(it).is_ok()));
        let elf = Elf::new(match writable {
            Some(path) => file.persist(path).unwrap_or_else(|refused| refused.file.into_file()),
            None => file.into_file(),
        })?;
        Some((path.clone().unwrap_or_default(), elf))
    })
}

fn ask_servers(build_id: &[u8]) -> Option<(Server, NamedTempFile)> {
    let servers = SERVERS.lock().clone();
    servers.into_iter().find_map(|server| {
        let file = download(&server.url, build_id).unwrap_or_else(|failure| {
            let name =
                server.url.parse().map_or("in DEBUGINFOD_URLS".into(), |it| http::server_name(&it));
            let cause = failure.downcast_ref().map_or_else(|| format!("{failure:#}"), http::cause);
            let id = hex::encode(build_id);
            WARNINGS
                .lock()
                .push(format!("the debuginfod server {name} gave no file for build {id}: {cause}"));
            if failure.is::<ureq::Error>() || is_overdue() {
                SERVERS.lock().retain(|other| *other != server);
            }
            None
        })?;
        Some((server, file))
    })
}

/// `None` if the server does not have it. A [`ureq::Error`] means that the server is of no use.
fn download(server: &str, build_id: &[u8]) -> Result<Option<NamedTempFile>> {
    let scheme = if server.contains("://") { "" } else { "http://" };
    let url = format!("{scheme}{server}/buildid/{}/debuginfo", hex::encode(build_id));
    let url: Uri = url.parse().map_err(|_| ureq::Error::BadUri("it is not a URL".into()))?;
    let in_cache = cache().and_then(|cache| {
        DirBuilder::new().recursive(true).mode(0o700).create(&cache).ok()?;
        NamedTempFile::new_in(cache).ok()
    });
    let file = in_cache.map_or_else(NamedTempFile::new, Ok).context("it can't be saved")?;

    // ureq can't interrupt a transfer, so it runs on a thread that we can abandon.
    let (output, (done, outcome)) = (file.as_file().try_clone()?, crossbeam_channel::bounded(1));
    thread::Builder::new()
        .name("download".into())
        .spawn(move || done.send(transfer(url, output)))?;
    let found = loop {
        ensure!(!is_overdue(), "the download was stopped; `heaptrace symbolize` can do it later");
        match outcome.recv_timeout(POLL) {
            Err(RecvTimeoutError::Timeout) => {}
            outcome => break outcome??,
        }
    };
    let is_that_build = || elf::build_id(file.as_file()).as_deref() == Some(build_id);
    ensure!(!found || is_that_build(), "it sent another file");
    Ok(found.then_some(file))
}

/// Whether the server has the file.
fn transfer(url: Uri, mut output: File) -> Result<bool> {
    let body = match AGENT.get(url).call() {
        Err(ureq::Error::StatusCode(404)) => return Ok(false),
        response => response?.into_body(),
    };
    let limit = setting("DEBUGINFOD_MAXSIZE", SIZE_LIMIT);
    let too_large = || anyhow!("it is larger than {limit} bytes; raise DEBUGINFOD_MAXSIZE");
    ensure!(body.content_length().is_none_or(|length| length <= limit), too_large());
    let mut body = body.into_reader().take(limit.saturating_add(1));
    ensure!(io::copy(&mut body, &mut output).map_err(ureq::Error::from)? <= limit, too_large());
    Ok(true)
}

fn is_overdue() -> bool {
    DEADLINE.get().is_some_and(|&deadline| Instant::now() > deadline)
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
