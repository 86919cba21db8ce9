//! How code is named and listed, in the commands that perf has these flags for.

use clap::Args;
use oxperf_symbols::Preferences;
use oxperf_views::annotate::{Annotate, Content, Shares};
use std::path::PathBuf;

#[derive(Args, Clone, Debug, Default)]
pub struct PreferenceFlags {
    /// Demangle names, which is the default
    #[arg(long, overrides_with = "no_demangle")]
    demangle: bool,
    /// Show the names of programs as their linker has them
    #[arg(long)]
    no_demangle: bool,
    /// Do not look for the kernel's image
    #[arg(long)]
    ignore_vmlinux: bool,
    /// Look for source files below this folder
    #[arg(long, value_name = "DIR")]
    prefix: Option<PathBuf>,
    /// First take this many folders off the start of their paths
    #[arg(long, value_name = "N", requires = "prefix", default_value_t = 0, hide_default_value = true)]
    prefix_strip: usize,
}

impl PreferenceFlags {
    pub fn preferences(&self) -> Preferences {
        Preferences {
            keeps_mangled: self.no_demangle,
            ignores_vmlinux: self.ignore_vmlinux,
            source_prefix: self.prefix.clone(),
            stripped_folders: self.prefix_strip,
        }
    }
}

/// For annotated code, whether it is printed or in the browser.
#[derive(Args, Clone, Debug, Default)]
pub struct ListingFlags {
    /// Leave the source lines out of annotated code
    #[arg(long)]
    no_source: bool,
    /// The syntax for x86
    #[arg(short = 'M', long, value_name = "STYLE", value_parser = ["att", "intel"])]
    disassembler_style: Option<String>,
    /// Show the bytes of each instruction
    #[arg(long)]
    asm_raw: bool,
    /// Whether an instruction's share is of its function or of all, and of periods or of samples
    /// [default: local-period]
    #[arg(long, value_name = "TYPE", value_parser = ["local-period", "local-hits", "global-period", "global-hits"])]
    percent_type: Option<String>,
}

impl ListingFlags {
    pub fn view(&self) -> Annotate {
        let kind = self.percent_type.as_deref().unwrap_or_default();
        Annotate {
            content: if self.no_source { Content::Assembly } else { Content::Mixed },
            shares: Shares { is_global: kind.starts_with("global"), counts_hits: kind.ends_with("hits") },
            is_intel_syntax: self.disassembler_style.as_deref() == Some("intel"),
            shows_bytes: self.asm_raw,
            ..Annotate::default()
        }
    }
}
