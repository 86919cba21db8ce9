//! The viewer's questions, over loopback. Two bytes choose a stored recording and a route, and the state follows.
#![no_main]

use oxperf_analysis::explore::Recording;
use oxperf_format::read::Reader;
use oxperf_fuzz::{analyse, session_of, stored};
use oxperf_viewer::Server;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::LazyLock;

#[rustfmt::skip]
const ROUTES: [&str; 11] = [
    "ask/flame", "ask/tree", "ask/table", "ask/search", "ask/calls", "ask/code",
    "ask/order", "ask/timeline", "ask/heat", "ask/waits", "save",
];

/// The port and the path of each.
static SERVERS: LazyLock<[(u16, String); 3]> = LazyLock::new(|| ["named.data", "wall.data", "heap.data"].map(serve));

fn serve(name: &str) -> (u16, String) {
    let analysis = analyse(Reader::open(&stored(name)).unwrap());
    let session = session_of(&analysis, Recording::read(&analysis).unwrap()).unwrap();
    let server = Server::listen(0).unwrap();
    let place = (server.port(), server.address().splitn(4, '/').last().unwrap().to_owned());
    server.start(session, |error| panic!("{error}")).unwrap();
    place
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [recording, route, state @ ..] = data else { return };
    let (port, path) = &SERVERS[usize::from(*recording) % SERVERS.len()];
    let (route, length) = (ROUTES[usize::from(*route) % ROUTES.len()], state.len());
    let head = format!("POST /{path}{route} HTTP/1.0\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n");
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, *port)).unwrap();
    stream.write_all(&[head.as_bytes(), state].concat()).unwrap();
    let mut reply = Vec::new();
    stream.read_to_end(&mut reply).unwrap();
    assert!(matches!(&reply[9..12], b"200" | b"400"));
});
