//! The client for all that oxperf downloads or sends.

use oxperf_base::text::printable;
use std::time::Duration;
use ureq::http::StatusCode;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

/// `silence` limits each wait for the server, and `whole` the time for a file.
pub fn agent(silence: Option<Duration>, whole: Option<Duration>) -> ureq::Agent {
    #[expect(deprecated, reason = "the default provider takes minutes to build")]
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into())
        .root_certs(trusted_authorities());
    ureq::Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("oxperf/", env!("CARGO_PKG_VERSION")))
        .timeout_resolve(silence)
        .timeout_connect(silence)
        .timeout_send_request(silence)
        .timeout_recv_response(silence)
        .timeout_per_read(silence)
        .timeout_recv_body(whole)
        // A connection that the server has closed meanwhile would look like a failure.
        .max_idle_connections(0)
        .http_status_as_error(false)
        .build()
        .into()
}

/// Those in `SSL_CERT_FILE` and `SSL_CERT_DIR`, or the system's. A bare container has none, and gets Mozilla's.
fn trusted_authorities() -> RootCerts {
    let found = rustls_native_certs::load_native_certs();
    for error in &found.errors {
        log::debug!("cannot read certificates: {error}");
    }
    let certificates: Vec<_> = found.certs.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
    if certificates.is_empty() { RootCerts::WebPki } else { RootCerts::new_with_certs(&certificates) }
}

/// A file of at most `limit` bytes, or `None` if the server does not have it. An error says what went wrong.
pub fn download(url: &str, limit: u64) -> Result<Option<Vec<u8>>, String> {
    const SILENCE: Duration = Duration::from_secs(30);
    const WHOLE: Duration = Duration::from_secs(600);
    let mut response = agent(Some(SILENCE), Some(WHOLE)).get(url).call().map_err(|error| error.to_string())?;
    match response.status() {
        StatusCode::NOT_FOUND | StatusCode::GONE => Ok(None),
        status if !status.is_success() => Err(format!("the server answers {status}")),
        _ => response.body_mut().with_config().limit(limit).read_to_vec().map(Some).map_err(|error| error.to_string()),
    }
}

/// An address as it may be shown.
pub fn without_password(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return printable(url).into_owned() };
    let authority = rest.split('/').next().unwrap_or_default();
    let host_start = authority.rfind('@').map_or(0, |at| at + 1);
    printable(&format!("{scheme}://{}", &rest[host_start..])).into_owned()
}
