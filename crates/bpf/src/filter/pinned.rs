//! Filters for users without privilege: root pins one program that works from tables, and users fill in the tables.
//!
//! Anyone can write to the tables, so the program only ever compares what it finds there, and never takes it for an
//! address.

use super::sources::Reader;
use super::terms::{Source, TERMS};
use super::{Filter, Next, Test};
use crate::Kernel;
use crate::builder::{Builder, Operation, Relation, Value};
use crate::object::{Hook, Map, Program};
use crate::sys::{self, RawMap};
use oxperf_base::{Error, Result};
use oxperf_format::attr::Attr;
use std::ffi::CString;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

const MOST_FILTERS: usize = 64;
const MOST_TESTS: usize = 64;
const MOST_DESCRIPTORS: usize = 1 << 16;
/// Room for every [`Source`], rounded up so that a mask can bound an index.
const SOURCES: usize = 32;
/// The names change with the layout of the tables.
const NAMES: [&str; 4] = ["program-1", "tables-1", "events-1", "sources-1"];

/// The words of a test in a table, which starts with the number of dropped samples.
mod test {
    pub const SOURCE: usize = 0;
    pub const SHIFT: usize = 1;
    pub const MASK: usize = 2;
    pub const CONSTANT: usize = 3;
    /// The outcomes of the comparison that make the test true.
    pub const OUTCOMES: usize = 4;
    pub const IF_TRUE: usize = 5;
    pub const IF_FALSE: usize = 6;
    pub const WORDS: usize = 7;
}

const TABLE_WORDS: usize = 1 + MOST_TESTS * test::WORDS;
const LESS: u64 = 1;
const EQUAL: u64 = 2;
const GREATER: u64 = 4;
const SHARES_BITS: u64 = 8;
const KEEP: u64 = MOST_TESTS as u64;

fn folder(sys: &Path) -> PathBuf {
    sys.join("fs/bpf/oxperf_filter")
}

fn c_path(path: &Path) -> CString {
    CString::new(path.as_os_str().as_encoded_bytes()).unwrap_or_default()
}

fn write_test(code: &mut Builder, test: Value, words: Value, next: Value) {
    let [source, shift, mask, constant, outcomes] =
        [test::SOURCE, test::SHIFT, test::MASK, test::CONSTANT, test::OUTCOMES].map(|word| code.load(test, word));
    code.change(source, Operation::And, SOURCES as u64 - 1);
    code.change(shift, Operation::And, 63);
    let value = code.element(words, source, 1);
    code.scope(|code| {
        let word = code.load(value, 0);
        code.set(value, word);
    });
    code.change(value, Operation::ShiftRight, shift);
    code.change(value, Operation::And, mask);
    code.block(|code, end| {
        let follow = |code: &mut Builder, word| {
            let step = code.load(test, word);
            code.set(next, step);
        };
        follow(code, test::IF_TRUE);
        for (condition, outcome) in [
            (constant.exceeds(value), LESS),
            (value.is(constant), EQUAL),
            (value.exceeds(constant), GREATER),
            (value.has(constant), SHARES_BITS),
        ] {
            code.when(outcomes.has(outcome), |code| code.jump_if(condition, end));
        }
        follow(code, test::IF_FALSE);
    });
}

pub fn pin(kernel: &Kernel, sys: &Path) -> Result<()> {
    let (tables, events, sources) =
        (Map::hash(1, TABLE_WORDS, MOST_FILTERS)?, Map::hash(1, 1, MOST_DESCRIPTORS)?, Map::array(1, 1)?);
    let reader = |source| Reader::new(source, Some(&Attr::default()), kernel);
    let mut readers: Vec<(Source, Reader)> =
        TERMS.iter().filter_map(|term| Some((term.source, reader(term.source).ok()?))).collect();
    readers.sort_by_key(|(source, _)| *source as usize);
    readers.dedup_by_key(|(source, _)| *source);
    sources.set(&[0], &[readers.iter().map(|(source, _)| 1 << *source as u32).sum()])?;
    let id = reader(Source::Id)?;
    let program = Program::load(Hook::Sample, |code| {
        let table = code.variable(0);
        code.scope(|code| {
            let id = id.write(code);
            code.with_entry(&events, id, |code, key| {
                let key = code.load(key, 0);
                let found = code.lookup(&tables, &[key]);
                code.set(table, found);
            });
        });
        code.exit_if(table.is(0), 0);
        let (words, next) = (code.buffer(&[0.into(); SOURCES]), code.variable(0));
        for (source, reader) in &readers {
            code.scope(|code| {
                let word = reader.write(code);
                code.store(words, *source as usize, word);
            });
        }
        for step in 0..MOST_TESTS {
            code.when(next.is(step as u64), |code| {
                let test = code.offset(table, 8 * (1 + step * test::WORDS) as u32);
                write_test(code, test, words, next);
            });
        }
        code.exit_if(next.is(KEEP), 1);
        code.add_atomically(table, 0, 1);
    })?;
    unpin(sys)?;
    let folder = folder(sys);
    let failed = |error| {
        Error::io(format_args!("cannot pin the filter in {}", folder.display()), error)
            .help("`sudo mount -t bpf bpf /sys/fs/bpf`")
    };
    let allow = |path: &Path, mode| std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).map_err(failed);
    std::fs::create_dir(&folder).map_err(failed)?;
    for (name, object) in
        NAMES.iter().zip([&program.descriptor, &tables.0.descriptor, &events.0.descriptor, &sources.0.descriptor])
    {
        sys::pin(object.as_fd(), &c_path(&folder.join(name))).map_err(|error| failed(error.into()))?;
        allow(&folder.join(name), 0o666)?;
    }
    let root = folder.with_file_name("");
    allow(&folder, 0o755).and_then(|()| allow(&root, root.metadata().map_err(failed)?.permissions().mode() | 0o055))
}

pub fn unpin(sys: &Path) -> Result<()> {
    match std::fs::remove_dir_all(folder(sys)) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
            Err(Error::io("cannot unpin the filter", error).help("run as root"))
        }
        _ => Ok(()),
    }
}

/// One of the shared tables, which is ours until it is dropped.
pub struct Table {
    program: OwnedFd,
    tables: Map,
    events: Map,
    /// Our process, and the event.
    key: u64,
}

/// Whether the kernel lets this process open pinned objects, as any process may from Linux 5.19. One that does not
/// says EPERM before it looks at the path.
pub fn can_be_opened() -> bool {
    sys::open_pinned(c"").err() != Some(rustix::io::Errno::PERM)
}

impl Table {
    /// `None` if nothing is pinned.
    pub fn take(filter: &Filter, event: usize, sys: &Path) -> Result<Option<Self>> {
        let [program, maps @ ..] = NAMES.map(|name| sys::open_pinned(&c_path(&folder(sys).join(name))));
        let (Ok(program), [Ok(tables), Ok(events), Ok(sources)]) =
            (program, maps.map(|map| RawMap::new(map?).map(Map)))
        else {
            return Ok(None);
        };
        let table = Self { program, tables, events, key: u64::from(std::process::id()) << 32 | event as u64 };
        let words = encode(filter, sources.total(0))?;
        // What a killed recorder left behind.
        table.release(|key| !Path::new(&format!("/proc/{}", key >> 32)).exists());
        let full = |_| {
            Error::new(format!("all {MOST_FILTERS} shared filters are in use"))
                .help("wait for another recording to end, or run as root")
        };
        table.tables.set(&[table.key], &words).map_err(full)?;
        Ok(Some(table))
    }

    pub fn program(&self) -> BorrowedFd<'_> {
        self.program.as_fd()
    }

    pub fn add_event(&self, id: u64) -> Result<()> {
        self.events.set(&[id], &[self.key])
    }

    pub fn dropped(&self) -> u64 {
        self.tables.get(&[self.key]).first().copied().unwrap_or(0)
    }

    fn release(&self, is_chosen: impl Fn(u64) -> bool) {
        let chosen: Vec<Vec<u64>> = self.tables.keys().into_iter().filter(|key| is_chosen(key[0])).collect();
        if !chosen.is_empty() {
            self.events
                .keys()
                .iter()
                .filter(|id| chosen.contains(&self.events.get(id)))
                .for_each(|id| _ = self.events.0.delete(id));
            chosen.iter().for_each(|key| _ = self.tables.0.delete(key));
        }
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        self.release(|key| key == self.key);
    }
}

/// `sources` has a bit for each that the pinned program can read.
fn encode(filter: &Filter, sources: u64) -> Result<Vec<u64>> {
    let mut words = vec![0];
    for (index, step) in filter.steps.iter().enumerate() {
        let refuse = |cause: &str| step.locate(Error::new(cause)).help("run as root, or with CAP_BPF and CAP_PERFMON");
        let Test::Compare(term, relation, constant) = step.test else {
            return Err(refuse("a filter on locks needs privilege"));
        };
        if index == MOST_TESTS {
            return Err(refuse(&format!("without privilege a filter has up to {MOST_TESTS} tests")));
        }
        if sources >> term.source as u32 & 1 == 0 {
            return Err(refuse("the pinned filter cannot read this term in this kernel"));
        }
        let outcomes = match relation {
            Relation::Equal => EQUAL,
            Relation::Unequal => LESS | GREATER,
            Relation::Less => LESS,
            Relation::AtMost => LESS | EQUAL,
            Relation::Greater => GREATER,
            Relation::AtLeast => GREATER | EQUAL,
            Relation::SharesBits => SHARES_BITS,
        };
        let [if_true, if_false] = [step.if_true, step.if_false].map(|next| match next {
            Next::Step(step) => step as u64,
            Next::Keep => KEEP,
            Next::Drop => KEEP + 1,
        });
        words.extend([term.source as u64, term.shift, term.largest(), constant, outcomes, if_true, if_false]);
    }
    words.resize(TABLE_WORDS, 0);
    Ok(words)
}
