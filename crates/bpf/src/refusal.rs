//! Why the kernel has refused a map or a program, in words for the user.

use oxperf_base::Error;
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use rustix::thread::{CapabilitySet, capabilities};

/// Why the kernel says EPERM, as far as that can be told.
fn denial(doing: impl std::fmt::Display) -> Error {
    let effective = capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective);
    if !effective.contains(CapabilitySet::SYS_ADMIN) && !effective.contains(CapabilitySet::BPF | CapabilitySet::PERFMON)
    {
        return Error::new(format!("cannot {doing}: BPF needs privilege"))
            .help("run as root, or with CAP_BPF and CAP_PERFMON");
    }
    let others = "a user namespace, a seccomp filter, a security module or kernel lockdown can deny BPF";
    let help = match getrlimit(Resource::Memlock).maximum {
        Some(bytes) if !effective.contains(CapabilitySet::SYS_RESOURCE) => format!(
            "before Linux 5.11, BPF counts against `ulimit -Hl`, which is {} KB and which this process cannot raise; \
             {others} too",
            bytes >> 10
        ),
        _ => others.to_owned(),
    };
    Error::new(format!("cannot {doing}: the kernel denies it, although this process has the capabilities")).help(help)
}

/// What the verifier's log says of a program that it has rejected.
pub fn rejection(doing: &str, log: &[&str]) -> Error {
    let last_words = &log[log.len().saturating_sub(8)..];
    for line in last_words {
        for phrase in ["unknown func ", "invalid func ", "program of this type cannot use helper "] {
            if let Some(helper) = line.strip_prefix(phrase) {
                return Error::new(format!("cannot {doing}: this kernel does not offer the BPF helper {helper}"))
                    .help("`oxperf doctor` shows what works here");
            }
        }
    }
    Error::new(format!("cannot {doing}: the kernel's verifier rejects it\n  {}", last_words.join("\n  ")))
        .help("this is a bug in oxperf; please report it with this message and the output of `uname -r`")
}

/// What an error number means, and what to try.
pub fn refusal(doing: impl std::fmt::Display, error: Errno) -> Error {
    /// The kernel's internal number for "not supported", which it lets slip out.
    const NOT_SUPPORTED: i32 = 524;
    match error {
        Errno::PERM => denial(doing),
        Errno::NOSYS => {
            Error::new(format!("cannot {doing}: this kernel has no BPF")).help("it needs CONFIG_BPF_SYSCALL")
        }
        _ if error.raw_os_error() == NOT_SUPPORTED => Error::new("this kernel cannot hook its functions")
            .help("it needs CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS; a mutex's name and `mmap_lock:W` work without"),
        _ => Error::io(format_args!("cannot {doing}"), error).help("`oxperf doctor` shows what works here"),
    }
    .with_errno(error.raw_os_error())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_helper_is_named_instead_of_the_verifiers_log() {
        for verdict in ["unknown func bpf_get_stack#67", "program of this type cannot use helper bpf_get_stack#67"] {
            let message = rejection("load it", &["7: (85) call", verdict, "processed 8 insns"]).to_string();
            assert!(message.contains("does not offer the BPF helper bpf_get_stack") && !message.contains("insns"));
        }
        assert!(rejection("load it", &["7: (79) r1", "invalid mem access"]).to_string().contains("a bug in oxperf"));
    }
}
