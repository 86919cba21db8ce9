//! The table of `stat --dry-run`.

use oxperf_analysis::counts::{Cost, CostEstimate, KernelSizes};
use std::io::{self, Write};

/// A row for each way to count.
pub fn print(estimate: &CostEstimate, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "{} CPUs or threads x {} events", estimate.places, estimate.events)?;
    if estimate.cgroups > 0 {
        write!(out, " x {} cgroups", estimate.cgroups)?;
    }
    writeln!(out, "\n\n{:<16}{:>12}{:>15}{:>15}", "", "descriptors", "kernel events", "kernel memory")?;
    print_row("plain", &estimate.plain, estimate, out)?;
    if let Some(shared) = &estimate.shared {
        print_row("--bpf-counters", shared, estimate, out)?;
    }
    match &estimate.sizes {
        Ok(KernelSizes { event, descriptor }) => {
            writeln!(out, "\nIn this kernel an event takes {event} bytes, and its descriptor {descriptor}.")
        }
        Err(error) => writeln!(out, "\n{error}"),
    }
}

fn print_row(name: &str, cost: &Cost, estimate: &CostEstimate, out: &mut dyn Write) -> io::Result<()> {
    let memory = match estimate.memory(cost) {
        Some(bytes) => format!("{:.2} MiB", bytes as f64 / f64::from(1 << 20)),
        None => "unknown".to_owned(),
    };
    write!(out, "{name:<16}{:>12}{:>15}{memory:>15}", cost.descriptors, cost.kernel_events)?;
    if cost.descriptors as u64 > estimate.descriptor_limit {
        write!(out, "  over the limit of {} descriptors", estimate.descriptor_limit)?;
    }
    writeln!(out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_has_its_memory_and_is_held_against_the_limit() {
        let estimate = CostEstimate {
            places: 64,
            events: 4,
            cgroups: 8,
            plain: Cost { kernel_events: 2048, descriptors: 2048, map_bytes: 0 },
            shared: Some(Cost { kernel_events: 256, descriptors: 269, map_bytes: 1 << 18 }),
            sizes: Ok(KernelSizes { event: 1536, descriptor: 512 }),
            descriptor_limit: 269,
        };
        let mut out = Vec::new();
        print(&estimate, &mut out).unwrap();
        let expected = "\
64 CPUs or threads x 4 events x 8 cgroups

                 descriptors  kernel events  kernel memory
plain                   2048           2048       4.00 MiB  over the limit of 269 descriptors
--bpf-counters           269            256       0.75 MiB

In this kernel an event takes 1536 bytes, and its descriptor 512.
";
        assert_eq!(String::from_utf8(out).unwrap(), expected);
    }
}
