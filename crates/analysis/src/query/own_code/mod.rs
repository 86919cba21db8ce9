//! Tells the user's own code from the kernel, the C library and the runtimes of languages.
//!
//! No file says whose it is, so this goes by the names of files and functions. Any library that is not a runtime's
//! counts as the user's.

mod c_library;
mod runtimes;

use crate::code::ModuleKind;
use crate::profile::{FrameId, FrameKind, Profile};

/// Which frames of one profile are the user's own. It knows more of a profile that has source lines.
pub struct OwnCode {
    by_frame: Vec<bool>,
}

impl OwnCode {
    /// Judges each frame once.
    pub fn new(profile: &Profile) -> Self {
        Self { by_frame: profile.frame_ids().map(|frame| is_own(profile, frame)).collect() }
    }

    /// Whether a frame is the user's own.
    pub fn contains(&self, frame: FrameId) -> bool {
        self.by_frame[frame.index()]
    }

    /// The frames of a stack that are further in than any of the user's own.
    pub fn called<'a>(&self, stack: &'a [FrameId]) -> &'a [FrameId] {
        &stack[..stack.iter().take_while(|frame| !self.contains(**frame)).count()]
    }

    /// The innermost frame of a [stack](Profile::stack_or_leaf) that is the user's own.
    pub fn innermost(&self, stack: &[FrameId]) -> Option<FrameId> {
        stack.iter().copied().find(|frame| self.contains(*frame))
    }
}

fn is_own(profile: &Profile, frame: FrameId) -> bool {
    let function = profile.function(frame);
    let module = &function.site.module;
    let name = function.name.as_deref();
    match module.kind {
        _ if function.kind() == FrameKind::Kernel => false,
        ModuleKind::File => {
            let source = profile.frame(frame).line.as_ref().map(|line| &*line.path);
            // A file that is not at hand may be.
            let is_static = || module.elf().is_none_or(|elf| elf.is_static);
            !(module.is_c_runtime()
                || runtimes::has_file(&module.name, &module.path)
                || source.is_some_and(runtimes::has_native_source)
                || name.is_some_and(|name| {
                    c_library::has_function(name, is_static) || runtimes::has_native_function(name)
                }))
        }
        ModuleKind::Source(language) => !runtimes::has_source(language, &module.path, name.unwrap_or_default()),
        ModuleKind::Jit { .. } => name.is_some_and(|name| !runtimes::has_compiled_function(name)),
        _ => false,
    }
}
