//! The engines that query a fleet's files, and OTLP's definitions: their makers' packages from PyPI, in `target/tools`.

use std::path::PathBuf;

use anyhow::Result;

use crate::process::{Run, command, folder};

fn install(name: &str, packages: &str) -> Result<PathBuf> {
    let home = folder(&format!("tools/{name}"))?;
    let list = home.join("installed");
    if std::fs::read_to_string(&list).ok().as_deref() != Some(packages) {
        command("python3 -m pip install --quiet --upgrade --target").arg(&home).args(packages.split(' ')).run()?;
        std::fs::write(list, packages)?;
    }
    Ok(home)
}

/// Gives the path of DuckDB.
pub fn install_usual() -> Result<PathBuf> {
    let home = install("engines", "duckdb-cli==2.0.1 opentelemetry-proto==1.46.2")?;
    let duckdb = home.join("duckdb_cli/duckdb");
    command("chmod +x").arg(&duckdb).run()?;
    Ok(duckdb)
}

/// ClickHouse, Spark, and the schemas of Kubernetes. Gives the folder to import them from.
pub fn install_further() -> Result<PathBuf> {
    install("more-engines", "chdb-core==26.11.1 pyspark==4.3.0 kubernetes-validate==1.37.0")
}
