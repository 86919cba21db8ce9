//! Keeps a decoder's panic on a damaged file from ending the program, and from being printed.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

thread_local! {
    static IS_EXPECTED: Cell<bool> = const { Cell::new(false) };
}

/// `None` if `decode` panics. All that it has changed must then be dropped.
#[cfg_attr(not(feature = "parquet"), expect(dead_code))]
pub(crate) fn catching_panics<T>(decode: impl FnOnce() -> T) -> Option<T> {
    IS_EXPECTED.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_EXPECTED.set(false);
    outcome.ok()
}

/// Has those panics logged instead of printed. It changes the whole process, so it is for programs to call.
pub fn hide_caught_panics() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(
        move |panic| if IS_EXPECTED.get() { log::debug!("the decoder {panic}") } else { print(panic) },
    ));
}
