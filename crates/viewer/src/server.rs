//! Serves a session on loopback, to whoever knows its token.
//!
//! | Request | Reply |
//! |---|---|
//! | `GET /TOKEN/` | The application |
//! | `POST /TOKEN/ask/QUESTION`, with a state | JSON |
//! | `POST /TOKEN/save`, with a state | A page that stands alone |

use crate::answers::answer;
use crate::page::{self, Form};
use crate::session::Session;
use crate::state::State;
use oxperf_analysis::parallel::lock;
use oxperf_base::{Error, Result};
use serde_json::json;
use std::io::Read;
use std::net::{IpAddr, Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex};
use tiny_http::{Header, Method, Request, Response};

/// A zoom to the deepest possible stack has half as much.
const LONGEST_STATE: u64 = 1 << 20;
const HTML: &str = "text/html; charset=utf-8";
const JSON: &str = "application/json";
const TEXT: &str = "text/plain; charset=utf-8";

struct Reply {
    status: u16,
    content_type: &'static str,
    body: Vec<u8>,
}

impl Reply {
    fn new(status: u16, content_type: &'static str, body: impl Into<Vec<u8>>) -> Self {
        Self { status, content_type, body: body.into() }
    }

    fn send(self, request: Request) {
        let mut response =
            Response::from_data(self.body).with_status_code(self.status).with_chunked_threshold(usize::MAX);
        let headers = [
            ("Content-Type", self.content_type),
            ("Cache-Control", "no-store"),
            ("Referrer-Policy", "no-referrer"),
            ("X-Content-Type-Options", "nosniff"),
            ("X-Frame-Options", "DENY"),
        ];
        for header in headers.into_iter().filter_map(|(name, value)| Header::from_bytes(name, value).ok()) {
            response.add_header(header);
        }
        if let Err(error) = request.respond(response) {
            log::debug!("a reply was not taken: {error}");
        }
    }
}

/// With any port, since that may be a forwarded one. Any other name may be a site's that now leads here.
fn is_loopback_name(host: &str) -> bool {
    let is_port = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let name = host.rsplit_once(':').filter(|(_, port)| is_port(port)).map_or(host, |(name, _)| name);
    let address = name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(name);
    name.eq_ignore_ascii_case("localhost") || address.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// Takes as long wherever they differ.
fn is_same_secret(given: &str, secret: &str) -> bool {
    given.len() == secret.len()
        && given.bytes().zip(secret.bytes()).fold(0, |differences, (a, b)| differences | (a ^ b)) == 0
}

struct Site {
    token: String,
    application: String,
    session: Mutex<Session>,
}

impl Site {
    fn post(&self, route: &str, request: &mut Request) -> Result<Reply> {
        let mut body = Vec::new();
        request.as_reader().take(LONGEST_STATE + 1).read_to_end(&mut body)?;
        if body.len() as u64 > LONGEST_STATE {
            return Err(Error::new(format!("the address has more than {LONGEST_STATE} bytes")).help("start afresh"));
        }
        let state = State::parse(&body);
        let mut session = lock(&self.session);
        if let Some(question) = route.strip_prefix("ask/") {
            return Ok(Reply::new(200, JSON, answer(&mut session, question, &state)?.to_string()));
        }
        let mut saved = Vec::new();
        page::write_page(&mut session, &state, Form::Page, &mut saved)?;
        Ok(Reply::new(200, HTML, saved))
    }

    fn reply(&self, request: &mut Request) -> Reply {
        let hosts: Vec<&Header> = request.headers().iter().filter(|header| header.field.equiv("Host")).collect();
        if !matches!(hosts[..], [host] if is_loopback_name(host.value.as_str())) {
            return Reply::new(403, TEXT, "This server answers only to 127.0.0.1 and localhost.\n");
        }
        let url = request.url().to_owned();
        let path = url.split('?').next().unwrap_or_default().trim_start_matches('/');
        let Some((_, route)) = path.split_once('/').filter(|(token, _)| is_same_secret(token, &self.token)) else {
            return Reply::new(404, TEXT, "Use the whole address that was printed, with its last slash.\n");
        };
        match request.method() {
            Method::Get | Method::Head if route.is_empty() => Reply::new(200, HTML, &*self.application),
            Method::Post if route == "save" || route.starts_with("ask/") => self
                .post(route, request)
                .unwrap_or_else(|error| Reply::new(400, JSON, json!({ "error": error.to_string() }).to_string())),
            _ => Reply::new(404, TEXT, "There is nothing here.\n"),
        }
    }
}

/// A port that is listened on.
pub struct Server {
    listener: TcpListener,
    port: u16,
    token: String,
}

impl Server {
    /// With 0, the kernel chooses the port. Browsers can connect from now on, and wait for [`Self::start`].
    pub fn listen(port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
            Error::io(format_args!("cannot listen on 127.0.0.1:{port}"), error).help("choose another `--port`, or none")
        })?;
        // Connections inherit this. Without it, the body of a reply waits 40 ms for its head to be acknowledged.
        rustix::net::sockopt::set_tcp_nodelay(&listener, true)
            .map_err(|error| Error::io("cannot set up the server", error))?;
        let mut secret = [0u8; 16];
        rustix::rand::getrandom(&mut secret, rustix::rand::GetRandomFlags::empty())
            .map_err(|error| Error::io("cannot make a random token", error))?;
        Ok(Self { port: listener.local_addr()?.port(), listener, token: hex::encode(secret) })
    }

    /// Its number.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// What to open in a browser.
    pub fn address(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.port, self.token)
    }

    /// Serves on other threads, until the process ends or no connection can be accepted. Then it calls `on_failure`.
    pub fn start(self, session: Session, on_failure: impl FnOnce(Error) + Send + 'static) -> Result<()> {
        let server = tiny_http::Server::from_listener(self.listener, None)
            .map_err(|error| Error::new(format!("cannot start the server: {error}")))?;
        let application = page::application(&session.title);
        let site = Arc::new(Site { token: self.token, application, session: Mutex::new(session) });
        let serve = move || -> std::io::Result<()> {
            loop {
                let (mut request, site) = (server.recv()?, site.clone());
                // Each has a thread, so that a client that sends or reads slowly holds up no other.
                std::thread::Builder::new().spawn(move || site.reply(&mut request).send(request))?;
            }
        };
        std::thread::Builder::new().spawn(move || {
            if let Err(error) = serve() {
                on_failure(Error::io("the server has stopped", error));
            }
        })?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_of_loopback_are_served() {
        for host in ["127.0.0.1:80", "localhost", "LocalHost:9000", "[::1]:1", "[::1]", "127.9.9.9"] {
            assert!(is_loopback_name(host), "{host}");
        }
        for host in [
            "",
            "example.org",
            "localhost.example.org:80",
            "127.0.0.1.example.org",
            "localhost:80@x",
            "0.0.0.0",
            "[::]:80",
        ] {
            assert!(!is_loopback_name(host), "{host}");
        }
    }

    #[test]
    fn a_token_must_be_whole() {
        assert!(is_same_secret("abcd", "abcd"));
        assert!(["", "abc", "abcde", "abce", "bbcd"].iter().all(|given| !is_same_secret(given, "abcd")));
    }
}
