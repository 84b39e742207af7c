//! Has Cargo build one target, and learns how Cargo would start it.
//!
//! Cargo is given a runner that only writes down its directory, environment and arguments. So the choice of a target,
//! and everything that a program expects under `cargo run` or `cargo test`, are Cargo's own.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

/// A profile of its own has a folder of its own, so the user's release build isn't made anew each time.
const PROFILE: &str = "pmcprof";
/// Each launch leaves three files beside this script, with a NUL after each entry.
const RUNNER: &str = r#"
printf '%s\0' "$@" >"$0-$$.command"
printf '%s\0' "$(pwd -P)" >"$0-$$.directory"
env -0 >"$0-$$.environment"
"#;

pub struct Launch {
    pub directory: PathBuf,
    pub environment: Vec<(OsString, OsString)>,
    pub command: Vec<OsString>,
}

pub struct Build {
    subcommand: &'static str,
    flags: Vec<OsString>,
    /// Values of `--config`.
    settings: Vec<String>,
    triple: String,
    /// The packages of the workspace.
    members: Vec<String>,
    /// The user has named a profile, so its optimization level stands.
    keeps_level: bool,
}

fn cargo() -> Command {
    Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()))
}

/// Its errors go straight to the user.
fn stdout_of(command: &mut Command) -> Result<String> {
    let output = command.stdin(Stdio::null()).stderr(Stdio::inherit()).output().context("cannot run cargo")?;
    if !output.status.success() {
        bail!("Cargo failed, so nothing was profiled");
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

/// The position of a flag, and its value if it has one.
fn find(flags: &[OsString], name: &str) -> Option<(std::ops::Range<usize>, Option<String>)> {
    let text = |at: usize| flags.get(at).map(|word| word.to_string_lossy().into_owned());
    (0..flags.len()).find_map(|at| match text(at)?.strip_prefix(name)? {
        "" => Some((at..flags.len().min(at + 2), text(at + 1))),
        rest => Some((at..at + 1, Some(rest.strip_prefix('=')?.into()))),
    })
}

impl Build {
    pub fn new(mut flags: Vec<OsString>, is_unit_test: bool, is_quiet: bool) -> Result<Self> {
        flags.retain(|flag| flag != "--release" && flag != "-r");
        let named_profile = find(&flags, "--profile").and_then(|(place, name)| {
            flags.drain(place);
            name
        });
        let value = |name| find(&flags, name).and_then(|(_, value)| value);
        let has = |name| find(&flags, name).is_some();
        let subcommand = match () {
            () if has("--bench") || has("--benches") => "bench",
            () if is_unit_test || has("--test") || has("--tests") || has("--lib") => "test",
            () => "run",
        };

        let mut metadata = cargo();
        metadata.args(["metadata", "--no-deps", "--format-version=1"]);
        metadata.args(value("--manifest-path").map(|path| format!("--manifest-path={path}")));
        let metadata: Value = serde_json::from_str(&stdout_of(&mut metadata)?)?;
        let packages = metadata["packages"].as_array().map_or(&[][..], Vec::as_slice);
        let members: Vec<_> =
            packages.iter().filter_map(|package| Some(package["name"].as_str()?.to_owned())).collect();
        let is_chosen = |package: &&Value| match value("-p").or(value("--package")) {
            Some(name) => package["name"] == name,
            None => metadata["workspace_default_members"].as_array().is_none_or(|ids| ids.contains(&package["id"])),
        };
        let mut targets =
            packages.iter().filter(is_chosen).filter_map(|package| package["targets"].as_array()).flatten();
        let has_library = targets.any(|target| target["kind"][0].as_str().is_some_and(|kind| kind.ends_with("lib")));
        let names_target = ["--bin", "--example", "--test", "--bench", "--lib"].into_iter().any(has);

        let base = named_profile.clone().unwrap_or(if subcommand == "bench" { "bench" } else { "release" }.into());
        let mut settings = vec![format!("profile.{PROFILE}.inherits={}", json!(base))];
        let overrides = members.iter().map(String::as_str).chain(["*"]).map(|name| format!(".package.{}", json!(name)));
        for scope in overrides.chain([String::new()]) {
            settings.extend(
                ["debug=\"limited\"", "strip=false"].map(|setting| format!("profile.{PROFILE}{scope}.{setting}")),
            );
        }
        let host =
            stdout_of(cargo().arg("-vV"))?.lines().find_map(|line| Some(line.strip_prefix("host: ")?.to_owned()));
        let triple = value("--target").or(std::env::var("CARGO_BUILD_TARGET").ok()).or(host).unwrap_or_default();

        flags.extend((is_unit_test && !names_target).then(|| if has_library { "--lib" } else { "--bins" }.into()));
        flags.extend(is_quiet.then(|| "--quiet".into()));
        Ok(Self { subcommand, flags, settings, triple, members, keeps_level: named_profile.is_some() })
    }

    pub fn launch(mut self, arguments: &[OsString]) -> Result<Launch> {
        let (mut launches, is_optimized) = self.run(arguments)?;
        if !is_optimized && !self.keeps_level {
            let overrides = self.members.iter().map(|name| format!(".package.{}", json!(name))).chain([String::new()]);
            self.settings
                .extend(overrides.map(|scope| format!("profile.{PROFILE}{scope}.opt-level=3")).collect::<Vec<_>>());
            launches = self.run(arguments)?.0;
        }
        match launches.len() {
            0 => bail!("Cargo had nothing to run; name a target with --bin, --example, --test or --bench"),
            1 => Ok(launches.remove(0)),
            count => bail!("that is {count} programs; choose one with -p, --bin, --test or --bench"),
        }
    }

    /// With whether the executables are optimized.
    fn run(&self, arguments: &[OsString]) -> Result<(Vec<Launch>, bool)> {
        let folder = tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR")?;
        let script = folder.path().join("runner");
        std::fs::write(&script, RUNNER)?;
        // The first takes the place of a runner of the user's, and the second covers a `build.target`.
        let runners = [&self.triple, "cfg(all())"]
            .map(|target| format!("target.{}.runner={}", json!(target), json!(["sh", script.to_string_lossy()])));
        let mut command = cargo();
        command.args([self.subcommand, "--profile", PROFILE, "--message-format=json-render-diagnostics"]);
        command.args(self.settings.iter().chain(&runners).map(|setting| format!("--config={setting}")));
        let messages = stdout_of(command.args(&self.flags).arg("--").args(arguments))?;
        let mut messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let is_optimized =
            !messages.any(|message| message["executable"].is_string() && message["profile"]["opt_level"] == "0");
        let files = std::fs::read_dir(folder.path())?.flatten().map(|entry| entry.path());
        let launches =
            files.filter(|path| path.extension().is_some_and(|end| end == "command")).map(|path| read_launch(&path));
        Ok((launches.collect::<Result<_>>()?, is_optimized))
    }
}

fn read_launch(file: &Path) -> Result<Launch> {
    let entries = |kind: &str| -> Result<Vec<OsString>> {
        let bytes = std::fs::read(file.with_extension(kind))?;
        let entries = bytes.strip_suffix(b"\0").unwrap_or(&bytes).split(|&byte| byte == 0);
        Ok(entries.map(|entry| OsStr::from_bytes(entry).into()).collect())
    };
    let variable = |entry: &OsString| {
        let (name, value) =
            entry.as_bytes().split_at(entry.as_bytes().iter().position(|&byte| byte == b'=').filter(|&at| at > 0)?);
        Some((OsStr::from_bytes(name).into(), OsStr::from_bytes(&value[1..]).into()))
    };
    Ok(Launch {
        directory: entries("directory")?.remove(0).into(),
        environment: entries("environment")?.iter().filter_map(variable).collect(),
        command: entries("command")?,
    })
}
