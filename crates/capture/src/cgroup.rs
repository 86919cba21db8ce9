//! Finds cgroups by name and by pattern, in the hierarchy that has the perf_event controller.

use crate::sys::{self, Subject};
use oxperf_base::text::printable;
use oxperf_base::{Error, Machine, Result};
use oxperf_format::attr::{Attr, AttrFlags, pmu_type, software};
use regex_lite::Regex;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cgroup {
    /// Its path below the mount, without a leading slash; `/` for the root.
    pub name: String,
    /// The kernel's id, which is the inode number of its folder.
    pub id: u64,
    /// 0 for the root of the mount.
    pub level: u32,
}

#[derive(Clone, Debug)]
pub struct Hierarchy {
    pub mount: PathBuf,
    pub is_version_1: bool,
}

impl Cgroup {
    /// The same however its name was written; empty for the root.
    pub(crate) fn path(&self) -> &std::path::Path {
        self.name.trim_matches('/').as_ref()
    }
}

pub fn no_controller() -> (String, String) {
    (
        "the cgroup has no perf_event controller".to_owned(),
        "it may have been removed; on a fresh cgroup2 mount, enable any controller first: `echo +cpu > /sys/fs/cgroup/cgroup.subtree_control`".to_owned(),
    )
}

impl Hierarchy {
    pub fn find(machine: &Machine) -> Result<Self> {
        let mounts = std::fs::read(machine.proc.join("mounts")).unwrap_or_default();
        let hierarchy = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
            [_, mount, kind, options, ..]
                if kind == "cgroup2"
                    || (kind == "cgroup" && options.split(',').any(|option| option == "perf_event")) =>
            {
                Some(Self { mount: mount.replace("\\040", " ").into(), is_version_1: kind == "cgroup" })
            }
            _ => None,
        };
        // A controller that a version 1 hierarchy has is missing from the unified one.
        let found = String::from_utf8_lossy(&mounts)
            .lines()
            .filter_map(hierarchy)
            .min_by_key(|hierarchy| !hierarchy.is_version_1);
        found.ok_or_else(|| {
            Error::new("no cgroup hierarchy with the perf_event controller is mounted")
                .help("`sudo mount -t cgroup2 none /sys/fs/cgroup`")
        })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.mount.join(name.trim_start_matches('/'))
    }

    pub fn open(&self, cgroup: &Cgroup) -> std::io::Result<OwnedFd> {
        File::open(self.path(&cgroup.name)).map(OwnedFd::from)
    }

    /// The name is kept as it was given.
    pub fn named(&self, name: &str) -> Result<Cgroup> {
        let Some(folder) = self.path(name).metadata().ok().filter(|folder| folder.is_dir()) else {
            let all = self.all();
            let cure = format!("names are paths below {}", self.mount.display());
            return Err(Error::new(format!("there is no cgroup `{}`", printable(name))).suggest(
                name,
                all.iter().map(|cgroup| &*cgroup.name),
                &cure,
            ));
        };
        let level = name.split('/').filter(|part| !part.is_empty() && *part != ".").count() as u32;
        Ok(Cgroup { name: if name.is_empty() { "/" } else { name }.to_owned(), id: folder.ino(), level })
    }

    /// Parents before their children, and siblings by name.
    pub fn all(&self) -> Vec<Cgroup> {
        self.walk(|_| {})
    }

    /// Refuses a hierarchy in whose cgroups perf events do not see their tasks. All but the root have the controller,
    /// or none has.
    pub(crate) fn check_controller(&self, cpu: u32) -> Result<()> {
        let entries = std::fs::read_dir(&self.mount).into_iter().flatten().flatten();
        let Some(child) = entries.into_iter().find(|entry| entry.path().is_dir()) else { return Ok(()) };
        let attr = Attr { flags: AttrFlags::DISABLED, ..Attr::new(pmu_type::SOFTWARE, software::DUMMY) };
        let open =
            |folder: File| sys::perf_event_open(&attr, Subject::Cgroup(folder.as_fd()), Some(cpu), None, None).err();
        if File::open(child.path()).ok().and_then(open) == Some(rustix::io::Errno::NOENT) && child.path().exists() {
            let (cause, cure) = no_controller();
            let name = printable(&child.file_name().to_string_lossy()).into_owned();
            return Err(Error::new(format!("cannot tell the tasks in `{name}` from others: {cause}")).help(cure));
        }
        Ok(())
    }

    /// Like [`Self::all`], and calls `visit` with each folder before it is listed.
    pub(crate) fn walk(&self, mut visit: impl FnMut(&std::path::Path)) -> Vec<Cgroup> {
        let mut all = Vec::new();
        let mut pending = Vec::from_iter(self.mount.metadata().ok().map(|root| Cgroup {
            name: "/".to_owned(),
            id: root.ino(),
            level: 0,
        }));
        while let Some(parent) = pending.pop() {
            visit(&self.path(&parent.name));
            let entries = std::fs::read_dir(self.path(&parent.name)).into_iter().flatten().flatten();
            let first_child = pending.len();
            pending.extend(entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| {
                let name = format!("{}/{}", parent.name, entry.file_name().to_string_lossy());
                Cgroup { name: name.trim_start_matches('/').to_owned(), id: entry.ino(), level: parent.level + 1 }
            }));
            pending[first_child..].sort_by(|a, b| b.name.cmp(&a.name));
            all.push(parent);
        }
        all
    }
}

/// The argument of `--for-each-cgroup`.
#[derive(Clone, Debug)]
pub struct Selector {
    items: Vec<String>,
    /// One for each item, if any item looks like a pattern.
    patterns: Vec<Regex>,
}

impl Selector {
    pub fn parse(text: &str) -> Result<Self> {
        let items: Vec<String> = text.split(',').map(str::to_owned).collect();
        let compile = |item: &String| {
            let invalid = |error| {
                Error::at(format_args!("invalid pattern: {error}"), item, 0..item.len())
                    .help("patterns are POSIX basic expressions, as in `^system.slice/.*service$`")
            };
            Regex::new(&if item.is_empty() { "^/$".to_owned() } else { from_basic_syntax(item) }).map_err(invalid)
        };
        let has_patterns = text.contains(['{', '}', '[', ']', '(', ')', '|', '*', '+', '?', '^', '$']);
        Ok(Self { patterns: items.iter().filter(|_| has_patterns).map(compile).collect::<Result<_>>()?, items })
    }

    /// Whether a cgroup that appears later is one of ours.
    pub fn selects(&self, cgroup: &Cgroup) -> bool {
        let is_named = self.patterns.is_empty() && self.items.iter().any(|item| item.trim_matches('/') == cgroup.name);
        is_named || self.patterns.iter().any(|pattern| pattern.is_match(&cgroup.name))
    }

    pub fn expand(&self, hierarchy: &Hierarchy) -> Result<Vec<Cgroup>> {
        let mut cgroups = if self.patterns.is_empty() {
            self.items.iter().map(|item| hierarchy.named(item)).collect::<Result<_>>()?
        } else {
            hierarchy.all()
        };
        if let Some((_, item)) = self
            .patterns
            .iter()
            .zip(&self.items)
            .find(|(pattern, _)| !cgroups.iter().any(|cgroup| pattern.is_match(&cgroup.name)))
        {
            return Err(Error::new(format!("no cgroup matches the pattern `{}`", printable(item))).help(format!(
                "patterns are POSIX basic expressions (write `\\|` and `\\+`), tried on paths below {} without the leading slash",
                hierarchy.mount.display()
            )));
        }
        let mut seen = foldhash::HashSet::default();
        cgroups.retain(|cgroup| (self.patterns.is_empty() || self.selects(cgroup)) && seen.insert(cgroup.id));
        Ok(cgroups)
    }
}

/// In a basic expression, `| + ? ( ) { }` are operators only after a backslash.
fn from_basic_syntax(basic: &str) -> String {
    let (mut extended, mut characters, mut is_in_brackets) = (String::new(), basic.chars(), false);
    while let Some(c) = characters.next() {
        match c {
            '\\' if !is_in_brackets => match characters.next() {
                Some(operator @ ('|' | '+' | '?' | '(' | ')' | '{' | '}')) => extended.push(operator),
                other => extended.extend(['\\'].into_iter().chain(other)),
            },
            '*' if extended.is_empty() || extended == "^" => extended.push_str("\\*"),
            '\\' | '|' | '+' | '?' | '(' | ')' | '{' | '}' => extended.extend(['\\', c]),
            _ => {
                is_in_brackets = c == '[' || (is_in_brackets && c != ']');
                extended.push(c);
            }
        }
    }
    extended
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_are_basic_and_unanchored() {
        let selects = |list, name: &str| {
            Selector::parse(list).unwrap().selects(&Cgroup { name: name.to_owned(), id: 1, level: 1 })
        };
        assert!(selects("b.*", "a/bc") && selects("a+", "xa+") && selects(r"^\(a\|b\)$", "b") && selects("x*y,", "/"));
        assert!(!selects("a+", "aa") && !selects("a.b", "axb") && !selects("^b", "a/b"));
    }
}
