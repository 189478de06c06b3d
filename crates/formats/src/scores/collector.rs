//! Gathers what a parser finds into a [`ScoreLog`], with the checks that all formats share.

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;

use super::{AGGREGATE, Score, ScoreLog, Word, short_name};
use crate::notes;

pub const DECIMAL_COMMA: &str =
    "the log has decimal commas; run the program that wrote it with LC_ALL=C";

/// Every metric takes room in every frame, so frames that share no metrics would need memory in
/// the square of the log's size.
const MOST_CELLS_PER_SCORE: usize = 64;
const CELLS_ALWAYS_ALLOWED: usize = 1 << 20;

#[derive(Default)]
pub struct Collector {
    pub log: ScoreLog,
    /// The method of the scores that are pooled one way, if the log names it.
    pub pooling: Option<String>,
    one_way: Vec<(String, String)>,
    /// The first words found under each name.
    words: IndexMap<String, String>,
    /// The column after the last one filled: frames list their metrics in one order.
    likely_column: usize,
    scores: usize,
    seen_rounded: bool,
    seen_longer: bool,
}

impl Collector {
    /// Adds a score to the frame being read.
    pub fn score(&mut self, metric: &str, text: &str) -> Result<()> {
        let score = match self.parse(metric, text) {
            Err(_) if !is_meant_as_number(text) => {
                let name = short_name(metric);
                if !self.words.contains_key(&*name) {
                    self.words.insert(name.to_string(), text.into());
                }
                if notes::is_note(metric, text) {
                    self.log.unjudged.insert(name.into());
                    return Ok(());
                }
                if stands_for_nothing(text) { Score::Null } else { Score::Word(Word::new(text)) }
            }
            parsed => parsed?,
        };
        let column = match self.log.metrics.get_index(self.likely_column) {
            Some((name, _)) if name == metric => self.likely_column,
            _ => self.column(metric)?,
        };
        let earlier_frames = self.log.frames.len();
        let series = &mut self.log.metrics[column];
        ensure!(series.len() <= earlier_frames, "{metric} appears twice in one frame");
        let more = earlier_frames + 1 - series.len();
        series.try_reserve(more).context("there is not enough memory for its scores")?;
        series.resize(earlier_frames, Score::Absent);
        series.push(score);
        self.likely_column = column + 1;
        self.scores += 1;
        Ok(())
    }

    fn column(&mut self, metric: &str) -> Result<usize> {
        let name = short_name(metric);
        if let Some(column) = self.log.metrics.get_index_of(name.as_ref()) {
            return Ok(column);
        }
        self.check_density()?;
        Ok(self.log.metrics.insert_full(name.into_owned(), Vec::new()).0)
    }

    fn check_density(&self) -> Result<()> {
        let cells = self.log.metrics.len() * self.log.frames.len();
        ensure!(
            cells <= CELLS_ALWAYS_ALLOWED.max(self.scores * MOST_CELLS_PER_SCORE),
            "its frames hold fewer than 1 in {MOST_CELLS_PER_SCORE} of its {} metrics",
            self.log.metrics.len()
        );
        Ok(())
    }

    pub fn end_frame(&mut self, number: &str) -> Result<()> {
        // Spreadsheets and data frames give whole numbers decimals.
        let whole = match number.split_once(['.', ',']) {
            Some((whole, zeros)) if zeros.len() != 3 && zeros.bytes().all(|b| b == b'0') => whole,
            _ => number,
        };
        let number =
            whole.parse().ok().with_context(|| format!("{number:.40?} is not a frame number"))?;
        self.log.frames.push(number);
        self.likely_column = 0;
        self.check_density()
    }

    pub fn pooled(&mut self, metric: &str, method: &str, text: &str) -> Result<()> {
        let score = match self.parse(metric, text) {
            // A recording keeps text of the whole clip here.
            Err(_) if method == AGGREGATE && !is_meant_as_number(text) => {
                Score::Word(Word::new(text))
            }
            parsed => parsed?,
        };
        let methods = self.log.pooled.entry(short_name(metric).into_owned()).or_default();
        let earlier = methods.insert(method.to_owned(), score);
        ensure!(earlier.is_none(), "the pooled {method} of {metric} appears twice");
        Ok(())
    }

    /// The method may come later in the log.
    pub fn pooled_one_way(&mut self, metric: &str, text: &str) -> Result<()> {
        self.parse(metric, text)?;
        self.one_way.push((metric.into(), text.into()));
        Ok(())
    }

    pub fn aggregate(&mut self, metric: &str, text: &str) -> Result<()> {
        let score = self.parse(metric, text)?;
        let earlier = self.log.aggregates.insert(short_name(metric).into_owned(), score);
        ensure!(earlier.is_none(), "the aggregate {metric} appears twice");
        Ok(())
    }

    /// Text of the whole clip. XML may repeat an element, and all of them count.
    pub fn aggregate_text(&mut self, name: &str, text: &str) -> Result<()> {
        let whole = match self.log.aggregates.get(name) {
            None => text.into(),
            Some(Score::Word(earlier)) => format!("{earlier}|{text}"),
            Some(_) => bail!("the aggregate {name} appears twice"),
        };
        self.log.aggregates.insert(name.into(), Score::Word(Word::new(&whole)));
        Ok(())
    }

    fn parse(&mut self, metric: &str, text: &str) -> Result<Score> {
        match text.parse::<f64>() {
            Ok(value) => {
                if !self.seen_longer && value.is_finite() {
                    self.note_precision(text, value);
                }
                Score::exactly(text, value).with_context(|| metric.to_owned())
            }
            Err(_) if text.eq_ignore_ascii_case("null") => Ok(Score::Null),
            // Microsoft's C library prints `-nan(ind)` and `nan(snan)`.
            Err(_) if text.trim_start_matches('-').starts_with("nan(") => {
                Ok(Score::Number(f64::NAN))
            }
            Err(_) if text.replacen(',', ".", 1).parse::<f64>().is_ok() => {
                bail!("{metric} is {text:.40}: {DECIMAL_COMMA}")
            }
            Err(_) => bail!("{metric} is {text:.40?}, which is not a number"),
        }
    }

    /// Rounding loosens the comparison, so it takes evidence: a log of `60` and `0.5` has none.
    fn note_precision(&mut self, text: &str, value: f64) {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let fraction = mantissa.split_once('.').map_or("", |(_, fraction)| fraction);
        let decimals = fraction.len() as i64 - exponent.parse::<i32>().map_or(0, i64::from);
        // Amid six decimals, Netflix's vmaf prints sixteen for a fraction below a millionth.
        let tiny_fraction = decimals <= 16 && value.fract().abs() < 1e-6;
        // Sixty-fourths need six decimals even at full precision.
        let exact = (value * 64.0).fract() == 0.0 && !fraction.ends_with('0');
        self.seen_rounded |= decimals == 6 && !exact;
        self.seen_longer |= decimals > 6 && !tiny_fraction;
    }

    pub fn finish(mut self) -> Result<ScoreLog> {
        self.log.is_pooled_one_way = self.log.pooled.is_empty() && !self.one_way.is_empty();
        let method = self.pooling.take().unwrap_or_else(|| "mean".into());
        for (metric, text) in std::mem::take(&mut self.one_way) {
            match self.log.pooled.get(&metric).is_some_and(|pooled| pooled.contains_key(&method)) {
                true => self.aggregate(&metric, &text)?,
                false => self.pooled(&metric, &method, &text)?,
            }
        }
        let mut log = self.log;
        for (name, words) in self.words {
            // Among numbers, a word is a score that went wrong.
            let is_number = |score: &Score| match score {
                Score::Number(_) => true,
                Score::Word(word) => is_meant_as_number(word.as_str()),
                Score::Null | Score::Absent => false,
            };
            ensure!(
                !log.metrics.get(&name).is_some_and(|scores| scores.iter().any(is_number)),
                "{name} is {words:.40?}, which is not a number, though it holds numbers elsewhere"
            );
        }
        for name in log.aggregates.keys() {
            let is_pooled = log.pooled.get(name).is_some_and(|it| it.contains_key(AGGREGATE));
            ensure!(!is_pooled, "the aggregate {name} appears twice");
        }
        log.decimals = (self.seen_rounded && !self.seen_longer).then_some(6);
        for series in log.metrics.values_mut() {
            series.resize(log.frames.len(), Score::Absent);
        }
        if !log.frames.is_sorted() {
            let mut order: Vec<usize> = (0..log.frames.len()).collect();
            order.sort_by_key(|&row| log.frames[row]);
            for series in log.metrics.values_mut() {
                *series = order.iter().map(|&row| series[row]).collect();
            }
            log.frames.sort_unstable();
        }
        if let Some(pair) = log.frames.windows(2).find(|pair| pair[0] == pair[1]) {
            bail!("frame {} appears twice", pair[0]);
        }
        Ok(log)
    }
}

/// Whether `text` is what a program or a spreadsheet puts where it has no score. Two of them that
/// are equal show nothing.
fn stands_for_nothing(text: &str) -> bool {
    let known = ["", "-", "n/a", "na", "#n/a", "none", "error", "undefined"];
    known.iter().any(|known| text.eq_ignore_ascii_case(known))
        || (text.starts_with('#') && text.ends_with(['!', '?']))
}

/// Whether `text` is a number, or one spoilt by separators or a unit, as against words.
pub fn is_meant_as_number(text: &str) -> bool {
    let bare = text.trim_end_matches(|c: char| c.is_alphabetic() || c == '%');
    let digits = bare.trim_start_matches(['+', '-', '\u{2212}', '\'', '=']);
    let is_spoilt = text.len() - bare.len() <= 3
        && digits.contains(|c: char| c.is_ascii_digit())
        && digits.chars().all(|c| c.is_ascii_digit() || c.is_whitespace() || ".,'".contains(c));
    is_spoilt || text.replacen(',', ".", 1).parse::<f64>().is_ok() || text.contains("nan(")
}
