//! `script -s`: a recording as calls to the handlers of a Python script.
//!
//! [`RUNNER`] runs the script in a process of its own. It is sent a [`setup`], answers with its [`Handlers`], and is
//! then sent batches of calls. Each message is a pickle after its length, since Python reads nothing faster.

mod calls;
mod dictionary;
mod pickle;
mod starter;

pub use calls::{Calls, Handlers};
pub use starter::write_starter;

use oxperf_events::syscalls;
use oxperf_format::metadata::Metadata;
use oxperf_format::tracepoint::Format;
use pickle::Pickler;

/// For `python3 -c`. Its arguments are the socket's descriptor, oxperf's path, the script, and the script's own.
pub const RUNNER: &str = include_str!("../../../python/runner.py");

const MODULES: [(&str, &str); 3] = [
    ("perf_trace_context", include_str!("../../../python/perf_trace_context.py")),
    ("Core", include_str!("../../../python/Core.py")),
    ("Util", include_str!("../../../python/Util.py")),
];

/// Above the number of every system call.
const SYSCALL_NUMBERS: u64 = 1024;

/// Such as `sched__sched_switch`.
fn handler_name(format: &Format) -> String {
    format!("{}__{}", format.system, format.name)
}

/// The first message. With `prefers_own_modules`, ours come before any of the same name on the script's path.
pub fn setup(metadata: &Metadata, prefers_own_modules: bool) -> Vec<u8> {
    let mut out = Pickler::default();
    out.begin_message();
    out.dict(|out| {
        out.key("prefers_own_modules").flag(prefers_own_modules);
        out.key("modules").dict(|out| {
            for (name, source) in MODULES {
                out.key(name).text(source);
            }
        });
        out.key("syscalls").dict(|out| {
            for (number, name) in (0..SYSCALL_NUMBERS).filter_map(|number| Some((number, syscalls::name_of(number)?))) {
                out.number(number).text(name);
            }
        });
        out.key("value_names").list(|out| {
            for format in metadata.tracepoint_formats().iter().flatten() {
                for field in format.value_names() {
                    out.tuple(|out| {
                        out.text(&handler_name(format)).text(&field.field).optional_text(field.separator.as_deref());
                        out.dict(|out| {
                            for (value, name) in &field.names {
                                out.number(*value).text(name);
                            }
                        });
                    });
                }
            }
        });
    });
    out.end_message();
    out.bytes
}
