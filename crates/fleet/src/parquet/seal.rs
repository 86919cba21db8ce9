//! What oxperf adds to the footer of its own files. Engines need none of it.

use parquet::file::metadata::{FileMetaData, KeyValue};

/// Engines keep a footer's entries when they copy a file, but not the name of its maker.
pub const MAKER: &str = concat!("oxperf version ", env!("CARGO_PKG_VERSION"));
const SCHEMA_KEY: &str = "oxperf.schema";
const CHECKSUM_KEY: &str = "oxperf.crc32";
const LOST_KEY: &str = "oxperf.lost";

/// `pages` is all of the file that comes before its footer. Without the checksum, a changed bit could be a wrong
/// weight.
pub fn entries(pages: &[u8], lost: u64) -> [KeyValue; 3] {
    let checksum = format!("{} {:08x}", pages.len(), crc32fast::hash(pages));
    [(SCHEMA_KEY, "1".to_owned()), (CHECKSUM_KEY, checksum), (LOST_KEY, lost.to_string())]
        .map(|(key, value)| KeyValue::new(key.to_owned(), value))
}

fn entry<'a>(footer: &'a FileMetaData, key: &str) -> Option<&'a str> {
    footer.created_by().filter(|maker| maker.starts_with("oxperf "))?;
    footer.key_value_metadata()?.iter().find(|entry| entry.key == key)?.value.as_deref()
}

/// True of any file that has no checksum.
pub fn is_intact(footer: &FileMetaData, file: &[u8]) -> bool {
    let matches = |stored: &str| {
        let (length, checksum) = stored.split_once(' ')?;
        Some(crc32fast::hash(file.get(..length.parse().ok()?)?) == u32::from_str_radix(checksum, 16).ok()?)
    };
    entry(footer, CHECKSUM_KEY).is_none_or(|stored| matches(stored) == Some(true))
}

pub fn lost(footer: &FileMetaData) -> u64 {
    entry(footer, LOST_KEY).and_then(|count| count.parse().ok()).unwrap_or(0)
}
