//! File names for users' text, which every file system takes.

use super::digest;

/// Where a name is used. Files that outlive a run keep the spelling of the first release.
#[derive(Clone, Copy)]
pub enum Naming {
    /// Distinct even where the file system ignores case.
    Baseline,
    Recording,
    /// Shared with other processes, which may be of another release.
    Lock,
    /// For a person to read. It has no extension, and the caller keeps two alike apart.
    Readable,
}

pub fn file_name(text: &str, naming: Naming) -> String {
    let spelled = |keeps: fn(char) -> bool, filler: char, longest: usize| -> String {
        text.chars().map(|c| if keeps(c) { c } else { filler }).take(longest).collect()
    };
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    let digits = digest::of_bytes(text).to_hex();
    let device = is_windows_device(text);
    match naming {
        Naming::Baseline => match spelled(is_plain, '_', 40).to_ascii_lowercase() {
            name if name == text && !text.is_empty() && device != Some(true) => name,
            name => format!("{name}+{}", &digits[..12]),
        },
        Naming::Recording => {
            let is_word = |part: &str| !part.is_empty() && part.chars().all(is_plain);
            match text.len() <= 60 && text.split('.').all(is_word) && device.is_none() {
                true => text.into(),
                false => format!("{}-{}", spelled(is_plain, '_', 40), &digits[..12]),
            }
        }
        Naming::Lock => {
            format!("{}-{}", spelled(|c| c.is_ascii_alphanumeric(), '-', 40), &digits[..16])
        }
        Naming::Readable => {
            let name = spelled(|c| c.is_alphanumeric() || c == '_', '-', 60);
            if device == Some(true) { name + "_" } else { name }
        }
    }
}

/// `Some(false)` for a name that only looks like one, such as `com12`.
fn is_windows_device(text: &str) -> Option<bool> {
    let stem = text.split('.').next().unwrap_or(text).to_ascii_lowercase();
    let word = stem.trim_end_matches(|c: char| c.is_ascii_digit());
    let digits = stem.len() - word.len();
    match word {
        "con" | "prn" | "aux" | "nul" => Some(digits == 0),
        "com" | "lpt" => Some(digits == 1),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_names_keep_their_bytes() {
        let shapes = |text| {
            let digits = digest::of_bytes(text).to_hex();
            [Naming::Baseline, Naming::Recording, Naming::Lock].map(|naming| {
                file_name(text, naming).replace(&digits[..16], "16").replace(&digits[..12], "12")
            })
        };
        assert_eq!(shapes("a_b-1"), ["a_b-1", "a_b-1", "a-b-1-16"]);
        assert_eq!(shapes("Vmaf_v0.6"), ["vmaf_v0_6+12", "Vmaf_v0.6", "Vmaf-v0-6-16"]);
        assert_eq!(shapes("../é"), ["____+12", "____-12", "-----16"]);
        assert_eq!(shapes("com1"), ["com1+12", "com1-12", "com1-16"]);
        assert_eq!(shapes("com12"), ["com12", "com12-12", "com12-16"]);
    }
}
