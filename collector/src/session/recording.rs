//! Makes passes with the recorder and answers commands, until the recording is over.

use std::os::fd::AsFd;
use std::time::Duration;

use crossbeam_channel::unbounded;

use super::control::{Call, Request, Server};
use crate::record::{Outcome, Recorder, Requester};
use crate::symbols;
use crate::system::descriptors::is_readable;
use crate::system::progress::Progress;
use crate::trace::Time;

/// How long others must outlive the root before the user is told, if they can be named and if not.
const NAMED_WAIT: Time = Time::from_millis(100);
const UNNAMED_WAIT: Duration = Duration::from_secs(1);

pub struct Recording {
    pub recorder: Recorder,
    control: Server,
    deadline: Option<Time>,
    /// Who asked to stop, and waits for the finished trace.
    stop_calls: Vec<Call>,
    /// Gets the pids that outlive the recording, once the trace is whole and before anybody is told.
    pub on_finished: Box<dyn FnOnce(Vec<u32>)>,
    /// How to show the work that is left at the end, if standard error is free for that.
    pub show_progress: Option<fn(&'static str) -> Progress>,
    progress: Option<Progress>,
}

impl Recording {
    pub fn new(recorder: Recorder, control: Server, duration: Option<Duration>) -> Self {
        let deadline = duration.map(Time::from);
        let (stop_calls, on_finished) = (Vec::new(), Box::new(drop));
        Self {
            recorder,
            control,
            deadline,
            stop_calls,
            on_finished,
            show_progress: None,
            progress: None,
        }
    }

    /// Records until the last process has ended, or until told to stop. If others outlive the root
    /// by a moment, `on_waiting` gets the name and pid of each.
    pub fn run(mut self, on_waiting: impl FnOnce(Vec<(&str, u32)>)) -> Outcome {
        let mut on_waiting = Some(on_waiting);
        let (mut root_ended_at, mut slept) = (None, Duration::ZERO);
        // A child connects and then unmaps its parent's shared memory. So only a pass that both
        // starts and ends with nothing left can be the last.
        let mut was_over = false;
        loop {
            self.pass();
            let now = self.recorder.now();
            let is_over = self.recorder.processes.is_over(now);
            if std::mem::replace(&mut was_over, is_over) && is_over {
                return self.finish(true);
            }
            let is_due = self.deadline.is_some_and(|time| now >= time);
            let is_stopping = is_due || self.recorder.handle.is_stopping();
            if is_stopping {
                self.begin_progress();
            }
            if self.recorder.try_stop(is_stopping) {
                return self.finish(false);
            }
            if is_over {
                continue;
            }
            let root_has_ended = self.recorder.processes.root_ending.is_some();
            if root_has_ended
                && now.0 - root_ended_at.get_or_insert(now).0 >= NAMED_WAIT.0
                && on_waiting.is_some()
            {
                let alive = self.recorder.processes.alive();
                // Time in which the collector was held up or caught up is not time spent waiting.
                if let Some(tell) =
                    on_waiting.take_if(|_| !alive.is_empty() || slept >= UNNAMED_WAIT)
                {
                    tell(alive);
                }
            }
            let sleep = self.recorder.sleep(self.deadline, self.control.socket.as_fd());
            slept += if root_has_ended { sleep } else { Duration::ZERO };
        }
    }

    /// Calls are taken before the pass, so it applies all that the program did before them.
    fn pass(&mut self) {
        if is_readable(&self.control.socket) {
            self.control.accept(&self.recorder.handle);
        }
        let calls = self.control.take_calls();
        self.recorder.pass();
        calls.into_iter().for_each(|call| self.answer(call));
    }

    fn answer(&mut self, call: Call) {
        match call.request.clone() {
            Request::Status => self.recorder.flush(Box::new(call)),
            // The moment that the caller meant is long past.
            Request::Snapshot { .. } if call.has_gone() => {}
            Request::Snapshot { name } => self.recorder.take_snapshot(Box::new(call), name),
            Request::Graph { name, pid } => self.recorder.take_graph(Box::new(call), name, pid),
            Request::DeleteSnapshots(snapshots) => {
                let trace = self.recorder.sink().path.clone();
                self.recorder.sink().delete(snapshots, move |outcome| match outcome {
                    Ok(()) => call.succeed(Some(trace), None),
                    Err(error) => {
                        call.fail(format!("its collector can't rewrite the trace: {error:#}"))
                    }
                });
            }
            Request::Stop => {
                self.recorder.handle.stop();
                self.stop_calls.push(call);
            }
        }
    }

    fn begin_progress(&mut self) {
        if let Some(show) = self.show_progress.take() {
            let progress = self.progress.insert(show("finishing the trace"));
            self.recorder.report_graphs_to(progress.steps());
        }
    }

    /// `waited` if all processes have ended.
    fn finish(mut self, waited: bool) -> Outcome {
        // A second `detach` is answered too. Other callers see that the recording has ended.
        let calls = self.control.take_calls().into_iter();
        self.stop_calls.extend(calls.filter(|call| matches!(call.request, Request::Stop)));
        self.begin_progress();
        drop(self.control);
        let (sink, end, running) = self.recorder.finish(waited);
        let last_step =
            if symbols::may_download() { "downloading debug files" } else { "writing it" };
        self.progress.iter().for_each(|it| it.steps()(last_step.into()));
        let _progress =
            self.progress.or_else(|| symbols::may_download().then(|| Progress::new(last_step)));
        let (trace, (send_place, place)) = (sink.path.clone(), unbounded());
        if !self.stop_calls.is_empty() {
            sink.once_readable(move |place| _ = send_place.send(place));
        }
        let outcome = sink.finish(end);
        (self.on_finished)(running);
        let place = place.try_recv().unwrap_or(Some(trace.clone()));
        for call in self.stop_calls {
            match &outcome {
                Ok(_) => call.succeed(place.clone(), None),
                Err(error) => call.fail(format!("can't write the trace to {trace:?}: {error}")),
            }
        }
        outcome
    }
}
