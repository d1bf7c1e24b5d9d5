//! An HTTP client, and a server that answers as a test tells it to. Both stay on loopback.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

/// The status and body of a GET, or `None` if there was no answer.
pub fn fetch(url: &str) -> Option<(u16, Vec<u8>)> {
    let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build();
    let mut response = agent.new_agent().get(url).call().ok()?;
    Some((response.status().as_u16(), response.body_mut().read_to_vec().ok()?))
}

#[derive(Clone, Debug)]
pub struct Request {
    /// Such as `GET /path?query HTTP/1.1`.
    pub line: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

pub struct MockServer {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl MockServer {
    /// `answer` gets the number of earlier requests, and gives a status and a body. For `None` the
    /// server stays silent.
    pub fn start(answer: impl Fn(usize) -> Option<(u16, Vec<u8>)> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<Request>>>::default();
        let log = Arc::clone(&requests);
        std::thread::spawn(move || {
            let mut unanswered = Vec::new();
            for (number, mut stream) in listener.incoming().flatten().enumerate() {
                log.lock().unwrap().extend(read_request(&stream));
                let Some((status, body)) = answer(number) else {
                    unanswered.push(stream);
                    continue;
                };
                let head = format!("Content-Length: {}\r\nConnection: close", body.len());
                _ = write!(stream, "HTTP/1.1 {status} Mock\r\n{head}\r\n\r\n");
                _ = stream.write_all(&body);
            }
        });
        Self { url, requests }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

fn read_request(stream: &TcpStream) -> Option<Request> {
    let mut input = BufReader::new(stream);
    let mut lines = input.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty());
    let line = lines.next()?;
    let headers: BTreeMap<_, _> = lines
        .filter_map(|line| {
            line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        })
        .collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |it| it.parse().unwrap())];
    input.read_exact(&mut body).ok()?;
    Some(Request { line, headers, body })
}
