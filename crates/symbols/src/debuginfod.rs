//! Fetches files by build id from the servers in `DEBUGINFOD_URLS`.

use crate::cache::FileKind;
use crate::elf::Elf;
use oxperf_base::Diagnostic;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

const LARGEST_FILE: u64 = 8 << 30;
const DEFAULT_TIMEOUT_SECONDS: u64 = 5;
const LONGEST_TIMEOUT_SECONDS: u64 = 24 * 60 * 60;
/// A server must answer within the time-out, but a large file may then take this many times as long.
const TIMEOUTS_PER_DOWNLOAD: u32 = 60;

#[derive(Debug)]
struct Server {
    url: String,
    /// After which it is not asked again.
    has_failed: AtomicBool,
}

/// A client of debuginfod servers. It logs each request, since a user may have to wait for it.
#[derive(Debug)]
pub struct Debuginfod {
    servers: Vec<Server>,
    timeout: Duration,
}

impl Debuginfod {
    /// Follows `DEBUGINFOD_URLS` and `DEBUGINFOD_TIMEOUT`. `None` if they name no server.
    pub fn from_environment() -> Option<Self> {
        let seconds = std::env::var("DEBUGINFOD_TIMEOUT")
            .ok()
            .and_then(|text| text.parse().ok())
            .filter(|seconds| (1..=LONGEST_TIMEOUT_SECONDS).contains(seconds))
            .unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        Self::new(&std::env::var("DEBUGINFOD_URLS").ok()?, Duration::from_secs(seconds))
    }

    /// `urls` are separated by spaces.
    pub(crate) fn new(urls: &str, timeout: Duration) -> Option<Self> {
        let servers: Vec<Server> = urls
            .split_whitespace()
            .filter(|url| url.starts_with("http"))
            .map(|url| Server { url: url.trim_end_matches('/').to_owned(), has_failed: AtomicBool::new(false) })
            .collect();
        if servers.is_empty() { None } else { Some(Self { servers, timeout }) }
    }

    /// The file from the first server that has it. `original` is where it, or the binary that it is for, was.
    pub(crate) fn fetch(&self, id: &[u8], original: &Path, kind: FileKind) -> Option<Elf> {
        let (resource, description) = match kind {
            FileKind::Debug => ("debuginfo", "the debug file of"),
            _ => ("executable", "the recorded build of"),
        };
        for Server { url, has_failed } in &self.servers {
            if has_failed.load(Ordering::Relaxed) {
                continue;
            }
            log::info!("asking {url} for {description} {}", original.display());
            let request = format!("{url}/buildid/{}/{resource}", hex::encode(id));
            match self.download(&request, original) {
                Ok(Some(contents)) => match Elf::parse(contents.into(), original) {
                    Ok(elf) if elf.has_build_id(id) => {
                        log::debug!("took {request}: its build id matches");
                        return Some(elf);
                    }
                    Ok(_) => log::debug!("passed over {request}: its build id differs"),
                    Err(error) => log::debug!("passed over {request}: {error}"),
                },
                Ok(None) => log::debug!("passed over {request}: the server does not have it"),
                Err(error) => {
                    // Several threads may have been waiting for it.
                    let is_first_failure = !has_failed.swap(true, Ordering::Relaxed);
                    if is_first_failure {
                        let cure = "DEBUGINFOD_TIMEOUT sets the seconds to wait for it";
                        log::warn!("{}", Diagnostic::new(format!("going on without {url}: {error}"), cure));
                    }
                }
            }
        }
        None
    }

    /// `None` if the server does not have it.
    fn download(&self, url: &str, original: &Path) -> Result<Option<Vec<u8>>, ureq::Error> {
        let mut response = self.agent().get(url).call()?;
        if !response.status().is_success() {
            return Ok(None);
        }
        let size = response.body().content_length().map(|bytes| format!(" ({:.1} MB)", bytes as f64 / 1e6));
        log::info!("downloading it for {}{}", original.display(), size.unwrap_or_default());
        response.body_mut().with_config().limit(LARGEST_FILE).read_to_vec().map(Some)
    }

    fn agent(&self) -> ureq::Agent {
        #[expect(deprecated, reason = "the default provider takes minutes to build, and what we fetch is public")]
        let tls = ureq::tls::TlsConfig::builder()
            .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
        ureq::Agent::config_builder()
            .tls_config(tls.build())
            .timeout_resolve(Some(self.timeout))
            .timeout_connect(Some(self.timeout))
            .timeout_send_request(Some(self.timeout))
            .timeout_recv_response(Some(self.timeout))
            .timeout_recv_body(Some(self.timeout * TIMEOUTS_PER_DOWNLOAD))
            .http_status_as_error(false)
            .build()
            .into()
    }
}
