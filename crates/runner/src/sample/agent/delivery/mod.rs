//! Takes each interval's table to the disk and to servers.

mod courier;
mod endpoint;
mod retention;
mod store;
mod upload;

pub use endpoint::{Endpoint, Protocol};
pub use retention::Limits;

use courier::{Account, Courier, Parcel, Patience};
use oxperf_base::{Error, Result};
use oxperf_fleet::health::Health;
use oxperf_fleet::labels::HOST;
use oxperf_fleet::table::Span;
use oxperf_fleet::{Table, compressing, layout, otlp, parquet, pyroscope};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use store::Store;
use upload::Upload;

const FOR_DISK: Patience = Patience {
    first_pause: Duration::from_secs(1),
    longest_pause: Duration::from_secs(8),
    most_bytes: 16 << 20,
    longest_trying: Duration::MAX,
};
const FOR_SERVER: Patience = Patience {
    first_pause: Duration::from_secs(1),
    longest_pause: Duration::from_secs(60),
    most_bytes: 8 << 20,
    longest_trying: Duration::from_secs(900),
};
/// How long servers are given at the end. Docker waits twice as long before it kills.
const LAST_CHANCE: Duration = Duration::from_secs(5);

/// Where each interval goes.
pub struct Destinations {
    /// Where files go, if anywhere.
    pub folder: Option<PathBuf>,
    /// How many of them stay.
    pub limits: Limits,
    /// The servers that are sent it.
    pub endpoints: Vec<Endpoint>,
}

/// Where the counts of what was delivered can be read.
pub struct Accounts {
    files: Option<Account>,
    deleted_files: Arc<AtomicU64>,
    uploads: Vec<(Protocol, Account)>,
}

impl Accounts {
    pub fn add_to(&self, health: &mut Health) {
        health.files = self.files.as_ref().map(Account::now);
        health.deleted_files = self.deleted_files.load(Ordering::Relaxed);
        health.uploads = self.uploads.iter().map(|(protocol, account)| (protocol.name(), account.now())).collect();
    }
}

/// It only encodes, and never waits.
pub struct Deliverer {
    host: String,
    /// Those that the user has given, which even an empty file has columns for.
    label_keys: Vec<String>,
    /// Keeps the names of files apart: those of two agents, and those of one whose clock is set back.
    serial: u32,
    files: Option<Courier>,
    deleted_files: Arc<AtomicU64>,
    uploads: Vec<(Protocol, Courier)>,
}

impl Deliverer {
    /// Fails on a folder that cannot be written to.
    pub fn start(destinations: &Destinations, labels: &[(String, String)]) -> Result<Self> {
        let host = labels.iter().find(|(key, _)| key == HOST).map(|(_, name)| name.clone()).unwrap_or_default();
        let deleted_files = Arc::new(AtomicU64::new(0));
        let mut files = None;
        if let Some(folder) = &destinations.folder {
            parquet::check_support()?;
            let store = Store::open(folder, &host, destinations.limits, deleted_files.clone())?;
            files = Some(Courier::start("oxperf-store", store, FOR_DISK)?);
        }
        let mut uploads = Vec::new();
        for endpoint in &destinations.endpoints {
            uploads
                .push((endpoint.protocol, Courier::start("oxperf-upload", Upload::new(endpoint.clone()), FOR_SERVER)?));
        }
        let label_keys = labels.iter().map(|(key, _)| key.clone()).collect();
        Ok(Self { host, label_keys, serial: courier::random() as u32, files, deleted_files, uploads })
    }

    pub fn accounts(&self) -> Accounts {
        Accounts {
            files: self.files.as_ref().map(Courier::account),
            deleted_files: self.deleted_files.clone(),
            uploads: self.uploads.iter().map(|(protocol, courier)| (*protocol, courier.account())).collect(),
        }
    }

    /// An interval without samples has a file, which shows that the agent was there, but no request.
    pub fn deliver(&mut self, table: &Table, span: Span) -> Result<()> {
        if let Some(files) = &self.files {
            self.serial = self.serial.wrapping_add(1);
            let address = layout::path_of(&self.host, span.start, self.serial).to_string_lossy().into_owned();
            let body = parquet::encode(table, &Vec::from_iter(self.label_keys.iter().map(String::as_str)))?;
            files.take(Parcel { address, body });
        }
        for (protocol, courier) in self.uploads.iter().filter(|_| table.rows().len() > 0) {
            match protocol {
                Protocol::Otlp => {
                    let mut body = compressing(Vec::new());
                    otlp::write(table, &mut body)?;
                    courier.take(Parcel { address: String::new(), body: body.finish()? });
                }
                Protocol::Pyroscope => {
                    for pyroscope::Request { query, body } in pyroscope::requests(table)? {
                        courier.take(Parcel { address: query, body });
                    }
                }
            }
        }
        Ok(())
    }

    /// Waits for the disk, and for a while for the servers. Fails if an interval is in no file, or without files, if a
    /// server lacks one.
    pub fn finish(self) -> Result<()> {
        let deadline = Instant::now() + LAST_CHANCE;
        for (_, courier) in &self.uploads {
            courier.close(deadline);
        }
        let has_files = self.files.is_some();
        let mut shortfall = self.files.and_then(|files| {
            files.close(Instant::now());
            files.wait(None)
        });
        for (_, courier) in self.uploads {
            match courier.wait(Some(deadline)) {
                Some(missing) if has_files || shortfall.is_some() => log::warn!("{missing}"),
                missing => shortfall = shortfall.or(missing),
            }
        }
        shortfall.map_or(Ok(()), |missing| Err(Error::from(missing)))
    }
}
