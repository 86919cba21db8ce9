//! A table as Parquet. `docs/fleet-files.md` has the schema, which is a stored format.

mod cells;
mod claims;
mod columns;
mod read;
mod seal;
#[cfg(test)]
mod tests;
mod write;

pub(crate) use read::read;
pub use write::encode;

/// Fails in a build without Parquet.
pub fn check_support() -> oxperf_base::Result<()> {
    Ok(())
}
