//! A small HTTP server for `/metrics`, inside the event loop. It never waits for a client.

mod http;

use foldhash::HashMap;
use http::{Answer, Status};
use oxperf_base::{Error, Result};
use oxperf_capture::wait::{Driver, SourceKey, TimerId, Wakeup};
use rustix::io::Errno;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Past this many, the client that has been here longest makes room.
const MOST_CLIENTS: usize = 64;
/// A client that neither sends nor takes anything for this long is dropped. Prometheus itself gives up by then.
const IDLE_LIMIT: Duration = Duration::from_secs(10);

/// A bound socket that is not served yet.
pub(crate) struct ScrapeListener {
    socket: TcpListener,
    pub address: SocketAddr,
    idle_limit: Duration,
}

impl ScrapeListener {
    /// Binds `HOST:PORT`, or a bare port on the loopback address.
    pub fn bind(address: &str) -> Result<Self> {
        let bind = || -> std::io::Result<Self> {
            let socket = match address.trim_start_matches(':').parse::<u16>() {
                Ok(port) => TcpListener::bind((Ipv4Addr::LOCALHOST, port))?,
                Err(_) => TcpListener::bind(address)?,
            };
            socket.set_nonblocking(true)?;
            Ok(Self { address: socket.local_addr()?, socket, idle_limit: IDLE_LIMIT })
        };
        bind().map_err(|error| {
            Error::io(format_args!("cannot listen on {address}"), error)
                .help("give a free port such as `9464`, or an address such as `0.0.0.0:9464`")
        })
    }
}

/// A client that has asked for the metrics.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scrape {
    client: SourceKey,
    answer: Answer,
}

enum Exchange {
    Receiving { request: Vec<u8> },
    Sending { response: Vec<u8>, sent: usize },
}

/// What one step has done for a client.
enum Progress {
    Unfinished,
    Asked(Answer),
    /// It has all of its answer, or has gone.
    Finished,
}

struct Client {
    socket: Arc<OwnedFd>,
    arrived: Instant,
    last_active: Instant,
    exchange: Exchange,
}

impl Client {
    fn advance(&mut self) -> Progress {
        let mut buffer = [0; 4096];
        let moved = match &self.exchange {
            Exchange::Receiving { .. } => rustix::io::read(&self.socket, &mut buffer),
            Exchange::Sending { response, sent } => rustix::io::write(&self.socket, &response[*sent..]),
        };
        let length = match moved {
            Err(Errno::AGAIN | Errno::INTR) => return Progress::Unfinished,
            Ok(0) | Err(_) => return Progress::Finished,
            Ok(length) => length,
        };
        self.last_active = Instant::now();
        match &mut self.exchange {
            Exchange::Receiving { request } => {
                request.extend_from_slice(&buffer[..length]);
                Answer::to_request(request).map_or(Progress::Unfinished, Progress::Asked)
            }
            Exchange::Sending { response, sent } => {
                *sent += length;
                if *sent < response.len() { Progress::Unfinished } else { Progress::Finished }
            }
        }
    }
}

pub(crate) struct ScrapeServer {
    listener: ScrapeListener,
    listener_key: SourceKey,
    /// Says when to look for idle clients.
    idle_check: TimerId,
    clients: HashMap<SourceKey, Client>,
}

impl ScrapeServer {
    pub fn new(listener: ScrapeListener, driver: &mut Driver) -> Result<Self> {
        let watched = listener.socket.try_clone().map_err(|error| Error::io("cannot wait for scrapes", error))?;
        Ok(Self {
            listener_key: driver.watch(Arc::new(watched.into()))?,
            idle_check: driver.every(listener.idle_limit / 2)?,
            listener,
            clients: HashMap::default(),
        })
    }

    /// Does one step of work, if the wake-up is the server's. A scrape is to be answered with [`Self::respond`].
    pub fn handle(&mut self, wakeup: &Wakeup, driver: &mut Driver) -> Option<Scrape> {
        match *wakeup {
            Wakeup::Timer(timer) if timer == self.idle_check => self.drop_idle_clients(driver),
            Wakeup::Ready(key) if key == self.listener_key => self.accept(driver),
            Wakeup::Ready(client) => match self.clients.get_mut(&client)?.advance() {
                Progress::Unfinished => {}
                Progress::Asked(answer) if answer.status == Status::Ok => return Some(Scrape { client, answer }),
                Progress::Asked(answer) => self.send(client, answer.with_hint(), driver),
                Progress::Finished => self.close(client, driver),
            },
            _ => {}
        }
        None
    }

    pub fn respond(&mut self, scrape: Scrape, body: &[u8], driver: &mut Driver) {
        self.send(scrape.client, scrape.answer.with_body(body), driver);
    }

    fn send(&mut self, key: SourceKey, response: Vec<u8>, driver: &mut Driver) {
        if let Some(client) = self.clients.get_mut(&key)
            && driver.await_output(key).is_ok()
        {
            client.exchange = Exchange::Sending { response, sent: 0 };
        } else {
            self.close(key, driver);
        }
    }

    fn accept(&mut self, driver: &mut Driver) {
        let accepted = self.listener.socket.accept();
        let lacks_descriptors = accepted.as_ref().is_err_and(|error| Errno::from_io_error(error) == Some(Errno::MFILE));
        if (lacks_descriptors || self.clients.len() >= MOST_CLIENTS)
            && let Some((oldest, _)) = self.clients.iter().min_by_key(|(_, client)| client.arrived)
        {
            self.close(*oldest, driver);
        }
        let Ok((stream, _)) = accepted else { return };
        if stream.set_nonblocking(true).is_err() {
            return;
        }
        let socket = Arc::new(OwnedFd::from(stream));
        if let Ok(key) = driver.watch(socket.clone()) {
            let now = Instant::now();
            let exchange = Exchange::Receiving { request: Vec::new() };
            self.clients.insert(key, Client { socket, arrived: now, last_active: now, exchange });
        }
    }

    fn drop_idle_clients(&mut self, driver: &mut Driver) {
        let limit = self.listener.idle_limit;
        for (key, _) in self.clients.extract_if(|_, client| client.last_active.elapsed() >= limit) {
            driver.unwatch(key);
        }
    }

    fn close(&mut self, key: SourceKey, driver: &mut Driver) {
        self.clients.remove(&key);
        driver.unwatch(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use oxperf_capture::wait::Signals;
    use std::io::{Read, Write};
    use std::net::TcpStream;

    /// Serves `body` for as long as `clients` runs.
    fn serving(body: &[u8], idle_limit: Duration, clients: impl FnOnce(&dyn Fn(&str) -> TcpStream) + Send) {
        let listener = ScrapeListener { idle_limit, ..ScrapeListener::bind("0").unwrap() };
        let address = listener.address;
        assert!(address.ip().is_loopback());
        let (stopped, stop) = std::io::pipe().unwrap();
        let mut driver = Driver::new(None, Signals::Left).unwrap();
        driver.stop_on(stopped.into()).unwrap();
        let mut server = ScrapeServer::new(listener, &mut driver).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let _stop = stop;
                clients(&|request| {
                    let mut stream = TcpStream::connect(address).unwrap();
                    stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
                    stream.write_all(request.as_bytes()).unwrap();
                    stream
                });
            });
            while let Some(wakeup) = driver.wait().unwrap() {
                if let Some(scrape) = server.handle(&wakeup, &mut driver) {
                    server.respond(scrape, body, &mut driver);
                }
            }
        });
    }

    fn response(mut stream: TcpStream) -> String {
        let mut text = String::new();
        stream.read_to_string(&mut text).unwrap();
        text
    }

    const GET: &str = "GET /metrics HTTP/1.1\r\n\r\n";
    const NEVER: Duration = Duration::from_secs(3600);

    #[test]
    fn clients_that_stall_hold_up_no_other() {
        // More than a socket's buffers take.
        let body = "x".repeat(16 << 20);
        serving(body.as_bytes(), NEVER, |send| {
            let mut slow_sender = send("GET /met");
            let slow_reader = send(GET);
            assert!(response(send(GET)).ends_with(&body));
            slow_sender.write_all(b"rics HTTP/1.1\r\n\r\n").unwrap();
            assert!(response(slow_sender).ends_with(&body));
            assert!(response(slow_reader).ends_with(&body));
        });
    }

    #[test]
    fn head_and_other_paths_get_no_counts() {
        serving(b"counts", NEVER, |send| {
            let head = response(send("HEAD /metrics HTTP/1.1\r\n\r\n"));
            assert!(head.starts_with("HTTP/1.1 200 OK") && head.ends_with("Length: 6\r\nConnection: close\r\n\r\n"));
            let other = response(send("GET / HTTP/1.1\r\n\r\n"));
            assert!(other.starts_with("HTTP/1.1 404") && other.ends_with("at /metrics.\n"));
        });
    }

    #[test]
    fn an_idle_client_is_dropped_but_not_early() {
        let limit = Duration::from_millis(50);
        serving(b"", limit, |send| {
            let start = Instant::now();
            assert_eq!(response(send("")), "");
            assert!(start.elapsed() >= limit);
        });
    }

    #[test]
    fn the_oldest_client_makes_room() {
        serving(b"counts", NEVER, |send| {
            let mut idle: Vec<TcpStream> = (0..MOST_CLIENTS).map(|_| send("")).collect();
            assert!(response(send(GET)).ends_with("counts"));
            assert_eq!(response(idle.remove(0)), "");
            idle[0].write_all(GET.as_bytes()).unwrap();
            assert!(response(idle.remove(0)).ends_with("counts"));
        });
    }
}
