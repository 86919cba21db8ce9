//! The one place where oxperf waits.

use foldhash::HashMap;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::io::{Errno, Result};
use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::sync::Arc;

/// Names a source for as long as it is in the loop, and never another one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SourceKey(u64);

/// What a source means for the life of the loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Something that is being measured. It is dropped when it hangs up, and the loop ends with the last of them.
    Measured,
    /// Stays until it is removed, and does not keep the loop alive.
    Auxiliary,
}

/// A source that has something for us, with the tag that it was added under.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ready<T> {
    pub key: SourceKey,
    pub tag: T,
    pub has_hung_up: bool,
}

struct Watched<T> {
    descriptor: Arc<OwnedFd>,
    tag: T,
    role: Role,
}

/// An epoll set whose sources carry tags of the type `T`.
pub struct EventLoop<T> {
    epoll: OwnedFd,
    sources: HashMap<SourceKey, Watched<T>>,
    next_key: u64,
    /// How many sources are measured; `None` until there has been one.
    measured: Option<usize>,
    ready: VecDeque<(SourceKey, EventFlags)>,
}

impl<T: Copy> EventLoop<T> {
    pub fn new() -> Result<Self> {
        Ok(Self {
            epoll: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            sources: HashMap::default(),
            next_key: 0,
            measured: None,
            ready: VecDeque::new(),
        })
    }

    pub fn add(&mut self, descriptor: Arc<OwnedFd>, tag: T, role: Role) -> Result<SourceKey> {
        self.next_key += 1;
        epoll::add(&self.epoll, &descriptor, EventData::new_u64(self.next_key), EventFlags::IN)?;
        if role == Role::Measured {
            *self.measured.get_or_insert(0) += 1;
        }
        self.sources.insert(SourceKey(self.next_key), Watched { descriptor, tag, role });
        Ok(SourceKey(self.next_key))
    }

    /// Waits for the source to take output, instead of giving input.
    pub fn await_output(&mut self, key: SourceKey) -> Result<()> {
        let source = self.sources.get(&key).ok_or(Errno::NOENT)?;
        epoll::modify(&self.epoll, &source.descriptor, EventData::new_u64(key.0), EventFlags::OUT)
    }

    pub fn remove(&mut self, key: SourceKey) {
        if let Some(source) = self.sources.remove(&key) {
            _ = epoll::delete(&self.epoll, &source.descriptor);
            if let (Role::Measured, Some(count)) = (source.role, &mut self.measured) {
                *count -= 1;
            }
        }
    }

    /// The next source that is ready, or `None` once the last measured one is gone.
    pub fn next(&mut self) -> Result<Option<Ready<T>>> {
        while self.measured != Some(0) {
            let Some((key, flags)) = self.ready.pop_front() else {
                self.wait()?;
                continue;
            };
            // It may have been removed since it became ready.
            let Some(&Watched { tag, role, .. }) = self.sources.get(&key) else { continue };
            let has_hung_up = flags.intersects(EventFlags::HUP | EventFlags::ERR);
            if has_hung_up && role == Role::Measured {
                self.remove(key);
            }
            return Ok(Some(Ready { key, tag, has_hung_up }));
        }
        Ok(None)
    }

    fn wait(&mut self) -> Result<()> {
        let mut events = [const { std::mem::MaybeUninit::uninit() }; 64];
        match epoll::wait(&self.epoll, &mut events, None) {
            Ok((events, _)) => {
                self.ready.extend(events.iter().map(|event| (SourceKey({ event.data }.u64()), event.flags)))
            }
            Err(Errno::INTR) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(events: &mut EventLoop<&'static str>, tag: &'static str, role: Role) -> (SourceKey, OwnedFd) {
        let (reader, writer) = rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC).unwrap();
        (events.add(Arc::new(reader), tag, role).unwrap(), writer)
    }

    #[test]
    fn only_measured_sources_are_pruned_and_keep_the_loop_alive() {
        let mut events = EventLoop::new().unwrap();
        let (_, first) = add(&mut events, "first", Role::Measured);
        let (control, controller) = add(&mut events, "control", Role::Auxiliary);
        let (second_key, second) = add(&mut events, "second", Role::Measured);
        let (_, _idle) = add(&mut events, "idle", Role::Auxiliary);

        drop(first);
        assert_eq!(events.next().unwrap().map(|ready| (ready.tag, ready.has_hung_up)), Some(("first", true)));
        drop(controller);
        for _ in 0..2 {
            assert_eq!(events.next().unwrap(), Some(Ready { key: control, tag: "control", has_hung_up: true }));
        }
        events.remove(control);
        drop(second);
        assert_eq!(events.next().unwrap(), Some(Ready { key: second_key, tag: "second", has_hung_up: true }));
        assert_eq!(events.next().unwrap(), None);
    }

    #[test]
    fn a_source_that_is_removed_while_ready_is_not_reported() {
        let mut events = EventLoop::new().unwrap();
        let sources = [add(&mut events, "a", Role::Auxiliary), add(&mut events, "b", Role::Auxiliary)];
        for (_, writer) in &sources {
            rustix::io::write(writer, b"x").unwrap();
        }
        let first = events.next().unwrap().unwrap();
        let (other, _) = sources.iter().find(|(key, _)| *key != first.key).unwrap();
        events.remove(*other);
        assert_eq!(events.next().unwrap(), Some(first));
    }
}
