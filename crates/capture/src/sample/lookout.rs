//! Sees each sample of one CPU as it is taken, and not when the rings are next drained.
//!
//! Its thread waits on that CPU, and the kernel wakes it from the sample's own interrupt. As a rule it then runs in the
//! place of the sampled thread, which so stands at its sample until the lookout waits again.

use crate::count::Affinity;
use crate::ring::RingPeeker;
use crate::sys::alerts::{self, Alerts};
use crate::tasks;
use oxperf_base::{Cpu, Tid};
use oxperf_format::metadata::Metadata;
use oxperf_format::record::{Record, kind};
use oxperf_format::sample::Sample;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

/// The shortest that the kernel takes.
const TURN: Duration = Duration::from_micros(100);

/// Where a lookout waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Post {
    /// On its CPU, where the sampled thread stands still for it.
    Near,
    /// On any other. That costs the thread a third as much, and it has run on for some tens of microseconds.
    Far,
}

/// For one CPU. One thread calls [`Self::keep_watch`], and any other steers it.
pub struct Lookout {
    pub(super) cpu: Cpu,
    pub(super) rings: Vec<RingPeeker>,
    /// Those whose samples wake it.
    pub(super) events: Vec<Weak<OwnedFd>>,
    pub(super) metadata: Arc<Metadata>,
    pub(super) state: LookoutState,
}

#[derive(Default)]
pub(super) struct LookoutState {
    thread: OnceLock<Tid>,
    is_alert: AtomicBool,
    is_dismissed: AtomicBool,
}

impl Lookout {
    /// Shows `look` the samples that have snapshots, the latest first, until it is dismissed. It starts near, and
    /// goes where `look` says.
    pub fn keep_watch(&self, mut look: impl FnMut(&Sample) -> Post) {
        let alerts = Alerts::of_calling_thread();
        let affinity = Affinity::remembered();
        affinity.move_to_cpu(self.cpu);
        alerts::ask_to_run_at_once(TURN);
        let thread = *self.state.thread.get_or_init(tasks::calling_thread);
        let mut was_alert = false;
        let mut post = Post::Near;
        let mut records = Vec::new();
        while !self.state.is_dismissed.load(Ordering::SeqCst) {
            let is_alert = self.state.is_alert.load(Ordering::SeqCst);
            if is_alert != was_alert {
                self.direct_alerts(is_alert.then_some(thread));
                was_alert = is_alert;
            }
            if is_alert {
                let before = post;
                self.look_at_new_samples(&mut records, &mut |sample| post = look(sample));
                match (before, post) {
                    (Post::Far, Post::Near) => _ = affinity.move_to_cpu(self.cpu),
                    (Post::Near, Post::Far) => affinity.move_off_cpu(self.cpu),
                    _ => {}
                }
            }
            alerts.wait();
        }
        self.direct_alerts(None);
    }

    fn direct_alerts(&self, thread: Option<Tid>) {
        for event in self.events.iter().filter_map(Weak::upgrade) {
            if let Err(error) = alerts::alert_on_samples(event.as_fd(), thread) {
                log::debug!("CPU {}: cannot be woken by its samples: {error}", self.cpu);
            }
        }
        for ring in &self.rings {
            ring.pause();
        }
    }

    /// They are copied first, since `look` may have to wait, and the rings must not.
    fn look_at_new_samples(&self, records: &mut Vec<u8>, look: &mut impl FnMut(&Sample)) {
        records.clear();
        for ring in &self.rings {
            ring.peek(|record| {
                if record.kind == kind::SAMPLE {
                    self.metadata.append_trimmed(record, &|_| usize::MAX, records);
                }
            });
        }
        for record in Vec::from_iter(Record::split(records)).into_iter().rev() {
            if let Some((event, _)) = self.metadata.identify(record)
                && let Some(sample) = Sample::parse(&self.metadata.event(event).attr, record.body())
                && !sample.user_stack.is_empty()
            {
                look(&sample);
            }
        }
    }

    /// While it is not alert, samples cost nothing more than without it.
    pub fn set_alert(&self, is_alert: bool) {
        self.state.is_alert.store(is_alert, Ordering::SeqCst);
        self.wake();
    }

    /// Has [`Self::keep_watch`] return.
    pub fn dismiss(&self) {
        self.state.is_dismissed.store(true, Ordering::SeqCst);
        self.wake();
    }

    /// A thread that has not yet begun will see the flags by itself.
    fn wake(&self) {
        std::sync::atomic::fence(Ordering::SeqCst);
        if let Some(thread) = self.state.thread.get() {
            alerts::alert(*thread);
        }
    }
}
