//! Puts proposals into the text of a `tolerances.toml`, keeping the rest as it is.

use std::collections::HashMap;

use anyhow::{Context, Result};
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, Value, value};
use ulpgate_judge::Limit;

use super::propose::Proposal;
use crate::config::Tolerances;
use crate::config::tolerances::{Growth, keys_of, numbers_of};

/// `tolerances` are those of `text`.
pub fn apply(text: &str, tolerances: &Tolerances, proposals: &[Proposal<'_>]) -> Result<String> {
    let mut document: DocumentMut = text.parse()?;
    let existing = document.remove("override").and_then(|item| item.into_array_of_tables().ok());
    let existing = existing.unwrap_or_default();
    // The overrides are the last rules, in the order of the file.
    let rules = &tolerances.rules()[tolerances.rules().len() - existing.len()..];
    let (mut overrides, mut by_source) = (ArrayOfTables::new(), HashMap::<_, Vec<_>>::new());
    proposals.iter().for_each(|it| by_source.entry(&it.replaces.source).or_default().push(it));
    for (mut table, rule) in existing.into_iter().zip(rules) {
        for proposal in by_source.remove(&rule.source).unwrap_or_default() {
            if proposal.selectors.stated() == rule.selectors.stated() {
                state(&mut table, proposal, &rule.limit)?;
            } else {
                // Of equally specific rules the first wins.
                overrides.push(new_table(proposal, table.position())?);
            }
        }
        overrides.push(table);
    }
    for proposal in proposals.iter().filter(|it| by_source.contains_key(&it.replaces.source)) {
        let mut table = new_table(proposal, Some(isize::MAX))?;
        // Comments at the end of the file stay under what they follow.
        let last_words = document.trailing().as_str().unwrap_or_default().trim_end();
        let gap = if last_words.is_empty() { "\n" } else { "\n\n" };
        table.decor_mut().set_prefix(format!("{last_words}{gap}"));
        document.set_trailing("");
        overrides.push(table);
    }
    document.insert("override", Item::ArrayOfTables(overrides));
    let ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
    Ok(document.to_string().lines().flat_map(|line| [line, ending]).collect())
}

fn new_table(proposal: &Proposal<'_>, position: Option<isize>) -> Result<Table> {
    let mut table = Table::new();
    table.set_position(position);
    for (key, selector) in proposal.selectors.stated().into_iter().rev() {
        table.extend(selector.map(|selector| (key, value(selector))));
    }
    state(&mut table, proposal, &Limit::exact())?;
    let Limit { abs, ulp_width, .. } = proposal.limit;
    let why = table.remove("why");
    table.extend(ulp_width.map(|width| ("ulp_width", value(width.to_string()))));
    if let Some(Growth::AboveArea(area)) = proposal.replaces.growth.filter(|_| abs.is_some()) {
        table["grows_above_area"] = value(i64::try_from(area)?);
    }
    let leaves = keys_of(&proposal.limit).into_iter().filter(|(_, stated)| stated.is_bool());
    table.extend(leaves.map(|(key, _)| (key, value(true))));
    table.extend(why.map(|why| ("why", why)));
    Ok(table)
}

/// Writes the numbers that differ from `stated`, and the reason.
fn state(table: &mut Table, proposal: &Proposal<'_>, stated: &Limit) -> Result<()> {
    if proposal.limit.abs.is_none() {
        table.remove("grows_above_area");
    }
    let [before, after] = [stated, &proposal.limit].map(numbers_of);
    table.retain(|key, _| after.contains_key(key) || !before.contains_key(key));
    for (key, &new) in after.iter().filter(|&(key, new)| before.get(key) != Some(new)) {
        let is_plain = new == 0.0 || (0.01..1e6).contains(&new);
        let spelt = if is_plain { format!("{new}") } else { format!("{new:e}") };
        set(table, key, spelt.parse().with_context(|| format!("{key} = {spelt}"))?);
    }
    // A reason that a person wrote outlives the measurement after it.
    let before = table.get("why").and_then(Item::as_str).unwrap_or_default();
    let own = before.split("calibrated on ").next().unwrap_or_default();
    let why = match own.trim_end_matches([';', ' ']) {
        "" => proposal.why.clone(),
        own => format!("{own}; {}", proposal.why),
    };
    set(table, "why", why.into());
    Ok(())
}

/// Keeps a comment on the same line.
fn set(table: &mut Table, key: &str, mut new: Value) {
    if let Some(old) = table.get(key).and_then(Item::as_value) {
        *new.decor_mut() = old.decor().clone();
    }
    table[key] = Item::Value(new);
}
