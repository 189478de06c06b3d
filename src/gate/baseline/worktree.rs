//! A revision checked out in the cache, where what it builds stays for the next run.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::build::git::{HOOK_VARIABLES, answer, git};
use crate::build::succeed;
use crate::files::console::say;
use crate::files::{cache_dir, digest, write_bytes};
use crate::process::DeviceLock;

pub struct Worktree {
    pub commit: String,
    /// The top of the user's own tree.
    origin: PathBuf,
    root: PathBuf,
    /// Of the repository and of each submodule.
    attachments: Vec<Attachment>,
    _alone: DeviceLock,
}

impl Worktree {
    /// Checks out `revision` of the repository that `folder` is in. A repository keeps one tree.
    pub fn add(folder: &Path, revision: &str) -> Result<Self> {
        let origin = answer(git(folder).args(["rev-parse", "--show-toplevel"]))
            .with_context(|| format!("{} is not in a git repository", folder.display()))?;
        let origin = dunce::canonicalize(origin)?;
        let resolve = git(&origin).args(["rev-parse", "--verify", "--end-of-options"]);
        let commit = answer(resolve.arg(format!("{revision}^{{commit}}")))
            .with_context(|| format!("{} has no commit `{revision}`", origin.display()))?;
        let name = &digest::of_parts([origin.as_os_str().as_encoded_bytes()])[..12];
        let _alone = DeviceLock::acquire(&format!("the base of {}", origin.display()))?;
        let all = cache_dir()?.join("against");
        forget_lost_projects(&all);
        let kept = all.join(name);
        // What another commit built must not pass for this one's.
        if kept.exists() && !fs::read(kept.join("commit")).is_ok_and(|it| it == commit.as_bytes()) {
            fs::remove_dir_all(&kept)
                .with_context(|| format!("cannot remove {}", kept.display()))?;
        }
        write_bytes(&kept.join("origin"), origin.to_string_lossy().as_bytes())?;
        write_bytes(&kept.join("commit"), &commit)?;
        let root = dunce::canonicalize(&kept)?.join("tree");
        let (source, to, attachments) = (origin.clone(), root.clone(), Vec::new());
        let mut worktree = Self { commit: commit.clone(), origin, root, attachments, _alone };
        worktree.check_out(&source, &commit, &to)?;
        Ok(worktree)
    }

    fn check_out(&mut self, source: &Path, commit: &str, to: &Path) -> Result<()> {
        self.attachments.push(Attachment::new(source, commit, to)?);
        // The first finds which files are as committed, so that they keep their times.
        for mode in ["--mixed", "--hard"] {
            succeed(&git(to).args(["-c", "submodule.recurse=false", "reset", "--quiet", mode]))?;
        }
        if !to.join(".gitmodules").exists() {
            return Ok(());
        }
        let paths = git(to).args(["config", "--null", "--file", ".gitmodules", "--get-regexp"]);
        let paths = answer(paths.arg(r"^submodule\..*\.path$")).unwrap_or_default();
        for (_, path) in paths.split('\0').filter_map(|entry| entry.split_once('\n')) {
            let entry = answer(git(to).args(["ls-tree", "HEAD", "--", path]))?;
            if let ["160000", _, commit, ..] = Vec::from_iter(entry.split_whitespace())[..] {
                let submodule = self.add_submodule([source, to], path, commit);
                submodule.with_context(|| format!("the submodule {path}"))?;
            }
        }
        Ok(())
    }

    /// From the user's own copy, so that it needs no network and no credentials.
    fn add_submodule(&mut self, [source, to]: [&Path; 2], path: &str, commit: &str) -> Result<()> {
        let (own, place) = (source.join(path), to.join(path));
        if own.join(".git").exists() {
            if succeed(&git(&own).args(["cat-file", "-e", commit])).is_err() {
                succeed(&git(&own).args(["fetch", "--no-recurse-submodules", "origin", commit]))?;
            }
            return self.check_out(&own, commit, &place);
        }
        // Today's build does without one that is there and was never checked out.
        if !own.read_dir().is_ok_and(|mut files| files.next().is_none()) {
            fs::remove_dir_all(&place)?;
            succeed(&git(to).args(["submodule", "update", "--init", "--recursive", "--", path]))?;
        }
        Ok(())
    }

    pub fn holds(&self, path: &Path) -> bool {
        path.starts_with(&self.root)
    }

    /// Where something in the user's tree is in this one.
    pub fn counterpart(&self, path: &Path) -> Option<PathBuf> {
        // The cache may itself be in the user's tree.
        let path = dunce::canonicalize(path).ok().filter(|path| !self.holds(path))?;
        Some(self.root.join(path.strip_prefix(&self.origin).ok()?))
    }
}

fn forget_lost_projects(folder: &Path) {
    for kept in folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
        if fs::read_to_string(kept.join("origin")).is_ok_and(|it| !Path::new(&it).exists()) {
            // Another run may be doing the same.
            _ = fs::remove_dir_all(kept);
        }
    }
}

/// Makes a folder a git worktree for as long as this value lives, and then leaves its files.
struct Attachment {
    source: PathBuf,
    /// Git makes a worktree only of an empty folder, so it is told of this one.
    registered: TempDir,
    link: PathBuf,
}

impl Attachment {
    fn new(source: &Path, commit: &str, folder: &Path) -> Result<Self> {
        let registered = tempfile::Builder::new().prefix("ulpgate-against-").tempdir()?;
        let add = git(source).args(["worktree", "add", "--detach", "--no-checkout"]);
        succeed(&add.arg(registered.path()).arg(commit))?;
        let attachment = Self { source: source.into(), registered, link: folder.join(".git") };
        let data =
            answer(git(attachment.registered.path()).args(["rev-parse", "--absolute-git-dir"]))?;
        write_bytes(&attachment.link, format!("gitdir: {data}\n"))?;
        Ok(attachment)
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.link);
        // Not a `Launch`, which starts nothing after Ctrl-C.
        let mut remove = Command::new("git");
        remove.current_dir(&self.source).args(["worktree", "remove", "--force", "--force"]);
        HOOK_VARIABLES.iter().for_each(|name| _ = remove.env_remove(name));
        if !remove.arg(self.registered.path()).status().is_ok_and(|status| status.success()) {
            say!("cannot remove the temporary worktree; `git worktree prune` forgets it");
        }
    }
}
