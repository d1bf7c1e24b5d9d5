//! A collector's session, and the sockets that are named after it.

use std::io;

use anyhow::{Context, Result};
use heaptrace_shared::clock::Clock;
use heaptrace_shared::session::Session;

use super::control::Server;
use super::handoff::{Handoff, resume_arrivals};
use crate::record::{Listener, Options, socket};

pub struct Sockets {
    /// For processes.
    pub listener: Listener,
    /// For commands.
    pub control: Server,
}

impl Sockets {
    pub fn bind(options: &Options) -> Result<Self> {
        let session = new_session(options).context("can't get random numbers")?;
        let socket = socket::listen(&session.name()).context("can't listen on a Unix socket")?;
        let control = Server::bind(&session).context("can't listen on a Unix socket")?;
        Ok(Self { listener: Listener::new(session, socket), control })
    }

    /// Stands in for the collector of a paused program. Its processes resume as they are taken in.
    pub fn take_over(handoff: Handoff, options: &Options) -> Result<Self> {
        let Handoff { session, channel, sockets: [socket, control], paused, .. } = handoff;
        let Session { id, token, collector_uid, collector_pid, clock, .. } = session;
        let own = new_session(options).context("can't get random numbers")?;
        let session = Session { id, token, collector_uid, collector_pid, clock, ..own };
        let mut listener = Listener::new(session, socket);
        listener.intercept = Box::new(resume_arrivals(channel, paused, session));
        Ok(Self { listener, control: Server::new(control.into()) })
    }
}

fn new_session(options: &Options) -> io::Result<Session> {
    let random = || {
        let mut bytes = [0u8; 16];
        // SAFETY: the buffer is that long. The kernel never fills so small a one in part.
        let result = unsafe { nix::libc::getrandom(bytes.as_mut_ptr().cast(), bytes.len(), 0) };
        nix::Error::result(result).map(|_| u128::from_ne_bytes(bytes))
    };
    let test = |name: &str| std::env::var(format!("HEAPTRACE_TEST_{name}")).ok();
    let source = test("CLOCK").or_else(|| {
        std::fs::read_to_string("/sys/devices/system/clocksource/clocksource0/current_clocksource")
            .ok()
    });
    Ok(Session {
        id: random()? as u64,
        token: random()?,
        collector_uid: nix::unistd::geteuid().as_raw(),
        collector_pid: std::process::id(),
        clock: Clock::for_source(source.unwrap_or_default().trim()),
        max_depth: options.max_depth,
        sample_bytes: options.sample_bytes.unwrap_or(0),
        seed: test("SEED")
            .and_then(|seed| seed.parse::<u64>().ok())
            .map_or(0, |seed| seed.wrapping_add(1)),
        paused: false,
        children: options.children,
        mappings: options.mappings,
        takes_graphs: options.graph,
        verify: test("VERIFY").is_some(),
    })
}
