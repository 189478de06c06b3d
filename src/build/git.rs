//! Asks git about a project.

use std::path::Path;

use anyhow::Result;

use super::succeed;
use crate::files::digest;
use crate::process::Launch;

/// Git sets these for its hooks. They would point our commands at the user's own index.
pub const HOOK_VARIABLES: [&str; 3] = ["GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"];

pub fn git(folder: &Path) -> Launch {
    Launch { env_unset: HOOK_VARIABLES.map(Into::into).into(), ..Launch::new("git").cwd(folder) }
}

pub fn answer(question: Launch) -> Result<String> {
    Ok(succeed(&question)?.stdout.text.trim_end_matches(['\r', '\n']).into())
}

/// The commit that `folder` is at, with a digest of any changes; `None` outside a repository.
pub fn revision(folder: &Path) -> Option<String> {
    let commit = answer(git(folder).args(["rev-parse", "--verify", "HEAD"])).ok()?;
    let diff = git(folder).args(["diff", "--no-ext-diff", "--no-color", "--full-index", "HEAD"]);
    Some(match answer(diff).ok()? {
        changes if changes.is_empty() => commit,
        changes => format!("{commit} with changes {}", &digest::of_parts([changes])[..12]),
    })
}
