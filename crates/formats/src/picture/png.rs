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
    let ((colours, depth), (width, height)) = (image.output_color_type(), image.info().size());
    let (channels, is_deep) = (colours.samples(), depth == BitDepth::Sixteen);
    let pixel = Pixel { has_colour: channels > 2, has_alpha: channels % 2 == 0, is_deep };
    pixel.layout(width as usize, height as usize)
}

/// What a pixel holds. An optimiser leaves out each of these that a picture does not need.
#[derive(Clone, Copy)]
struct Pixel {
    has_colour: bool,
    has_alpha: bool,
    is_deep: bool,
}

impl Pixel {
    fn of(layout: &Layout) -> Self {
        let (channels, is_deep) = (layout.planes().len(), layout.format.sample_bytes() == 2);
        Self { has_colour: channels > 2, has_alpha: channels.is_multiple_of(2), is_deep }
    }

    fn layout(self, width: usize, height: usize) -> Result<Layout> {
        let names = match (self.has_colour, self.has_alpha) {
            (false, false) => ["gray", "gray16le"],
            (false, true) => ["ya8", "ya16le"],
            (true, false) => ["rgb24", "rgb48le"],
            (true, true) => ["rgba", "rgba64le"],
        };
        Layout::new(width, height, names[usize::from(self.is_deep)].parse()?)
    }
}

/// `own`, with room for whatever a pixel of `other` holds.
pub(super) fn widened(own: &Layout, other: &Layout) -> Result<Layout> {
    let [a, b] = [own, other].map(Pixel::of);
    let (has_colour, has_alpha) = (a.has_colour | b.has_colour, a.has_alpha | b.has_alpha);
    Pixel { has_colour, has_alpha, is_deep: a.is_deep | b.is_deep }.layout(own.width, own.height)
}

/// Spreads the pixels at the start of `frame` over all of it, from the last.
fn widen(frame: &mut [u8], own: &Layout, wide: &Layout) {
    let (from, to, pixel) = (own.planes(), wide.planes(), Pixel::of(own));
    let scale = wide.format.peak() / own.format.peak();
    for (y, x) in (0..own.height).flat_map(|y| (0..own.width).map(move |x| (y, x))).rev() {
        let sample = |plane: usize| from[plane].sample(frame, x, y) * scale;
        let alpha = if pixel.has_alpha { sample(from.len() - 1) } else { wide.format.peak() };
        let [red, green, blue] = if pixel.has_colour { [0, 1, 2] } else { [0; 3] }.map(sample);
        let values = if to.len() > 2 { [red, green, blue, alpha] } else { [red, alpha, 0, 0] };
        to.iter().zip(values).for_each(|(plane, value)| plane.set(frame, x, y, value));
    }
}

pub(super) fn decode(path: &Path, offset: u64, layout: &Layout, frame: &mut [u8]) -> Result<()> {
    let mut image = open(path, offset)?;
    let own = layout_of(&image)?;
    ensure!(widened(&own, layout)? == *layout, "it is {own}, and the first is {layout}");
    if image.next_frame(frame)?.bit_depth == BitDepth::Sixteen {
        frame.as_chunks_mut::<2>().0.iter_mut().for_each(|sample| sample.reverse());
    }
    if own != *layout {
        widen(frame, &own, layout);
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
