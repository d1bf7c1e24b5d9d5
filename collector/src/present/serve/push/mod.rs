//! Pushes profiles to Pyroscope, from a thread of its own.
//!
//! The server adds up allocations over time, so each profile has those since the one before.

mod queue;
mod refusal;
mod target;

use std::cmp::Reverse;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use ureq::Agent;

use super::digest::Mark;
use super::feed::Source;
use crate::analysis::Profile;
use crate::present::export::pprof;
use crate::system::http;
use queue::{Queue, Upload};
pub use target::{PushOptions, Target};

/// What Pyroscope takes by default. It refuses a profile of over 4 MiB, but its rate limit never
/// lets more than 2 MiB through at once, labels included. Of a deeper stack it drops the inner end.
const LIMITS: pprof::Limits = pprof::Limits { samples: 16_000, bytes: 1900 << 10, depth: 1000 };
/// For a whole request.
const TIMEOUT: Duration = Duration::from_secs(10);
/// For all that is left when recording has ended.
const LAST_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Outcome {
    made: u64,
    delivered: u64,
    /// The latest.
    failure: Option<String>,
    /// A profile has been given up.
    lost_one: bool,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Outcome>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Outcome> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Pusher {
    server: String,
    outcome: Shared,
    warned: bool,
    /// A message asks for the last profile. Without one, recording never began.
    end: Sender<()>,
    /// Disconnects when the thread ends.
    running: Receiver<Infallible>,
}

impl Pusher {
    pub fn start(target: Target, source: Source) -> Result<Self> {
        let (server, outcome) = (http::server_name(&target.url), Shared::default());
        let (end, ended) = crossbeam_channel::bounded(1);
        let (alive, running) = crossbeam_channel::bounded(0);
        let shared = outcome.clone();
        let work = move || {
            let _alive = alive;
            Worker::new(target, source, shared).run(&ended);
        };
        thread::Builder::new().name("push".into()).spawn(work).context("can't start a thread")?;
        Ok(Self { server, outcome, warned: false, end, running })
    }

    /// Says once that profiles are being lost.
    pub fn warning(&mut self) -> Option<String> {
        let outcome = self.outcome.lock();
        let cause = outcome.failure.as_ref().filter(|_| outcome.lost_one && !self.warned)?;
        self.warned = true;
        Some(format!("a profile could not be pushed to {}: {cause}", self.server))
    }

    pub fn finish(self) -> Option<String> {
        _ = self.end.send(());
        let late = self.running.recv_timeout(LAST_WAIT) == Err(RecvTimeoutError::Timeout);
        let Outcome { made, delivered, failure, .. } = &*self.outcome.lock();
        let cause = failure.as_deref().filter(|_| !late).unwrap_or("it did not answer in time");
        (late || delivered < made).then(|| {
            format!(
                "not all profiles were pushed to {} ({delivered} arrived): {cause}",
                self.server
            )
        })
    }
}

struct Worker {
    target: Target,
    source: Source,
    outcome: Shared,
    agent: Agent,
    queue: Queue,
    /// Where the last profile ended, in allocations and in Unix seconds.
    mark: Mark,
    until: u64,
}

impl Worker {
    fn new(target: Target, source: Source, outcome: Shared) -> Self {
        // A redirect would take the headers to another server.
        let client = http::client(TIMEOUT).timeout_global(Some(TIMEOUT)).max_redirects(0);
        let client = client.http_status_as_error(false);
        let (agent, queue, mark) = (client.build().into(), Queue::default(), Mark::default());
        Self { target, source, outcome, agent, queue, mark, until: unix_seconds() }
    }

    fn run(mut self, ended: &Receiver<()>) {
        let mut due = Instant::now() + self.target.every;
        loop {
            let send_at = self.queue.first().map(|_| self.queue.retry_at.unwrap_or(Instant::now()));
            match ended.recv_deadline(send_at.map_or(due, |time| time.min(due))) {
                Ok(()) => return self.finish(),
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) if Instant::now() < due => _ = self.send_first(),
                Err(RecvTimeoutError::Timeout) => {
                    self.take_profile();
                    due = Instant::now() + self.target.every;
                }
            }
        }
    }

    /// The user is waiting now, so only one failure is forgiven.
    fn finish(mut self) {
        self.take_profile();
        let mut failures = 0;
        while self.queue.first().is_some() && failures < 2 {
            thread::sleep(Duration::from_millis(250) * failures);
            failures += u32::from(!self.send_first());
        }
    }

    fn take_profile(&mut self) {
        let mut digest = self.source.current();
        let profile = Profile::new(digest.trace(&self.mark));
        // The server refuses an old date, and an idle program closes no bucket.
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        let written = pprof::write_within(&profile.everything(), &LIMITS, now);
        self.mark = digest.mark();
        let from = self.until;
        self.until = unix_seconds().max(from + 1);
        let mut outcome = self.outcome.lock();
        outcome.made += 1;
        match written {
            Ok(body) => self.queue.add(Upload { from, until: self.until, body }),
            Err(error) => (outcome.failure, outcome.lost_one) = (Some(error.to_string()), true),
        }
    }

    /// Whether it arrived.
    fn send_first(&mut self) -> bool {
        let Some(Err((error, reason))) = self.queue.first().map(|upload| self.send(upload)) else {
            self.queue.remove_first();
            self.outcome.lock().delivered += 1;
            return true;
        };
        let hopeless = matches!(error, ureq::Error::StatusCode(status @ ..500) if ![408, 429].contains(&status));
        if hopeless {
            self.queue.remove_first();
        }
        let given_up = hopeless || !self.queue.retry_first();
        let cause = http::cause(&error) + if reason.is_empty() { "" } else { ": " } + &reason;
        let mut outcome = self.outcome.lock();
        let is_news = given_up && !outcome.lost_one;
        outcome.lost_one |= given_up;
        outcome.failure = Some(cause.clone());
        drop(outcome);
        if is_news {
            let server = http::server_name(&self.target.url);
            (self.target.tell)(&format!("can't push to {server}: {cause}; recording goes on"));
        }
        false
    }

    /// A failure comes with the server's own words, if any.
    fn send(&self, upload: &Upload) -> Result<(), (ureq::Error, String)> {
        let mut request = (self.agent.post(&self.target.url))
            .query("name", &self.target.name)
            .query("from", upload.from.to_string())
            .query("until", upload.until.to_string())
            .query("format", "pprof")
            .query("spyName", "heaptrace")
            .content_type("application/octet-stream");
        for (name, value) in &self.target.headers {
            request = request.header(name, value);
        }
        let mut response = request.send(&upload.body).map_err(|error| (error, String::new()))?;
        if response.status().is_success() {
            return Ok(());
        }
        let reason = refusal::reason(response.body_mut(), &self.secrets());
        Err((ureq::Error::StatusCode(response.status().as_u16()), reason))
    }

    /// What a server that repeats the request would reveal, the longest first.
    fn secrets(&self) -> Vec<String> {
        let user = self.target.url.authority().and_then(|it| it.as_str().rsplit_once('@'));
        let login = user.into_iter().flat_map(|(login, _)| {
            [BASE64_STANDARD.encode(login), login.split_once(':').map_or(login, |it| it.1).into()]
        });
        let values = self.target.headers.iter().filter_map(|(_, value)| value.to_str().ok());
        let last_words = values.filter_map(|value| value.rsplit(' ').next()).map(str::to_owned);
        // A shorter one would garble the text, and keeps nobody out.
        let mut secrets = Vec::from_iter(login.chain(last_words).filter(|it| it.len() >= 4));
        secrets.sort_by_key(|it| Reverse(it.len()));
        secrets
    }
}

fn unix_seconds() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
