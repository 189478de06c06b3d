//! Kernel IDs as people write them, and stored lists of them.

use std::path::Path;

use anyhow::{Result, ensure};
use cpp_demangle::{DemangleOptions, Symbol};
use ulpgate_formats::text;

use crate::files;

const LIST_HEADER: &str = "# ulpgate kernel list, version ";
const LIST_VERSION: &str = "1";

/// The runtime's own kernels, and the second copy that it makes of each `range` kernel.
const INTERNAL: [&str; 3] =
    ["__pf_kernel_wrapper", "RoundedRangeKernel", "__sycl_service_kernel__"];

pub fn is_internal(id: &str) -> bool {
    INTERNAL.iter().any(|mark| id.contains(mark))
}

/// `_ZTSN4demo4wideILi3EEE` is `demo::wide<3>`. An ID that is not mangled is its own name.
pub fn readable(id: &str) -> String {
    let options = DemangleOptions::new().hide_expression_literal_types();
    let demangled = Symbol::new(id).ok().and_then(|name| name.demangle_with_options(&options).ok());
    demangled.map_or_else(|| id.into(), |name| name.trim_start_matches("typeinfo name for ").into())
}

/// Whether `wanted` names the kernel `name`. It may leave out leading scopes, and if it has no
/// template arguments it stands for any.
pub fn matches(wanted: &str, name: &str) -> bool {
    let (wanted, name) = (wanted.replace(' ', ""), name.replace(' ', ""));
    let ends_with_wanted = |name: &str| {
        name.strip_suffix(&wanted).is_some_and(|scope| scope.is_empty() || scope.ends_with("::"))
    };
    let template = outside_brackets(&name, '<').last().filter(|_| name.ends_with('>'));
    ends_with_wanted(&name) || template.is_some_and(|at| ends_with_wanted(&name[..at]))
}

/// Splits `a,b<1, 2>` into two names.
pub fn split(list: &str) -> Vec<String> {
    let mut start = 0;
    let ends = outside_brackets(list, ',').chain([list.len()]);
    let names = ends.map(|end| list[std::mem::replace(&mut start, end + 1)..end].trim().to_owned());
    names.filter(|name| !name.is_empty()).collect()
}

/// The positions of `mark` that no bracket encloses.
fn outside_brackets(text: &str, mark: char) -> impl Iterator<Item = usize> {
    let mut depth = 0;
    text.char_indices().filter_map(move |(at, character)| {
        let found = character == mark && depth == 0;
        depth += i32::from("<({".contains(character)) - i32::from(">)}".contains(character));
        found.then_some(at)
    })
}

/// One name a line; a line that starts with `#` is a comment.
pub fn read_list(path: &Path) -> Result<Vec<String>> {
    let text = text::read_configuration(path)?;
    ensure!(
        !text.contains('\0'),
        "{} is not text, or is UTF-16 with no byte order mark",
        path.display()
    );
    let lines = text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
    let (comments, names): (Vec<_>, Vec<_>) = lines.partition(|line| line.starts_with('#'));
    for version in comments.iter().filter_map(|line| line.strip_prefix(LIST_HEADER)) {
        ensure!(
            version == LIST_VERSION,
            "{} is a kernel list of version {version}, and this ulpgate reads {LIST_VERSION}",
            path.display()
        );
    }
    ensure!(!names.is_empty(), "{} names no kernel", path.display());
    Ok(names.into_iter().flat_map(split).collect())
}

pub fn write_list<'a>(path: &Path, names: impl Iterator<Item = &'a str>) -> Result<()> {
    let lines: String = names.flat_map(|name| [name, "\n"]).collect();
    files::write_bytes(path, format!("{LIST_HEADER}{LIST_VERSION}\n{lines}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn template_arguments_read_as_they_are_written() {
        assert_eq!(readable("_ZTSN4demo4wideILi3EEE"), "demo::wide<3>");
        assert_eq!(readable("_ZTSN4demo4wideILj12EEE"), "demo::wide<12>");
        assert_eq!(readable("_ZTSN4demo4wideILb1EhEE"), "demo::wide<true, unsigned char>");
        assert_eq!(readable("plain_name"), "plain_name");
    }

    #[test]
    fn a_name_matches_whole_parts_only() {
        for wanted in ["demo::wide<3, 4>", "wide<3,4>", "wide", "demo::wide"] {
            assert!(matches(wanted, "demo::wide<3, 4>"), "{wanted}");
        }
        for wanted in ["ide", "demo", "wide<3>", "other::wide", "wide<3,44>"] {
            assert!(!matches(wanted, "demo::wide<3, 4>"), "{wanted}");
        }
        assert!(!matches("add", "reduce<demo::add>"));
    }

    #[test]
    fn commas_inside_a_name_do_not_split_it() {
        assert_eq!(split("a, b<1, 2>,f(int, int)::c,"), ["a", "b<1, 2>", "f(int, int)::c"]);
    }
}
