//! Cuts a pair of clips: frames, rows, columns and planes.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::search::{Axis, Cut, whole};
use super::{Cutter, span};
use crate::case::{Input, Video};
use crate::files::write_atomically;
use crate::formats::video::{Chroma, Clip, ClipPair, Geometry, write_samples};
use crate::report::Worst;

const FRAMES: usize = 0;
const ROWS: usize = 1;
const COLUMNS: usize = 2;
const PLANES: usize = 3;

pub struct ClipCutter {
    clips: ClipPair,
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
        Ok(Self { clips, as_y4m, least_side })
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
            return Ok(vec![1 << (large.bit_depth - 1); width * height]);
        }
        let mut samples = vec![0; large.plane_samples(plane)];
        clip.read_plane(frame, plane, &mut samples)?;
        let (across, down) = if plane == 0 { (0, 0) } else { large.chroma.shifts() };
        let (left, top) = (cut[COLUMNS].start >> across, cut[ROWS].start >> down);
        let rows = samples.chunks(large.plane_size(plane).0).skip(top).take(height);
        Ok(rows.map(|row| &row[left..left + width]).collect::<Vec<_>>().concat())
    }
}

impl Cutter for ClipCutter {
    fn axes(&self) -> Vec<Axis> {
        let frame = self.clips.geometry();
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
        let small = Geometry { width, height, ..self.clips.geometry() };
        let paths = clip_paths(stem, if self.as_y4m { "y4m" } else { "yuv" });
        for (clip, path) in [&self.clips.reference, &self.clips.distorted].into_iter().zip(&paths) {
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
        Video::open(&paths[0], &paths[1], small.into(), None).map(Input::Video)
    }

    fn describe(&self, cut: &Cut) -> String {
        let large = self.clips.geometry();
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
