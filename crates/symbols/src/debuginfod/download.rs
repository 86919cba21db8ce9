//! Gets one file from one server.

use super::failure::Failure;
use super::settings::{Location, Settings};
use crate::http;
use crate::mapped::open_regular;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::OnceLock;
use std::time::Instant;
use ureq::http::StatusCode;

/// A server must send this much of a file within the time-out.
const FIRST_BYTES: u64 = 100 << 10;
const CHUNK_SIZE: usize = 64 << 10;

#[derive(Debug)]
pub struct Client {
    pub settings: Settings,
    /// Made for the first request, since reading the system's certificates takes time.
    agent: OnceLock<ureq::Agent>,
}

impl Client {
    pub fn new(settings: Settings) -> Self {
        Self { settings, agent: OnceLock::new() }
    }

    /// `None` if the server does not have it. `subject` names it for the user.
    pub fn get(&self, server: &Location, resource: &str, subject: &str) -> Result<Option<File>, Failure> {
        if server.needs_signatures {
            return Err(Failure::NeedsSignatures);
        }
        if let Some(folder) = server.folder() {
            return self.open(&folder, resource);
        }
        let mut retries_left = self.settings.retries;
        loop {
            match self.download(&format!("{}/{resource}", server.url), subject) {
                Err(failure) if failure.may_pass() && retries_left > 0 => retries_left -= 1,
                outcome => return outcome,
            }
        }
    }

    fn open(&self, folder: &Path, resource: &str) -> Result<Option<File>, Failure> {
        let file = match open_regular(&folder.join(resource)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && folder.is_dir() => return Ok(None),
            file => file.map_err(Failure::Unreadable)?,
        };
        self.check_size(file.metadata().map_err(Failure::Unreadable)?.len())?;
        Ok(Some(file))
    }

    fn check_size(&self, size: u64) -> Result<(), Failure> {
        if self.settings.largest_file.is_some_and(|largest| size > largest) { Err(Failure::TooLarge) } else { Ok(()) }
    }

    fn download(&self, url: &str, subject: &str) -> Result<Option<File>, Failure> {
        let mut request =
            self.agent.get_or_init(|| http::agent(self.settings.timeout, self.settings.longest_download)).get(url);
        for (name, value) in &self.settings.headers {
            request = request.header(name, value);
        }
        let response = request.call()?;
        match response.status() {
            StatusCode::NOT_FOUND | StatusCode::GONE => return Ok(None),
            status if !status.is_success() => return Err(Failure::Status(status)),
            _ => {}
        }
        let size = response.body().content_length();
        self.check_size(size.unwrap_or(0))?;
        let size = size.map(|bytes| format!(" ({:.1} MB)", bytes as f64 / 1e6));
        log::info!("downloading {subject}{}", size.unwrap_or_default());
        self.receive(response.into_body().into_reader()).map(Some)
    }

    /// Into a file without a name, since a debug file may be larger than memory.
    fn receive(&self, mut body: impl Read) -> Result<File, Failure> {
        let start = Instant::now();
        let mut file = tempfile::tempfile().map_err(Failure::NoRoom)?;
        let mut chunk = vec![0; CHUNK_SIZE];
        let mut size = 0;
        loop {
            let length = body.read(&mut chunk).map_err(ureq::Error::from)?;
            if length == 0 {
                return Ok(file);
            }
            size += length as u64;
            self.check_size(size)?;
            if size < FIRST_BYTES && self.settings.timeout.is_some_and(|timeout| start.elapsed() > timeout) {
                return Err(Failure::Silent);
            }
            file.write_all(&chunk[..length]).map_err(Failure::NoRoom)?;
        }
    }
}
