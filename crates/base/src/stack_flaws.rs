//! Why stacks are not whole, as told by whatever followed them.

use std::collections::BTreeMap;

/// Why a stack lacks callers. Recordings store the numbers, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StackFlaw {
    /// It is deeper than the snapshot that was asked for.
    SnapshotTooShort = 0,
    /// It has more frames than the kernel follows by frame pointer.
    ChainTooLong = 1,
    /// It has more frames than we unwind.
    TooManyFrames = 2,
    /// It was sampled in the kernel, and its snapshot is empty: the kernel could copy nothing, or the recorder dropped
    /// it.
    NoSnapshot = 3,
    /// Its snapshot ends early, at the end of a page.
    PageNotCopied = 4,
    /// The thread had changed to another stack, as for a signal handler, and the snapshot is of that.
    OtherStack = 5,
    /// No unwind table describes the code, and neither its instructions nor a frame pointer gave a caller.
    NoRule = 6,
    /// A table describes it, but what that gives is not code.
    RuleLeadsNowhere = 7,
    /// The file of the code was not found.
    FileGone = 8,
    /// The file was another build.
    OtherBuild = 9,
    /// The user may not read the file.
    FileForbidden = 10,
    /// The code was compiled at run time, and its frame pointer leads nowhere.
    InJitCode = 11,
    /// No code is known to be mapped at the sampled address.
    NotMapped = 12,
    /// The kernel followed frame pointers through a function that is known to keep none.
    NoFramePointer = 13,
    /// Frame pointers gave no caller at all, and nothing shows why.
    NoChain = 14,
    /// It was sampled in user code, and its snapshot is empty.
    NoSnapshotInUserCode = 15,
    /// The file could not be read for another reason, such as its format.
    FileUnreadable = 16,
    /// It was read from a blocked thread, and needs a register that the kernel does not show of one.
    RegisterNotShown = 17,
}

impl StackFlaw {
    /// Every flaw, by its number.
    pub const ALL: [Self; 18] = [
        Self::SnapshotTooShort,
        Self::ChainTooLong,
        Self::TooManyFrames,
        Self::NoSnapshot,
        Self::PageNotCopied,
        Self::OtherStack,
        Self::NoRule,
        Self::RuleLeadsNowhere,
        Self::FileGone,
        Self::OtherBuild,
        Self::FileForbidden,
        Self::InJitCode,
        Self::NotMapped,
        Self::NoFramePointer,
        Self::NoChain,
        Self::NoSnapshotInUserCode,
        Self::FileUnreadable,
        Self::RegisterNotShown,
    ];
}

/// The stacks with each flaw, by the path of the file that is to blame. That is empty where none is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StackFlaws(BTreeMap<StackFlaw, BTreeMap<String, u64>>);

impl StackFlaws {
    /// Notes some stacks.
    pub fn enter(&mut self, flaw: StackFlaw, file: &str, count: u64) {
        let files = self.0.entry(flaw).or_default();
        match files.get_mut(file) {
            Some(known) => *known = known.saturating_add(count),
            None => _ = files.insert(file.to_owned(), count),
        }
    }

    /// Takes in the flaws of other stacks.
    pub fn add(&mut self, other: &Self) {
        for (flaw, file, count) in other.entries() {
            self.enter(flaw, file, count);
        }
    }

    /// Each flaw and file, with its stacks.
    pub fn entries(&self) -> impl Iterator<Item = (StackFlaw, &str, u64)> {
        self.0.iter().flat_map(|(flaw, files)| files.iter().map(|(file, count)| (*flaw, file.as_str(), *count)))
    }

    /// The files of one flaw, with their stacks.
    pub fn files(&self, flaw: StackFlaw) -> impl Iterator<Item = (&str, u64)> {
        self.0.get(&flaw).into_iter().flatten().map(|(file, count)| (file.as_str(), *count))
    }

    /// The stacks with one flaw.
    pub fn count(&self, flaw: StackFlaw) -> u64 {
        self.files(flaw).fold(0, |sum, (_, count)| sum.saturating_add(count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flaws_are_listed_by_their_stored_numbers() {
        for (number, flaw) in StackFlaw::ALL.into_iter().enumerate() {
            assert_eq!(flaw as usize, number);
        }
    }

    #[test]
    fn stacks_add_up_by_flaw_and_file() {
        let mut flaws = StackFlaws::default();
        flaws.enter(StackFlaw::NoRule, "/b", 1);
        flaws.enter(StackFlaw::NoRule, "/a", 2);
        flaws.enter(StackFlaw::FileGone, "/a", 4);
        flaws.add(&flaws.clone());
        assert_eq!(Vec::from_iter(flaws.files(StackFlaw::NoRule)), [("/a", 4), ("/b", 2)]);
        assert_eq!([StackFlaw::NoRule, StackFlaw::NoChain].map(|flaw| flaws.count(flaw)), [6, 0]);
    }
}
