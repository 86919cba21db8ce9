//! Sends one request, and tells from the answer whether to send it again.

use super::courier::{Destination, Failure, Parcel, Retry};
use super::endpoint::{Endpoint, Protocol};
use oxperf_base::Diagnostic;
use oxperf_base::text::printable;
use oxperf_fleet::otlp;
use std::io::Read;
use std::time::{Duration, SystemTime};
use ureq::http::{Response, StatusCode, header};

const LONGEST_REQUEST: Duration = Duration::from_secs(30);
/// A server that asks for more has most likely made a mistake.
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(3600);
const LONGEST_ANSWER: u64 = 64 << 10;
const LONGEST_QUOTE: usize = 200;

/// From `Retry-After`, which has seconds or a date.
fn asked_pause(text: &str, now: SystemTime) -> Option<Duration> {
    let until_date = || SystemTime::from(chrono::DateTime::parse_from_rfc2822(text).ok()?).duration_since(now).ok();
    Some(text.parse().ok().map(Duration::from_secs).or_else(until_date)?.min(LONGEST_ASKED_PAUSE))
}

/// OTLP lists the four statuses after which a request may be sent again. Pyroscope's clients also repeat after any
/// other error of the server's.
fn retry_after(status: StatusCode, protocol: Protocol, asked: Option<Duration>) -> Retry {
    match status.as_u16() {
        429 | 502 | 503 | 504 => asked.map_or(Retry::UntilDropped, Retry::After),
        408 | 500.. if protocol == Protocol::Pyroscope => Retry::FewTimes,
        _ => Retry::Never,
    }
}

fn quoted(reason: &str) -> String {
    printable(&reason.trim().chars().take(LONGEST_QUOTE).collect::<String>()).into_owned()
}

pub struct Upload {
    endpoint: Endpoint,
    client: ureq::Agent,
}

impl Upload {
    pub fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, client: oxperf_symbols::http::agent(None, None) }
    }

    fn send(&self, Parcel { address, body }: &Parcel) -> Result<Response<ureq::Body>, ureq::Error> {
        let Endpoint { protocol, url, headers } = &self.endpoint;
        let request = match protocol {
            Protocol::Otlp => {
                self.client.post(url).content_type("application/x-protobuf").header(header::CONTENT_ENCODING, "gzip")
            }
            Protocol::Pyroscope => {
                let separator = if url.contains('?') { '&' } else { '?' };
                self.client.post(format!("{url}{separator}{address}")).content_type("binary/octet-stream")
            }
        };
        // A redirection would take the headers to whatever it names.
        let mut request = request.config().max_redirects(0).timeout_global(Some(LONGEST_REQUEST)).build();
        for (name, value) in headers {
            request = request.header(name, value);
        }
        request.send(body)
    }

    fn refusal(&self, status: StatusCode, answer: &[u8]) -> Diagnostic {
        let flag = self.endpoint.protocol.name();
        let reason = otlp::reason_in(answer).unwrap_or_else(|| String::from_utf8_lossy(answer).into_owned());
        let cause = format!("the server answers {status}: {}", quoted(&reason)).trim_end_matches(": ").to_owned();
        match status.as_u16() {
            401 | 403 => Diagnostic::new(cause, format!("give credentials with `--{flag}-header`")),
            300..=399 | 404 => {
                Diagnostic::new(cause, "check the address, and that the server is set up to take profiles")
            }
            _ => Diagnostic::without_help(cause),
        }
    }
}

impl Destination for Upload {
    fn describe(&self, parcels: u64) -> String {
        format!("{} to {}", if parcels == 1 { "request" } else { "requests" }, self.endpoint.shown())
    }

    fn deliver(&mut self, parcel: &Parcel) -> Result<(), Failure> {
        let mut response = self.send(parcel).map_err(|error| Failure {
            why: Diagnostic::without_help(quoted(&error.to_string())),
            retry: Retry::UntilDropped,
        })?;
        let mut answer = Vec::new();
        // The status has told what became of the request.
        _ = response.body_mut().as_reader().take(LONGEST_ANSWER).read_to_end(&mut answer);
        let (status, protocol) = (response.status(), self.endpoint.protocol);
        if !status.is_success() {
            let asked = response
                .headers()
                .get(header::RETRY_AFTER)
                .and_then(|text| asked_pause(text.to_str().ok()?, SystemTime::now()));
            return Err(Failure { why: self.refusal(status, &answer), retry: retry_after(status, protocol, asked) });
        }
        match otlp::rejection_in(&answer).filter(|_| protocol == Protocol::Otlp) {
            Some(reason) => {
                let why = Diagnostic::without_help(format!(
                    "the server has rejected some of its profiles: {}",
                    quoted(&reason)
                ));
                Err(Failure { why, retry: Retry::Never })
            }
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_protocol_has_its_statuses_to_try_again_after() {
        let repeated = |protocol| {
            let is_repeated =
                |code: &u16| retry_after(StatusCode::from_u16(*code).unwrap(), protocol, None) != Retry::Never;
            Vec::from_iter([301, 400, 401, 408, 413, 429, 500, 502, 503, 504].into_iter().filter(is_repeated))
        };
        assert_eq!(repeated(Protocol::Otlp), [429, 502, 503, 504]);
        assert_eq!(repeated(Protocol::Pyroscope), [408, 429, 500, 502, 503, 504]);
    }

    #[test]
    fn a_pause_is_asked_for_in_seconds_or_by_a_date() {
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_798_891_200);
        let texts = ["7", "Sat, 02 Jan 2027 12:00:30 GMT", "99999999999", "Fri, 01 Jan 2027 12:00:30 GMT", "soon"];
        let seconds = texts.map(|text| asked_pause(text, now).map(|pause| pause.as_secs()));
        assert_eq!(seconds, [Some(7), Some(30), Some(3600), None, None]);
    }
}
