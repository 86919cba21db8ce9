//! A server that is sent profiles, and the headers that it wants.

use base64::prelude::{BASE64_STANDARD, Engine};
use oxperf_base::text::printable;
use oxperf_base::{Error, Result};
use oxperf_fleet::{otlp, pyroscope};
use percent_encoding::percent_decode_str;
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
    /// With its path and any query that the user has given, but no password.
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
        // It is not repeated, since it is not known which part of it may be a secret.
        let invalid = |cure: &str| {
            Error::new(format!("the value of `--{}` is not the address of a server", protocol.name())).help(cure)
        };
        let is_of_web = |uri: &Uri| {
            matches!(uri.scheme_str(), Some("http" | "https")) && uri.host().is_some_and(|host| !host.is_empty())
        };
        if !address.parse().as_ref().is_ok_and(is_of_web) || address.contains('#') {
            return Err(invalid(&format!("write one such as `{example}`")));
        }
        let (scheme, rest) = address.split_once("://").unwrap_or_default();
        let (credentials, rest) = rest.rsplit_once('@').map_or((None, rest), |(before, after)| (Some(before), after));
        if credentials.is_some_and(|credentials| credentials.contains(['/', '?'])) {
            return Err(invalid("in a password write `/` as `%2F` and `?` as `%3F`, and anywhere else `@` as `%40`"));
        }
        let address = format!("{scheme}://{rest}");
        let (base, query) = address.split_at(address.find('?').unwrap_or(address.len()));
        let base = base.trim_end_matches('/');
        let has_path = base.splitn(4, '/').count() == 4 && base.ends_with(ending);
        let url = format!("{base}{}{query}", if has_path { "" } else { path });
        let mut endpoint = Self { protocol, url, headers: Vec::new() };
        if let Some(credentials) = credentials {
            let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
            let pair = Vec::from_iter(percent_decode_str(&format!("{user}:{password}")));
            endpoint.add_header(&format!("Authorization: Basic {}", BASE64_STANDARD.encode(pair)))?;
        }
        Ok(endpoint)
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
        printable(self.url.split('?').next().unwrap_or_default()).into_owned()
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
        let mut endpoint = Endpoint::new(Protocol::Pyroscope, "https://user:a%2Fb@a/?key=secret").unwrap();
        assert_eq!(endpoint.shown(), "https://a/ingest");
        assert_eq!(endpoint.headers[0].1, "Basic dXNlcjphL2I=");
        for address in ["user:secret@a:1", "grpc://a/?key=secret", "http://user:1/secret@a"] {
            assert!(!Endpoint::new(Protocol::Otlp, address).err().unwrap().to_string().contains("secret"));
        }
        endpoint.add_header("Authorization=Basic a:b==").unwrap();
        assert_eq!(endpoint.headers[0].1, "Basic a:b==");
        for header in ["secret", "A: secret\r\nB: c", "A B: secret", "Content-Length: secret"] {
            assert!(!endpoint.add_header(header).unwrap_err().to_string().contains("secret"));
        }
    }
}
