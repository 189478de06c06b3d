//! Reads a library, program or object for what bears on registration. Nothing in it is run.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use object::read::archive::ArchiveFile;
use object::{BinaryFormat, File, FileKind, Object, ObjectSection, ObjectSymbol};

use super::descriptor::{self, Image};
use super::memory::Memory;

const SIZE_LIMIT: u64 = 4 << 30;

/// A whole file.
pub struct Binary {
    pub is_archive: bool,
    /// The members of an archive, or the file itself.
    pub parts: Vec<Part>,
    /// Members that hold no machine code, such as LLVM bitcode or the stubs of an import library.
    pub unread_members: usize,
}

pub struct Part {
    pub name: String,
    pub for_windows: bool,
    /// What it registers when it is loaded.
    pub images: Vec<Image>,
    /// Whether it was compiled with `-fsycl`, and if that is recorded, for which kernels.
    pub has_device_code: bool,
    pub compiled_kernel_ids: BTreeSet<String>,
    /// The external symbols that it defines, and those that it makes a linker look for.
    pub defines: BTreeSet<String>,
    pub requires: BTreeSet<String>,
}

impl Binary {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(path).with_context(|| format!("cannot read {}", path.display()))
    }

    fn parse(path: &Path) -> Result<Self> {
        let data = whole_file(path)?;
        // An archive with no members is shorter than the header that `FileKind` looks at.
        if !data.starts_with(b"!<") {
            let Some(part) = Part::parse(path.display().to_string(), &data)? else {
                bail!("it is not an ELF or COFF/PE library, program or object");
            };
            return Ok(Self { is_archive: false, parts: vec![part], unread_members: 0 });
        }
        let mut binary = Self { is_archive: true, parts: Vec::new(), unread_members: 0 };
        for member in ArchiveFile::parse(&*data)?.members() {
            let member = member?;
            let name = String::from_utf8_lossy(member.name()).into_owned();
            let part = || {
                if member.is_thin() {
                    let beside = path.parent().unwrap_or(path).join(&name);
                    return Part::parse(name.clone(), &whole_file(&beside)?);
                }
                Part::parse(name.clone(), member.data(&*data)?)
            };
            match part().with_context(|| format!("member {name}"))? {
                Some(part) => binary.parts.push(part),
                None => binary.unread_members += 1,
            }
        }
        Ok(binary)
    }
}

fn whole_file(path: &Path) -> Result<Vec<u8>> {
    let found = fs::metadata(path)?;
    ensure!(found.is_file(), "it is not a file");
    ensure!(found.len() <= SIZE_LIMIT, "it is past the limit of {} GiB", SIZE_LIMIT >> 30);
    Ok(fs::read(path)?)
}

impl Part {
    fn parse(name: String, data: &[u8]) -> Result<Option<Self>> {
        use FileKind::{Coff, CoffBig, Elf32, Elf64, Pe32, Pe64};
        if !matches!(FileKind::parse(data), Ok(Coff | CoffBig | Elf32 | Elf64 | Pe32 | Pe64)) {
            return Ok(None);
        }
        let file = File::parse(data).context("it is cut short or damaged")?;
        let mut part = Self {
            name,
            for_windows: file.format() != BinaryFormat::Elf,
            images: descriptor::images(&Memory::of(&file)?)?,
            has_device_code: false,
            compiled_kernel_ids: BTreeSet::new(),
            defines: BTreeSet::new(),
            requires: BTreeSet::new(),
        };
        for section in file.sections() {
            let text = || section.data().map(String::from_utf8_lossy);
            match section.name_bytes()? {
                // A list of `TARGET.SYMBOL`, which outlives the link that drops the device code.
                b".tgtsym" => {
                    let list = text()?;
                    let ids = list.split('\0').filter_map(|line| line.split_once("._ZTS"));
                    part.compiled_kernel_ids.extend(ids.map(|(_, id)| format!("_ZTS{id}")));
                    part.has_device_code = true;
                }
                b".drectve" => part.requires.extend(included_symbols(&text()?)),
                // A DLL keeps eight characters of `__CLANG_OFFLOAD_BUNDLE__`.
                name => part.has_device_code |= name.starts_with(b"__CLANG_"),
            }
        }
        for symbol in file.symbols().filter(|symbol| symbol.is_global()) {
            let name = String::from_utf8_lossy(symbol.name_bytes()?).into_owned();
            if !symbol.is_undefined() {
                part.defines.insert(name);
            } else if !symbol.is_weak() {
                part.requires.insert(name);
            }
        }
        Ok(Some(part))
    }
}

/// The symbols that `#pragma comment(linker, "/include:NAME")` asks for.
fn included_symbols(directives: &str) -> impl Iterator<Item = String> {
    directives.split([' ', '\0']).filter_map(|directive| {
        let (option, symbol) = directive.trim_matches('"').split_once(':')?;
        let is_include = option.get(1..)?.eq_ignore_ascii_case("include");
        is_include.then(|| symbol.trim_matches('"').into())
    })
}
