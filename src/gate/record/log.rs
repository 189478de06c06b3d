//! Writes scores as a vmaf JSON log that reads back to the same bits.

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::Result;
use serde_json::{Map, Value, json};
use ulpgate_formats::output::Scores;
use ulpgate_formats::scores::Score;

pub(super) fn write(out: &mut dyn Write, metrics: &[(&String, &Scores)]) -> Result<()> {
    let frames: BTreeSet<_> = metrics.iter().flat_map(|(_, scores)| &*scores.frames).collect();
    write!(out, "{{\"frames\":[")?;
    for (row, frame) in frames.into_iter().enumerate() {
        let scores = metrics.iter().filter_map(|&(name, scores)| {
            Some((name, scores.values[scores.frames.binary_search(frame).ok()?]))
        });
        let separator = if row == 0 { "" } else { "," };
        write!(out, "{separator}\n{}", json!({"frameNum": frame, "metrics": object(scores)}))?;
    }
    let pooled = metrics.iter().filter(|(_, scores)| !scores.pooled.is_empty());
    let pooled = pooled.map(|&(name, scores)| {
        (name.clone(), object(scores.pooled.iter().map(|(method, &score)| (method, score))))
    });
    Ok(writeln!(out, "\n],\n\"pooled_metrics\":{}}}", Value::Object(pooled.collect()))?)
}

fn object<'a>(scores: impl Iterator<Item = (&'a String, Score)>) -> Value {
    let value = |score| match score {
        Score::Number(number) if number.is_finite() => Some(number.into()),
        // As text, they are valid JSON and still differ from null.
        Score::Number(number) => Some(number.to_string().into()),
        Score::Word(word) => Some(word.as_str().into()),
        Score::Null => Some(Value::Null),
        Score::Absent => None,
    };
    scores
        .filter_map(|(name, score)| Some((name.clone(), value(score)?)))
        .collect::<Map<_, _>>()
        .into()
}

#[cfg(test)]
mod tests {
    use super::Score::{Absent, Null, Number};
    use super::*;

    #[test]
    fn every_kind_of_score_reads_back() {
        let numbers = [0.1 + 0.2, -0.0, 5e-324, f64::NAN, f64::NEG_INFINITY].map(Number);
        let word = |text| Score::Word(ulpgate_formats::scores::Word::new(text));
        let (large, text) = (word("-9007199254740993"), word("a text of more than 23 bytes"));
        let values: Vec<_> = numbers.into_iter().chain([Null, Absent, large]).collect();
        let pooled = [("max".to_owned(), Number(f64::INFINITY)), ("aggregate".into(), text)].into();
        let scores = Scores { frames: (1..9).collect(), values, pooled, ..Scores::default() };
        let (name, mut file) = ("a \"b\"".to_owned(), tempfile::NamedTempFile::new().unwrap());
        write(&mut file, &[(&name, &scores)]).unwrap();
        serde_json::from_reader::<_, Value>(file.reopen().unwrap()).unwrap();
        let log = ulpgate_formats::scores::read(file.path()).unwrap();
        assert_eq!(log.frames, *scores.frames);
        assert_eq!(format!("{:?}", log.metrics[&name]), format!("{:?}", scores.values));
        assert_eq!(log.pooled[&name], scores.pooled);
    }
}
