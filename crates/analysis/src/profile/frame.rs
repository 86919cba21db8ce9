//! The named code of a profile.

use crate::code::{ModuleKind, ModuleOffset};
use crate::index::index_type;
use crate::selection::Selection;
use crate::stacks::Site;
use oxperf_base::Language;
use oxperf_fleet::table::Kind;
use oxperf_symbols::SourceLine;
use std::borrow::Cow;
use std::sync::Arc;

index_type! {
    /// A frame of one profile. They are numbered alike in every run.
    #[derive(zerocopy::IntoBytes, zerocopy::Immutable)]
    #[repr(transparent)]
    FrameId
}

index_type! {
    /// A function of one profile. They are numbered alike in every run.
    FunctionId
}

/// What a frame is. Views colour and group by this, and never by how a name reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    /// A function of a program or a library.
    Native,
    /// One that was inlined into such a function.
    Inlined,
    /// Any function in the kernel, inlined or not.
    Kernel,
    /// Code that was compiled while the program ran.
    Jit,
    /// A function that an interpreter ran.
    Interpreted,
    /// No code: it ends the stack of a thread that was not running.
    Marker(Waiting),
    /// No code: it is the only frame of time whose stack the recorder has missed.
    NoStack,
}

/// Why a thread was not running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Waiting {
    /// It waited for something to happen.
    Blocked,
    /// It waited for a CPU.
    Preempted,
}

impl Waiting {
    /// The word for the state.
    pub fn state(self) -> &'static str {
        match self {
            Self::Blocked => "blocked",
            Self::Preempted => "preempted",
        }
    }

    /// The name of its marker in stacks.
    pub fn label(self) -> &'static str {
        match self {
            Self::Blocked => "[blocked]",
            Self::Preempted => "[preempted]",
        }
    }
}

/// A function, or an address that is in none that is known.
pub struct Function {
    /// One of its sites.
    pub site: Arc<Site>,
    /// Where its code starts, or that of one function that it was inlined into.
    pub start: ModuleOffset,
    /// Without parameters. `None` for code that no symbol covers.
    pub name: Option<Arc<str>>,
    /// The name with its parameters, in a language that overloads names.
    pub signature: Option<Arc<str>>,
    /// Whether it stands for the copies that were inlined into other functions.
    pub is_inlined: bool,
}

impl Function {
    /// The kind of its frames.
    pub fn kind(&self) -> FrameKind {
        match self.site.module.kind {
            _ if self.site.module.is_kernel() => FrameKind::Kernel,
            ModuleKind::Source(Language::Python | Language::Ruby) | ModuleKind::Listed(Kind::Interpreted) => {
                FrameKind::Interpreted
            }
            ModuleKind::Source(_) | ModuleKind::Jit { .. } | ModuleKind::Listed(Kind::Jit) => FrameKind::Jit,
            ModuleKind::NoStack | ModuleKind::Listed(Kind::Marker) => FrameKind::NoStack,
            _ if self.is_inlined => FrameKind::Inlined,
            _ => FrameKind::Native,
        }
    }

    /// Whether a selection shows the samples in it.
    pub fn is_shown_by(&self, selection: &Selection) -> bool {
        selection.shows_code(&self.site.module, self.name.as_deref(), self.signature.as_deref())
    }

    /// What people are shown: its signature, if it has one.
    pub fn full_name(&self) -> Option<&Arc<str>> {
        self.signature.as_ref().or(self.name.as_ref())
    }

    /// Its full name in stacks, where its module's name, in brackets, stands in for an unknown one.
    pub fn label(&self) -> Cow<'_, str> {
        self.signature.as_deref().map_or_else(|| self.plain_label(), Cow::Borrowed)
    }

    /// The same without parameters, which two builds are more likely to agree in.
    pub fn plain_label(&self) -> Cow<'_, str> {
        let module = &self.site.module.name;
        match &self.name {
            Some(name) => Cow::Borrowed(name),
            None if self.kind() == FrameKind::Jit => Cow::Borrowed("[JIT]"),
            None if module.starts_with('[') => Cow::Borrowed(module),
            None => Cow::Owned(format!("[{module}]")),
        }
    }
}

/// A place in a function. A site is one frame for its own function and one for each that was inlined there.
pub struct Frame {
    /// What it is in.
    pub function: FunctionId,
    /// Its address.
    pub site: Arc<Site>,
    /// Its line in that function, if lines were asked for and are known.
    pub line: Option<SourceLine>,
}
