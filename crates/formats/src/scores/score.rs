//! One value of a log.

use std::fmt;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::digest;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Score {
    /// NaN and the infinities included, where the log spells them out.
    Number(f64),
    /// Text, or an integer that an f64 would round. It can only be equal or not.
    Word(Word),
    /// How libvmaf's JSON writes NaN and the infinities alike.
    Null,
    /// This frame has no such metric.
    Absent,
}

impl Score {
    /// The number that `text` spells, given the f64 nearest to it.
    pub fn exactly(text: &str, nearest: f64) -> Result<Self> {
        const ALL_INTEGERS_BELOW: f64 = (1u64 << 53) as f64;
        let size = nearest.abs();
        if size < ALL_INTEGERS_BELOW || size.is_nan() {
            return Ok(Self::Number(nearest));
        }
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let digits = whole.trim_start_matches(['+', '-', '0']);
        let is_integer = digits.bytes().all(|digit| digit.is_ascii_digit())
            && fraction.bytes().all(|digit| digit == b'0');
        // Rust and Go print a huge float as its shortest digits and then zeros.
        let is_padded = || size > u64::MAX as f64 && digits == size.to_string();
        if !is_integer || digits == format!("{size:.0}") || is_padded() {
            return Ok(Self::Number(nearest));
        }
        ensure!(
            digits.len() < Word::LONGEST,
            "the integer {text:.40} is past the limit of {} digits; print it in hexadecimal",
            Word::LONGEST - 1
        );
        let sign = if nearest < 0.0 { "-" } else { "" };
        Ok(Self::Word(Word::new(&format!("{sign}{digits}"))))
    }
}

impl fmt::Display for Score {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(value) => value.fmt(out),
            Self::Word(word) => write!(out, "`{word}`"),
            Self::Null => out.write_str("null"),
            Self::Absent => out.write_str("missing"),
        }
    }
}

/// Short text as it is, and longer text as its start and a digest. Baselines store it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Word([u8; Self::LONGEST]);

impl Word {
    const LONGEST: usize = 23;
    const DIGEST_DIGITS: usize = 16;
    /// No UTF-8 holds this byte.
    const PADDING: u8 = 0xff;

    pub fn new(text: &str) -> Self {
        if text.len() > Self::LONGEST {
            let room = Self::LONGEST - Self::DIGEST_DIGITS - 1;
            let start = (0..=room).rev().find_map(|end| text.get(..end)).unwrap_or_default();
            let digest = digest::of_bytes(text).to_hex();
            return Self::new(&format!("{start}#{}", &digest[..Self::DIGEST_DIGITS]));
        }
        let mut bytes = [Self::PADDING; Self::LONGEST];
        bytes[..text.len()].copy_from_slice(text.as_bytes());
        Self(bytes)
    }

    pub fn as_str(&self) -> &str {
        self.0.utf8_chunks().next().map_or("", |chunk| chunk.valid())
    }

    /// What it counts as among numbers, once it is known to be equal. No mask is positive.
    pub fn stand_in(&self) -> f64 {
        self.as_str().parse::<i128>().map_or(1.0, |whole| whole.unsigned_abs() as f64)
    }
}

impl fmt::Display for Word {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(self.as_str())
    }
}

impl From<String> for Word {
    fn from(text: String) -> Self {
        Self::new(&text)
    }
}

impl From<Word> for String {
    fn from(word: Word) -> Self {
        word.as_str().into()
    }
}
