//! The names that people wrote, from those that linkers see.

mod ada;
mod clones;
mod cpp;
mod cursor;
mod d;
mod evidence;
mod fortran;
mod haskell;
mod limits;
mod ocaml;
mod pascal;
mod rust;
mod suffixes;

#[cfg(test)]
mod tests;

pub(crate) use clones::is_cold_part;
pub use clones::{stable_name, without_clones};
pub(crate) use evidence::Evidence;
use suffixes::split_version;

/// The name without hashes, parameters or return types. Gives the raw name if it is not mangled or cannot be
/// demangled. A version such as `@plt` stays.
pub fn demangle(raw: &[u8]) -> String {
    let raw = String::from_utf8_lossy(raw);
    let (mangled, version) = split_version(&raw);
    // Rust's older scheme is a part of C++'s, so Rust comes first.
    let languages = [rust::name, cpp::name, d::name, ocaml::name, fortran::name, haskell::name, pascal::name];
    match languages.iter().find_map(|name| name(mangled)) {
        Some(name) => name + version,
        None => raw.into_owned(),
    }
}

/// The name with its parameters, as perf shows C++: `int ns::twice<int>(int) [clone .cold]`. `None` in languages
/// whose symbols have no parameters, such as C and Rust.
pub fn signature(raw: &[u8]) -> Option<String> {
    let (mangled, version) = split_version(str::from_utf8(raw).ok()?);
    if rust::name(mangled).is_some() {
        return None;
    }
    let languages = [cpp::signature, d::signature, pascal::signature];
    Some(languages.iter().find_map(|signature| signature(mangled))? + version)
}
