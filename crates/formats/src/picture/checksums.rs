//! A checksum for each frame, as FFmpeg's `framemd5`, `framehash` and `framecrc` list them.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::{NAME, Pictures};
use crate::digest;
use crate::scores::LOG_LIMIT;
use crate::text;

/// What `framecrc` computes, in spite of its name.
const ADLER: &str = "Adler-32";
const OURS: &str = "BLAKE3";

/// The streams of one list.
#[derive(Debug)]
pub struct Checksums {
    /// By the name of their series. The first stream of video has that of all pictures.
    pub streams: Vec<(String, Stream)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stream {
    /// Such as `MD5`.
    pub kind: String,
    /// The size and the codec or pixel format, as far as they are known.
    pub format: String,
    pub sums: Vec<Box<str>>,
    /// Each frame's bytes, if it is raw video, whose pixel format the list does not name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sizes: Vec<u64>,
    /// Each frame's timestamps, duration, flags and side data.
    #[serde(skip)]
    pub timing: Vec<Box<str>>,
    /// The list that it is from.
    #[serde(skip)]
    pub path: PathBuf,
}

impl Stream {
    /// Pictures in a size that can be kept and reviewed.
    pub fn of(pictures: &Pictures) -> Result<Self> {
        let mut reader = pictures.reader()?;
        let sum = |number| Ok(digest::of_bytes(reader.frame(number)?).to_hex()[..32].into());
        let sums = (0..pictures.count).map(sum).collect::<Result<_>>()?;
        Ok(Self { kind: OURS.into(), format: pictures.layout.to_string(), sums, ..Self::default() })
    }

    /// Whether it stands for pictures, as against being what an engine listed.
    pub fn is_of_pictures(&self) -> bool {
        self.kind == OURS
    }
}

impl Checksums {
    /// By a comment that only such a list has, or by its first frame.
    pub fn are_in(path: &Path) -> bool {
        let mut start = Vec::new();
        let read = text::open(path, LOG_LIMIT).map(|file| file.take(4096).read_to_end(&mut start));
        let start = String::from_utf8_lossy(&start);
        let mut lines = start.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
        let is_own = |line: &str| line.starts_with("#tb ") || line == "#format: frame checksums";
        let is_a_frame = |line| Frame::parse(line).is_ok_and(|frame| frame.sum.len() >= 10);
        read.is_ok()
            && (lines.clone().take_while(|line| line.starts_with('#')).any(is_own)
                || lines.next().is_some_and(is_a_frame))
    }

    pub fn read(path: &Path) -> Result<Self> {
        let input = BufReader::with_capacity(1 << 16, text::open(path, LOG_LIMIT)?);
        let mut list = parse(input).with_context(|| path.display().to_string())?;
        list.streams.iter_mut().for_each(|(_, stream)| stream.path = path.into());
        Ok(list)
    }
}

struct Frame<'a> {
    stream: u32,
    size: u64,
    sum: &'a str,
    timing: String,
}

impl<'a> Frame<'a> {
    fn parse(line: &'a str) -> Result<Self> {
        let fields: Vec<_> = line.split(',').map(str::trim).collect();
        let [stream, dts, pts, duration, size, sum, rest @ ..] = &fields[..] else {
            bail!(
                "it has {} fields of a frame's 6, so it is cut short or no such list",
                fields.len()
            )
        };
        let digits = sum.strip_prefix("0x").unwrap_or(sum);
        let is_a_sum = !digits.is_empty() && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        ensure!(is_a_sum, "{sum:.40?} is no checksum");
        Ok(Self {
            stream: stream
                .parse()
                .with_context(|| format!("{stream:.40?} is no stream's number"))?,
            size: size.parse().with_context(|| format!("{size:.40?} is no size"))?,
            sum,
            timing: [&[*dts, pts, duration], rest].concat().join(","),
        })
    }
}

fn parse(input: impl BufRead) -> Result<Checksums> {
    let (mut comments, mut streams) = (BTreeMap::new(), BTreeMap::<_, Stream>::new());
    let mut digits = None;
    let mut add = |line: &str| {
        if let Some(comment) = line.strip_prefix('#') {
            let (key, value) = comment.split_once(':').unwrap_or_default();
            comments.insert(key.to_owned(), value.trim().to_owned());
            // A stream that lost all its frames must not go unseen.
            if let Some(number) = key.strip_prefix("tb ").and_then(|it| it.parse::<u32>().ok()) {
                streams.entry(number).or_default();
            }
            return Ok(());
        }
        let Frame { stream, size, sum, timing } = Frame::parse(line)?;
        let usual = *digits.get_or_insert(sum.len());
        ensure!(
            sum.len() == usual,
            "its checksum is not as long as the others, so it is cut short"
        );
        let stream = streams.entry(stream).or_default();
        stream.sums.push(sum.to_ascii_lowercase().into());
        stream.sizes.push(size);
        stream.timing.push(timing.into());
        Ok(())
    };
    for (line, number) in input.lines().zip(1u64..) {
        // A lone carriage return ends a line too.
        for line in line?.split('\r').map(str::trim).filter(|line| !line.is_empty()) {
            add(line).with_context(|| format!("line {number}"))?;
        }
    }
    ensure!(digits.is_some(), "it lists no frame");
    let mut has_video = false;
    let named = |(number, mut stream): (u32, Stream)| {
        let stated = |key: &str| comments.get(&format!("{key} {number}")).map(String::as_str);
        let first = stream.sums.first().with_context(|| format!("stream {number} has no frame"))?;
        stream.kind = match (comments.get("hash"), first.len()) {
            (Some(kind), _) => kind.clone(),
            (None, 10) if first.starts_with("0x") => ADLER.into(),
            (None, 32) => "MD5".into(),
            (None, length) => bail!("it does not say what its checksums of {length} digits are"),
        };
        let format = [stated("dimensions"), stated("codec_id")].into_iter().flatten();
        stream.format = format.collect::<Vec<_>>().join(" ");
        if stated("codec_id") != Some("rawvideo") {
            stream.sizes.clear();
        }
        let is_video = stated("media_type").is_none_or(|kind| kind == "video");
        let is_first = is_video && !std::mem::replace(&mut has_video, true);
        Ok((if is_first { NAME.into() } else { format!("stream {number}") }, stream))
    };
    Ok(Checksums { streams: streams.into_iter().map(named).collect::<Result<_>>()? })
}
