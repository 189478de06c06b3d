//! CMake's regular expressions, which look like others but are not.

use anyhow::{Context, Result};
use regex::{Regex, RegexBuilder};

/// A pattern as its author wrote it, and compiled.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub written: String,
    pub regex: Regex,
}

/// In CMake `.` takes a newline, braces are plain, `\d` is the letter d, and within brackets
/// nothing is special but a leading `^` and a range's `-`.
pub fn compile(written: &str) -> Result<Pattern> {
    let plain = |c: char| regex::escape(c.encode_utf8(&mut [0; 4]));
    let mut translated = String::new();
    let mut chars = written.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\\' => translated += &plain(chars.next().unwrap_or('\\')),
            '{' | '}' => translated += &plain(c),
            '[' => {
                translated.push('[');
                translated.extend(chars.next_if_eq(&'^'));
                translated.extend(chars.next().map(plain));
                while let Some(member) = chars.next_if(|c| *c != ']') {
                    let is_range = member == '-' && chars.peek() != Some(&']');
                    translated += &if is_range { "-".into() } else { plain(member) };
                }
            }
            c => translated.push(c),
        }
    }
    let regex = RegexBuilder::new(&translated).dot_matches_new_line(true).build();
    let regex = regex.with_context(|| format!("cannot read the pattern {written:?}"))?;
    Ok(Pattern { written: written.to_owned(), regex })
}

#[cfg(test)]
mod tests {
    use super::compile;

    #[test]
    fn patterns_mean_what_they_mean_to_cmake() {
        for (pattern, matching, other) in [
            ("a.*b", "a\nb", "b\na"),
            ("^ok", "ok\n", "not\nok\n"),
            ("x{2}", "x{2}", "xx"),
            (r"\d\.", "d.", "1."),
            (r"^[\d]+$", r"\d", "1"),
            ("^[][]+$", "[]", "a"),
            ("^[^a-c-]$", "d", "-"),
            ("(one|two)!", "two!", "two"),
        ] {
            let regex = compile(pattern).unwrap().regex;
            assert!(regex.is_match(matching) && !regex.is_match(other), "{pattern}");
        }
        assert!(compile("[open").is_err());
    }
}
