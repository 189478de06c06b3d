//! The tables that a device link writes and that `__sycl_register_lib` is handed at start-up.
//!
//! They are found by their shape and not by their symbol, which a stripped library or a DLL lacks.
//! The layout is that of DPC++'s `clang-offload-wrapper`; every field named here is 64 bits wide.

use anyhow::{Context, Result, ensure};

use super::memory::Memory;

/// The descriptor: `{u16 version, u16 count}`, the images, and two null pointers.
const DESCRIPTOR_VERSION: u64 = 1;
const DESCRIPTOR_IMAGES: u64 = 1;

/// An image starts with `{u16 version, u8 kind, u8 format}`.
const IMAGE_SIZE: u64 = 96;
const KIND_SYCL: u64 = 4;
const NEWEST_IMAGE_VERSION: u64 = 2;
const IMAGE_TARGET: u64 = 1;
const IMAGE_CODE: u64 = 6;
const IMAGE_ENTRIES: u64 = 8;
const IMAGE_PROPERTY_SETS: u64 = 10;

/// `sycl::aspect::fp64`.
const ASPECT_FP64: u32 = 6;

/// Device code for one target. A device takes or rejects it whole.
pub struct Image {
    pub target: String,
    pub kernel_ids: Vec<String>,
    pub needs_fp64: bool,
}

/// The images of every descriptor in `memory`.
pub fn images(memory: &Memory) -> Result<Vec<Image>> {
    let mut images = Vec::new();
    for (address, word) in memory.words() {
        let Some((first, count)) = descriptor(memory, address, word) else { continue };
        let version = memory.word(first).unwrap_or(0) & 0xffff;
        ensure!(
            version <= NEWEST_IMAGE_VERSION,
            "its device images have layout version {version}, and this ulpgate reads up to \
             {NEWEST_IMAGE_VERSION}"
        );
        for index in 0..count {
            let image = image(memory, first.wrapping_add(index * IMAGE_SIZE));
            images.push(
                image.context("its table of device images is damaged or of an unknown layout")?,
            );
        }
    }
    Ok(images)
}

/// The first image and their number, if `word` at `address` begins a descriptor.
fn descriptor(memory: &Memory, address: u64, word: u64) -> Option<(u64, u64)> {
    let count = word >> 16;
    if word & 0xffff != DESCRIPTOR_VERSION || !(1..=0xffff).contains(&count) {
        return None;
    }
    let first = memory.pointer(address, DESCRIPTOR_IMAGES)?;
    let header = memory.word(first)?;
    let shaped = header >> 32 == 0
        && (header >> 16) & 0xff == KIND_SYCL
        && memory.text(first, IMAGE_TARGET).is_some()
        && memory.span(address, DESCRIPTOR_IMAGES + 1)? == (0, 0);
    shaped.then_some((first, count))
}

fn image(memory: &Memory, address: u64) -> Option<Image> {
    // An entry is `{address, name, size, flags}`.
    let entries = memory.array(address, IMAGE_ENTRIES, 32)?;
    let names = entries.into_iter().map(|entry| memory.text(entry, 1).map(String::from));
    let (start, length) = memory.span(address, IMAGE_CODE)?;
    Some(Image {
        target: memory.text(address, IMAGE_TARGET)?.into(),
        kernel_ids: names.collect::<Option<_>>()?,
        // The runtime goes by the aspects, and the driver by the code.
        needs_fp64: aspects(memory, address)?.contains(&ASPECT_FP64)
            || declares_float64(memory.bytes(start, length)?),
    })
}

/// The optional device features that the compiler saw an image use.
fn aspects(memory: &Memory, image: u64) -> Option<Vec<u32>> {
    // A set is `{name, first, end}`, and a property `{name, value, type, size}`.
    for set in memory.array(image, IMAGE_PROPERTY_SETS, 24)? {
        if memory.text(set, 0)? != "SYCL/device requirements" {
            continue;
        }
        for property in memory.array(set, 1, 32)? {
            if memory.text(property, 0)? == "aspects" {
                let size = memory.word(property + 24)?;
                let value = memory.bytes(memory.pointer(property, 1)?, size)?;
                // The value starts with its own length.
                return Some(words32(value.get(8..)?).collect());
            }
        }
    }
    Some(Vec::new())
}

/// Whether `code` is SPIR-V with `OpCapability Float64`. Capabilities follow the five-word header.
fn declares_float64(code: &[u8]) -> bool {
    const MAGIC: u32 = 0x0723_0203;
    const OP_CAPABILITY: u32 = (2 << 16) | 17;
    const FLOAT64: u32 = 10;
    let mut words = words32(code);
    if words.next() != Some(MAGIC) {
        return false;
    }
    let mut words = words.skip(4);
    while words.next() == Some(OP_CAPABILITY) {
        if words.next() == Some(FLOAT64) {
            return true;
        }
    }
    false
}

fn words32(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes)
}

#[cfg(test)]
mod tests {
    use super::declares_float64;

    #[test]
    fn float64_counts_only_as_a_capability_of_a_spirv_module() {
        let module = |magic: u32, body: &[u32]| {
            let words = [&[magic, 0x10000, 0, 10, 0], body].concat();
            declares_float64(&words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())
        };
        assert!(module(0x0723_0203, &[0x2_0011, 6, 0x2_0011, 10]));
        assert!(!module(0x0723_0203, &[0x2_0011, 6, 0x3_000e, 0x2_0011, 10]));
        assert!(!module(0x464c_457f, &[0x2_0011, 10]));
    }
}
