//! A revision checked out for as long as a value lives.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::build::succeed;
use crate::files::console::say;
use crate::process::Launch;

/// Git sets these for its hooks. They would point our commands at the user's own index.
const HOOK_VARIABLES: [&str; 3] = ["GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"];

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

    /// Where something in the user's tree is in this one.
    pub fn counterpart(&self, path: &Path) -> Option<PathBuf> {
        Some(self.root.join(dunce::canonicalize(path).ok()?.strip_prefix(&self.origin).ok()?))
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

fn git(folder: &Path) -> Launch {
    Launch { env_unset: HOOK_VARIABLES.map(Into::into).into(), ..Launch::new("git").cwd(folder) }
}

fn answer(question: Launch) -> Result<String> {
    Ok(succeed(&question)?.stdout.text.trim_end_matches(['\r', '\n']).into())
}
