//! Tells compressed files from raw YUV, which has no mark of its own.

use anyhow::Result;

use crate::files::has_extension;
use crate::positioned::PositionedFile;

/// Each format with an offset and the bytes there. Shorter or flatter marks than these, such as
/// a bare start code, are also the first samples of some raw clip.
const SIGNATURES: [(&str, usize, &[u8]); 25] = [
    ("MP4 or QuickTime", 4, b"ftyp"),
    ("MP4", 4, b"styp"),
    ("QuickTime", 4, b"moov"),
    ("QuickTime", 4, b"mdat"),
    ("Matroska or WebM", 0, b"\x1a\x45\xdf\xa3"),
    ("AVI", 8, b"AVI LIST"),
    ("IVF", 0, b"DKIF\0"),
    ("NUT", 0, b"nut/multimedia"),
    ("Ogg", 0, b"OggS\0"),
    ("FLV", 0, b"FLV\x01"),
    ("ASF", 0, b"\x30\x26\xb2\x75\x8e\x66"),
    ("MXF", 0, b"\x06\x0e\x2b\x34\x02\x05"),
    ("MPEG-TS", 0, b"\x47\x40\x00\x10"),
    ("MPEG-TS", 0, b"\x47\x40\x11\x10"),
    ("MPEG-PS", 0, b"\0\0\x01\xba"),
    ("H.264", 0, b"\0\0\0\x01\x67"),
    ("H.264", 0, b"\0\0\0\x01\x09\xf0"),
    ("HEVC", 0, b"\0\0\0\x01\x40\x01\x0c"),
    ("PNG", 0, b"\x89PNG\r\n"),
    ("JPEG", 6, b"JFIF\0"),
    ("GIF", 0, b"GIF89a"),
    ("WebP", 8, b"WEBPVP8"),
    ("gzip", 0, b"\x1f\x8b\x08\x08"),
    ("xz", 0, b"\xfd7zXZ\0"),
    ("Zstandard", 0, b"\x28\xb5\x2f\xfd"),
];

/// Nobody gives these to raw YUV, so they also count where the mark is damaged or there is none.
const EXTENSIONS: &str = "264 265 266 3gp apng asf av1 avc avi avif bmp dpx dv exr flv gif gz h263 \
    h264 h265 h266 heic hevc ivf j2k jp2 jpeg jpg jxl m1v m2ts m2v m4v mjpeg mjpg mkv mov mp4 mpeg \
    mpg mts mxf nut obu ogg ogv png tif tiff ts vob vvc webm webp wmv xz zip zst";

/// The name of the file's format, if its first bytes or its extension show that it is not raw.
pub fn of(file: &PositionedFile) -> Result<Option<String>> {
    let mut start = vec![0; file.size().min(16) as usize];
    file.read_exact_at(&mut start, 0)?;
    let is_there = |at: usize, mark| start.get(at..).is_some_and(|rest| rest.starts_with(mark));
    let by_mark = SIGNATURES.iter().find(|&&(_, at, mark)| is_there(at, mark));
    let by_name = || EXTENSIONS.split(' ').find(|known| has_extension(file.path(), &[known]));
    Ok(by_mark.map(|(name, ..)| name.to_string()).or_else(|| Some(format!(".{}", by_name()?))))
}
