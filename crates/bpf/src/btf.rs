//! The kernel's description of its own types.

use foldhash::HashMap;
use oxperf_base::{Error, Result};
use oxperf_format::bytes::{Cursor, until_nul};
use std::path::Path;

pub mod kind {
    pub const INT: u8 = 1;
    pub const POINTER: u8 = 2;
    pub const ARRAY: u8 = 3;
    pub const STRUCT: u8 = 4;
    pub const UNION: u8 = 5;
    pub const ENUM: u8 = 6;
    pub const TYPEDEF: u8 = 8;
    pub const FUNCTION: u8 = 12;
    pub const PROTOTYPE: u8 = 13;
    pub const VARIABLE: u8 = 14;
    pub const SECTION: u8 = 15;
}

/// Bounds the following of types that refer to each other.
const DEEPEST: usize = 32;

#[derive(Clone, Copy, Debug, Default)]
struct Type {
    kind: u8,
    has_bit_fields: bool,
    name: u32,
    /// A size, or another type.
    size_or_type: u32,
    count: u16,
    /// Where its members, elements or parameters are described.
    details: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member {
    pub offset: u32,
    pub size: u32,
    pub type_id: u32,
}

pub struct Btf {
    bytes: Vec<u8>,
    strings: usize,
    /// By id; 0 is void.
    types: Vec<Type>,
    /// The first structure, function or variable of each name, by the name's hash.
    by_name: HashMap<(u8, u64), u32>,
}

fn hash(name: &[u8]) -> u64 {
    std::hash::BuildHasher::hash_one(&foldhash::quality::FixedState::default(), name)
}

impl Btf {
    /// `sys` is where sysfs is.
    pub fn of_kernel(sys: &Path) -> Result<Self> {
        let (path, cure) = (sys.join("kernel/btf/vmlinux"), "the kernel needs CONFIG_DEBUG_INFO_BTF");
        let bytes = std::fs::read(&path).map_err(|error| {
            Error::io(format_args!("cannot read the kernel's BTF, {}", path.display()), error).help(cure)
        })?;
        Self::parse(bytes)
            .ok_or_else(|| Error::new(format!("{} is not BTF that oxperf knows", path.display())).help(cure))
    }

    pub fn parse(bytes: Vec<u8>) -> Option<Self> {
        let mut header = Cursor::new(&bytes);
        header.u16().filter(|magic| *magic == 0xeb9f).and(header.u16())?;
        let [start, types, length, strings] =
            [header.u32()?, header.u32()?, header.u32()?, header.u32()?].map(|number| number as usize);
        let (mut input, end) = (Cursor::new(bytes.get(start + types..start + types + length)?), start + types + length);
        let mut btf = Self {
            bytes: Vec::new(),
            strings: start + strings,
            types: vec![Type::default()],
            by_name: HashMap::default(),
        };
        while !input.rest().is_empty() {
            let (name, info, size_or_type) = (input.u32()?, input.u32()?, input.u32()?);
            let (kind, count, details) = ((info >> 24 & 31) as u8, info as u16, (end - input.rest().len()) as u32);
            input.take(match kind {
                kind::INT | kind::VARIABLE | 17 => 4,
                kind::ARRAY => 12,
                kind::STRUCT | kind::UNION | kind::SECTION | 19 => 12 * u64::from(count),
                kind::ENUM | kind::PROTOTYPE => 8 * u64::from(count),
                ..20 => 0,
                _ => return None,
            })?;
            if matches!(kind, kind::STRUCT | kind::FUNCTION | kind::VARIABLE | kind::ENUM) && name != 0 {
                btf.by_name
                    .entry((kind, hash(until_nul(bytes.get(btf.strings + name as usize..)?))))
                    .or_insert(btf.types.len() as u32);
            }
            btf.types.push(Type { kind, has_bit_fields: info >> 31 == 1, name, size_or_type, count, details });
        }
        Some(Self { bytes, ..btf })
    }

    fn text(&self, offset: u32) -> &str {
        str::from_utf8(until_nul(self.bytes.get(self.strings + offset as usize..).unwrap_or_default()))
            .unwrap_or_default()
    }

    fn details<const N: usize>(&self, of: &Type, count: usize) -> impl Iterator<Item = [u32; N]> {
        let words = self.bytes[of.details as usize..].as_chunks::<4>().0.as_chunks::<N>().0;
        words.iter().take(count).map(|entry| entry.map(u32::from_ne_bytes))
    }

    pub fn find(&self, kind: u8, name: &str) -> Option<u32> {
        self.by_name
            .get(&(kind, hash(name.as_bytes())))
            .copied()
            .filter(|id| self.text(self.types[*id as usize].name) == name)
    }

    /// Looks through typedefs, qualifiers and variables.
    fn resolve(&self, id: u32) -> Option<&Type> {
        let is_transparent = |of: &&Type| matches!(of.kind, kind::TYPEDEF..=11 | kind::VARIABLE | 18);
        let mut chain =
            std::iter::successors(self.types.get(id as usize), |of| self.types.get(of.size_or_type as usize));
        chain.by_ref().take(DEEPEST).find(|of| !is_transparent(of))
    }

    /// The names that a type goes by, from its own to that of what it stands for.
    pub fn names(&self, id: u32) -> Vec<&str> {
        let chain = std::iter::successors(self.types.get(id as usize), |of| {
            matches!(of.kind, kind::TYPEDEF..=11 | kind::VARIABLE | 18)
                .then(|| self.types.get(of.size_or_type as usize))?
        });
        chain
            .take(DEEPEST)
            .filter(|of| of.kind != kind::VARIABLE)
            .map(|of| self.text(of.name))
            .filter(|name| !name.is_empty())
            .collect()
    }

    pub fn size(&self, id: u32) -> Option<u32> {
        let (mut of, mut count) = (self.resolve(id)?, 1u32);
        for _ in 0..DEEPEST {
            match of.kind {
                kind::POINTER => return count.checked_mul(8),
                kind::ARRAY => {
                    let [element, _, length] = self.details(of, 1).next()?;
                    (of, count) = (self.resolve(element)?, count.checked_mul(length)?);
                }
                _ => return count.checked_mul(of.size_or_type),
            }
        }
        None
    }

    pub fn size_of(&self, structure: &str) -> Option<u32> {
        self.size(self.find(kind::STRUCT, structure)?)
    }

    /// Looks inside anonymous members too, where RANDSTRUCT puts most of a task's. `budget` bounds the search.
    fn member_of(&self, id: u32, name: &str, budget: &mut usize) -> Option<Member> {
        *budget = budget.checked_sub(1)?;
        let of = self.resolve(id).filter(|of| matches!(of.kind, kind::STRUCT | kind::UNION))?;
        self.details(of, of.count.into()).find_map(|[own_name, type_id, position]| {
            let offset = if of.has_bit_fields { position & 0xff_ffff } else { position } / 8;
            let inner = match self.text(own_name) {
                "" => self.member_of(type_id, name, budget)?,
                own => (own == name).then(|| Member { offset: 0, size: self.size(type_id).unwrap_or(0), type_id })?,
            };
            Some(Member { offset: inner.offset.checked_add(offset)?, ..inner })
        })
    }

    /// A member by a path like `mm_struct.mmap_lock.owner`.
    pub fn member(&self, path: &str) -> Option<Member> {
        let mut names = path.split('.');
        let whole = Member { offset: 0, size: 0, type_id: self.find(kind::STRUCT, names.next()?)? };
        names.try_fold(whole, |outer, name| {
            let inner = self.member_of(outer.type_id, name, &mut 256)?;
            Some(Member { offset: outer.offset.checked_add(inner.offset)?, ..inner })
        })
    }

    /// The first of some paths that this kernel has.
    pub fn require(&self, paths: &[&str]) -> Result<Member> {
        let missing = || {
            Error::new(format!("this kernel has no `{}`", paths[0]))
                .help("it was built without the feature, or has changed in a way that oxperf does not know")
        };
        paths.iter().find_map(|path| self.member(path)).ok_or_else(missing)
    }

    pub fn enumerator(&self, enumeration: &str, name: &str) -> Option<u32> {
        let of = &self.types[self.find(kind::ENUM, enumeration)? as usize];
        self.details(of, of.count.into()).find(|[own, _]| self.text(*own) == name).map(|[_, value]| value)
    }

    /// A function's id, its number of parameters, and the size of its result.
    pub fn function(&self, name: &str) -> Option<(u32, usize, u32)> {
        let id = self.find(kind::FUNCTION, name)?;
        let prototype = self.types.get(self.types[id as usize].size_or_type as usize)?;
        Some((id, prototype.count.into(), self.size(prototype.size_or_type).unwrap_or(0)))
    }
}
