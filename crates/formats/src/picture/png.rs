//! PNG images, alone or one after another.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use png::{BitDepth, ColorType, Compression, Decoder, Encoder, Reader, Transformations};

use super::Layout;
use crate::positioned::PositionedFile;

const SIGNATURE: [u8; 8] = *b"\x89PNG\r\n\x1a\n";
/// Deflate packs no tighter than 1032 to 1, and a pixel of one bit may unpack to four bytes.
const MOST_GROWTH: u64 = 1032 * 32;

pub(super) fn is_at(file: &PositionedFile, offset: u64) -> Result<bool> {
    let mut start = [0; SIGNATURE.len()];
    if file.size() >= offset + start.len() as u64 {
        file.read_exact_at(&mut start, offset)?;
    }
    Ok(start == SIGNATURE)
}

/// The first image's layout, and where each image begins.
pub(super) fn index(file: &PositionedFile) -> Result<(Layout, Vec<u64>)> {
    let (mut offsets, mut at) = (Vec::new(), 0);
    while at < file.size() {
        ensure!(is_at(file, at)?, "what follows its last image, from byte {at}, is no PNG");
        let cut = format!("image {} is cut short", offsets.len());
        offsets.push(at);
        at += SIGNATURE.len() as u64;
        let mut chunk = [[0; 4]; 2];
        while chunk[1] != *b"IEND" {
            file.read_exact_at(chunk.as_flattened_mut(), at).ok().with_context(|| cut.clone())?;
            ensure!(chunk[1] != *b"acTL", "it is an animated PNG; save its frames as Y4M or PNG");
            // Its length, its type and its CRC take four bytes each.
            at += 12 + u64::from(u32::from_be_bytes(chunk[0]));
        }
        ensure!(at <= file.size(), cut);
    }
    let layout = layout_of(&open(file.path(), 0)?)?;
    ensure!(
        layout.frame_bytes() as u64 <= file.size() * MOST_GROWTH,
        "its {} bytes cannot hold the {layout} that its header says",
        file.size()
    );
    Ok((layout, offsets))
}

/// What the first image says of the colours that its samples stand for.
pub(super) fn colours(path: &Path) -> Result<BTreeMap<&'static str, String>> {
    let image = open(path, 0)?;
    let info = image.info();
    let gamma = info.gamma().map(|gamma| format!("{:.3}", gamma.into_value()));
    let space = info.coding_independent_code_points.map(|points| {
        format!("primaries {}, transfer {}", points.color_primaries, points.transfer_function)
    });
    let stated = [("gamma", gamma), ("colour space", space)].into_iter();
    Ok(stated.filter_map(|(name, value)| Some((name, value?))).collect())
}

fn open(path: &Path, offset: u64) -> Result<Reader<BufReader<File>>> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(offset))?;
    let mut decoder = Decoder::new(BufReader::with_capacity(1 << 16, file));
    // A palette is only a way to store colours.
    decoder.set_transformations(Transformations::EXPAND);
    Ok(decoder.read_info()?)
}

fn layout_of(image: &Reader<BufReader<File>>) -> Result<Layout> {
    let (colours, depth) = image.output_color_type();
    let names = match colours {
        ColorType::Grayscale => ["gray", "gray16le"],
        ColorType::GrayscaleAlpha => ["ya8", "ya16le"],
        ColorType::Rgb | ColorType::Indexed => ["rgb24", "rgb48le"],
        ColorType::Rgba => ["rgba", "rgba64le"],
    };
    let (name, (width, height)) =
        (names[usize::from(depth == BitDepth::Sixteen)], image.info().size());
    Layout::new(width as usize, height as usize, name.parse()?)
}

pub(super) fn decode(path: &Path, offset: u64, layout: &Layout, frame: &mut [u8]) -> Result<()> {
    let mut image = open(path, offset)?;
    let own = layout_of(&image)?;
    ensure!(own == *layout, "it is {own}, and the first is {layout}");
    if image.next_frame(frame)?.bit_depth == BitDepth::Sixteen {
        frame.as_chunks_mut::<2>().0.iter_mut().for_each(|sample| sample.reverse());
    }
    Ok(())
}

/// An image of these rows of red, green and blue.
pub fn encode(width: usize, pixels: &[[u8; 3]]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut encoder = Encoder::new(&mut bytes, width as u32, (pixels.len() / width) as u32);
    encoder.set_color(ColorType::Rgb);
    encoder.set_compression(Compression::Fast);
    let mut image = encoder.write_header()?;
    image.write_image_data(pixels.as_flattened())?;
    image.finish()?;
    Ok(bytes)
}
