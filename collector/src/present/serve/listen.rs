//! The HTTP server: one request per connection, within fixed limits of size, time and number.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use ureq::http::StatusCode;

use super::routes::{self, Response};
use super::totals::SharedTotals;

const CONNECTION_LIMIT: usize = 32;
const REQUEST_LIMIT: usize = 16 << 10;
const REQUEST_TIME: Duration = Duration::from_secs(5);
const RESPONSE_TIME: Duration = Duration::from_secs(60);
/// The pause after `accept` fails for lack of descriptors or memory, and the longest that the
/// accepting thread spends on turning a client away.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Reads `6060`, `:6060`, `0.0.0.0:6060`, `[::1]:6060` or `http://localhost:6060/`. Without a host
/// it is loopback.
pub fn address(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim().trim_start_matches("http://").trim_end_matches('/');
    if let Ok(port) = text.strip_prefix(':').unwrap_or(text).parse::<u16>() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let found = text.to_socket_addrs().map_err(|error| match error.kind() {
        io::ErrorKind::InvalidInput => "expected PORT or HOST:PORT, such as 6060".to_owned(),
        _ => error.to_string(),
    })?;
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "that host has no address".into())
}

/// Serves for as long as the process lives. Returns the address that it got.
pub fn start(address: SocketAddr, totals: SharedTotals) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind(address)?;
    let bound = listener.local_addr()?;
    thread::Builder::new().name("listen".into()).spawn(move || accept(&listener, totals))?;
    Ok(bound)
}

fn accept(listener: &TcpListener, totals: SharedTotals) {
    // Each connection holds a reference, so their count is that of the connections.
    let totals = Arc::new(totals);
    for stream in listener.incoming() {
        match stream {
            Err(_) => thread::sleep(ACCEPT_PAUSE),
            Ok(stream) if Arc::strong_count(&totals) > CONNECTION_LIMIT => {
                let busy = Response::text(StatusCode::SERVICE_UNAVAILABLE, "too many connections");
                _ = respond(&mut DeadlineStream::new(&stream, ACCEPT_PAUSE), &busy, true);
            }
            Ok(stream) => {
                let totals = Arc::clone(&totals);
                _ = thread::Builder::new().spawn(move || serve(&stream, &totals));
            }
        }
    }
}

fn serve(stream: &TcpStream, totals: &SharedTotals) -> io::Result<()> {
    let (mut input, mut received) =
        (DeadlineStream::new(stream, REQUEST_TIME), vec![0; REQUEST_LIMIT]);
    let mut length = 0;
    let (response, with_body) = loop {
        length += match input.read(&mut received[length..])? {
            0 => return Ok(()),
            more => more,
        };
        let mut headers = [httparse::EMPTY_HEADER; 128];
        let mut request = httparse::Request::new(&mut headers);
        let refusal = match (request.parse(&received[..length]), request.method, request.path) {
            (Ok(httparse::Status::Complete(_)), Some(method), Some(target)) => {
                break (routes::answer(method, target, totals), method != "HEAD");
            }
            (Ok(_), ..) if length < REQUEST_LIMIT => continue,
            (Ok(_), ..) => StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            (Err(_), ..) => StatusCode::BAD_REQUEST,
        };
        break (Response::text(refusal, &refusal.to_string()), true);
    };
    respond(&mut DeadlineStream::new(stream, RESPONSE_TIME), &response, with_body)?;
    // Closing with input unread would reset the connection, and the client could lose the answer.
    io::copy(&mut DeadlineStream::new(stream, REQUEST_TIME), &mut io::sink()).map(drop)
}

fn respond(output: &mut DeadlineStream, response: &Response, with_body: bool) -> io::Result<()> {
    let Response { status, content_type, body } = response;
    // The last header makes pprof show the text of an error.
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {}\r\n\
         Connection: close\r\nAllow: GET, HEAD\r\nCache-Control: no-store\r\n\
         X-Content-Type-Options: nosniff\r\nX-Go-Pprof: 1\r\n\r\n",
        body.len()
    );
    output.write_all(head.as_bytes())?;
    output.write_all(if with_body { body } else { &[] })?;
    output.stream.shutdown(Shutdown::Write)
}

/// A connection with one deadline for all its reads and writes.
struct DeadlineStream<'a> {
    stream: &'a TcpStream,
    deadline: Instant,
}

impl<'a> DeadlineStream<'a> {
    fn new(stream: &'a TcpStream, time: Duration) -> Self {
        Self { stream, deadline: Instant::now() + time }
    }

    /// Setting a timeout of zero fails, which ends the connection.
    fn time_left(&self) -> Option<Duration> {
        Some(self.deadline.saturating_duration_since(Instant::now()))
    }
}

impl Read for DeadlineStream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.set_read_timeout(self.time_left())?;
        self.stream.read(buffer)
    }
}

impl Write for DeadlineStream<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.set_write_timeout(self.time_left())?;
        self.stream.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_loopback_unless_it_names_a_host() {
        for text in ["6060", ":6060", " 6060 ", "localhost:6060", "http://127.0.0.1:6060/"] {
            assert_eq!(address(text).unwrap().to_string(), "127.0.0.1:6060", "{text}");
        }
        for text in ["0.0.0.0:6060", "[::1]:6060"] {
            assert_eq!(address(text).unwrap().to_string(), text);
        }
        for text in ["", "localhost", "70000", "127.0.0.1:http"] {
            assert!(address(text).unwrap_err().starts_with("expected"), "{text}");
        }
    }
}
