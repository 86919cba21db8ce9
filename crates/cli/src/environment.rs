//! Who runs us, where, and with what on standard input.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::FileType;
use std::time::SystemTime;

/// A moment in the local time zone. `format` is as for `strftime`.
pub fn local_time(time: SystemTime, format: &str) -> String {
    chrono::DateTime::<chrono::Local>::from(time).format(format).to_string()
}

/// The id of a user, by name or by number.
pub fn user_id(name: &str) -> Option<u32> {
    match nix::unistd::User::from_name(name) {
        Ok(Some(user)) => Some(user.uid.as_raw()),
        _ => name.parse().ok(),
    }
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Whether standard input is a pipe that carries something. `on_delay` is called if it takes long to find out.
pub fn is_input_piped(on_delay: impl FnOnce()) -> bool {
    let input = std::io::stdin();
    if !rustix::fs::fstat(&input).is_ok_and(|status| FileType::from_raw_mode(status.st_mode) == FileType::Fifo) {
        return false;
    }
    let mut watched = [PollFd::new(&input, PollFlags::IN)];
    if poll(&mut watched, Some(&Timespec { tv_sec: 1, tv_nsec: 0 })) == Ok(0) {
        on_delay();
        _ = poll(&mut watched, None);
    }
    watched[0].revents().contains(PollFlags::IN)
}
