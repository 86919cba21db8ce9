//! The socket at which each program asks for the channel. `preload/connection.c` explains its secrets.

use super::channel::Channel;
use super::layout::SECRET_SIZE;
use crate::wait::monotonic_time;
use oxperf_base::{Error, Nanos, Pid, Result};
use oxperf_format::heap::SamplingInterval;
use rustix::io::Errno;
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, SocketAddrAny, SocketAddrUnix, SocketFlags, SocketType,
};
use std::ffi::OsString;
use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use zerocopy::{FromBytes, FromZeros, IntoBytes};

const VARIABLE: &str = "OXPERF_HEAP";
/// A program has stopped waiting long before. One whose request seems older has another clock.
const OLDEST_REQUEST: Nanos = Nanos::from_millis(5000);
/// Strangers must not keep the rings from being drained.
const MOST_REQUESTS_AT_ONCE: usize = 256;

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Request {
    password: [u8; SECRET_SIZE],
    pid: u64,
    time: u64,
}

/// Once it is dropped, new programs run without the recorder.
pub struct Door {
    /// Has input when somebody knocks.
    pub socket: Arc<OwnedFd>,
    /// What it lets them into.
    pub channel: Arc<Channel>,
    password: [u8; SECRET_SIZE],
    invitation: Vec<u8>,
}

fn random_letters() -> Result<[u8; SECRET_SIZE], Errno> {
    let mut bytes = [0; SECRET_SIZE];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
    Ok(bytes.map(|byte| b'a' + byte % 26))
}

impl Door {
    /// Creates the channel too.
    pub fn open(interval: SamplingInterval) -> Result<Self> {
        Self::try_to_open(interval)
            .map_err(|error| Error::io("cannot make the memory and the socket for `--heap`", error))
    }

    fn try_to_open(interval: SamplingInterval) -> Result<Self, Errno> {
        let name = [&b"oxperf-heap-"[..], &random_letters()?].concat();
        let (password, proof) = (random_letters()?, random_letters()?);
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, flags, None)?;
        rustix::net::sockopt::set_socket_passcred(&socket, true)?;
        rustix::net::bind(&socket, &SocketAddrUnix::new_abstract_name(&name)?)?;
        let channel = Arc::new(Channel::create(interval, &proof)?);
        Ok(Self { socket: Arc::new(socket), channel, password, invitation: [&name[..], &password, &proof].concat() })
    }

    /// What the command's environment needs, beside the library.
    pub fn variable(&self) -> (OsString, OsString) {
        (VARIABLE.into(), String::from_utf8_lossy(&self.invitation).into_owned().into())
    }

    /// Answers those who are waiting. `on_admission` is told of each process before it is let in.
    pub fn admit(&self, mut on_admission: impl FnMut(Pid)) {
        for _ in 0..MOST_REQUESTS_AT_ONCE {
            let Ok((request, sender, address)) = self.receive() else { return };
            let Some(address) = address.filter(|_| request.password == self.password) else { continue };
            let age = monotonic_time().0.wrapping_sub(request.time);
            // In another namespace its messages would have the wrong ids or times.
            let admitted = sender.filter(|pid| u64::from(pid.0) == request.pid && age < OLDEST_REQUEST.0);
            if let Some(pid) = admitted {
                on_admission(pid);
            }
            self.answer(&address, admitted.is_some());
        }
    }

    /// With the sender's process as the kernel knows it, and where to answer.
    fn receive(&self) -> Result<(Request, Option<Pid>, Option<SocketAddrAny>), Errno> {
        let mut request = Request::new_zeroed();
        let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmCredentials(1))];
        let mut control = RecvAncillaryBuffer::new(&mut room);
        let contents = &mut [IoSliceMut::new(request.as_mut_bytes())];
        let received = rustix::net::recvmsg(&self.socket, contents, &mut control, RecvFlags::CMSG_CLOEXEC)?;
        let sender = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmCredentials(credentials) => Some(Pid(credentials.pid.as_raw_pid() as u32)),
            _ => None,
        });
        Ok((request, sender, received.address))
    }

    fn answer(&self, address: &SocketAddrAny, is_admitted: bool) {
        let descriptors = [self.channel.descriptor()];
        let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut room);
        if is_admitted {
            control.push(SendAncillaryMessage::ScmRights(&descriptors));
        }
        // One who has gone meanwhile needs none.
        _ = rustix::net::sendmsg_addr(&self.socket, address, &[IoSlice::new(b"!")], &mut control, SendFlags::NOSIGNAL);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixDatagram};

    /// Whether it is answered, and whether it is let in.
    fn knock(change: impl FnOnce(&mut Request)) -> (bool, bool) {
        let door = Door::open(SamplingInterval(1)).unwrap();
        let mut request = Request { password: door.password, pid: Pid::current().0.into(), time: monotonic_time().0 };
        change(&mut request);
        let visitor = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&door.invitation).unwrap()).unwrap();
        let name = &door.invitation[..door.invitation.len() - 2 * SECRET_SIZE];
        visitor.send_to_addr(request.as_mut_bytes(), &SocketAddr::from_abstract_name(name).unwrap()).unwrap();
        let mut is_admitted = false;
        door.admit(|pid| is_admitted = pid == Pid::current());
        visitor.set_nonblocking(true).unwrap();
        (visitor.recv(&mut [0]).is_ok(), is_admitted)
    }

    #[test]
    fn only_a_process_with_the_password_and_our_ids_and_clock_is_let_in() {
        assert_eq!(knock(|_| {}), (true, true));
        assert_eq!(knock(|request| request.password[0] = b'?'), (false, false));
        assert_eq!(knock(|request| request.pid += 1), (true, false));
        assert_eq!(knock(|request| request.time += 3_600_000_000_000), (true, false));
    }
}
