//! What each request is answered with. Nothing here changes the recording.

use anyhow::Result;
use ureq::http::StatusCode;

use super::metrics;
use super::totals::SharedTotals;
use crate::analysis::{Checkpoint, Metric};
use crate::present::export::pprof;

const TEXT: &str = "text/plain; charset=utf-8";
const INDEX: &str = "\
/debug/pprof/heap    pprof profile of the live blocks
/debug/pprof/allocs  the same profile, opening on all allocations so far
/metrics             Prometheus metrics";

pub struct Response {
    pub status: StatusCode,
    pub content_type: &'static str,
    pub body: Vec<u8>,
}

impl Response {
    pub fn text(status: StatusCode, text: &str) -> Self {
        Self { status, content_type: TEXT, body: format!("{text}\n").into() }
    }
}

pub fn answer(method: &str, target: &str, totals: &SharedTotals) -> Response {
    if !matches!(method, "GET" | "HEAD") {
        return Response::text(StatusCode::METHOD_NOT_ALLOWED, "this server is read-only");
    }
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let made = match path.trim_end_matches('/') {
        "" | "/debug/pprof" => return Response::text(StatusCode::OK, INDEX),
        "/metrics" => prometheus_text(totals),
        "/debug/pprof/heap" | "/debug/pprof/allocs" if asks_for_difference(query) => {
            let advice =
                "seconds= is not supported; fetch two profiles and compare them with -base";
            return Response::text(StatusCode::BAD_REQUEST, advice);
        }
        "/debug/pprof/heap" => profile(totals, Metric::LiveBytes),
        "/debug/pprof/allocs" => profile(totals, Metric::AllocatedBytes),
        _ => return Response::text(StatusCode::NOT_FOUND, &format!("not found; try\n{INDEX}")),
    };
    made.unwrap_or_else(|it| Response::text(StatusCode::INTERNAL_SERVER_ERROR, &it.to_string()))
}

fn asks_for_difference(query: &str) -> bool {
    query.split('&').any(|pair| pair.strip_prefix("seconds=").is_some_and(|value| value != "0"))
}

fn profile(totals: &SharedTotals, shown: Metric) -> Result<Response> {
    let (mut totals, mut body) = (totals.lock(), Vec::new());
    pprof::write(&totals.profile(&Checkpoint::default()).everything(), shown, &mut body)?;
    Ok(Response { status: StatusCode::OK, content_type: "application/octet-stream", body })
}

fn prometheus_text(totals: &SharedTotals) -> Result<Response> {
    let (mut totals, mut body) = (totals.lock(), Vec::new());
    let overall = totals.overall();
    metrics::write(&totals.profile(&Checkpoint::default()).everything(), overall, &mut body)?;
    let content_type = "text/plain; version=0.0.4; charset=utf-8";
    Ok(Response { status: StatusCode::OK, content_type, body })
}
