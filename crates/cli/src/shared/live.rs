//! Analyses a run while it goes on, for `top`, `trace` and `kvm stat live`.

use crate::invocation::Invocation;
use crate::shared::input::ReadingFlags;
use oxperf_analysis::Analysis;
use oxperf_base::{Error, Result};
use oxperf_capture::driver::Happening;
use oxperf_capture::record::{Live, Update};
use oxperf_rewrite::live::Tap;
use std::thread::JoinHandle;

pub struct Analysed<T> {
    pub live: Live,
    tap: Tap,
    worker: JoinHandle<Result<T>>,
}

impl<T: Send + 'static> Analysed<T> {
    /// `work` runs on a thread of its own, and gets a batch at every round. The run ends if it does.
    pub fn start(
        mut live: Live,
        invocation: &Invocation,
        work: impl FnOnce(&Analysis) -> Result<T> + Send + 'static,
    ) -> Result<Self> {
        let mut options = ReadingFlags::default().options(invocation)?;
        // A live view does not wait for a server.
        std::sync::Arc::get_mut(&mut options.finder).into_iter().for_each(|finder| finder.debuginfod = None);
        let (mut tap, analysis) = Tap::new(&live.sampler.metadata, oxperf_analysis::Options { threads: 1, ..options });
        analysis.keep_all_records();
        let worker = std::thread::Builder::new()
            .stack_size(oxperf_analysis::parallel::STACK_SIZE)
            .spawn(move || work(&analysis));
        _ = tap.write(live.start()?);
        Ok(Self { live, tap, worker: worker.map_err(|error| Error::io("cannot start a thread", error))? })
    }

    /// `None` when the run is over, and `Some(None)` after a round.
    pub fn wait(&mut self) -> Result<Option<Option<Happening>>> {
        Ok(match self.live.wait()? {
            Some(Update::Round(records)) => self.tap.write_round(records).ok().map(|()| None),
            Some(Update::Other(happening)) => Some(Some(happening)),
            None => None,
        })
    }

    /// Also gives the exit status.
    pub fn finish(mut self) -> Result<(T, u8)> {
        let (records, exit) = self.live.finish(&mut |notice| crate::terminal::Voice::default().tell(notice));
        _ = self.tap.write(records);
        drop(self.tap);
        Ok((
            self.worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?,
            exit.map_or(0, |exit| exit.code),
        ))
    }
}
