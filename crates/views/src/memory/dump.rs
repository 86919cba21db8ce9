//! `mem report -D`: one line for each access.

use oxperf_analysis::code::Detail;
use oxperf_analysis::engine::{BatchPrinter, FrameCounts, TextView, Walk};
use oxperf_analysis::feed::{Batch, Observation};
use oxperf_analysis::query::requirements::choose_weighting;
use oxperf_analysis::selection::Selection;
use oxperf_analysis::stacks::Resolver;
use oxperf_analysis::sums::Weighting;
use oxperf_base::Result;
use oxperf_format::memory::describe_page_size;
use oxperf_format::metadata::Metadata;
use std::io::Write;

/// A view for [`oxperf_analysis::Analysis::write_text`].
pub struct AccessDump {
    /// The samples to show.
    pub selection: Selection,
    /// What sets fields apart.
    pub separator: String,
    /// Whether lines have the physical address.
    pub has_physical_address: bool,
    /// Whether they have the size of the data's page.
    pub has_page_size: bool,
    /// Whether accesses by code without a name are left out.
    pub hides_unresolved: bool,
}

impl TextView for AccessDump {
    fn walk(&self) -> Walk {
        Walk::default()
    }

    fn begin(&self, metadata: &Metadata, out: &mut dyn Write) -> Result<()> {
        choose_weighting(Some(Weighting::MemoryLatency), metadata)?;
        let physical = if self.has_physical_address { "PHYS ADDR, " } else { "" };
        let page_size = if self.has_page_size { "DATA PAGE SIZE, " } else { "" };
        Ok(writeln!(out, "# PID, TID, IP, ADDR, {physical}{page_size}LOCAL WEIGHT, DSRC, SYMBOL")?)
    }

    fn printer(&self) -> impl BatchPrinter {
        AccessPrinter { dump: self, text: Vec::new(), counts: FrameCounts::default() }
    }
}

impl AccessDump {
    /// `None` for an access that is not shown.
    fn line(&self, observation: &Observation, resolver: &mut Resolver, counts: &mut FrameCounts) -> Option<String> {
        let Observation { sample, task, .. } = observation;
        let leaf = resolver.leaf(observation);
        let site = resolver.sites().get(leaf.site);
        let symbol = site.naming(Detail::default()).symbol.as_ref();
        let (name, signature) =
            (symbol.map(|symbol| &*symbol.name), symbol.and_then(|symbol| symbol.signature.as_deref()));
        let is_shown = self.selection.counts(observation)
            && self.selection.shows_thread(task.pid, task.tid, &task.comm)
            && self.selection.shows_code(&site.module, name, signature);
        if !is_shown || (self.hides_unresolved && symbol.is_none()) {
            return None;
        }
        counts.add_stack(1, 1);
        if symbol.is_none() {
            counts.add_unnamed(leaf.site, 0, 1);
        }
        let mut fields = vec![sample.origin.pid.signed().to_string(), sample.origin.tid.signed().to_string()];
        fields.extend([sample.ip.0, sample.addr.0].map(|address| format!("{address:#x}")));
        fields.extend(self.has_physical_address.then(|| format!("{:#018x}", sample.phys_addr)));
        fields.extend(self.has_page_size.then(|| describe_page_size(sample.data_page_size)));
        fields.extend([observation.weight().to_string(), format!("{:#x}", sample.data_src)]);
        let path = if site.module.is_unmapped() { "???" } else { &site.module.path };
        let place = format!("{path}:{}", signature.or(name).unwrap_or("???"));
        // It comes last, so blanks in it do no harm.
        fields.push(if self.separator.trim().is_empty() { place } else { place.replace(&self.separator, ".") });
        Some(fields.join(&self.separator))
    }
}

struct AccessPrinter<'a> {
    dump: &'a AccessDump,
    text: Vec<u8>,
    counts: FrameCounts,
}

impl BatchPrinter for AccessPrinter<'_> {
    fn print(&mut self, resolver: &mut Resolver, batch: &Batch) {
        for line in
            batch.observations().filter_map(|observation| self.dump.line(&observation, resolver, &mut self.counts))
        {
            self.text.extend_from_slice(line.as_bytes());
            self.text.push(b'\n');
        }
    }

    fn text(&mut self) -> &mut Vec<u8> {
        &mut self.text
    }

    fn frame_counts(&self) -> FrameCounts {
        self.counts.clone()
    }
}
