//! The commands that are `record` with events of their own, such as `sched record`.

use super::{Flags, SamplingDefaults};
use crate::command::{Invocation, Run};
use clap::{Arg, Parser};
use oxperf_base::Result;
use std::marker::PhantomData;

/// What sets such a command apart from `record`.
pub trait Preset {
    /// The first line of its help.
    const ABOUT: &'static str;
    /// As `-e` takes them. That flag adds to these.
    const EVENTS: &'static str;
    /// The default of `-o`, if it is not that of `record`.
    const OUTPUT: Option<&'static str> = None;

    /// Refuses or changes what the user has asked for.
    fn prepare(_flags: &mut Flags) -> Result<()> {
        Ok(())
    }
}

fn with_default_output<P: Preset>(flag: Arg) -> Arg {
    match P::OUTPUT {
        Some(path) if flag.get_id() == "output" => flag.default_value(path),
        _ => flag,
    }
}

/// The flags of `record`, for a preset.
#[derive(Parser)]
#[command(about = P::ABOUT, mut_args(with_default_output::<P>))]
pub struct PresetFlags<P: Preset> {
    #[command(flatten)]
    flags: Flags,
    #[arg(skip)]
    preset: PhantomData<P>,
}

impl<P: Preset> Run for PresetFlags<P> {
    const REFUSED: &'static str = Flags::REFUSED;
    const INERT: &'static str = Flags::INERT;

    fn run(mut self, invocation: &Invocation) -> Result<u8> {
        P::prepare(&mut self.flags)?;
        let defaults = SamplingDefaults { event: Some(P::EVENTS), keeps_event: true, ..SamplingDefaults::default() };
        self.flags.record(defaults, invocation)
    }
}
