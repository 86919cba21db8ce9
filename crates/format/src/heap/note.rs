//! What a recording of a heap says besides its samples. Each note is about the process of its record.

use crate::bytes::{Cursor, Put};
use oxperf_base::Nanos;

/// Some of a lot has been freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Release {
    /// The time of the lot's sample.
    pub lot: Nanos,
    /// In the weight of that sample, whose period all releases of a lot add up to at most.
    pub bytes: u64,
}

/// How the heap of a program came to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Its process exited, or was killed.
    Exited,
    /// Its process started another program. What it held then is no leak, and the peak of the process is yet to come.
    Replaced,
    /// The recording ended first.
    Outlived,
}

/// Why allocations were not seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blindness {
    /// The program has no dynamic loader.
    Static,
    /// Go's runtime has a heap of its own.
    Go,
    /// It, or a library that comes before ours, has an allocator that calls do not leave.
    OwnAllocator,
    /// The loader ignores `LD_PRELOAD` for a program that gains privileges.
    Privileged,
    /// It is for another architecture than our library, such as a 32-bit one.
    OtherArchitecture,
    /// It did not load our library, for no reason that its file shows.
    NotLoaded,
    /// It did, and the library did not reach the recorder.
    NotConnected,
    /// From here on, in all processes: the recorder took nothing for so long that they gave up.
    Stalled,
    /// From here on, in all processes: one of them overwrote the memory that it shares with the recorder.
    Overwritten,
}

impl Blindness {
    /// By their stored numbers.
    const ALL: [Self; 9] = [
        Self::Static,
        Self::Go,
        Self::OwnAllocator,
        Self::Privileged,
        Self::OtherArchitecture,
        Self::NotLoaded,
        Self::NotConnected,
        Self::Stalled,
        Self::Overwritten,
    ];
}

/// The contents of a [`Sideband::Heap`](crate::sideband::Sideband::Heap).
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HeapNote {
    /// What was freed in a slice. It follows the slice's lots, even if that was nothing.
    Released {
        /// At most [`Self::MOST_RELEASES`].
        releases: Vec<Release>,
        /// Whether no further note is for this slice, so that the process now holds what the recording says.
        ends_slice: bool,
    },
    /// All lots of the program are gone. If so is its process, the samples of the peak and the leaks have been written.
    Closed(Ending),
    /// Some allocations are not in the recording.
    Unseen {
        /// Why.
        blindness: Blindness,
        /// The path of the program, or nothing where all are affected.
        program: Vec<u8>,
    },
}

impl HeapNote {
    /// So many fit into a record.
    pub const MOST_RELEASES: usize = 4000;

    /// `None` for one that is damaged, or that only a later oxperf knows.
    pub fn parse(contents: &[u8]) -> Option<Self> {
        let input = &mut Cursor::new(contents);
        let (kind, number) = (input.u32()?, input.u32()? as usize);
        Some(match kind {
            0 => {
                let releases = input.list(|input| Some(Release { lot: Nanos(input.u64()?), bytes: input.u64()? }))?;
                Self::Released { releases, ends_slice: number != 0 }
            }
            1 => Self::Closed(*[Ending::Exited, Ending::Replaced, Ending::Outlived].get(number)?),
            2 => Self::Unseen { blindness: *Blindness::ALL.get(number)?, program: input.blob()?.to_vec() },
            _ => return None,
        })
    }

    /// The counterpart of [`Self::parse`].
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::new();
        match self {
            Self::Released { releases, ends_slice } => {
                out.put_u32(0).put_u32((*ends_slice).into()).put_u32(releases.len() as u32);
                for release in releases {
                    out.put_u64(release.lot.0).put_u64(release.bytes);
                }
            }
            Self::Closed(ending) => _ = out.put_u32(1).put_u32(*ending as u32),
            Self::Unseen { blindness, program } => _ = out.put_u32(2).put_u32(*blindness as u32).put_blob(program),
        }
        out
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_note_reads_back_and_none_that_is_cut_short() {
        let releases = vec![Release { lot: Nanos(5), bytes: 6 }, Release { lot: Nanos(7), bytes: u64::MAX }];
        let mut notes = vec![HeapNote::Released { releases, ends_slice: true }];
        notes.extend([Ending::Exited, Ending::Replaced, Ending::Outlived].map(HeapNote::Closed));
        notes.extend(Blindness::ALL.map(|blindness| HeapNote::Unseen { blindness, program: b"/bin/x".to_vec() }));
        for note in notes {
            let bytes = note.to_bytes();
            assert_eq!(HeapNote::parse(&bytes[..bytes.len() - 1]), None, "{note:?}");
            assert_eq!(HeapNote::parse(&bytes), Some(note));
        }
    }
}
