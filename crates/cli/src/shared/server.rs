//! Serves the viewer, and opens a browser on it.

use crate::terminal;
use clap::Args;
use oxperf_base::{Error, Result};
use oxperf_capture::wait::{Driver, Signals};
use oxperf_viewer::{Server, Session};
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;

/// How the viewer is served.
#[derive(Args, Debug)]
pub struct ServerFlags {
    /// Listen on this port of 127.0.0.1, such as one that is forwarded [default: any that is free]
    #[arg(long, value_name = "PORT")]
    pub port: Option<u16>,
    /// Only print the address, and open no browser
    #[arg(long)]
    pub no_open: bool,
}

/// Starts `$BROWSER`, which as usual may have `%s` for the address, or else the desktop's opener.
fn start_browser(address: &str) -> std::io::Result<Child> {
    let wanted = std::env::var("BROWSER").unwrap_or_default();
    let mut words = shlex::split(wanted.split(':').next().unwrap_or_default()).unwrap_or_default();
    if words.is_empty() {
        words.push("xdg-open".to_owned());
    }
    if !words.iter().any(|word| word.contains("%s")) {
        words.push("%s".to_owned());
    }
    let mut browser = Command::new(&words[0]);
    browser.args(words[1..].iter().map(|word| word.replace("%s", address)));
    // In a group of its own, it outlives the Ctrl-C that ends the server.
    browser.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn()
}

fn say_if_not_opened(browser: std::io::Result<Child>, port: u16) {
    let why = match browser.and_then(|mut browser| browser.wait()) {
        Ok(status) if status.success() => return,
        Ok(status) => status.to_string(),
        Err(error) => error.to_string(),
    };
    log::info!(
        "no browser was opened, by `$BROWSER` or else `xdg-open`: {why}\n\
         help: open the address yourself; from another machine, after `ssh -L {port}:127.0.0.1:{port} HOST`"
    );
}

impl ServerFlags {
    /// Fails now on a port that is taken, before the work is done.
    pub fn listen(&self) -> Result<Server> {
        Server::listen(self.port.unwrap_or(0))
    }

    /// Returns when a signal ends it.
    pub fn serve(&self, server: Server, session: Session) -> Result<()> {
        let (address, port) = (server.address(), server.port());
        // A browser would inherit blocked signals, and a thread that is older than the driver would take them.
        let browser = (!self.no_open).then(|| start_browser(&address));
        let mut driver = Driver::new(None, Signals::Taken)?;
        let (alive, hung_up) = UnixStream::pair()?;
        driver.stop_on(hung_up.into())?;
        let (failures, failure) = mpsc::channel::<Error>();
        server.start(session, move |error| {
            _ = failures.send(error);
            drop(alive);
        })?;
        terminal::print(|out| Ok(writeln!(out, "{address}")?))?;
        terminal::status("Serving the viewer there until Ctrl-C.");
        if let Some(browser) = browser {
            std::thread::Builder::new().spawn(move || say_if_not_opened(browser, port))?;
        }
        while driver.wait()?.is_some() {}
        failure.try_recv().map_or(Ok(()), Err)
    }
}
