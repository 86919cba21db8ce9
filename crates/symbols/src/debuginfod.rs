//! Fetches files by build id from the servers in `DEBUGINFOD_URLS`.

use crate::elf::Elf;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

const LARGEST_FILE: u64 = 8 << 30;

#[derive(Debug)]
pub struct Debuginfod {
    /// Each with whether it has failed, after which it is not asked again.
    servers: Vec<(String, AtomicBool)>,
    timeout: Duration,
}

impl Debuginfod {
    pub fn from_environment() -> Option<Self> {
        let urls = std::env::var("DEBUGINFOD_URLS").ok()?;
        let servers: Vec<_> = urls
            .split_whitespace()
            .filter(|url| url.starts_with("http"))
            .map(|url| (url.trim_end_matches('/').to_owned(), AtomicBool::new(false)))
            .collect();
        let seconds = std::env::var("DEBUGINFOD_TIMEOUT")
            .ok()
            .and_then(|text| text.parse().ok())
            .filter(|seconds| (1..=86_400).contains(seconds));
        (!servers.is_empty()).then(|| Self { servers, timeout: Duration::from_secs(seconds.unwrap_or(5)) })
    }

    /// `None` if the server does not have it.
    fn download(&self, url: &str, original: &Path) -> Result<Option<Vec<u8>>, ureq::Error> {
        let limit = Some(self.timeout);
        #[expect(deprecated, reason = "the default provider takes minutes to build, and what we fetch is public")]
        let tls = ureq::tls::TlsConfig::builder()
            .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .timeout_resolve(limit)
            .timeout_connect(limit)
            .timeout_send_request(limit)
            .timeout_recv_response(limit);
        let agent: ureq::Agent =
            config.timeout_recv_body(Some(self.timeout * 60)).http_status_as_error(false).build().into();
        let mut response = agent.get(url).call()?;
        if !response.status().is_success() {
            return Ok(None);
        }
        let size = response.body().content_length().map(|size| format!(" ({:.1} MB)", size as f64 / 1e6));
        log::info!("downloading it for {}{}", original.display(), size.unwrap_or_default());
        response.body_mut().with_config().limit(LARGEST_FILE).read_to_vec().map(Some)
    }

    pub(crate) fn fetch(&self, id: &[u8], original: &Path, is_debug_file: bool) -> Option<Elf> {
        let (kind, what) =
            if is_debug_file { ("debuginfo", "the debug file of") } else { ("executable", "the recorded build of") };
        self.servers.iter().filter(|(_, has_failed)| !has_failed.load(Ordering::Relaxed)).find_map(
            |(server, has_failed)| {
                log::info!("asking {server} for {what} {}", original.display());
                let outcome = self.download(&format!("{server}/buildid/{}/{kind}", hex::encode(id)), original);
                if let Err(error) = &outcome
                    && !has_failed.swap(true, Ordering::Relaxed)
                {
                    log::warn!(
                        "going on without {server}: {error}\nhelp: DEBUGINFOD_TIMEOUT sets the seconds to wait for it"
                    );
                }
                Elf::parse(outcome.ok()??.into(), original).ok().filter(|elf| elf.has_build_id(id))
            },
        )
    }
}
