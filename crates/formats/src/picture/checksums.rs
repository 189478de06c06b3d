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
/// The keys of the header that describe a stream's content, beside its size and codec.
const STATED: [(&str, &str); 5] = [
    ("media_type", "media type"),
    ("sar", "pixel aspect"),
    ("sample_rate", "sample rate"),
    ("channel_layout", "channel mask"),
    ("channel_layout_name", "channel layout"),
];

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
    /// What else the header says of the content, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub stated: BTreeMap<String, String>,
    /// The seconds in a tick of its timestamps, as a ratio.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_base: Option<String>,
    /// The checksum of the codec's global header.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extradata: Option<String>,
    /// One for each of `sums`, or none in an old baseline.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packets: Vec<Packet>,
    /// The list that it is from.
    #[serde(skip)]
    pub path: PathBuf,
}

/// What a frame's row says beside its checksum. Decoding times and side data are left out, since
/// each container makes up its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Packet {
    /// In ticks, like `duration`.
    pub pts: Option<i64>,
    pub duration: i64,
    pub size: u64,
    /// Unless they are those of a plain key frame.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flags: Option<Box<str>>,
}

impl Stream {
    /// The seconds in a tick.
    pub fn tick(&self) -> Option<f64> {
        super::ratio(self.time_base.as_ref()?).filter(|tick| tick.is_normal())
    }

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
    sum: &'a str,
    packet: Packet,
}

impl<'a> Frame<'a> {
    fn parse(line: &'a str) -> Result<Self> {
        let fields: Vec<_> = line.split(',').map(str::trim).collect();
        let [stream, _dts, pts, duration, size, sum, rest @ ..] = &fields[..] else {
            bail!(
                "it has {} fields of a frame's 6, so it is cut short or no such list",
                fields.len()
            )
        };
        let digits = sum.strip_prefix("0x").unwrap_or(sum);
        let is_a_sum = !digits.is_empty() && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        ensure!(is_a_sum, "{sum:.40?} is no checksum");
        let ticks = |text: &str| text.parse().with_context(|| format!("{text:.40?} is no time"));
        Ok(Self {
            stream: stream
                .parse()
                .with_context(|| format!("{stream:.40?} is no stream's number"))?,
            sum,
            packet: Packet {
                // The least integer is FFmpeg's mark for none.
                pts: Some(ticks(pts)?).filter(|&pts| pts != i64::MIN),
                duration: ticks(duration)?,
                size: size.parse().with_context(|| format!("{size:.40?} is no size"))?,
                flags: rest.iter().find_map(|field| field.strip_prefix("F=")).map(Into::into),
            },
        })
    }
}

fn parse(input: impl BufRead) -> Result<Checksums> {
    let (mut comments, mut streams) = (BTreeMap::new(), BTreeMap::<_, Stream>::new());
    let mut digits = None;
    let mut add = |line: &str| {
        if let Some(comment) = line.strip_prefix('#') {
            // `framemd5` puts a comma after `extradata 0`.
            let (key, value) = comment.split_once([':', ',']).unwrap_or_default();
            let value = value.split_whitespace().collect::<Vec<_>>().join(" ");
            let earlier = comments.insert(key.to_owned(), value.clone());
            let is_of_a_stream = key.ends_with(|last: char| last.is_ascii_digit());
            ensure!(
                !is_of_a_stream || earlier.is_none_or(|earlier| earlier == value),
                "#{key:.40} appears twice, with two values"
            );
            // A stream that lost all its frames must not go unseen.
            if let Some(number) = key.strip_prefix("tb ").and_then(|it| it.parse::<u32>().ok()) {
                streams.entry(number).or_default();
            }
            return Ok(());
        }
        let Frame { stream, sum, packet } = Frame::parse(line)?;
        let usual = *digits.get_or_insert(sum.len());
        ensure!(
            sum.len() == usual,
            "its checksum is not as long as the others, so it is cut short"
        );
        let stream = streams.entry(stream).or_default();
        stream.sums.push(sum.to_ascii_lowercase().into());
        stream.sizes.push(packet.size);
        stream.packets.push(packet);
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
        // A count of channels is what FFmpeg says where a container names no layout.
        let known = |(key, name): (&str, &str)| {
            Some((name.into(), stated(key).filter(|it| !it.ends_with(" channels"))?.into()))
        };
        stream.stated = STATED.into_iter().filter_map(known).collect();
        stream.time_base = stated("tb").map(Into::into);
        stream.extradata = stated("extradata").map(Into::into);
        let is_video = stated("media_type").is_none_or(|kind| kind == "video");
        let is_first = is_video && !std::mem::replace(&mut has_video, true);
        Ok((if is_first { NAME.into() } else { format!("stream {number}") }, stream))
    };
    Ok(Checksums { streams: streams.into_iter().map(named).collect::<Result<_>>()? })
}
