//! The sums at the top of `c2c report`, under perf's labels.

use super::grid::{percent, print_title};
use oxperf_analysis::query::sharing::{Sharing, Tally};
use std::io::{self, Write};

pub(super) fn print_field(label: &str, value: impl std::fmt::Display, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "  {label:<34}: {value}")
}

fn print_counts(counts: &[(&str, u64)], out: &mut dyn Write) -> io::Result<()> {
    for (label, count) in counts {
        print_field(label, format_args!("{count:10}"), out)?;
    }
    Ok(())
}

fn print_loads(all: &Tally, out: &mut dyn Write) -> io::Result<()> {
    let counts = [
        ("Load Operations", all.loads),
        ("Loads - uncacheable", all.uncached_loads),
        ("Loads - IO", all.io_loads),
        ("Loads - Miss", all.missed_loads),
        ("Loads - no mapping", all.loads_without_address),
        ("Load Fill Buffer Hit", all.fill_buffer_hits),
        ("Load L1D hit", all.l1_hits),
        ("Load L2D hit", all.l2_hits),
        ("Load LLC hit", all.far_hits.local + all.hitm.local),
        ("Load Local HITM", all.hitm.local),
        ("Load Remote HITM", all.hitm.remote),
        ("Load Remote HIT", all.far_hits.remote),
        ("Load Local DRAM", all.dram.local),
        ("Load Remote DRAM", all.dram.remote),
        ("Load MESI State Exclusive", all.dram.total() - all.shared_dram),
        ("Load MESI State Shared", all.shared_dram),
        ("Load LLC Misses", all.last_cache_misses()),
        ("Load access blocked by data", all.blocked_by_data),
        ("Load access blocked by address", all.blocked_by_address),
        ("Load HIT Local Peer", all.peer.local),
        ("Load HIT Remote Peer", all.peer.remote),
    ];
    print_counts(&counts, out)?;
    let misses = [
        ("Local DRAM", all.dram.local),
        ("Remote DRAM", all.dram.remote),
        ("Remote cache (HIT)", all.far_hits.remote),
        ("Remote cache (HITM)", all.hitm.remote),
    ];
    for (place, count) in misses {
        print_field(
            &format!("LLC Misses to {place}"),
            format_args!("{:10.1}%", percent(count, all.last_cache_misses())),
            out,
        )?;
    }
    Ok(())
}

pub(super) fn print(Sharing { all, shared, shared_lines, .. }: &Sharing, out: &mut dyn Write) -> io::Result<()> {
    print_title("Trace Event Information ", out)?;
    print_counts(&[("Total records", all.records), ("Locked Load/Store Operations", all.locked)], out)?;
    print_loads(all, out)?;
    let stores_and_rejects = [
        ("Store Operations", all.stores),
        ("Store - uncacheable", all.uncached_stores),
        ("Store - no mapping", all.stores_without_address),
        ("Store L1D Hit", all.store_hits),
        ("Store L1D Miss", all.store_misses),
        ("Store No available memory level", all.unknown_stores),
        ("No Page Map Rejects", all.unmapped),
        ("Unable to parse data source", all.others),
    ];
    print_counts(&stores_and_rejects, out)?;
    writeln!(out)?;
    print_title(" Global Shared Cache Line Event Information", out)?;
    let counts = [
        ("Total Shared Cache Lines", *shared_lines as u64),
        ("Load HITs on shared lines", shared.loads),
        ("Fill Buffer Hits on shared lines", shared.fill_buffer_hits),
        ("L1D hits on shared lines", shared.l1_hits),
        ("L2D hits on shared lines", shared.l2_hits),
        ("LLC hits on shared lines", shared.far_hits.local + shared.hitm.local),
        ("Load hits on peer cache or nodes", shared.peer.total()),
        ("Locked Access on shared lines", shared.locked),
        ("Blocked Access on shared lines", shared.blocked_by_data + shared.blocked_by_address),
        ("Store HITs on shared lines", shared.stores),
        ("Store L1D hits on shared lines", shared.store_hits),
        ("Store No available memory level", shared.unknown_stores),
        ("Total Merged records", shared.hitm.total() + shared.stores),
    ];
    print_counts(&counts, out)
}
