//! What the C library knows, and no crate asks it for.

use std::ffi::CStr;

/// What the user's locale sets between groups of digits.
pub fn thousands_separator() -> String {
    // SAFETY: the locale is checked before it is used, and its string is copied before it is freed.
    unsafe {
        let locale = libc::newlocale(libc::LC_NUMERIC_MASK, c"".as_ptr(), std::ptr::null_mut());
        if locale.is_null() {
            return String::new();
        }
        let separator = CStr::from_ptr(libc::nl_langinfo_l(libc::THOUSEP, locale)).to_str().unwrap_or(" ").to_owned();
        libc::freelocale(locale);
        separator
    }
}
