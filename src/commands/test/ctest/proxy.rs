//! A folder that CTest takes for the build folder, and that leads it to the real one.
//!
//! CTest has no flag for a wrapper around each test. But it reads its tests from a script, and the
//! script here can redefine `add_test` before it reads the real ones.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::commands::test::stand_in::{FRONT, NO_TICKET, WITHIN};
use crate::commands::test::{Test, listing_from};
use crate::process::Launch;

/// The first of these that exists holds CTest's settings, such as its default time limit.
const SETTINGS: [&str; 2] = ["CTestConfiguration.ini", "DartConfiguration.tcl"];
const HOOKS: [&str; 2] = ["CTEST_CUSTOM_PRE_TEST", "CTEST_CUSTOM_POST_TEST"];

pub struct Proxy<'a> {
    scratch: TempDir,
    real: &'a Path,
    config: Option<&'a str>,
    /// The project's `CTestCustom` scripts.
    customs: Vec<PathBuf>,
    /// The start of every command that runs `ctest`.
    pub ctest: Launch,
}

impl<'a> Proxy<'a> {
    pub fn new(real: &'a Path, config: Option<&'a str>) -> Result<Self> {
        let (current, former) = (real.join("CTestCustom.cmake"), "CTestCustom.ctest");
        let customs = if current.exists() {
            vec![current]
        } else if real.join(former).exists() {
            let files = walkdir::WalkDir::new(real).sort_by_file_name().into_iter().flatten();
            files.filter(|file| file.file_name() == former).map(|file| file.into_path()).collect()
        } else {
            Vec::new()
        };
        let ctest = Launch::new("ctest");
        Ok(Self { scratch: tempfile::tempdir()?, real, config, customs, ctest })
    }

    /// The real tests, or with an `exchange` their stand-ins. It runs none of the project's hooks.
    pub fn list(&self, exchange: Option<&Path>) -> Result<Vec<Test>> {
        self.write_tests(exchange, "")?;
        self.write_custom(&HOOKS.map(|hook| format!("set({hook} \"\")\n")).concat())?;
        let listed = listing_from(&self.command().arg("--show-only=json-v1"))?;
        let tests = super::listing::read(&listed.stdout.text)?;
        // CTest carries on after an error in such a script, and tells of it only on this stream.
        let is_read = self.customs.is_empty() || !listed.stderr.text.contains("CMake Error");
        ensure!(is_read, "CTestCustom has an error, or a relative path\n{}", listed.stderr.text);
        Ok(tests)
    }

    /// The command that runs the stand-ins. `changes` is CMake code that follows the real tests.
    pub fn run(&self, exchange: &Path, changes: &str, time_factor: f64) -> Result<Launch> {
        self.write_tests(Some(exchange), changes)?;
        self.write_settings(time_factor)?;
        // A hook is one string, which CTest splits at spaces outside quotes.
        let [program, real] = [&std::env::current_exe()?, self.real].map(with_slashes);
        let within = literal(format!("\"{program}\" {WITHIN} \"{real}\" "));
        let hooks = HOOKS.map(|hook| format!("list(TRANSFORM {hook} PREPEND {within})\n"));
        self.write_custom(&hooks.concat())?;
        Ok(self.command())
    }

    /// CTest's output as it would be in the build folder.
    pub fn with_real_folder(&self, output: &str) -> String {
        output.replace(&with_slashes(self.scratch.path()), &with_slashes(self.real))
    }

    fn command(&self) -> Launch {
        let config = self.config.into_iter().flat_map(|config| ["-C", config]);
        self.ctest.clone().cwd(self.scratch.path()).args(config)
    }

    fn write_tests(&self, exchange: Option<&Path>, changes: &str) -> Result<()> {
        let mut script = String::new();
        if let Some(exchange) = exchange {
            for (name, value) in [
                ("program", with_slashes(&std::env::current_exe()?)),
                ("role", FRONT.into()),
                ("no_ticket", NO_TICKET.into()),
                ("exchange", with_slashes(exchange)),
                ("scratch", with_slashes(self.scratch.path())),
            ] {
                script += &format!("set(ulpgate_{name} {})\n", literal(value));
            }
            script += include_str!("add_test.cmake");
        }
        script += &format!("subdirs({})\n{changes}", literal(with_slashes(self.real)));
        Ok(fs::write(self.scratch.path().join("CTestTestfile.cmake"), script)?)
    }

    fn write_custom(&self, changes: &str) -> Result<()> {
        let include = |file: &PathBuf| format!("include({})\n", literal(with_slashes(file)));
        let includes: String = self.customs.iter().map(include).collect();
        let script = includes + changes;
        Ok(fs::write(self.scratch.path().join("CTestCustom.cmake"), script)?)
    }

    fn write_settings(&self, time_factor: f64) -> Result<()> {
        let Some(name) = SETTINGS.iter().find(|name| self.real.join(name).exists()) else {
            return Ok(());
        };
        let path = self.real.join(name);
        let real = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut settings = String::from_utf8_lossy(&real).into_owned();
        let stated = settings.lines().rev().find_map(|line| line.strip_prefix("TimeOut:"));
        let seconds = stated.and_then(|seconds| seconds.trim().parse::<f64>().ok());
        // The last line with a key counts. CTest would move to the real `BuildDirectory`.
        settings += &format!("\nBuildDirectory: {}\n", with_slashes(self.scratch.path()));
        if let Some(seconds) = seconds.filter(|_| time_factor != 1.0) {
            settings += &format!("TimeOut: {}\n", (seconds * time_factor).ceil().min(1e7));
        }
        Ok(fs::write(self.scratch.path().join(name), settings)?)
    }
}

pub fn with_slashes(path: &Path) -> String {
    let text = path.to_string_lossy();
    if cfg!(windows) { text.replace('\\', "/") } else { text.into_owned() }
}

/// An argument that CMake takes as it is.
pub fn literal(text: impl AsRef<str>) -> String {
    let escaped = text.as_ref().replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$");
    format!("\"{escaped}\"")
}
