//! What a command may read, as far as its words and the system's loader show.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Launch;
use crate::files::has_extension;

const PATIENCE: Duration = Duration::from_secs(20);
/// Of a response file.
const LARGEST_LIST: u64 = 1 << 20;

impl Launch {
    /// Each file and folder that an argument or a variable's value may name: alone, or as in
    /// `--config=FILE`, `-cFILE` and `key=FILE:key=FILE`. The words in an `@FILE` count too.
    pub fn named_paths(&self) -> BTreeSet<PathBuf> {
        let cwd = self.cwd.clone().unwrap_or_default();
        let values = self.env.iter().map(|(_, value)| value);
        let mut words: Vec<_> = self.args.iter().chain(values).cloned().collect();
        let (mut named, mut lists) = (BTreeSet::new(), BTreeSet::new());
        while let Some(word) = words.pop() {
            let text = word.to_string_lossy();
            let names = pieces(&text).into_iter().map(OsStr::new).chain([&*word]);
            named.extend(names.filter(|name| !name.is_empty()).map(|name| cwd.join(name)));
            if let Some(list) = text.strip_prefix('@').map(|name| cwd.join(name))
                && list.metadata().is_ok_and(|it| it.is_file() && it.len() <= LARGEST_LIST)
                && lists.insert(list.clone())
            {
                let text = fs::read_to_string(list).unwrap_or_default();
                words.extend(text.lines().chain(text.split_whitespace()).map(Into::into));
            }
        }
        named.retain(|path| path.metadata().is_ok_and(|it| it.is_file() || it.is_dir()));
        named
    }

    /// The shared libraries that these programs or libraries need, in this command's environment.
    /// Windows has no loader to ask, and looks beside each first.
    pub fn libraries_of(&self, files: &[PathBuf]) -> BTreeSet<PathBuf> {
        if cfg!(windows) {
            let programs = files.iter().filter(|file| has_extension(file, &["exe", "dll"]));
            let folders = programs.filter_map(|file| file.parent());
            let folders = folders.chain(self.library_path.iter().map(PathBuf::as_path));
            return folders.flat_map(libraries_in).collect();
        }
        let mut args: Vec<_> = files.iter().map(|file| file.as_os_str().to_owned()).collect();
        args.retain(|file| starts_with(file.as_ref(), b"\x7fELF"));
        let Some(program) = (!args.is_empty()).then(|| which::which("ldd").ok()).flatten() else {
            return BTreeSet::new();
        };
        // A command line has a greatest length.
        let ask = |args: &[_]| {
            let ldd = Launch { program: program.clone(), args: args.to_vec(), ..self.clone() };
            Some(ldd.timeout(PATIENCE).run().ok()?.stdout.verbatim().to_owned())
        };
        let listing: String = args.chunks(64).filter_map(ask).collect();
        let path = |line: &str| {
            let entry = line.rsplit_once(" (0x")?.0.trim_start();
            self.existing(entry.split_once(" => ").map_or(entry, |(_, path)| path))
        };
        listing.lines().filter_map(path).collect()
    }

    /// Runs the command, and lists the programs and libraries that the loader of Linux started
    /// in it and its children. So it sees through a launcher, and sees what `dlopen` loads.
    pub fn libraries_in_use(&self) -> BTreeSet<PathBuf> {
        let ask = || -> anyhow::Result<_> {
            let (folder, mut found) = (tempfile::tempdir()?, BTreeSet::new());
            let launch = self.clone().env("LD_DEBUG", "libs").timeout(PATIENCE);
            launch.env("LD_DEBUG_OUTPUT", folder.path().join("process")).run()?;
            for log in fs::read_dir(folder.path())? {
                for line in String::from_utf8_lossy(&fs::read(log?.path())?).lines() {
                    let steps = ["calling init: ", "transferring control: "];
                    let path = steps.iter().find_map(|step| line.split_once(step));
                    found.extend(path.and_then(|(_, path)| self.existing(path)));
                }
            }
            Ok(found)
        };
        cfg!(target_os = "linux").then(ask).and_then(Result::ok).unwrap_or_default()
    }

    /// The loader spells out each path that it used, so a bare name is none.
    fn existing(&self, path: &str) -> Option<PathBuf> {
        let whole = self.cwd.clone().unwrap_or_default().join(path);
        (path.contains('/') && whole.is_file()).then_some(whole)
    }
}

/// The stretches of a word between its separators.
fn pieces(text: &str) -> Vec<&str> {
    const SEPARATORS: [char; 7] = ['=', ':', ',', ';', '@', ' ', '\n'];
    /// Longer words are scripts, whose pieces are tried but not each stretch of them.
    const MOST_PIECES: usize = 16;
    let ends: Vec<_> =
        text.match_indices(SEPARATORS).map(|(at, _)| at).chain([text.len()]).collect();
    let after_a_flag = (text.starts_with('-') && text.is_char_boundary(2)).then_some(2);
    let from = |start: usize| {
        let later = ends[ends.partition_point(|&end| end <= start)..].iter().take(MOST_PIECES);
        later.map(move |&end| text[start..end].trim_matches(['"', '\'']))
    };
    let mut pieces: Vec<_> =
        ends.iter().map(|end| end + 1).chain([0]).chain(after_a_flag).flat_map(from).collect();
    // A division or a URL does not name the root folder.
    pieces.retain(|piece| !piece.trim_matches(['/', '\\']).is_empty());
    pieces
}

pub fn is_library(path: &Path) -> bool {
    let is_versioned = path.file_name().is_some_and(|it| it.to_string_lossy().contains(".so."));
    is_versioned || has_extension(path, &["so", "dll", "dylib", "pyd"])
}

/// The shared libraries at the top of a folder.
pub fn libraries_in(folder: &Path) -> BTreeSet<PathBuf> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    files.filter(|file| is_library(file) && file.is_file()).collect()
}

/// Whether a file is a program, a library or a script, as against data.
pub fn is_code(path: &Path) -> bool {
    const ENDINGS: [&str; 15] = [
        "py", "sh", "js", "mjs", "pl", "rb", "lua", "jl", "r", "jar", "ps1", "wasm", "exe", "bat",
        "cmd",
    ];
    let by_content = || starts_with(path, b"#!") || starts_with(path, b"\x7fELF");
    path.is_file() && (has_extension(path, &ENDINGS) || is_library(path) || by_content())
}

/// The text of a script, and nothing for any other file.
pub fn script_text(path: &Path) -> String {
    let is_small = path.metadata().is_ok_and(|it| it.len() <= LARGEST_LIST);
    (is_small && is_code(path)).then(|| fs::read_to_string(path).ok()).flatten().unwrap_or_default()
}

fn starts_with<const N: usize>(path: &Path, signature: &[u8; N]) -> bool {
    let mut start = [0; N];
    let mut read = || std::io::Read::read_exact(&mut fs::File::open(path)?, &mut start);
    path.is_file() && read().is_ok() && start == *signature
}
