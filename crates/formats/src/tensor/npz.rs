//! NumPy's zip archive of arrays.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::archive::{Archive, Member};
use super::npy::Array;
use super::{Tensor, check_size};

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
        tensors.extend(described.unwrap_or_else(|cause| vec![Tensor::unreadable(name, cause)]));
    }
    Ok(tensors)
}

fn describe(archive: &mut Archive, index: usize, name: &str, path: &Path) -> Result<Vec<Tensor>> {
    let member = Member::of(archive, index, path)?;
    let start = member.stored_at.unwrap_or(0);
    let array = Arc::new(Array::read(archive.by_index(index)?, start)?);
    check_size(array.end - start, member.size)?;
    let tensors = array.tensors(name, path).into_iter();
    if member.stored_at.is_some() {
        let Tensor { fault, .. } =
            Tensor::from_values(name, Vec::new()).checked_by(move || member.verify());
        return Ok(tensors.map(|tensor| Tensor { fault: fault.clone(), ..tensor }).collect());
    }
    let unpacked = |(field, tensor): (usize, Tensor)| {
        let (member, array) = (member.clone(), array.clone());
        tensor.made_by(move |to| {
            member.copy(&mut File::create(to)?)?;
            Ok(array.tensors("", to).swap_remove(field))
        })
    };
    Ok(tensors.enumerate().map(unpacked).collect())
}
