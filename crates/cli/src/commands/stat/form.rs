//! The flags that `stat` and `stat report` share.

use clap::Args;
use oxperf_format::stat::Aggregation;
use oxperf_views::stat::{Stat, Style};

/// How counts are summed and written.
#[derive(Args, Debug)]
pub struct FormFlags {
    /// Write fields set apart by this, for programs
    #[arg(short = 'x', long, value_name = "TEXT", conflicts_with = "json_output", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    field_separator: Option<String>,
    /// Write one JSON object on each line
    #[arg(short, long)]
    json_output: bool,
    /// Show each CPU
    #[arg(short = 'A', long, group = "aggregation")]
    no_aggr: bool,
    /// Show each thread
    #[arg(long, group = "aggregation")]
    per_thread: bool,
    /// Show each core
    #[arg(long, group = "aggregation")]
    per_core: bool,
    /// Show each die
    #[arg(long, group = "aggregation")]
    per_die: bool,
    /// Show each socket
    #[arg(long, group = "aggregation")]
    per_socket: bool,
    /// Show each NUMA node
    #[arg(long, group = "aggregation")]
    per_node: bool,
    /// Set thousands apart as the locale does, which is the default
    #[arg(short = 'B', long, overrides_with = "no_big_num")]
    big_num: bool,
    /// Do not set thousands apart
    #[arg(long)]
    no_big_num: bool,
}

impl FormFlags {
    /// `None` if no flag chooses one.
    pub fn aggregation(&self) -> Option<Aggregation> {
        match self {
            Self { no_aggr: true, .. } => Some(Aggregation::Cpu),
            Self { per_thread: true, .. } => Some(Aggregation::Thread),
            Self { per_core: true, .. } => Some(Aggregation::Core),
            Self { per_die: true, .. } => Some(Aggregation::Die),
            Self { per_socket: true, .. } => Some(Aggregation::Socket),
            Self { per_node: true, .. } => Some(Aggregation::Node),
            _ => None,
        }
    }

    /// As yet without any lines.
    pub fn view(&self) -> Stat {
        let style = match &self.field_separator {
            Some(separator) => Style::Csv(separator.replace("\\t", "\t")),
            None if self.json_output => Style::Json,
            None => Style::Human,
        };
        let thousands = if self.no_big_num { String::new() } else { crate::sys::thousands_separator() };
        Stat { style, thousands, ..Stat::default() }
    }
}
