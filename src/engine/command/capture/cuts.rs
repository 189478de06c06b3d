//! A pattern that takes part of a number would judge 76,667 as 76, -1.5 as 1.5 and 1.5e-7 as 1.5.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use anyhow::{Result, bail};
use regex::Regex;

const MINUS: [char; 4] = ['-', '\u{2212}', '\u{2013}', '\u{ff0d}'];
/// What separates thousands and nothing else. A plain space more often separates numbers.
const GROUPING: [char; 6] = ['\'', '\u{2019}', '_', '\u{a0}', '\u{2009}', '\u{202f}'];

/// Where the numbers that patterns took begin and end. Digits that are themselves judged may stand
/// next to a number.
pub struct Taken<'a> {
    text: &'a str,
    starts: HashSet<usize>,
    ends: HashSet<usize>,
}

impl<'a> Taken<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, starts: HashSet::new(), ends: HashSet::new() }
    }

    /// Returns the span without the spaces around it.
    pub fn add(&mut self, span: Range<usize>) -> Range<usize> {
        let padded = &self.text[span.clone()];
        let start = span.end - padded.trim_start().len();
        let end = start + padded.trim().len();
        self.starts.insert(start);
        self.ends.insert(end);
        start..end
    }

    pub fn check_whole(&self, span: Range<usize>, pattern: &str) -> Result<()> {
        let number = &self.text[span.clone()];
        if let Some(rest) = self.lost_after(number, span.end) {
            bail!("the pattern takes `{number}` and stops before {rest}");
        }
        if let Some(rest) = self.lost_before(number, span.start, pattern) {
            bail!("the pattern takes `{number}` and starts after {rest}");
        }
        Ok(())
    }

    fn lost_after(&self, number: &str, end: usize) -> Option<&'static str> {
        let mut after = self.text[end..].chars();
        let (next, rest) = (after.next()?, after.as_str());
        let is_whole = !number.contains(['.', 'e', 'E']);
        let is_judged = self.starts.contains(&(end + next.len_utf8()));
        let goes_on = leading_digits(rest) > 0;
        let signed = rest.strip_prefix(|c| c == '+' || MINUS.contains(&c));
        let has_signed_digits = signed.is_some_and(|rest| leading_digits(rest) > 0);
        Some(match next {
            _ if !number.ends_with(|c: char| c.is_ascii_digit() || c == '.') => return None,
            '0'..='9' if !self.starts.contains(&end) => "its other digits",
            ',' if goes_on && is_whole && !is_judged => "what looks like a decimal comma",
            '.' if goes_on && is_whole => "its decimals",
            '.' if goes_on && !is_judged && !number.ends_with('.') => "its other digits",
            'e' | 'E' if goes_on || has_signed_digits => "its exponent",
            // Fortran's, for double precision.
            'd' | 'D' if has_signed_digits && !is_whole => "its exponent",
            'x' | 'X' if number.trim_start_matches(['+', '-']) == "0" => "its hexadecimal digits",
            _ if GROUPING.contains(&next)
                && is_whole
                && leading_digits(rest) == 3
                && !is_judged =>
            {
                "a separator of thousands"
            }
            _ => return None,
        })
    }

    fn lost_before(&self, number: &str, start: usize, pattern: &str) -> Option<&'static str> {
        let mut before = self.text[..start].chars();
        let (last, rest) = (before.next_back()?, before.as_str());
        let is_whole = !number.contains(['.', 'e', 'E']);
        let follows_digits = ends_in_digit(rest) && !self.ends.contains(&rest.len());
        let follows_a_word = rest.ends_with(char::is_alphanumeric);
        let is_a_group = leading_digits(number) == 3;
        let is_signed = number.starts_with(['+', '-']);
        let is_exponent =
            |text: &str| is_whole && text.strip_suffix(['e', 'E']).is_some_and(ends_in_digit);
        Some(match last {
            _ if is_exponent(&self.text[..start]) => "the digits before its exponent",
            _ if is_signed => return None,
            _ if (last == '+' || MINUS.contains(&last)) && is_exponent(rest) => {
                "the digits before its exponent"
            }
            // As in `layer-3`, or where the pattern matches only with a hyphen.
            '-' if (is_whole && follows_a_word) || pattern.contains("-(") => return None,
            _ if MINUS.contains(&last) => "its sign",
            _ if !number.starts_with(|c: char| c.is_ascii_digit() || c == '.') => return None,
            '0'..='9' if !self.ends.contains(&start) => "its other digits",
            '.' if follows_digits => "its other digits",
            // `layer.3` and `wait...3` have no decimal point.
            '.' if is_whole && !follows_a_word && !rest.ends_with('.') => "its decimal point",
            ',' if follows_digits && (is_a_group || is_whole) && !has_a_comma(pattern) => {
                "what looks like a separator of thousands or a decimal comma"
            }
            _ if GROUPING.contains(&last) && follows_digits && is_a_group => {
                "a separator of thousands"
            }
            _ => return None,
        })
    }
}

fn leading_digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

fn ends_in_digit(text: &str) -> bool {
    text.ends_with(|c: char| c.is_ascii_digit())
}

/// Whether a pattern expects commas between fields. That of `{1,3}` is none.
fn has_a_comma(pattern: &str) -> bool {
    static COUNTS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\{[0-9, ]*\}").expect("the pattern is valid"));
    COUNTS.split(pattern).any(|part| part.contains(','))
}
