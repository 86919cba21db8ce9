//! Finds the frame of a stack that a user would say has allocated.

use crate::code::ModuleKind;
use crate::profile::{FrameId, Profile};
use crate::query::own_code::OwnCode;

/// Parts of the names of functions that only pass a request on, as `xmalloc`, `sqlite3Realloc` and `g_strdup` do.
const WRAPPERS: [&str; 9] =
    ["malloc", "calloc", "realloc", "zalloc", "palloc", "memalign", "strdup", "strndup", "memdup"];

/// An exported function that is further out than this is most likely the one that everything runs in.
const NEAR_FRAMES: usize = 10;

/// Where a block was allocated, in the user's terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner {
    /// The innermost frame that is the user's and no wrapper, or in a stack that has none, the same of a runtime.
    pub frame: FrameId,
    /// The wrapper or the extension that it has called. Only its name says that it is one, so it is not hidden.
    pub through: Option<FrameId>,
}

pub(super) struct Owners<'a> {
    profile: &'a Profile,
    own: OwnCode,
    /// By function.
    is_wrapper: Vec<bool>,
}

fn is_wrapper(name: &str) -> bool {
    // What is in a template's arguments, or is its class, says nothing about the function.
    let bare = name.split('<').next().unwrap_or(name).rsplit("::").next().unwrap_or(name).to_ascii_lowercase();
    bare == "allocate" || bare.starts_with("operator new") || WRAPPERS.iter().any(|part| bare.contains(part))
}

impl<'a> Owners<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let is_wrapper = profile.functions.iter().map(|function| function.name.as_deref().is_some_and(is_wrapper));
        Self { profile, own: OwnCode::new(profile), is_wrapper: is_wrapper.collect() }
    }

    /// `stack` is not empty, and has its innermost frame first.
    pub fn of(&self, stack: &[FrameId]) -> Owner {
        let function = |frame: &FrameId| self.profile.function(*frame);
        let own: Vec<FrameId> = stack.iter().copied().filter(|frame| self.own.contains(*frame)).collect();
        // A program that is written in such a language has only libraries in native code.
        let of_language =
            own.iter().position(|frame| matches!(function(frame).site.module.kind, ModuleKind::Source(_)));
        if let Some(place) = of_language.or_else(|| self.first_telling(&own)) {
            return Owner {
                frame: own[place],
                through: own[..place].iter().copied().rfind(|inner| function(inner).name.is_some()),
            };
        }
        let others: Vec<FrameId> =
            stack.iter().copied().filter(|frame| !function(frame).site.module.is_c_runtime()).collect();
        let of_runtime = self.first_telling(&others).map(|place| others[place]);
        Owner { frame: own.first().copied().or(of_runtime).unwrap_or(stack[0]), through: None }
    }

    /// The place of the first frame that is no wrapper. In a stripped library, a function that it exports says more
    /// than the addresses which that has called.
    fn first_telling(&self, frames: &[FrameId]) -> Option<usize> {
        let function = |place: usize| self.profile.function(frames[place]);
        let is_no_wrapper = |place: &usize| !self.is_wrapper[self.profile.frame(frames[*place]).function.index()];
        let first = (0..frames.len()).find(is_no_wrapper)?;
        let in_same_file = (first..frames.len())
            .take(NEAR_FRAMES)
            .take_while(|place| function(*place).site.module.id == function(first).site.module.id);
        Some(in_same_file.filter(is_no_wrapper).find(|place| function(*place).name.is_some()).unwrap_or(first))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrapper_is_known_by_its_own_name() {
        for name in
            ["xmalloc", "sqlite3Realloc", "CRYPTO_zalloc", "g_strdup", "pool::Arena::allocate", "operator new[]"]
        {
            assert!(is_wrapper(name), "{name}");
        }
        for name in ["allocate_rows", "parse", "MallocHook::run", "grow<llvm::MallocAllocator>"] {
            assert!(!is_wrapper(name), "{name}");
        }
    }
}
