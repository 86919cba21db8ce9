//! The tools for the viewer's code: its linters, and the driver of browsers. They are installed below `target`.

use std::path::PathBuf;

use anyhow::Result;

use crate::process::{Run, command, copy, folder, root};

/// Gives the folder that has `node_modules`.
pub fn install() -> Result<PathBuf> {
    let home = folder("tools/lint")?;
    for file in ["package.json", "eslint.config.mjs"] {
        copy(&root().join("xtask/lint").join(file), &home.join(file))?;
    }
    command("npm install --silent --no-audit --no-fund").current_dir(&home).run()?;
    Ok(home)
}

/// Runs Prettier and ESLint on the viewer and its tests, and TypeScript on the viewer.
pub fn lint() -> Result<()> {
    let home = install()?;
    command("rm -rf web browser").current_dir(&home).run()?;
    command("cp -r crates/viewer/web crates/cli/tests/browser").arg(&home).run()?;
    command("npm run --silent check").current_dir(&home).run()
}
