//! An ELF or COFF/PE file as it would lie in memory, so that its pointers can be followed without
//! loading it.

use std::collections::HashMap;
use std::ffi::CStr;

use anyhow::{Result, ensure};
use object::{
    AddressSize, File, Object, ObjectKind, ObjectSection, ObjectSymbol, Relocation,
    RelocationTarget, SectionIndex, SectionKind,
};

pub struct Memory<'a> {
    /// The data sections and where they start, in order of address.
    sections: Vec<(u64, &'a [u8])>,
    /// The pointers that a linker or loader would fill in, by their address.
    relocated: HashMap<u64, u64>,
}

impl<'a> Memory<'a> {
    pub fn of(file: &File<'a>) -> Result<Self> {
        let is_64 = file.architecture().address_size() == Some(AddressSize::U64);
        ensure!(is_64 && file.is_little_endian(), "it is not 64-bit little-endian code");
        let unlinked = file.kind() == ObjectKind::Relocatable;
        // An object's sections have no addresses yet, so each is given a range of its own.
        let address = |section: SectionIndex, offset: u64| {
            if unlinked { ((section.0 as u64) << 32).wrapping_add(offset) } else { offset }
        };
        let mut memory = Self { sections: Vec::new(), relocated: HashMap::new() };
        let mut relocations: Vec<(u64, Relocation)> =
            file.dynamic_relocations().into_iter().flatten().collect();
        for section in file.sections().filter(|section| is_data(section.kind())) {
            let start = address(section.index(), section.address());
            memory.sections.push((start, section.data()?));
            if unlinked {
                let own = section.relocations();
                relocations.extend(own.map(|(offset, how)| (start.wrapping_add(offset), how)));
            }
        }
        memory.sections.sort_by_key(|(start, data)| (*start, data.len()));
        for (at, how) in relocations {
            let base = match how.target() {
                RelocationTarget::Absolute => 0,
                RelocationTarget::Symbol(index) if unlinked => {
                    let symbol = file.symbol_by_index(index)?;
                    let Some(section) = symbol.section_index() else { continue };
                    address(section, symbol.address())
                }
                _ => continue,
            };
            let stored = if how.has_implicit_addend() { memory.word(at).unwrap_or(0) } else { 0 };
            memory
                .relocated
                .insert(at, base.wrapping_add(stored).wrapping_add_signed(how.addend()));
        }
        Ok(memory)
    }

    /// Every aligned 64-bit word as it is stored, with its address.
    pub fn words(&self) -> impl Iterator<Item = (u64, u64)> {
        self.sections.iter().flat_map(|&(start, data)| {
            let skip = (start.wrapping_neg() % 8) as usize;
            let words = data.get(skip..).unwrap_or_default().as_chunks().0.iter().enumerate();
            words.map(move |(index, word)| {
                (start.wrapping_add((skip + 8 * index) as u64), u64::from_le_bytes(*word))
            })
        })
    }

    /// The bytes from `address` to the end of its section.
    fn rest(&self, address: u64) -> Option<&'a [u8]> {
        let after = self.sections.partition_point(|(start, _)| *start <= address);
        let (start, data) = self.sections[..after].last()?;
        data.get(usize::try_from(address - start).ok()?..)
    }

    pub fn bytes(&self, start: u64, length: u64) -> Option<&'a [u8]> {
        self.rest(start)?.get(..usize::try_from(length).ok()?)
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        self.rest(address)?.first_chunk().copied().map(u64::from_le_bytes)
    }

    /// The pointer that is field number `field` of the structure of 64-bit fields at `address`.
    pub fn pointer(&self, address: u64, field: u64) -> Option<u64> {
        let at = address.checked_add(8 * field)?;
        self.relocated.get(&at).copied().or_else(|| self.word(at))
    }

    /// The printable text that a field points to.
    pub fn text(&self, address: u64, field: u64) -> Option<&'a str> {
        let text = CStr::from_bytes_until_nul(self.rest(self.pointer(address, field)?)?).ok()?;
        text.to_str().ok().filter(|text| !text.is_empty() && !text.contains(char::is_control))
    }

    /// The start and length of what lies between the pointers in `field` and the next field.
    pub fn span(&self, address: u64, field: u64) -> Option<(u64, u64)> {
        let start = self.pointer(address, field)?;
        let length = self.pointer(address, field + 1)?.checked_sub(start)?;
        (length == 0 || self.bytes(start, length).is_some()).then_some((start, length))
    }

    /// The addresses of the `size`-byte elements of a [`Self::span`].
    pub fn array(&self, address: u64, field: u64, size: u64) -> Option<Vec<u64>> {
        let (start, length) = self.span(address, field)?;
        (length % size == 0).then(|| (0..length / size).map(|n| start + n * size).collect())
    }
}

fn is_data(kind: SectionKind) -> bool {
    use SectionKind::{Data, ReadOnlyData, ReadOnlyDataWithRel, ReadOnlyString};
    matches!(kind, Data | ReadOnlyData | ReadOnlyDataWithRel | ReadOnlyString)
}
