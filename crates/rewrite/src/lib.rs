//! Makes one recording from another: with snapshots turned into callchains, and switches into waiting time.

mod chains;
pub mod counts;
mod join;
pub mod live;
pub mod names;
mod off_cpu;
mod peek;
mod roots;
pub mod store;

pub use off_cpu::WallClock;

use crate::store::Store;
use chains::Chains;
use off_cpu::OffCpu;
use oxperf_analysis::Analysis;
use oxperf_analysis::feed::{Batch, Item};
use oxperf_base::Result;
use oxperf_format::attr::{AttrFlags, SampleType};
use oxperf_format::bytes::Put;
use oxperf_format::features::BuildIdEntry;
use oxperf_format::metadata::Metadata;
use oxperf_format::record::{self, kind};
use oxperf_format::sideband::Sideband;

#[derive(Clone, Default)]
pub struct Rewrite {
    /// Whether stack snapshots become callchains.
    pub unwinds: bool,
    /// Whether a cut stack may be completed from an earlier one.
    pub joins: bool,
    /// Whether to add the build id of each mapped file that the header lacks.
    pub adds_build_ids: bool,
    pub wall_clock: Option<WallClock>,
}

impl Rewrite {
    /// The header of the new recording.
    pub fn describe(&self, original: &Metadata) -> Metadata {
        let mut metadata = original.clone();
        for attr in metadata
            .events_mut()
            .iter_mut()
            .map(|event| &mut event.attr)
            .filter(|attr| self.unwinds && attr.samples(SampleType::STACK_USER))
        {
            attr.sample_type =
                attr.sample_type & !(SampleType::REGS_USER | SampleType::STACK_USER) | SampleType::CALLCHAIN;
            (attr.sample_regs_user, attr.sample_stack_user) = (0, 0);
            attr.set(AttrFlags::EXCLUDE_CALLCHAIN_USER, false);
        }
        if self.wall_clock.is_some() {
            off_cpu::describe(&mut metadata);
        }
        metadata
    }

    /// Writes all records, in time order. `store` has the header that [`Self::describe`] gave.
    pub fn run(&self, analysis: &Analysis, store: &mut Store) -> Result<()> {
        self.run_live(analysis, store, roots::Roots::default(), &|_| {})
    }

    fn run_live(
        &self,
        analysis: &Analysis,
        store: &mut Store,
        roots: roots::Roots,
        on_progress: &dyn Fn(&Store),
    ) -> Result<()> {
        analysis.keep_all_records();
        analysis.keep_samples_verbatim();
        let off_cpu =
            self.wall_clock.as_ref().and_then(|clock| OffCpu::new(&self.describe(&analysis.metadata()), clock.clone()));
        let listed_files =
            self.adds_build_ids.then(|| store.features().build_ids().into_iter().map(|entry| entry.path).collect());
        let mut rewriter = Rewriter {
            unwinds: self.unwinds,
            chains: Chains::new(analysis, self.joins, roots),
            off_cpu,
            listed_files,
            out: Vec::new(),
        };
        analysis.run_sequentially(|_, batch| {
            for item in &batch.items {
                rewriter.take(batch, item, store)?;
            }
            if !rewriter.out.is_empty() {
                rewriter.flush(store)?;
                store.finish_round()?;
            }
            on_progress(store);
            Ok(())
        })?;
        rewriter.off_cpu.take().into_iter().for_each(|off_cpu| off_cpu.finish(&mut rewriter.out));
        rewriter.flush(store)?;
        if rewriter.chains.counts.total() > 0 {
            store.features().set_unwinding(rewriter.chains.counts)?;
        }
        Ok(())
    }
}

struct Rewriter {
    unwinds: bool,
    chains: Chains,
    off_cpu: Option<OffCpu>,
    /// The paths whose build id has been looked for, if that is wanted.
    listed_files: Option<foldhash::HashSet<Vec<u8>>>,
    out: Vec<u8>,
}

impl Rewriter {
    fn flush(&mut self, store: &mut Store) -> Result<()> {
        store.write(&self.out).map(|()| self.out.clear())
    }

    fn take(&mut self, batch: &Batch, item: &Item, store: &mut Store) -> Result<()> {
        let record = batch.record(item);
        if let Some(observation) = batch.observe(item) {
            let (sample, unwinds) =
                (&observation.sample, self.unwinds && observation.event.attr.samples(SampleType::STACK_USER));
            let unwound = unwinds.then(|| self.chains.build(&observation));
            self.off_cpu.iter_mut().for_each(|off_cpu| off_cpu.run(sample.origin.tid.0));
            match (&mut self.off_cpu, unwound) {
                (Some(off_cpu), _) if off_cpu.is_switch(item.event.0) => {
                    off_cpu.leave(
                        sample,
                        record.misc,
                        unwound.map_or_else(|| sample.callchain.iter().collect(), <[u64]>::to_vec),
                    );
                }
                (_, Some(chain)) => record::append(&mut self.out, kind::SAMPLE, record.misc, |out| {
                    sample.append_unwound(record.body(), chain, out)
                }),
                (_, None) => _ = self.out.put(record.bytes),
            }
            return Ok(());
        }
        match record.kind {
            // A damaged sample is counted as such.
            kind::SAMPLE => {}
            ..kind::ATTR => {
                if let (Some(listed), Some(Sideband::Mmap(mmap))) = (&mut self.listed_files, Sideband::parse(record))
                    && listed.insert(mmap.path.to_vec())
                    && let Some(id) = batch.tasks[item.task.index()]
                        .user
                        .find(mmap.start)
                        .and_then(|mapping| mapping.module.build_id())
                {
                    store.add_build_id(&BuildIdEntry {
                        is_kernel: false,
                        id: id.to_vec(),
                        path: mmap.path.to_vec(),
                    })?;
                }
                self.chains.notice(record);
                self.off_cpu.iter_mut().for_each(|off_cpu| off_cpu.notice(record, &batch.metadata, &mut self.out));
                self.out.put(record.bytes);
            }
            kind::THREAD_MAP..=kind::TIME_CONV | kind::ID_INDEX => {
                self.flush(store)?;
                store.write_plain(record.bytes)?;
            }
            // The rest is framing or header, which the store makes anew, or trace data that we cannot carry.
            _ => {}
        }
        Ok(())
    }
}
