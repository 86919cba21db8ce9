//! The flags that say how to sample, which `record`, `profile` and `top` share.

use crate::command::Invocation;
use crate::shared::events::{self, EventFlags};
use crate::shared::target::TargetFlags;
use crate::shared::values;
use clap::Args;
use oxperf_base::{Error, Machine, Result};
use oxperf_events::{CallGraph, Rate};
use oxperf_format::attr::AttrFlags;
use oxperf_runner::sample::{RuntimeHelp, SampleContents, SamplingDefaults, SamplingRequest};

#[derive(Args, Clone, Debug, Default)]
pub struct SamplingFlags {
    #[command(flatten)]
    pub events: EventFlags,
    /// Take this many samples a second, or `max` [default: 4000; for `profile` and `--call-graph auto`, 999; for
    /// `agent`, 19]
    #[arg(short = 'F', long, value_name = "HZ", conflicts_with = "count")]
    freq: Option<String>,
    /// Take a sample every this many events
    #[arg(short, long, value_name = "N")]
    count: Option<u64>,
    /// Fail if the kernel does not allow the frequency, instead of lowering it
    #[arg(long)]
    strict_freq: bool,
    /// Record call graphs, by frame pointer
    #[arg(short = 'g')]
    frame_pointers: bool,
    /// Record call graphs by auto, fp[,DEPTH], dwarf[,SIZE] or lbr; `auto` needs no frame pointers, and stores no stack
    /// memory
    #[arg(long, value_name = "METHOD")]
    call_graph: Option<String>,
    /// What -g means, from the configuration
    #[arg(long, hide = true)]
    default_call_graph: Option<String>,
    #[arg(long, hide = true)]
    default_dump_size: Option<u32>,
    /// The size of each CPU's ring, in pages or with a unit such as 8M
    #[arg(short, long, value_name = "SIZE")]
    mmap_pages: Option<String>,
    /// Do not follow children
    #[arg(short = 'i', long, conflicts_with = "descendants")]
    no_inherit: bool,
    /// Observe every CPU, but keep only this user's samples
    #[arg(short, long, value_name = "USER", conflicts_with_all = ["pid", "tid"])]
    uid: Option<String>,
    /// Leave out the kernel, for every event
    #[arg(long, conflicts_with = "all_kernel")]
    all_user: bool,
    /// Leave out user code, for every event
    #[arg(long)]
    all_kernel: bool,
    /// Leave the frames of Python, Ruby, Java and JavaScript unread, and ask no runtime to name its code
    #[arg(long)]
    no_runtimes: bool,
    /// Read those frames, but ask no runtime to name its code, by an option, a variable or a message
    #[arg(long)]
    no_jit_options: bool,
    #[command(flatten)]
    pub target: TargetFlags,
}

impl SamplingFlags {
    fn call_graph(&self) -> Result<Option<CallGraph>> {
        let method = match &self.call_graph {
            Some(method) => method,
            None if self.frame_pointers => self.default_call_graph.as_deref().unwrap_or("fp"),
            None => return Ok(None),
        };
        match self.default_dump_size {
            Some(size) if method == "dwarf" => CallGraph::parse(&format!("dwarf,{size}")).map(Some),
            _ => CallGraph::parse(method).map(Some),
        }
    }

    fn rate(&self) -> Result<Option<Rate>> {
        match self.freq.as_deref() {
            None => Ok(self.count.map(Rate::Period)),
            Some("max") => Ok(Some(Rate::Frequency(u64::MAX))),
            Some(text) => match text.parse() {
                Ok(hertz) => Ok(Some(Rate::Frequency(hertz))),
                Err(_) => {
                    Err(Error::at("invalid frequency", text, 0..text.len()).help("give samples a second, or `max`"))
                }
            },
        }
    }

    fn runtime_help(&self) -> RuntimeHelp {
        match (self.no_runtimes, self.no_jit_options) {
            (true, _) => RuntimeHelp::None,
            (false, true) => RuntimeHelp::Reads,
            (false, false) => RuntimeHelp::ReadsAndAsks,
        }
    }

    pub fn request<'a>(
        &self,
        defaults: SamplingDefaults<'a>,
        machine: &Machine,
        invocation: &Invocation,
    ) -> Result<SamplingRequest<'a>> {
        let mut flags = AttrFlags::empty();
        flags.set(AttrFlags::EXCLUDE_KERNEL, self.all_user);
        flags.set(AttrFlags::EXCLUDE_USER, self.all_kernel);
        Ok(SamplingRequest {
            events: events::selection(invocation),
            user: values::user(self.uid.as_deref())?,
            defaults,
            call_graph: self.call_graph()?,
            rate: self.rate()?,
            is_rate_strict: self.strict_freq,
            ring_pages: self.mmap_pages.as_deref().map(values::ring_pages).transpose()?,
            // As in perf, `-t` means those threads and no others.
            inherits: !self.no_inherit && self.target.tid.is_empty(),
            runtime_help: self.runtime_help(),
            contents: SampleContents { flags, ..SampleContents::default() },
            ..SamplingRequest::new(self.target.target(machine)?)
        })
    }
}
