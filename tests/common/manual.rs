//! Follows a page of the manual as a reader would.
//!
//! A block that follows a line ending in "`NAME`:" is saved as that file. The commands of `sh` and
//! `console` blocks run in a shell, and must print what the page shows.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use regex::Regex;

use super::{ULPGATE, run, without_ci};

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

pub struct Reader<'a> {
    /// Programs in its `bin` come before those of the system.
    pub folder: &'a Path,
    /// With another engine than the page's, the words are the same and the figures are not.
    pub has_a_stand_in: bool,
    /// May change a command, or leave it out.
    pub fit: fn(&str) -> Option<String>,
}

impl<'a> Reader<'a> {
    pub fn in_folder(folder: &'a Path) -> Self {
        Self { folder, has_a_stand_in: false, fit: |command| Some(command.into()) }
    }

    /// Returns how many commands ran.
    pub fn follow(&self, page: &str) -> usize {
        let text = fs::read_to_string(Path::new(CHECKOUT).join(page)).unwrap();
        let blocks = Regex::new(r"(?s)(?:`([^`\n]+)`:\n\n)?```(\w*)\n(.*?)```").unwrap();
        let mut count = 0;
        for block in blocks.captures_iter(&text) {
            let body = block[3].replace("\\\n", " ");
            let commands: Vec<&str> = match (&block[2], block.get(1)) {
                ("sh", _) => body.split_inclusive('\n').collect(),
                ("console", _) => body.strip_prefix("$ ").unwrap().split("\n$ ").collect(),
                (_, Some(name)) => {
                    fs::write(self.folder.join(name.as_str()), &block[3]).unwrap();
                    continue;
                }
                _ => continue,
            };
            for lines in commands {
                let (command, shown) = lines.split_once('\n').unwrap_or((lines, ""));
                let Some(command) = (self.fit)(command) else { continue };
                let ran = run(&mut self.shell(&command));
                ran.exits(shown.contains("FAILED: ").into());
                if !shown.is_empty() {
                    self.check(&ran.stdout, shown);
                }
                count += 1;
            }
        }
        count
    }

    pub fn shell(&self, command: &str) -> Command {
        let ours = [self.folder.join("bin"), Path::new(ULPGATE).with_file_name("")];
        let system: Vec<PathBuf> = env::split_paths(&env::var_os("PATH").unwrap()).collect();
        let mut shell = without_ci("sh", self.folder);
        shell.args(["-c", command]).env("ULPGATE", CHECKOUT);
        shell.env("PATH", env::join_paths(ours.iter().chain(&system)).unwrap());
        shell
    }

    /// `...` stands for anything. Times, and the widths of a table's columns, may differ.
    pub fn check(&self, printed: &str, shown: &str) {
        let figure = if self.has_a_stand_in {
            r"\b([0-9a-f]{40}|[0-9][0-9e.-]*)"
        } else {
            r"(?m)[0-9.]+ s$"
        };
        let [figure, fill] = [figure, "( ) +|(-)--+"].map(|it| Regex::new(it).unwrap());
        let even = |text| fill.replace_all(&figure.replace_all(text, "N"), "$1$2").into_owned();
        let gaps =
            |line: &str| if line == "..." { line.into() } else { line.replace("...", "[..]") };
        let shown: String = even(shown).lines().map(|line| gaps(line) + "\n").collect();
        snapbox::assert_data_eq!(even(printed), shown);
    }
}
