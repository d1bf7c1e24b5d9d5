//! The recording options that feed other systems.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;

use super::values::{time, within};
use crate::analysis::Corrections;
use crate::cli::tell;
use crate::present::serve::{self, Publisher, PushOptions, Target};

const HEADING: &str = "Serving and pushing";
const PUSH_EVERY: Duration = Duration::from_secs(15);

#[derive(Args, Clone)]
pub struct PublishingArgs {
    /// Serve pprof profiles and Prometheus metrics on PORT (loopback) or HOST:PORT
    #[arg(long, help_heading = HEADING, value_name = "ADDRESS", value_parser = serve::address)]
    pub listen: Option<SocketAddr>,
    /// Send profiles to a Pyroscope server
    #[arg(long, help_heading = HEADING, value_name = "URL")]
    pub push: Option<String>,
    /// Label the pushed profiles; service_name replaces the program's name
    #[arg(long, help_heading = HEADING, value_name = "NAME=VALUE")]
    push_label: Vec<String>,
    /// Send this header with each profile; @FILE holds one per line, and keeps secrets out of ps
    #[arg(long, help_heading = HEADING, value_name = "NAME: VALUE")]
    push_header: Vec<String>,
    /// Time between pushed profiles [default: 15s]
    #[arg(long, help_heading = HEADING, value_name = "TIME", value_parser = period)]
    push_every: Option<Duration>,
}

fn period(text: &str) -> Result<Duration, String> {
    within(time(text)?, Duration::from_secs(1)..=Duration::from_hours(24), "from 1s to 24h")
}

impl PublishingArgs {
    /// `None`, at no cost, unless there is something to serve or to push.
    pub fn start(
        self,
        program: &str,
        quiet: bool,
        corrections: Corrections,
    ) -> Result<Option<Publisher>> {
        let Self { listen, push, push_label: labels, push_header: headers, push_every } = self;
        ensure!(
            push.is_some() || (labels.is_empty() && headers.is_empty() && push_every.is_none()),
            "--push-label, --push-header and --push-every need --push"
        );
        if listen.is_none() && push.is_none() {
            return Ok(None);
        }
        let every = push_every.unwrap_or(PUSH_EVERY);
        let target = push
            .map(|url| Target::new(&PushOptions { url, labels, headers, every }, program, tell));
        let publisher = Publisher::start(listen, target.transpose()?, corrections)?;
        if let Some(address) = publisher.address.filter(|_| !quiet) {
            tell(&format!("serving profiles and metrics on http://{address}"));
        }
        Ok(Some(publisher))
    }
}
