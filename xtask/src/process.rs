//! Running other programs, and where their files go.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

/// A folder below `target`, which is made if it is not there.
pub fn folder(name: &str) -> Result<PathBuf> {
    let path = root().join("target").join(name);
    std::fs::create_dir_all(&path).with_context(|| format!("cannot create {}", path.display()))?;
    Ok(path)
}

pub fn empty_folder(name: &str) -> Result<PathBuf> {
    std::fs::remove_dir_all(folder(name)?)?;
    folder(name)
}

/// A command from words set apart by blanks, to run in the workspace.
pub fn command(words: &str) -> Command {
    let mut words = words.split_whitespace();
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words).current_dir(root()).stdin(Stdio::null());
    // Cargo has set these for us. Build scripts that saw them would run again after each plain `cargo build`.
    for (name, _) in std::env::vars_os().filter(|(name, _)| {
        ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|start| name.to_string_lossy().starts_with(start))
    }) {
        command.env_remove(name);
    }
    command
}

pub trait Run {
    fn run(&mut self) -> Result<()>;

    /// Gives its standard output.
    fn read(&mut self) -> Result<String>;
}

fn words(command: &Command) -> String {
    [command.get_program()]
        .into_iter()
        .chain(command.get_args())
        .collect::<Vec<_>>()
        .join(" ".as_ref())
        .display()
        .to_string()
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| format!("cannot start {}", words(self)))?;
        ensure!(status.success(), "{} failed: {status}", words(self));
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let output = self.stderr(Stdio::inherit()).output().with_context(|| format!("cannot start {}", words(self)))?;
        ensure!(output.status.success(), "{} failed: {}", words(self), output.status);
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

/// The files below a folder whose path passes a test, in order.
pub fn find(folder: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<PathBuf>> {
    let listed = command("find").arg(folder).args(["-type", "f"]).read()?;
    let mut paths: Vec<PathBuf> = listed.lines().filter(|path| is_wanted(path)).map(PathBuf::from).collect();
    paths.sort();
    Ok(paths)
}

/// Copies a file, making the folders that it goes into.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    if let Some(parent) = to.parent() {
        std::fs::create_dir_all(parent)?;
    }
    std::fs::copy(from, to).map(drop).with_context(|| format!("cannot copy {}", from.display()))
}

pub fn write_script(path: &Path, text: &str) -> Result<()> {
    std::fs::write(path, text)?;
    Ok(std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))?)
}
