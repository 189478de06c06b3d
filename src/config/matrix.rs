//! Spells out a manifest's cases: shared defaults are filled in, and each matrix is multiplied.

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use toml::{Table, Value};

use super::manifest::CaseEntry;

const MOST_CASES: usize = 10_000;
/// A long value under a large matrix would otherwise fill the memory.
const MOST_BYTES: usize = 64 << 20;

/// The keys that give a case its input. A case with one takes none from the defaults.
const INPUTS: [&str; 4] = ["input", "reference", "gguf", "fixture"];
/// Defaults that are only for the cases with certain inputs.
const GOES_WITH: [(&[&str], &[&str]); 3] = [
    (&["distorted", "width", "height", "pixfmt", "bitdepth"], &["reference"]),
    (&["frames"], &["reference", "fixture"]),
    (&["tensors"], &["gguf", "fixture"]),
];

/// One value of a matrix's variable.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "text or a whole number; put a fraction in quotes")]
pub enum Choice {
    Text(String),
    Whole(i64),
}

impl Choice {
    fn text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Whole(number) => number.to_string(),
        }
    }
}

/// The cases as they were written, so that a key which a case states can be told from its default.
#[derive(Deserialize)]
pub struct Written {
    #[serde(default)]
    case_defaults: Table,
    #[serde(default)]
    case: Vec<Table>,
}

impl Written {
    /// `commands` are the words of the backends' commands, where variables may stand as well.
    pub fn cases(self, commands: &[&str]) -> Result<Vec<CaseEntry>> {
        ensure!(!self.case_defaults.contains_key("name"), "`case_defaults` cannot have a name");
        let (mut cases, mut room) = (Vec::new(), MOST_BYTES);
        for own in self.case {
            let name = own.get("name").and_then(Value::as_str).unwrap_or_default().to_owned();
            let all = multiplied(with_defaults(own, &self.case_defaults), commands, &mut room);
            cases.extend(all.with_context(|| format!("case `{name}`"))?);
        }
        Ok(cases)
    }
}

fn with_defaults(mut case: Table, defaults: &Table) -> Table {
    let input = |table: &Table| INPUTS.into_iter().find(|&key| table.contains_key(key));
    let input = input(&case).or(input(defaults)).unwrap_or_default();
    for (key, value) in defaults {
        let needs = GOES_WITH.iter().find(|(keys, _)| keys.contains(&&**key));
        let is_other_input = INPUTS.contains(&&**key) && key != input;
        if !is_other_input && needs.is_none_or(|(_, inputs)| inputs.contains(&input)) {
            case.entry(key).or_insert_with(|| value.clone());
        }
    }
    case
}

/// `room` is what is left of [`MOST_BYTES`].
fn multiplied(mut case: Table, commands: &[&str], room: &mut usize) -> Result<Vec<CaseEntry>> {
    let matrix: IndexMap<String, Vec<Choice>> =
        case.remove("matrix").map(Value::try_into).transpose()?.unwrap_or_default();
    let name: String =
        case.remove("name").and_then(|name| name.try_into().ok()).unwrap_or_default();
    ensure!(!name.is_empty(), "it needs a name");
    let written = case.to_string();
    let count = matrix.values().map(Vec::len).fold(1, usize::saturating_mul);
    ensure!(count <= MOST_CASES, "its matrix is past the limit of {MOST_CASES} cases");
    let (mut name_template, mut left_to_commands) = (name.clone(), Vec::new());
    for (variable, choices) in &matrix {
        let is_word = variable.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'_'));
        ensure!(is_word, "the matrix's `{variable}` may have only small letters and _ in its name");
        ensure!(!choices.is_empty(), "the matrix's `{variable}` has no value");
        let slot = format!("{{{variable}}}");
        // Otherwise one run would be counted several times.
        let is_used = |word: &&str| word.contains(&slot) || word.contains("{case}");
        if !written.contains(&slot) {
            ensure!(
                commands.iter().any(is_used),
                "nothing uses the matrix's `{variable}`: put {slot} in a key or in a command"
            );
            left_to_commands.push(variable.clone());
        }
        if !name.contains(&slot) {
            name_template += &format!("/{slot}");
        }
    }
    case.insert("name".into(), name_template.into());
    let entry = |mut number: usize| {
        let mut variables = IndexMap::new();
        for (variable, choices) in matrix.iter().rev() {
            variables.insert(variable.clone(), choices[number % choices.len()].text());
            number /= choices.len();
        }
        variables.reverse();
        let mut filled = Value::from(case.clone());
        fill(&mut filled, &variables, room)?;
        let mut entry: CaseEntry = filled.try_into()?;
        (entry.variables, entry.left_to_commands) = (variables, left_to_commands.clone());
        Ok(entry)
    };
    (0..count).map(entry).collect()
}

fn fill(value: &mut Value, variables: &IndexMap<String, String>, room: &mut usize) -> Result<()> {
    let mut take = |bytes: usize| {
        *room = room.checked_sub(bytes).context("the cases are past the limit of 64 MiB")?;
        anyhow::Ok(())
    };
    take(size_of::<Value>())?;
    match value {
        Value::String(text) => {
            take(text.len())?;
            for (variable, choice) in variables {
                let slot = format!("{{{variable}}}");
                take(text.matches(&slot).count() * choice.len())?;
                *text = text.replace(&slot, choice);
            }
            Ok(())
        }
        Value::Array(all) => all.iter_mut().try_for_each(|one| fill(one, variables, room)),
        Value::Table(all) => all.iter_mut().try_for_each(|(_, one)| fill(one, variables, room)),
        _ => Ok(()),
    }
}
