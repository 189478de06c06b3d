//! Sound in RIFF, RF64 or BW64, as a tensor with a row for each channel.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::{Element, Place, Tensor};
use crate::positioned::PositionedFile;

const INTEGERS: u16 = 1;
const FLOATS: u16 = 3;
/// The two laws of G.711, which give 16-bit samples.
const A_LAW: u16 = 6;
const MU_LAW: u16 = 7;
/// The real format is then at the start of a GUID.
const EXTENSIBLE: u16 = 0xfffe;
/// What RF64 and a writer to a pipe put in place of a size.
const UNSTATED: u32 = u32::MAX;

pub(super) fn begins(start: &[u8]) -> bool {
    let is_riff = [b"RIFF", b"RF64", b"BW64"].iter().any(|mark| start.starts_with(*mark));
    is_riff && start.get(8..12) == Some(b"WAVE")
}

pub(super) fn open(file: &PositionedFile) -> Result<Tensor> {
    let (mut at, mut format, mut data, mut large_size) = (12, None, None, None);
    while at < file.size() {
        let mut header = [[0; 4]; 2];
        file.read_exact_at(header.as_flattened_mut(), at).ok().context("it is cut short")?;
        let (start, rest) = (at + 8, file.size() - at - 8);
        let size = match u32::from_le_bytes(header[1]) {
            UNSTATED if header[0] == *b"data" => large_size.unwrap_or(rest),
            size => size.into(),
        };
        ensure!(size <= rest, "it is cut short: a chunk has {rest} of its {size} bytes");
        let mut body = [0; 26];
        file.read_exact_at(&mut body[..size.min(26) as usize], start)?;
        match &header[0] {
            b"fmt " => format = Some(body),
            b"ds64" => large_size = Some(u64::from_le_bytes(body.as_chunks().0[1])),
            b"data" => ensure!(data.replace((start, size)).is_none(), "it holds sound twice"),
            // Samples that a wrong size left out would look like this.
            name => ensure!(
                name.iter().all(|byte| (b' '..=b'~').contains(byte)),
                "what follows byte {at} is no chunk, so its header is not finished"
            ),
        }
        at = start + size.next_multiple_of(2);
    }
    let (start, size) = data.context("it has no `data` chunk")?;
    samples(&format.context("it has no `fmt ` chunk")?, file.path(), start, size)
}

fn samples(format: &[u8; 26], path: &Path, start: u64, size: u64) -> Result<Tensor> {
    let word = |at: usize| u16::from_le_bytes([format[at], format[at + 1]]);
    let (channels, frame) = (u64::from(word(2)), u64::from(word(12)));
    let width = frame.checked_div(channels).filter(|width| width * channels == frame);
    let coding = if word(0) == EXTENSIBLE { word(24) } else { word(0) };
    let element = match (coding, width) {
        (INTEGERS, Some(1)) => Element::U8,
        (INTEGERS, Some(2)) | (A_LAW | MU_LAW, Some(1)) => Element::I16,
        (INTEGERS, Some(3 | 4)) => Element::I32,
        (INTEGERS, Some(8)) => Element::I64,
        (FLOATS, Some(4)) => Element::F32,
        (FLOATS, Some(8)) => Element::F64,
        (code, _) => bail!("its format {code} of {} bits is not read; save it as PCM", word(14)),
    };
    ensure!(size.is_multiple_of(frame), "its last sample is cut short");
    // Sound at another rate is other sound, so it pairs with nothing.
    let name = format!("samples at {} Hz", u32::from_le_bytes(format.as_chunks().0[1]));
    let shape = vec![channels, size / frame];
    let tensor = Tensor::stored_at(&name, shape.clone(), element, path, start);
    let width = (frame / channels) as usize;
    if width == element.size() {
        return Ok(tensor.with_strides(&[1, channels]));
    }
    let bytes = Tensor::stored_at("", vec![size], Element::U8, path, start);
    let widen = move |to: &Path| {
        let (mut reader, mut out) = (bytes.reader()?, BufWriter::new(File::create(to)?));
        while let samples @ [_, ..] = reader.next_bytes(3 << 14)? {
            for sample in samples.chunks(width) {
                let value = match *sample {
                    [low, middle, high] => i32::from_le_bytes([0, low, middle, high]) >> 8,
                    _ => expanded(sample[0], coding),
                };
                out.write_all(&value.to_le_bytes()[..element.size()])?;
            }
        }
        out.flush()?;
        Ok(Tensor::stored_at("", tensor.shape.clone(), element, to, 0).with_strides(&[1, channels]))
    };
    Ok(Tensor::new(name, shape, element, Place::deferred(widen)))
}

/// A byte of either law is a sign, a segment and one of its sixteen steps, with some bits inverted.
fn expanded(byte: u8, law: u16) -> i32 {
    let code = i32::from(byte ^ if law == A_LAW { 0x55 } else { 0x7f });
    let (segment, step) = (code >> 4 & 7, code & 15);
    let size = match (law, segment) {
        (A_LAW, 0) => 16 * step + 8,
        (A_LAW, _) => (16 * step + 264) << (segment - 1),
        _ => ((8 * step + 132) << segment) - 132,
    };
    if code & 0x80 == 0 { -size } else { size }
}
