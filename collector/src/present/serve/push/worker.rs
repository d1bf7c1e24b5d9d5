//! The thread that makes a profile at each period, and sends the profiles that wait.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use parking_lot::Mutex;
use ureq::Agent;

use super::queue::{Queue, Upload};
use super::refusal;
use super::target::Target;
use crate::analysis::Checkpoint;
use crate::present::export::pprof;
use crate::present::serve::totals::SharedTotals;
use crate::system::http;

/// What Pyroscope takes by default. It refuses a profile of over 4 MiB, but its rate limit never
/// lets more than 2 MiB through at once, labels included. Of a deeper stack it drops the inner end.
const LIMITS: pprof::Limits = pprof::Limits { samples: 16_000, bytes: 1900 << 10, depth: 1000 };
/// The time limit for a whole request.
const TIMEOUT: Duration = Duration::from_secs(10);

/// What has become of the profiles so far.
#[derive(Default)]
pub struct Outcome {
    pub made: u64,
    pub delivered: u64,
    /// The cause of the latest failure.
    pub failure: Option<String>,
    /// A profile has been given up.
    pub lost_one: bool,
}

pub struct Worker {
    target: Target,
    totals: SharedTotals,
    outcome: Arc<Mutex<Outcome>>,
    agent: Agent,
    queue: Queue,
    /// Where the last profile ended, in allocations and in Unix seconds.
    checkpoint: Checkpoint,
    until: u64,
}

impl Worker {
    pub fn new(target: Target, totals: SharedTotals, outcome: Arc<Mutex<Outcome>>) -> Self {
        // A redirect would take the headers to another server.
        let client = http::client(TIMEOUT).timeout_global(Some(TIMEOUT)).max_redirects(0);
        let client = client.http_status_as_error(false);
        let (agent, queue, checkpoint) =
            (client.build().into(), Queue::default(), Checkpoint::default());
        Self { target, totals, outcome, agent, queue, checkpoint, until: unix_time().as_secs() }
    }

    pub fn run(mut self, ended: &Receiver<()>) {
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

    /// Sends the last profile and all that wait. The user waits too, so there is only one retry.
    fn finish(mut self) {
        self.take_profile();
        let mut failures = 0;
        while self.queue.first().is_some() && failures < 2 {
            thread::sleep(Duration::from_millis(250) * failures);
            failures += u32::from(!self.send_first());
        }
    }

    fn take_profile(&mut self) {
        let mut totals = self.totals.lock();
        let profile = totals.profile(&self.checkpoint);
        // The server refuses an old date, and the trace's own time stands still in an idle program.
        let now = unix_time();
        let written = pprof::write_within(&profile.everything(), &LIMITS, now.as_nanos() as u64);
        self.checkpoint = totals.checkpoint();
        let from = self.until;
        self.until = now.as_secs().max(from + 1);
        let mut outcome = self.outcome.lock();
        outcome.made += 1;
        match written {
            Ok(body) => self.queue.add(Upload { from, until: self.until, body }),
            Err(error) => (outcome.failure, outcome.lost_one) = (Some(error.to_string()), true),
        }
    }

    /// Sends the oldest profile, and returns whether it arrived.
    fn send_first(&mut self) -> bool {
        let Some(Err((error, reason))) = self.queue.first().map(|upload| self.send(upload)) else {
            self.queue.remove_first();
            self.outcome.lock().delivered += 1;
            return true;
        };
        let is_permanent = matches!(error, ureq::Error::StatusCode(status @ ..500) if ![408, 429].contains(&status));
        if is_permanent {
            self.queue.remove_first();
        }
        let given_up = is_permanent || !self.queue.retry_first();
        let cause = http::cause(&error) + if reason.is_empty() { "" } else { ": " } + &reason;
        let mut outcome = self.outcome.lock();
        let is_first_loss = given_up && !outcome.lost_one;
        outcome.lost_one |= given_up;
        outcome.failure = Some(cause.clone());
        drop(outcome);
        if is_first_loss {
            let server = http::server_name(&self.target.url);
            (self.target.tell)(&format!("can't push to {server}: {cause}; recording goes on"));
        }
        false
    }

    /// An error comes with the reason that the server gave, if any.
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
        let reason = refusal::reason(response.body_mut(), &self.target);
        Err((ureq::Error::StatusCode(response.status().as_u16()), reason))
    }
}

fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
