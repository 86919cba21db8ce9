//! What the server of `/metrics` makes of a request, and the bytes of its answers.

const LONGEST_REQUEST: usize = 16 << 10;
/// The shortest header is a letter, a colon and a line end, so a request that is short enough never has more.
const MOST_HEADERS: usize = LONGEST_REQUEST / 3;
const HINT: &[u8] = b"The figures are at /metrics.\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Status {
    Ok,
    BadRequest,
    NotFound,
    TooLarge,
}

/// How a request is to be answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Answer {
    pub status: Status,
    /// Not for HEAD.
    pub has_body: bool,
}

impl Answer {
    /// `None` while the request is not whole yet.
    pub fn to_request(bytes: &[u8]) -> Option<Self> {
        let refusal = |status| Some(Self { status, has_body: true });
        if bytes.len() > LONGEST_REQUEST {
            return refusal(Status::TooLarge);
        }
        let mut headers = vec![httparse::EMPTY_HEADER; MOST_HEADERS.min(bytes.len())];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(bytes) {
            Ok(httparse::Status::Complete(_)) => {}
            Ok(httparse::Status::Partial) => return None,
            Err(_) => return refusal(Status::BadRequest),
        }
        let has_body = match request.method {
            Some("GET") => true,
            Some("HEAD") => false,
            _ => return refusal(Status::BadRequest),
        };
        let path = request.path.and_then(|target| target.split('?').next());
        Some(Self { status: if path == Some("/metrics") { Status::Ok } else { Status::NotFound }, has_body })
    }

    /// The response that carries the figures.
    pub fn with_body(self, body: &[u8]) -> Vec<u8> {
        let status = match self.status {
            Status::Ok => "200 OK",
            Status::BadRequest => "400 Bad Request",
            Status::NotFound => "404 Not Found",
            Status::TooLarge => "431 Request Header Fields Too Large",
        };
        let head = format!(
            "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: {}\r\n\
             Connection: close\r\n\r\n",
            body.len()
        );
        let mut response = head.into_bytes();
        if self.has_body {
            response.extend_from_slice(body);
        }
        response
    }

    /// The response that says where the figures are.
    pub fn with_hint(self) -> Vec<u8> {
        self.with_body(HINT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(request: &str) -> Option<Status> {
        Answer::to_request(request.as_bytes()).map(|answer| answer.status)
    }

    #[test]
    fn only_the_metrics_are_served() {
        assert_eq!(status("GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n"), Some(Status::Ok));
        assert_eq!(status("GET /metrics?name=x HTTP/1.0\n\n"), Some(Status::Ok));
        assert_eq!(status("GET /metrics/more HTTP/1.1\r\n\r\n"), Some(Status::NotFound));
        assert_eq!(status("POST /metrics HTTP/1.1\r\n\r\n"), Some(Status::BadRequest));
        assert_eq!(status("\x16\x03\x01"), Some(Status::BadRequest));
    }

    #[test]
    fn a_request_is_awaited_until_it_is_whole_or_too_long() {
        let request = format!("GET /metrics HTTP/1.1\r\n{}\r\n", "a:\n".repeat(200));
        for length in 0..request.len() {
            assert_eq!(status(&request[..length]), None, "{length}");
        }
        assert_eq!(status(&request), Some(Status::Ok));
        assert_eq!(status(&format!("GET /{}", "a".repeat(LONGEST_REQUEST))), Some(Status::TooLarge));
    }

    #[test]
    fn head_gets_what_get_gets_but_the_body() {
        let response = |request: &[u8]| Answer::to_request(request).unwrap().with_body(b"counts");
        let head = response(b"HEAD /metrics HTTP/1.1\r\n\r\n");
        assert_eq!(response(b"GET /metrics HTTP/1.1\r\n\r\n"), [&head, &b"counts"[..]].concat());
    }
}
