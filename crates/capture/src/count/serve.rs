//! A small HTTP server for `/metrics`, inside the event loop. It never waits for a client.

use crate::driver::{Driver, Key};
use foldhash::HashMap;
use oxperf_base::{Error, Result};
use rustix::io::Errno;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::OwnedFd;
use std::sync::Arc;

/// Past this many, the client that has been here longest makes room.
const MOST_CLIENTS: usize = 64;
const LONGEST_REQUEST: usize = 16 << 10;

/// Binds `HOST:PORT`, or a bare port on the loopback address.
pub fn listen_for_scrapes(address: &str) -> Result<TcpListener> {
    let bound = match address.trim_start_matches(':').parse::<u16>() {
        Ok(port) => TcpListener::bind((Ipv4Addr::LOCALHOST, port)),
        Err(_) => TcpListener::bind(address),
    };
    let bound = bound.and_then(|listener| listener.set_nonblocking(true).map(|()| listener));
    bound.map_err(|error| {
        Error::io(format_args!("cannot listen on {address}"), error)
            .help("give a free port such as `9464`, or an address such as `0.0.0.0:9464`")
    })
}

/// A client that has asked for the metrics.
#[derive(Clone, Copy, Debug)]
pub struct Scrape(Key);

struct Client {
    socket: Arc<OwnedFd>,
    arrival: u64,
    request: Vec<u8>,
    /// With how much of it has been sent.
    response: Option<(Vec<u8>, usize)>,
}

pub struct Server {
    listener: TcpListener,
    key: Key,
    clients: HashMap<Key, Client>,
    arrivals: u64,
}

impl Server {
    pub fn new(listener: TcpListener, driver: &mut Driver) -> Result<Self> {
        let watched = listener.try_clone().map_err(|error| Error::io("cannot wait for scrapes", error))?;
        Ok(Self { listener, key: driver.watch(Arc::new(watched.into()))?, clients: HashMap::default(), arrivals: 0 })
    }

    fn close(&mut self, key: Key, driver: &mut Driver) {
        self.clients.remove(&key);
        driver.unwatch(key);
    }

    fn accept(&mut self, driver: &mut Driver) -> Option<()> {
        let accepted = self.listener.accept();
        let is_full = self.clients.len() >= MOST_CLIENTS
            || accepted.as_ref().is_err_and(|error| Errno::from_io_error(error) == Some(Errno::MFILE));
        if let Some((oldest, _)) = self.clients.iter().filter(|_| is_full).min_by_key(|(_, client)| client.arrival) {
            self.close(*oldest, driver);
        }
        let (stream, _) = accepted.ok()?;
        stream.set_nonblocking(true).ok()?;
        let socket = Arc::new(OwnedFd::from(stream));
        self.arrivals += 1;
        self.clients.insert(
            driver.watch(socket.clone()).ok()?,
            Client { socket, arrival: self.arrivals, request: Vec::new(), response: None },
        );
        Some(())
    }

    /// Does one step of work for a descriptor that is ready.
    pub fn serve(&mut self, key: Key, driver: &mut Driver) -> Option<Scrape> {
        if key == self.key {
            self.accept(driver);
            return None;
        }
        let client = self.clients.get_mut(&key)?;
        let mut buffer = [0; 4096];
        let outcome = match &client.response {
            Some((response, sent)) => rustix::io::write(&client.socket, &response[*sent..]),
            None => rustix::io::read(&client.socket, &mut buffer),
        };
        match (outcome, &mut client.response) {
            (Err(Errno::AGAIN | Errno::INTR), _) => {}
            (Ok(length), Some((response, sent))) if *sent + length < response.len() => *sent += length,
            (Ok(length @ 1..), None) => {
                client.request.extend(&buffer[..length]);
                let request = String::from_utf8_lossy(&client.request).replace('\r', "");
                let status = match request.split([' ', '\n']).collect::<Vec<_>>()[..] {
                    _ if client.request.len() > LONGEST_REQUEST => "431 Request Header Fields Too Large",
                    _ if !request.contains("\n\n") => return None,
                    ["GET", path, ..] if path.split('?').next() == Some("/metrics") => return Some(Scrape(key)),
                    ["GET", ..] => "404 Not Found",
                    _ => "400 Bad Request",
                };
                self.send(key, status, b"The counters are at /metrics.\n", driver);
            }
            _ => self.close(key, driver),
        }
        None
    }

    pub fn respond(&mut self, scrape: Scrape, body: &[u8], driver: &mut Driver) {
        self.send(scrape.0, "200 OK", body, driver);
    }

    fn send(&mut self, key: Key, status: &str, body: &[u8], driver: &mut Driver) {
        let head = format!(
            "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
            body.len()
        );
        match self.clients.get_mut(&key).filter(|_| driver.await_output(key).is_ok()) {
            Some(client) => client.response = Some(([head.as_bytes(), body].concat(), 0)),
            None => self.close(key, driver),
        }
    }
}
