//! Carries out what `--control` and `-D` ask of a run, whether it counts or samples.

use oxperf_base::{Diagnostic, Result};
use oxperf_capture::wait::Driver;
use oxperf_capture::wait::control::ControlRequest;
use oxperf_capture::{Notice, Notify};
use oxperf_format::metadata::Metadata;

/// A run, as a controller sees it.
pub(crate) trait Controlled {
    fn driver(&mut self) -> &mut Driver;

    /// Turns on or off the group that `event` leads, or all groups. Says whether there is such an event.
    fn switch_events(&mut self, on: bool, event: Option<&str>) -> Result<bool>;

    fn describe_events(&self) -> Result<Metadata>;

    /// Dumps the rings. Says whether the run has any.
    fn take_snapshot(&mut self) -> Result<bool>;
}

/// perf's line for events that have gone on or off.
pub(crate) fn announce_switch(on: bool, event: Option<&str>) -> Notice {
    let state = if on { "enabled" } else { "disabled" };
    Notice::Status(match event {
        Some(name) => format!("Event {name} {state}"),
        None => format!("Events {state}"),
    })
}

/// Turns events on or off, and says so. Gives whether there is such an event.
pub(crate) fn switch(run: &mut impl Controlled, on: bool, event: Option<&str>, notify: Notify) -> Result<bool> {
    let exists = run.switch_events(on, event)?;
    run.driver().repeat_switches_soon()?;
    if exists {
        notify(announce_switch(on, event));
    } else {
        let name = event.unwrap_or_default();
        notify(Notice::warning(format!("no event named `{name}` stands alone or leads a group")));
    }
    Ok(exists)
}

/// Gives the answer that the controller is owed: whether its request has been carried out.
pub(crate) fn carry_out(run: &mut impl Controlled, request: ControlRequest, notify: Notify) -> Result<bool> {
    match request {
        ControlRequest::Switch { on, event } => return switch(run, on, event.as_deref(), notify),
        ControlRequest::Snapshot => return run.take_snapshot(),
        ControlRequest::List(listing) => notify(Notice::EventList(Box::new(run.describe_events()?), listing)),
        ControlRequest::Stop => run.driver().stop(),
        ControlRequest::Ping => {}
        ControlRequest::Unknown(text) => {
            notify(Notice::Warning(Diagnostic::new(
                format!("unknown control command `{text}`"),
                "the commands are enable, disable, evlist, ping, snapshot and stop",
            )));
            return Ok(false);
        }
    }
    Ok(true)
}
