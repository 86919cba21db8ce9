//! The socket on which .NET takes diagnostic commands, one to a connection.

use oxperf_base::Pid;
use oxperf_symbols::jit::LiveProcess;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

const MAGIC: &[u8] = b"DOTNET_IPC_V1\0";
/// The magic, a size, a set of commands, one of that set, and two bytes of nothing.
const HEADER_SIZE: usize = 20;
const COMMANDS_OF_PROCESS: u8 = 4;
/// An answer's set and command, when all went well.
const SUCCESS: [u8; 2] = [0xff, 0];
/// It lists all its code before it answers. One that is stopped never does.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub enum Command {
    StartDump,
    StopDump,
}

impl Command {
    fn encode(self) -> Vec<u8> {
        /// Only the dump has times, and the code that was compiled ahead of time. That of .NET 10 breaks off.
        const DUMP_AND_MAP: u32 = 1;
        let (number, payload) = match self {
            Self::StartDump => (5, &DUMP_AND_MAP.to_le_bytes()[..]),
            Self::StopDump => (6, &[][..]),
        };
        let size = (HEADER_SIZE + payload.len()) as u16;
        [MAGIC, &size.to_le_bytes(), &[COMMANDS_OF_PROCESS, number, 0, 0], payload].concat()
    }
}

pub struct DiagnosticSocket {
    /// Its path may be too long for the address of a socket.
    folder: File,
    name: String,
    pid: Pid,
}

impl DiagnosticSocket {
    /// `None` if the process has none.
    pub fn of(proc: &Path, pid: Pid, process: &LiveProcess) -> Option<Self> {
        let environment = std::fs::read(proc.join(format!("{pid}/environ"))).ok()?;
        let chosen = environment.split(|byte| *byte == 0).find_map(|variable| variable.strip_prefix(b"TMPDIR="));
        let folder = match chosen.filter(|folder| !folder.is_empty()) {
            Some(folder) => process.path_of(Path::new(OsStr::from_bytes(folder))),
            None => process.folder(),
        };
        let name = format!("dotnet-diagnostic-{}-{}-socket", process.own_id, process.start_ticks);
        folder.join(&name).symlink_metadata().ok().filter(|status| !status.is_symlink())?;
        Some(Self { folder: File::open(folder.join(".")).ok()?, name, pid })
    }

    /// Fails at once, where waiting could be for ever, if too many others are waiting to be heard.
    fn connect(&self) -> io::Result<UnixStream> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
        let address = SocketAddrUnix::new(format!("/proc/self/fd/{}/{}", self.folder.as_raw_fd(), self.name))?;
        rustix::net::connect(&socket, &address)?;
        // Anybody can make a socket of that name.
        if rustix::net::sockopt::socket_peercred(&socket)?.pid.as_raw_nonzero().get() != self.pid.signed() {
            return Err(io::Error::other("the socket is another process's"));
        }
        let stream = UnixStream::from(socket);
        stream.set_nonblocking(false)?;
        stream.set_read_timeout(Some(LONGEST_WAIT))?;
        Ok(stream)
    }

    pub fn send(&self, command: Command) -> io::Result<()> {
        let mut stream = self.connect()?;
        stream.write_all(&command.encode())?;
        let mut answer = [0; HEADER_SIZE + 4];
        stream.read_exact(&mut answer)?;
        if answer[MAGIC.len() + 2..][..2] == SUCCESS {
            Ok(())
        } else {
            Err(io::Error::other("it refused, as versions before 8 do"))
        }
    }
}
