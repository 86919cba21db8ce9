use super::*;
use crate::table::{Rows, Span};
use crate::testing::{NOON, rows, table, table_at};

const DAY: i64 = 1440 * NOON.duration;

/// Hosts `a` and `b` on two days, with the weights 1, 2, 4 and 8.
fn fleet() -> (tempfile::TempDir, Vec<PathBuf>) {
    let folder = tempfile::tempdir().unwrap();
    let mut paths = Vec::new();
    for (host, day, weight) in [("a", 0, 1), ("b", 0, 2), ("a", 1, 4), ("b", 1, 8)] {
        let span = Span { start: NOON.start + day * DAY, ..NOON };
        let path = folder.path().join(layout::path_of(host, span.start, 1));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        let table = table_at(Some(span), &[&format!("e host={host} main {weight} 1")]);
        std::fs::write(&path, parquet::encode(&table, &[]).unwrap()).unwrap();
        paths.push(path);
    }
    (folder, paths)
}

fn read(folder: &Path, condition: Option<&str>, times: [Option<i64>; 2]) -> Result<Input> {
    let mut scope = Scope::default();
    [scope.conditions.since, scope.conditions.until] = times;
    condition.map(|text| scope.conditions.require(text)).transpose()?;
    Ok(Input::of_folder(folder, &scope, &Workers { threads: 3, progress: &|_| {} })?.unwrap())
}

#[test]
fn a_folder_is_the_sum_of_its_files_each_once() {
    let (folder, paths) = fleet();
    std::os::unix::fs::symlink(folder.path(), folder.path().join("circle")).unwrap();
    std::os::unix::fs::symlink(&paths[0], folder.path().join("again.parquet")).unwrap();
    for other in ["_SUCCESS", ".draft.parquet", "notes.txt"] {
        std::fs::write(folder.path().join(other), "x").unwrap();
    }
    let input = read(folder.path(), None, [None; 2]).unwrap();
    assert_eq!((rows(&input.contents.table), input.damage), (vec!["e - main 15 4".to_owned()], vec![]));
}

#[test]
fn a_damaged_file_is_named_and_skipped_unless_it_cannot_match() {
    let (folder, paths) = fleet();
    std::fs::write(&paths[3], "PAR1").unwrap();
    let outcome = |condition, times| {
        let input = read(folder.path(), condition, times).unwrap();
        (rows(&input.contents.table).join(""), input.damage.len())
    };
    assert_eq!(outcome(None, [None; 2]), ("e - main 7 3".to_owned(), 1));
    assert_eq!(outcome(Some("host=a"), [None; 2]), ("e - main 5 2".to_owned(), 0));
    assert_eq!(outcome(Some("date=2027-01-02"), [None; 2]), ("e - main 3 2".to_owned(), 0));
    // Only the name of the file shows that.
    assert_eq!(outcome(None, [None, Some(NOON.start + DAY)]), ("e - main 3 2".to_owned(), 0));
    assert_eq!(outcome(Some("host=c"), [None; 2]), (String::new(), 0));
    assert!(read(folder.path(), None, [None; 2]).unwrap().damage[0].contains(paths[3].to_str().unwrap()));
}

#[test]
fn a_label_that_no_file_has_is_a_slip() {
    let (folder, _) = fleet();
    let error = read(folder.path(), Some("hots=a"), [None; 2]).unwrap_err().to_string();
    assert!(error.contains("has no label `hots`") && error.contains("`host`"), "{error}");
}

#[test]
fn each_format_is_known_by_its_bytes_with_gzip_or_without() {
    let table = table(&["cpu-clock - main;work 7 1"]);
    let profile = pprof::encode(&table, &table.sorted_rows(), |_| true);
    let utf16: Vec<u8> = "\u{feff}main;work 7\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [parquet::encode(&table, &[]).unwrap(), profile, b"\nmain;work 7".to_vec(), utf16] {
        for bytes in [crate::gzip(&bytes).unwrap(), bytes] {
            assert!(may_start_table(&bytes));
            let input = Input::of_file(&bytes[..], Path::new("file"), &Scope::default()).unwrap();
            assert!(rows(&input.contents.table)[0].contains(" main;work 7 "));
        }
    }
    assert!(!may_start_table(b"") && !may_start_table(b"\x7fELF\x02\x01") && !may_start_table(b"Hello\n"));
}

#[test]
fn a_small_file_does_not_unpack_to_any_size() {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    std::io::Write::write_all(&mut encoder, &vec![0; 1 << 20]).unwrap();
    let megabyte = encoder.finish().unwrap();
    assert!(inflate(&megabyte.repeat(2)).is_ok());
    assert!(inflate(&megabyte.repeat(64)).unwrap_err().to_string().contains("256 times"));
}
