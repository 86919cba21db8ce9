//! The queries of the manual, on each engine, over a fleet whose answers are known.

use oxperf_fleet::table::{Amount, Event, Frame, RowKey, Span, Table};
use oxperf_fleet::{layout, parquet};

use super::{PROGRAMS, lab};
use crate::support::Lab;
use crate::{ROOT, is_there, lab_with};

const MANUAL: &str = include_str!("../../../../../docs/fleet-queries.md");
const SECOND: u64 = 1_000_000_000;

/// `main` calls a function of a library, for so many seconds.
type Load = (&'static str, &'static str, u64);

fn write_file(lab: &Lab, day: i64, [host, service, version]: [&str; 3], loads: &[Load]) {
    let mut table = Table::default();
    let span = Span { start: (20_820 + day) * 86_400 * SECOND as i64, duration: 60 * SECOND as i64 };
    let origin = table.origin_of(Some(span), [("host", host), ("service", service), ("version", version)]);
    for (function, library, seconds) in loads {
        let frames = [("main", "/bin/app"), (function, library)].map(|(function, library)| {
            let frame = Frame { library: Some(table.intern(library)), ..Frame::of(table.intern(function)) };
            table.frames.add(frame)
        });
        let event = table.events.add(Event::called(if *function == "fault" { "page-faults" } else { "cpu-clock" }));
        let key = RowKey { event, origin, stack: table.stack(&frames) };
        table.add(key, Amount { weight: (seconds * SECOND).into(), samples: seconds * 19 });
    }
    let path = layout::path_of(host, span.start, 1);
    lab.write(&format!("fleet/{}", path.display()), parquet::encode(&table, &["service", "version"]).unwrap());
}

/// The release makes `parse` slower, and one host also spins.
fn write_fleet(lab: &Lab) {
    const ZLIB: &str = "/lib/libz.so.1";
    for host in ["a", "b", "c d"] {
        write_file(
            lab,
            0,
            [host, "api", "1.4"],
            &[("parse", "/bin/app", 10), ("deflate", ZLIB, 30), ("fault", ZLIB, 999)],
        );
        let spinning = if host == "c d" { 30 } else { 0 };
        let loads = [("parse", "/bin/app", 60), ("deflate", ZLIB, 30), ("spin", "/bin/app", spinning)];
        write_file(lab, 1, [host, "api", "1.5"], &loads);
    }
    write_file(lab, 0, ["e", "db", "7"], &[("inflate", ZLIB, 5), ("sort", "/bin/db", 100)]);
    write_file(lab, 1, ["e", "db", "7"], &[]);
}

fn queries_for(engine: &str) -> String {
    let blocks =
        MANUAL.split("```sql ").skip(1).map(|block| block.split("```").next().unwrap().split_once('\n').unwrap());
    blocks.filter(|(engines, _)| engines.split(' ').any(|name| name == engine)).map(|(_, sql)| sql).collect()
}

/// `command` takes statements on its standard input, and prints rows as CSV.
fn assert_queries_are_right(lab: &Lab, engine: &str, command: &str) {
    write_fleet(lab);
    lab.write("queries.sql", queries_for(engine));
    let printed = lab.out(&format!("{command} <queries.sql")).replace('"', "").replace(".0", "");
    let rows: Vec<&str> = printed.lines().collect();
    assert_eq!(rows[..5], ["parse,210", "deflate,180", "sort,100", "spin,30", "inflate,5"], "{printed}");
    assert_eq!(rows[5..8], ["parse,25,60", "spin,0,10", "deflate,75,30"], "{printed}");
    assert_eq!(rows[8..10], ["api,180", "db,5"], "{printed}");
    assert_eq!(rows[10], if engine == "clickhouse" { "c%20d,spin,12.5" } else { "c d,spin,12.5" }, "{printed}");
    let answer = lab.out("oxperf flame -i answer.parquet; oxperf export --strict -i answer.parquet");
    assert_eq!(answer, "main;deflate 180000000000\nmain;parse 210000000000\nmain;spin 30000000000\n");
}

/// `save` has `SELECT` and `FILE` in it, and each of `sums` gives the weight in another type.
fn assert_sums_read_back(lab: &Lab, command: &str, view: &str, save: &str, sums: &[&str]) {
    let select = |sum| {
        format!(
            "select stack, event, max(time) as time, {sum} as weight from fleet where service = 'db' group by stack, event"
        )
    };
    let statements = sums
        .iter()
        .enumerate()
        .map(|(index, sum)| save.replace("SELECT", &select(sum)).replace("FILE", &format!("{index}.parquet")));
    lab.write("sums.sql", format!("{view};{}", statements.collect::<String>()));
    lab.succeed(&format!("{command} <sums.sql"));
    for (index, sum) in sums.iter().enumerate() {
        let read = lab.out(&format!(
            "oxperf export --strict -i {index}.parquet -e cpu-clock --since 2027-01-02 --until 2027-01-02T00:01"
        ));
        assert_eq!(read, "main;inflate 5000000000\nmain;sort 100000000000\n", "{sum}");
    }
}

fn assert_engine_works(lab: &Lab, engine: &str, command: &str, save: &str, sums: &[&str]) {
    assert_queries_are_right(lab, engine, command);
    assert_sums_read_back(lab, command, queries_for(engine).split(';').next().unwrap(), save, sums);
}

#[test]
fn duckdb_answers_the_manuals_queries() {
    let Some(lab) = lab() else { return };
    let sums =
        ["sum(weight)::ubigint", "sum(weight::double)", "sum(weight::decimal(18, 3))", "sum(weight)::decimal(15, 0)"];
    assert_engine_works(&lab, "duckdb", "duckdb -bail -csv -noheader", "copy (SELECT) to 'FILE';", &sums);
}

fn further_tools() -> Option<(Lab, String)> {
    let home = format!("{ROOT}/target/tools/more-engines");
    Some((lab_with(&format!("{home}/installed"))?, format!("PYTHONPATH='{home}' python3")))
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn spark_answers_the_manuals_queries() {
    let Some((lab, python)) = further_tools() else { return };
    let save = "insert overwrite directory 'FILE' using parquet SELECT;";
    let sums = ["sum(double(weight))", "sum(cast(weight as decimal(20, 2)))"];
    assert_engine_works(&lab, "spark", &format!("{python} '{PROGRAMS}/engine.py' spark"), save, &sums);
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn clickhouse_answers_the_manuals_queries() {
    let Some((lab, python)) = further_tools() else { return };
    let sums =
        ["sum(toUInt64(weight))", "sum(toInt128(weight))", "sum(toUInt256(weight))", "sum(toDecimal128(weight, 2))"];
    let command = format!("{python} '{PROGRAMS}/engine.py' clickhouse");
    assert_engine_works(&lab, "clickhouse", &command, "insert into function file('FILE') SELECT;", &sums);
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn the_unit_and_the_daemon_set_are_valid_and_have_flags_that_exist() {
    let Some((lab, python)) = further_tools() else { return };
    if !is_there("systemd-analyze", lab.run("command -v systemd-analyze").code == 0) {
        return;
    }
    let packaging = format!("{ROOT}/packaging");
    let verified = lab.succeed(&format!(
        "sed \"s|/usr/bin/oxperf|$(command -v oxperf)|\" '{packaging}/oxperf-agent.service' >a.service; systemd-analyze verify --man=no ./a.service"
    ));
    assert!(!verified.err.contains("a.service"), "{}", verified.err);
    lab.succeed(&format!("{python} -m kubernetes_validate --strict '{packaging}/daemonset.yaml'"));
    // With a process of our own, a folder here and a port of loopback.
    lab.succeed(&format!(
        ". '{packaging}/oxperf-agent.default'; oxperf agent --dir fleet $OXPERF_AGENT_FLAGS true
         oxperf agent $(sed -n 's|/var/lib/||; s/0.0.0.0:9464/0/; s/^ *- --/--/p' '{packaging}/daemonset.yaml') true"
    ));
    assert_eq!(lab.out("find fleet oxperf -type f").lines().count(), 2);
}
