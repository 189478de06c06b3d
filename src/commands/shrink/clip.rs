//! Cuts a clip or a pair of them: frames, rows, columns and planes, and the pixel format.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use ulpgate_formats::video::{Chroma, Clip, ClipPair, Geometry, Stated, write_samples};

use super::search::{Axis, Cut, whole};
use super::{Cutter, span};
use crate::case::{Input, Video};
use crate::files::write_atomically;
use crate::report::Worst;

const FRAMES: usize = 0;
const ROWS: usize = 1;
const COLUMNS: usize = 2;
const PLANES: usize = 3;

#[derive(Clone)]
pub struct ClipCutter {
    clips: Arc<ClipPair>,
    /// The clips' size, in the pixel format that they are written in.
    frame: Geometry,
    /// Whether both clips are one file, which is a case's `input`.
    is_single: bool,
    as_y4m: bool,
    least_side: usize,
}

/// Where a pair is kept. `diff` names a case after its distorted clip.
pub fn clip_paths(stem: &Path, extension: &str) -> [PathBuf; 2] {
    [&format!("ref.{extension}"), extension].map(|extension| stem.with_extension(extension))
}

impl ClipCutter {
    pub fn open(video: &Video, as_y4m: bool, least_side: usize) -> Result<Self> {
        let (stated, frames) = (video.geometry.into(), Some(video.frames));
        let clips = ClipPair::open(&video.reference, &video.distorted, stated, frames)?;
        Ok(Self {
            frame: clips.geometry(),
            clips: clips.into(),
            is_single: false,
            as_y4m,
            least_side,
        })
    }

    pub fn of_y4m(path: &Path, least_side: usize) -> Result<Self> {
        let video = Video::open(path, path, Stated::default(), None)?;
        Ok(Self { is_single: true, ..Self::open(&video, true, least_side)? })
    }

    /// A plane that is cut away stays in the file, as flat grey.
    fn plane(
        &self,
        clip: &Clip,
        frame: usize,
        plane: usize,
        cut: &Cut,
        small: &Geometry,
    ) -> Result<Vec<u16>> {
        let (large, (width, height)) = (clip.geometry(), small.plane_size(plane));
        if !cut[PLANES].contains(&plane) {
            return Ok(vec![1 << (small.bit_depth - 1); width * height]);
        }
        let mut samples = vec![0; large.plane_samples(plane)];
        clip.read_plane(frame, plane, &mut samples)?;
        let [from, to] =
            [&large, small].map(|it| if plane == 0 { (0, 0) } else { it.chroma.shifts() });
        let (stride, excess) = (large.plane_size(plane).0, large.bit_depth - small.bit_depth);
        let sample = |at: usize| {
            let x = (cut[COLUMNS].start + ((at % width) << to.0)) >> from.0;
            let y = (cut[ROWS].start + ((at / width) << to.1)) >> from.1;
            samples[y * stride + x] >> excess
        };
        Ok((0..width * height).map(sample).collect())
    }
}

impl Cutter for ClipCutter {
    fn axes(&self) -> Vec<Axis> {
        let frame = self.frame;
        let (across, down) = frame.chroma.shifts();
        let side =
            |length, shift: u32| Axis { length, alignment: 1 << shift, least: self.least_side };
        let [frames, planes] = [self.clips.frames, frame.plane_count()].map(Axis::of);
        vec![frames, side(frame.height, down), side(frame.width, across), planes]
    }

    /// The worst frame with its neighbours, which temporal metrics read.
    fn guess(&self, worst: &Worst) -> Option<Cut> {
        let frame = (worst.index? as usize).min(self.clips.frames - 1);
        let mut cut = whole(&self.axes());
        cut[FRAMES] = frame.saturating_sub(2)..self.clips.frames.min(frame + 3);
        Some(cut)
    }

    fn write(&self, cut: &Cut, stem: &Path) -> Result<Input> {
        let (width, height) = (cut[COLUMNS].len(), cut[ROWS].len());
        let small = Geometry { width, height, ..self.frame };
        let paths = clip_paths(stem, if self.as_y4m { "y4m" } else { "yuv" });
        let clips = [&self.clips.reference, &self.clips.distorted].into_iter().zip(&paths);
        for (clip, path) in clips.skip(self.is_single.into()) {
            write_atomically(path, |out| {
                if self.as_y4m {
                    writeln!(out, "YUV4MPEG2 W{width} H{height} F25:1 Ip C{}", layout(&small))?;
                }
                for frame in cut[FRAMES].clone() {
                    if self.as_y4m {
                        writeln!(out, "FRAME")?;
                    }
                    for plane in 0..small.plane_count() {
                        write_samples(out, &small, &self.plane(clip, frame, plane, cut, &small)?)?;
                    }
                }
                Ok(())
            })?;
        }
        if self.is_single {
            return Ok(Input::File(std::path::absolute(&paths[1])?));
        }
        Video::open(&paths[0], &paths[1], small.into(), None).map(Input::Video)
    }

    fn plainer(&self) -> Vec<(&'static str, Box<dyn Cutter>)> {
        let frame = self.frame;
        let usual = if frame.chroma == Chroma::Mono { frame.chroma } else { Chroma::Yuv420 };
        let all = [
            ("8-bit", Geometry { bit_depth: 8, ..frame }),
            ("400", Geometry { chroma: Chroma::Mono, ..frame }),
            ("420", Geometry { chroma: usual, ..frame }),
        ];
        let others = all.into_iter().filter(|(_, plainer)| *plainer != frame);
        others.map(|(name, frame)| (name, Box::new(Self { frame, ..self.clone() }) as _)).collect()
    }

    fn describe(&self, cut: &Cut) -> String {
        let large = self.frame;
        let small = Geometry { width: cut[COLUMNS].len(), height: cut[ROWS].len(), ..large };
        let grey = match cut[PLANES].len() < large.plane_count() {
            true => {
                format!(", all but {} grey", ["Y", "Cb", "Cr"][cut[PLANES].clone()].join(" and "))
            }
            false => String::new(),
        };
        format!(
            "{small}{grey}: frames {}, rows {}, columns {}",
            span(&cut[FRAMES], self.clips.frames),
            span(&cut[ROWS], large.height),
            span(&cut[COLUMNS], large.width)
        )
    }
}

fn layout(frame: &Geometry) -> String {
    match (frame.chroma, frame.bit_depth) {
        (Chroma::Mono, 8) => "mono".into(),
        (Chroma::Mono, depth) => format!("mono{depth}"),
        (chroma, 8) => chroma.to_string(),
        (chroma, depth) => format!("{chroma}p{depth}"),
    }
}
