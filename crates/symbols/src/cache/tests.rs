use super::{Cache, CacheEntry, FileKind};
use crate::testing::seeded;
use proptest::prelude::*;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use tempfile::TempDir;

const ID: &[u8] = &[0xab, 0xcd, 0xef];

/// A cache, in a folder that has room for other files.
fn cache_with_limit(limit: u64) -> (TempDir, Cache) {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache { directory: folder.path().join("cache"), limit };
    (folder, cache)
}

fn add(cache: &Cache, id: &[u8], original: &str, mut contents: &[u8]) -> PathBuf {
    cache.add(id, Path::new(original), FileKind::Binary, &mut contents).unwrap()
}

/// An entry whose id is also the second at which it was last used.
fn add_old(cache: &Cache, id: u8, size: usize) {
    let copy = add(cache, &[id, 0], "/bin/old", &vec![0; size]);
    let last_used = SystemTime::UNIX_EPOCH + Duration::from_secs(id.into());
    File::open(copy.parent().unwrap()).unwrap().set_modified(last_used).unwrap();
}

fn ids(entries: &[CacheEntry]) -> Vec<&str> {
    entries.iter().map(|entry| &*entry.id).collect()
}

#[test]
fn the_layout_is_perfs_and_private() {
    let (_folder, cache) = cache_with_limit(100);
    add(&cache, ID, "/usr/bin/tool", b"code");
    let link = cache.directory.join(".build-id/ab/cdef");
    assert_eq!(fs::read_link(&link).unwrap(), Path::new("../../usr/bin/tool/abcdef"));
    assert_eq!(cache.find(ID, FileKind::Binary), Some(link.join("elf")));
    assert_eq!(fs::read(link.join("elf")).unwrap(), b"code");
    assert_eq!(cache.find(ID, FileKind::Debug), None);
    let mode = |path: PathBuf| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([link.join("elf"), link, cache.directory].map(mode), [0o600, 0o700, 0o700]);
}

#[test]
fn a_long_id_is_found_by_what_a_recording_keeps_of_it() {
    let (_folder, cache) = cache_with_limit(100);
    add(&cache, &[7; 32], "/tool", b"code");
    assert!(cache.find(&[7; 20], FileKind::Binary).is_some());
    assert!(cache.find(&[7; 19], FileKind::Binary).is_none());
}

#[test]
fn an_entry_is_all_the_copies_of_one_id() {
    let (_folder, cache) = cache_with_limit(100);
    add(&cache, ID, "/usr/bin/tool", b"code");
    cache.add(ID, Path::new("/elsewhere"), FileKind::Debug, &mut &b"lines"[..]).unwrap();
    cache.add(&[1, 2], Path::new("[vdso]"), FileKind::Vdso, &mut &b"v"[..]).unwrap();
    let mut entries: Vec<_> = cache.entries().into_iter().map(|entry| (entry.id, entry.original, entry.size)).collect();
    entries.sort();
    assert_eq!(entries, [("0102".into(), "[vdso]".into(), 1), ("abcdef".into(), "/usr/bin/tool".into(), 9)]);
}

#[test]
fn a_copy_that_fails_leaves_the_earlier_one_and_no_draft() {
    let (folder, cache) = cache_with_limit(100);
    let copy = add(&cache, ID, "/tool", b"whole");
    // Reading a folder fails.
    let mut failing = b"half".chain(File::open(folder.path()).unwrap());
    assert!(cache.add(ID, Path::new("/tool"), FileKind::Binary, &mut failing).is_err());
    assert_eq!(fs::read(&copy).unwrap(), b"whole");
    assert_eq!(fs::read_dir(copy.parent().unwrap()).unwrap().count(), 1);
}

#[test]
fn a_recorded_path_does_not_lead_out_of_the_cache() {
    let (_folder, cache) = cache_with_limit(100);
    add(&cache, ID, "../tool", b"code");
    assert!(cache.directory.join("tool/abcdef/elf").is_file());
}

#[test]
fn a_link_that_leads_out_of_the_cache_is_not_pruned() {
    let (folder, cache) = cache_with_limit(0);
    let outside = folder.path().join("outside/file");
    fs::create_dir_all(outside.parent().unwrap()).unwrap();
    fs::write(&outside, b"precious").unwrap();
    fs::create_dir_all(cache.directory.join(".build-id/ab")).unwrap();
    symlink("../../../outside", cache.directory.join(".build-id/ab/cd")).unwrap();
    assert!(cache.prune().unwrap().is_empty());
    assert!(outside.is_file());
}

#[test]
fn a_hard_link_survives_a_rebuild_and_is_refused_after_one() {
    let (folder, cache) = cache_with_limit(100);
    let original = folder.path().join("tool");
    fs::write(&original, b"first").unwrap();
    let first = File::open(&original).unwrap();
    cache.add_link(ID, &original, FileKind::Binary, &first).unwrap();

    fs::remove_file(&original).unwrap();
    fs::write(&original, b"second").unwrap();
    assert_eq!(fs::read(cache.find(ID, FileKind::Binary).unwrap()).unwrap(), b"first");
    let refusal = cache.add_link(&[1, 2], &original, FileKind::Binary, &first).unwrap_err();
    assert_eq!(refusal.kind(), io::ErrorKind::NotFound);
}

#[test]
fn removing_takes_only_the_folders_that_it_empties() {
    let (_folder, cache) = cache_with_limit(100);
    add(&cache, ID, "/usr/bin/tool", b"code");
    let entry = cache.entries().remove(0);
    add(&cache, &[1, 2], "/usr/lib/library", b"code");
    cache.remove(&entry).unwrap();
    assert!(!cache.directory.join("usr/bin").exists());
    assert_eq!(ids(&cache.entries()), ["0102"]);
}

#[test]
fn finding_a_copy_saves_it_from_pruning() {
    let (_folder, cache) = cache_with_limit(20);
    for id in 1..=3 {
        add_old(&cache, id, 10);
    }
    cache.find(&[1, 0], FileKind::Binary).unwrap();
    assert_eq!(ids(&cache.prune().unwrap()), ["0200"]);
    assert_eq!(ids(&cache.entries()), ["0100", "0300"]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 30, ..seeded() })]

    #[test]
    fn pruning_keeps_as_many_of_the_newest_as_fit(sizes in prop::collection::vec(1..40usize, 0..8), limit in 0..120u64) {
        let (_folder, cache) = cache_with_limit(limit);
        for (id, size) in (1..).zip(&sizes) {
            add_old(&cache, id, *size);
        }
        let removed = cache.prune().unwrap();
        let kept = cache.entries();
        let kept_size: u64 = kept.iter().map(|entry| entry.size).sum();
        prop_assert!(kept_size <= limit);
        prop_assert!(removed.first().is_none_or(|newest| kept_size + newest.size > limit));
        let newest_first: Vec<String> = (1..=sizes.len()).rev().map(|id| format!("{id:02x}00")).collect();
        prop_assert_eq!([ids(&kept), ids(&removed)].concat(), newest_first);
    }
}
