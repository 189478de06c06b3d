//! Decodes a file with the `ffmpeg` on the `PATH`, which is allowed no change of its own.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use ulpgate_formats::video::ClipFormat;

use crate::process::Launch;

const PATIENCE: Duration = Duration::from_secs(120);

/// From release 7.0, FFmpeg converts frames whose colour matrix or range is not the first frame's.
const UNTAGGED: &str = "setparams=colorspace=unknown:range=unknown";

/// Raw frames have no times, so it does no harm that two have the same.
const HARMLESS_ERROR: &str = "non monotonically increasing dts";

pub struct Ffmpeg {
    program: PathBuf,
    /// Its version and those of its libraries.
    pub banner: String,
    /// Two options were renamed in 5.1.
    is_before_5_1: bool,
    /// From release 7.1, it cuts off what the container hides, and not only the codec's padding.
    crops_by_container: bool,
}

/// What a decoder puts out.
#[derive(Clone, Debug, PartialEq)]
pub struct Frames {
    pub width: usize,
    pub height: usize,
    /// FFmpeg's name of the pixel format, less the `j` that stands for full range.
    pub format: String,
}

impl Ffmpeg {
    pub fn find() -> Result<Self> {
        let program = which::which("ffmpeg").ok().context(
            "there is no `ffmpeg` on the PATH to decode it; install FFmpeg, or give Y4M or raw YUV",
        )?;
        let said = Launch::new(&program).args(["-h", "long"]).timeout(PATIENCE).run()?;
        ensure!(said.exit.success(), "{} {}: {}", program.display(), said.exit, said.stderr.text);
        let is_before_5_1 =
            !said.stdout.text.contains("-fps_mode") && said.stdout.text.contains("-vsync");
        let crops_by_container = said.stdout.text.contains("-apply_cropping");
        Ok(Self { program, banner: said.stderr.text, is_before_5_1, crops_by_container })
    }

    /// Looks at the first frame.
    pub fn probe(&self, file: &Path) -> Result<Frames> {
        run(&self.launch(file, "null", Some(1))?.args(["-f", "null", "-"]).timeout(PATIENCE))
    }

    /// Writes each frame once, or only the first `most`, as raw samples.
    pub fn decode(
        &self,
        file: &Path,
        stored: &Frames,
        converted_to: Option<ClipFormat>,
        most: Option<usize>,
        raw: &Path,
    ) -> Result<Frames> {
        let planes = if self.is_before_5_1 { "0x000102" } else { "map1p=1:map2p=2" };
        let filter = match (converted_to, &*stored.format) {
            (Some(to), _) => {
                format!("scale=flags=bicubic+accurate_rnd+full_chroma_int+bitexact,format={to}")
            }
            // This copies the planes, under whichever of its two names the format comes.
            (None, own @ ("yuv420p" | "yuv422p" | "yuv444p")) => {
                format!("mergeplanes={planes}:format={own}")
            }
            (None, _) => "null".into(),
        };
        run(&self.launch(file, &filter, most)?.args(["-f", "rawvideo", "-y"]).arg(url(raw)?))
    }

    fn launch(&self, file: &Path, filter: &str, most: Option<usize>) -> Result<Launch> {
        let launch = Launch::new(&self.program)
            .env("AV_LOG_FORCE_NOCOLOR", "1")
            .args(["-nostdin", "-hide_banner", "-nostats", "-loglevel", "level+verbose", "-xerror"])
            .args(self.crops_by_container.then_some(["-apply_cropping", "codec"]).iter().flatten())
            .args(["-noautorotate", "-protocol_whitelist", "file", "-i"])
            .arg(url(file)?)
            // The first video that is no cover picture. A bare `+` forbids automatic conversions.
            .args(["-map", "0:V:0", "-vf", &format!("{filter},{UNTAGGED}"), "-pix_fmt", "+"])
            .args([
                if self.is_before_5_1 { "-vsync" } else { "-fps_mode" },
                "passthrough",
                "-c:v",
                "rawvideo",
            ]);
        Ok(launch.args(most.iter().flat_map(|most| ["-frames:v".into(), most.to_string()])))
    }
}

/// Keeps a colon or a dash in a file's name from meaning something else.
fn url(file: &Path) -> Result<OsString> {
    let mut url = OsString::from("file:");
    url.push(std::path::absolute(file)?);
    Ok(url)
}

fn run(launch: &Launch) -> Result<Frames> {
    // FFmpeg builds its filters anew whenever the frames change their size or format, and then
    // scales them to fit. Only this line shows that. A branch to `showinfo` loses frames in 7.1.
    static SHOWN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^\[graph .*?\] \[verbose\] w:(\d+) h:(\d+) pixfmt:(\S+) ")
            .expect("it is valid")
    });
    static ERROR: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^(?:\[.*? @ \w+\] )*\[(?:error|fatal|panic)\] (.*)").expect("it is valid")
    });
    let finished = launch.run()?;
    ensure!(!crate::process::interrupted(), "interrupted");
    let (log, mut first) = (&finished.stderr.text, None);
    for (_, [width, height, format]) in SHOWN.captures_iter(log).map(|found| found.extract()) {
        let format = format.replace("yuvj", "yuv");
        let now = Frames { width: width.parse()?, height: height.parse()?, format };
        let first = first.get_or_insert_with(|| now.clone());
        ensure!(
            *first == now,
            "its frames change from {first} to {now}; scale it to one size and format first"
        );
    }
    // It exits with 0 on a file that is cut short, and only says so.
    let mut errors = ERROR.captures_iter(log).map(|found| found.extract::<1>().1[0].trim());
    if let Some(error) = errors.find(|error| !error.contains(HARMLESS_ERROR)) {
        bail!("FFmpeg cannot decode all of it as it is: {error}");
    }
    let last_words = log.lines().rfind(|line| !line.contains("[verbose]")).unwrap_or_default();
    ensure!(finished.exit.success(), "FFmpeg {}: {last_words}", finished.exit);
    ensure!(finished.stderr.dropped == 0, "FFmpeg printed too many warnings about it to be read");
    first.context("FFmpeg finds no frame in it")
}

impl std::fmt::Display for Frames {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}x{} {}", self.width, self.height, self.format)
    }
}
