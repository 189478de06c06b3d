//! A revision checked out for as long as a value lives.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::build::git::{HOOK_VARIABLES, answer, git};
use crate::build::succeed;
use crate::files::console::say;

pub struct Worktree {
    pub commit: String,
    /// The top of the user's own tree.
    origin: PathBuf,
    root: PathBuf,
    _scratch: TempDir,
}

impl Worktree {
    /// Checks out `revision` of the repository that `folder` is in.
    pub fn add(folder: &Path, revision: &str) -> Result<Self> {
        let origin = answer(git(folder).args(["rev-parse", "--show-toplevel"]))
            .with_context(|| format!("{} is not in a git repository", folder.display()))?;
        let origin = dunce::canonicalize(origin)?;
        let resolve = git(&origin).args(["rev-parse", "--verify", "--end-of-options"]);
        let commit = answer(resolve.arg(format!("{revision}^{{commit}}")))
            .with_context(|| format!("{} has no commit `{revision}`", origin.display()))?;
        let scratch = tempfile::Builder::new().prefix("ulpgate-against-").tempdir()?;
        let root = dunce::canonicalize(scratch.path())?.join("tree");
        let add = git(&origin).args(["worktree", "add", "--detach"]).arg(&root).arg(&commit);
        // Made first, so that a checkout that fails half-way is removed too.
        let worktree = Self { commit, origin, root, _scratch: scratch };
        succeed(&add)?;
        Ok(worktree)
    }

    pub fn holds(&self, path: &Path) -> bool {
        path.starts_with(&self.root)
    }

    /// Where something in the user's tree is in this one.
    pub fn counterpart(&self, path: &Path) -> Option<PathBuf> {
        // The temporary folder may itself be in the user's tree.
        let path = dunce::canonicalize(path).ok().filter(|path| !self.holds(path))?;
        Some(self.root.join(path.strip_prefix(&self.origin).ok()?))
    }
}

impl Drop for Worktree {
    fn drop(&mut self) {
        if !self.root.exists() {
            return;
        }
        // Not a `Launch`, which starts nothing after Ctrl-C.
        let mut remove = Command::new("git");
        remove.current_dir(&self.origin).args(["worktree", "remove", "--force", "--force"]);
        HOOK_VARIABLES.iter().for_each(|name| _ = remove.env_remove(name));
        if !remove.arg(&self.root).status().is_ok_and(|status| status.success()) {
            say!("cannot remove the temporary worktree; `git worktree prune` forgets it");
        }
    }
}
