//! A sign of life on standard error during long work.

use std::io::{IsTerminal, Write, stderr};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::signals::without_signals;

const DELAY: Duration = Duration::from_millis(700);
const TICK: Duration = Duration::from_millis(100);
/// The time between two lines in a log.
const LOG_PERIOD: Duration = Duration::from_secs(5);

/// Shows once the work has taken a while. On a terminal it is a spinner, which is wiped on drop.
/// The channel carries each new step of the work, and `None` at its end.
pub struct Progress(Option<(Sender<Option<String>>, JoinHandle<()>)>);

impl Progress {
    /// Shows on a terminal only.
    pub fn new(work: &'static str) -> Self {
        if stderr().is_terminal() { Self::logged(work) } else { Self(None) }
    }

    /// Without a terminal, it writes a line now and then.
    pub fn logged(work: &'static str) -> Self {
        let (send, steps) = mpsc::channel();
        let thread = without_signals(|| thread::Builder::new().spawn(move || draw(work, &steps)));
        Self(thread.ok().map(|it| (send, it)))
    }

    /// A function that names the step which the work has come to.
    pub fn steps(&self) -> impl Fn(String) + Send + use<> {
        let send = self.0.as_ref().map(|it| it.0.clone());
        move |step| send.iter().for_each(|send| _ = send.send(Some(step.clone())))
    }
}

fn draw(work: &str, steps: &Receiver<Option<String>>) {
    let style = ProgressStyle::with_template("{spinner} {msg} {elapsed}");
    let bar = ProgressBar::new_spinner().with_style(style.expect("the template is valid"));
    let is_log = !stderr().is_terminal();
    let (first, period) = if is_log { (LOG_PERIOD, LOG_PERIOD) } else { (DELAY, TICK) };
    let (mut due, mut text) = (Instant::now() + first, work.to_owned());
    loop {
        match steps.recv_timeout(due.saturating_duration_since(Instant::now())) {
            Ok(Some(step)) => text = format!("{work}: {step}"),
            Ok(None) | Err(RecvTimeoutError::Disconnected) => return bar.finish_and_clear(),
            Err(RecvTimeoutError::Timeout) => {
                match is_log {
                    true => _ = stderr().write_all(format!("heaptrace: {text}\n").as_bytes()),
                    false => bar.set_message(text.clone()),
                }
                due = Instant::now() + period;
            }
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((send, thread)) = self.0.take() {
            _ = send.send(None);
            _ = thread.join();
        }
    }
}
