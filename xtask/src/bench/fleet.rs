//! A fleet that is generated from real profiles: the size of its files, and how long the manual's queries take.

use std::time::Instant;

use anyhow::{Context, Result};

use super::rig::{Rig, print_headings};
use super::workloads::{self, PROCESSES, RIPGREP, RUSTC};
use crate::process::{command, root};
use crate::{cargo, engines};

const HOSTS: u32 = 1000;
const MINUTES_IN_DAY: f64 = 1440.0;
const PYTHON: &str = "/usr/bin/python3 -c 'import ast, gzip, json, argparse, inspect
for _ in range(100): gzip.compress(json.dumps(ast.dump(ast.parse(inspect.getsource(argparse)))).encode())'";
/// The queries of the manual, after its view.
const QUERIES: [&str; 5] =
    ["Hottest functions", "Before and after", "A library's cost", "The host that differs", "A service's stacks"];

fn record_services(rig: &Rig) -> Result<()> {
    workloads::prepare(rig)?;
    for (service, program) in [("api", PYTHON), ("search", RIPGREP), ("build", RUSTC), ("batch", PROCESSES)] {
        if !rig.folder.join(format!("{service}.parquet")).exists() {
            rig.shell(&format!(
                "oxperf record -q -e cpu-clock -F 5000 --call-graph auto -o service.data -- {program} >/dev/null
                 oxperf export -i service.data -o {service}.parquet"
            ))?;
        }
    }
    Ok(())
}

fn statements_for(engine: &str) -> Result<Vec<String>> {
    let manual = std::fs::read_to_string(root().join("docs/fleet-queries.md"))?;
    let blocks = manual.split("```sql ").skip(1).filter_map(|block| block.split("```").next()?.split_once('\n'));
    Ok(blocks
        .filter(|(engines, _)| engines.split(' ').any(|name| name == engine))
        .map(|(_, sql)| sql.to_owned())
        .collect())
}

fn seconds_of(rig: &Rig, script: &str) -> Result<f64> {
    let started = Instant::now();
    rig.shell(script)?;
    Ok(started.elapsed().as_secs_f64())
}

pub fn queries(rig: &Rig, minutes: u32) -> Result<()> {
    record_services(rig)?;
    let build = "cargo build --release --locked --workspace --example many_hosts";
    let [generator] = cargo::executables(&mut command(build), ["many_hosts"])?;
    let profiles = "api.parquet search.parquet build.parquet batch.parquet";
    rig.shell(&format!("rm -rf fleet; '{}' fleet {HOSTS} {minutes} {profiles}", generator.display()))?;
    let duckdb = format!("'{}' -bail -csv -noheader", engines::install_usual()?.display());
    let bytes = rig.number("find fleet -type f -printf '%s\\n' | awk '{ sum += $1 } END { printf \"%.0f\", sum }'")?;
    let rows = rig.number(&format!("{duckdb} -c \"select count(*) from 'fleet/**/*.parquet'\""))?;
    let days = f64::from(HOSTS * minutes) / MINUTES_IN_DAY;
    println!(
        "{HOSTS} hosts for {minutes} minutes: {rows} rows, {:.2} GB, {:.1} MB for a host and day",
        bytes / 1e9,
        bytes / days / 1e6
    );
    let merged = rig.number(
        "rm -f merged.parquet; oxperf export -i fleet --where host=host-0002 -o merged.parquet; wc -c <merged.parquet",
    )?;
    let apart = rig.number("cat fleet/*/host=host-0002/* | wc -c")?;
    println!("One host's files as one take {:.0}% of their size\n", 100.0 * merged / apart);

    let driver = root().join("crates/cli/tests/programs/fleet/engine.py");
    let python = format!("PYTHONPATH='{}' python3 '{}'", engines::install_further()?.display(), driver.display());
    let engines = [("duckdb", duckdb), ("clickhouse", format!("{python} clickhouse"))];
    print_headings(&["Query", "DuckDB", "ClickHouse"]);
    for (index, title) in (1..).zip(QUERIES) {
        print!("| {title} |");
        for (engine, run) in &engines {
            let statements = statements_for(engine)?;
            let query = statements.get(index).context("the manual has fewer queries")?;
            std::fs::write(rig.folder.join("query.sql"), format!("{}{query}", statements[0]))?;
            print!(" {:.0} s |", seconds_of(rig, &format!("rm -f answer.parquet; {run} <query.sql"))?);
        }
        println!();
    }
    for (title, flags) in [("that answer", "-i answer.parquet"), ("one host", "-i fleet --where host=host-0002")] {
        println!("\n`flame` of {title}: {}", rig.measure(&format!("oxperf flame {flags}"))?);
    }
    Ok(())
}
