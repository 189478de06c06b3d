//! Reads what a test hands over through `include/ulpgate.h`.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use aho_corasick::AhoCorasick;
use anyhow::{Context, Result, bail, ensure};
use ulpgate_formats::output::Output;
use ulpgate_formats::tensor::{Dtype, NAMELESS, Tensor};

/// Names the folder of one test's results.
pub const VARIABLE: &str = "ULPGATE_RESULTS_DIR";
/// Of a file's line and name together.
const LONGEST_START: u64 = 4096;

pub struct Handed {
    pub name: String,
    /// The reference and the candidate.
    pub outputs: [Output; 2],
}

/// In the order in which they were handed over.
pub fn read(folder: &Path) -> Vec<Result<Handed>> {
    let (files, mut device) = ((0..).map(|number| folder.join(number.to_string())), None);
    files
        .take_while(|file| file.exists())
        .filter_map(|file| read_one(&file, &mut device).transpose())
        .collect()
}

fn read_one(path: &Path, device: &mut Option<String>) -> Result<Option<Handed>> {
    let (mut start, mut line, mut name) =
        (BufReader::new(File::open(path)?).take(LONGEST_START), String::new(), Vec::new());
    let mut offset = (start.read_line(&mut line)? + start.read_until(0, &mut name)?) as u64;
    ensure!(name.pop() == Some(0), "a result is cut short, or its name is over 3,800 bytes long");
    let name = String::from_utf8_lossy(&name).into_owned();
    let (types, axes) = match &Vec::from_iter(line.split_whitespace())[..] {
        ["ulpgate", "1", "device"] => {
            *device = Some(name);
            return Ok(None);
        }
        ["ulpgate", "1", "values", a, b, axes @ ..] => ([*a, *b], axes.to_vec()),
        _ => bail!("`{name}` is from a later ulpgate.h than this ulpgate reads"),
    };
    let shape = axes.iter().map(|axis| axis.parse()).collect::<Result<Vec<u64>, _>>()?;
    let count = shape.iter().fold(1u64, |count, &axis| count.saturating_mul(axis));
    let mut side = |dtype: &str| -> Result<Output> {
        let Dtype { element, .. } = dtype.parse()?;
        let tensor = Tensor::stored_at(NAMELESS, shape.clone(), element, path, offset);
        offset = offset.saturating_add(count.saturating_mul(element.size() as u64));
        Ok(Output { alias: Some(name.clone()), ..Output::of_tensors([tensor]) })
    };
    let [a, b] = types.map(&mut side);
    let outputs = [a?, Output { device: device.clone(), ..b? }];
    ensure!(
        path.metadata()?.len() == offset,
        "`{name}` is cut short: the test ended while it was handed over"
    );
    Ok(Some(Handed { name, outputs }))
}

/// Whether a program has the header's code to hand values over, which only a use of it leaves there.
pub fn is_handed_over_by(program: &Path) -> Result<bool> {
    // Joined here, so that ulpgate itself does not hold it.
    let mark = AhoCorasick::new([["ulpgate 1", "values %s"].join(" ")])?;
    let file = File::open(program).with_context(|| format!("cannot read {}", program.display()))?;
    Ok(mark.stream_find_iter(file).next().transpose()?.is_some())
}
