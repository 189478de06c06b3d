//! NumPy's zip archive of arrays.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};

use super::archive::{Archive, Member};
use super::{Tensor, npy};

pub(super) fn open(mut archive: Archive, path: &Path) -> Result<Vec<Tensor>> {
    let mut tensors = Vec::new();
    for index in 0..archive.len() {
        let member = archive.name_for_index(index).context("a member has no name")??.into_owned();
        if member.ends_with('/') {
            continue;
        }
        let name = member.strip_suffix(".npy").unwrap_or(&member);
        let described = describe(&mut archive, index, name, path)
            .with_context(|| format!("{}: member {member}", path.display()));
        tensors.push(described.unwrap_or_else(|cause| Tensor::unreadable(name, cause)));
    }
    Ok(tensors)
}

fn describe(archive: &mut Archive, index: usize, name: &str, path: &Path) -> Result<Tensor> {
    let member = Member::of(archive, index, path)?;
    let mut tensor = npy::describe(name, archive.by_index(index)?, member.size, path)?;
    let Some(start) = member.stored_at else {
        let unpack = move |to: &Path| member.copy(&mut File::create(to)?);
        return Ok(Tensor::deferred(name, tensor.shape, tensor.element, unpack));
    };
    tensor.layout.offset += start;
    Ok(tensor.checked_by(move || member.verify()))
}
