//! A server that is sent profiles, and the headers that it wants.

use oxperf_base::{Error, Result};
use oxperf_fleet::{otlp, pyroscope};
use oxperf_symbols::http::without_password;
use ureq::http::{HeaderName, HeaderValue, Uri};

/// What a server speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// OpenTelemetry's, over HTTP.
    Otlp,
    /// Pyroscope's `/ingest`.
    Pyroscope,
}

impl Protocol {
    /// As its flag has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Otlp => "otlp",
            Self::Pyroscope => "pyroscope",
        }
    }
}

/// A server that is sent profiles.
#[derive(Clone)]
pub struct Endpoint {
    pub(super) protocol: Protocol,
    /// With its path, and any query that the user has given.
    pub(super) url: String,
    pub(super) headers: Vec<(HeaderName, HeaderValue)>,
}

impl Endpoint {
    /// The protocol's usual path is added to the address, unless that ends in it or in another version of it.
    pub fn new(protocol: Protocol, address: &str) -> Result<Self> {
        let (path, ending, example) = match protocol {
            Protocol::Otlp => (otlp::PATH, "/profiles", "http://collector:4318"),
            Protocol::Pyroscope => (pyroscope::PATH, pyroscope::PATH, "http://pyroscope:4040"),
        };
        let is_of_web = |uri: &Uri| {
            matches!(uri.scheme_str(), Some("http" | "https")) && uri.host().is_some_and(|host| !host.is_empty())
        };
        if !address.parse().as_ref().is_ok_and(is_of_web) || address.contains('#') {
            return Err(Error::new(format!("`{}` is not the address of a server", without_password(address)))
                .help(format!("write one such as `{example}`")));
        }
        let (base, query) = address.split_at(address.find('?').unwrap_or(address.len()));
        let base = base.trim_end_matches('/');
        let has_path = base.splitn(4, '/').count() == 4 && base.ends_with(ending);
        Ok(Self { protocol, url: format!("{base}{}{query}", if has_path { "" } else { path }), headers: Vec::new() })
    }

    /// Takes `Name: value` or `Name=value`. An error does not repeat it, since it may be a secret.
    pub fn add_header(&mut self, text: &str) -> Result<()> {
        let header = || {
            let (name, value) = text.split_once([':', '='])?;
            Some((name.trim().parse::<HeaderName>().ok()?, value.trim().parse::<HeaderValue>().ok()?))
        };
        let invalid = || {
            Error::new(format!("a header for `--{}` is not valid", self.protocol.name()))
                .help("write a name, a colon and a value on one line, such as `Authorization: Bearer TOKEN`")
        };
        let (name, mut value) = header().ok_or_else(invalid)?;
        if ["content-length", "content-type", "content-encoding", "transfer-encoding"].contains(&name.as_str()) {
            return Err(Error::new(format!("oxperf sets the header `{name}` itself")).help("leave it out"));
        }
        value.set_sensitive(true);
        self.headers.retain(|(known, _)| *known != name);
        self.headers.push((name, value));
        Ok(())
    }

    /// Without the places where secrets can be.
    pub(super) fn shown(&self) -> String {
        without_password(self.url.split('?').next().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_gets_the_usual_path_unless_it_has_one_like_it() {
        for (protocol, given, used) in [
            (Protocol::Otlp, "http://a:4318/", "http://a:4318/v1development/profiles"),
            (Protocol::Otlp, "https://a/otlp?key=1", "https://a/otlp/v1development/profiles?key=1"),
            (Protocol::Otlp, "http://a/v1/profiles", "http://a/v1/profiles"),
            (Protocol::Otlp, "http://profiles", "http://profiles/v1development/profiles"),
            (Protocol::Pyroscope, "http://a/prefix", "http://a/prefix/ingest"),
            (Protocol::Pyroscope, "http://a/ingest", "http://a/ingest"),
        ] {
            assert_eq!(Endpoint::new(protocol, given).unwrap().url, used);
        }
        for address in ["", "a:4318", "grpc://a", "http://", "http://a b"] {
            assert!(Endpoint::new(Protocol::Otlp, address).is_err(), "{address}");
        }
    }

    #[test]
    fn secrets_are_never_shown_and_a_header_stays_on_its_line() {
        let mut endpoint = Endpoint::new(Protocol::Pyroscope, "https://user:secret@a/?key=secret").unwrap();
        assert_eq!(endpoint.shown(), "https://a/ingest");
        endpoint.add_header("Authorization=Basic a:b==").unwrap();
        assert_eq!(endpoint.headers[0].1, "Basic a:b==");
        for header in ["secret", "A: secret\r\nB: c", "A B: secret", "Content-Length: secret"] {
            assert!(!endpoint.add_header(header).unwrap_err().to_string().contains("secret"));
        }
    }
}
