//! Programs that run in the kernel. They are compiled at run time, for the running kernel and the question asked.
//!
//! Internal to oxperf: nothing here is stable. Programs use the `oxperf` crate.

pub mod btf;
pub fn check_privilege() -> oxperf_format::Result<()> {
    Ok(())
}
