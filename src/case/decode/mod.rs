//! Opens a user's clips. Those that are neither raw YUV nor Y4M are decoded into the cache first.

mod ffmpeg;
mod store;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use ulpgate_formats::video::{Clip, ClipFormat, ClipPair, Geometry, Stated, Storage};

use self::ffmpeg::{Ffmpeg, Frames};
use super::sealed;
use crate::files::console::{say, with_heartbeat};
use crate::files::{current_digest, digest, has_extension, write_atomically};

pub fn open_pair(paths: [&Path; 2], stated: Stated, limit: Option<usize>) -> Result<ClipPair> {
    ensure!(limit != Some(0), "a limit of 0 frames leaves nothing to measure");
    let storages = [Storage::of(paths[0])?, Storage::of(paths[1])?];
    // libvmaf takes two of a kind. Raw is preferred, since it resamples the chroma of some Y4M.
    let as_y4m = storages.contains(&Storage::Y4m);
    let open = |side: usize| {
        let path = paths[side];
        let request = Request { path, stated, limit, as_y4m };
        match &storages[side] {
            Storage::Compressed(format) => request
                .decode(true)
                .with_context(|| format!("{} is compressed ({format})", path.display())),
            Storage::Unmarked if !has_extension(path, &["yuv"]) => {
                // FFmpeg reads more formats than we know by sight.
                Clip::open(path, stated).or_else(|as_raw| {
                    request
                        .decode(false)
                        .map_err(|why| anyhow::anyhow!("{as_raw:#}. If it is compressed: {why:#}"))
                })
            }
            _ => Clip::open(path, stated),
        }
    };
    ClipPair::of(open(0)?, open(1)?, limit)
}

struct Request<'a> {
    path: &'a Path,
    stated: Stated,
    limit: Option<usize>,
    as_y4m: bool,
}

impl Request<'_> {
    /// A file of an unknown format may be a list of others, which its digest does not cover.
    fn decode(&self, is_self_contained: bool) -> Result<Clip> {
        let Self { path, limit, as_y4m, .. } = *self;
        let ffmpeg = Ffmpeg::find()?;
        let frames = ffmpeg.probe(path)?;
        let (geometry, conversion) = self.geometry(&frames)?;
        if let Some(format) = conversion {
            say!("converting {} from {} to {format}", path.display(), frames.format);
        }
        let most = limit.map_or("all".into(), |most| most.to_string());
        // Copies from before samples were left as stored must not be found.
        let settings = format!("{} {geometry} {most} stored", current_digest(path)?);
        let key = digest::of_parts([&ffmpeg.banner, &settings]);
        let place = store::place(path, &key, if as_y4m { "y4m" } else { "yuv" })?;
        if !(is_self_contained && store::renew(&place)) {
            let doing = format!("decoding {}", path.display());
            say!("{doing} with FFmpeg: {frames}");
            let folder = place.parent().context("the cache has no folder")?;
            // Unlike tempfile's own, a file created this way gets the user's ordinary permissions.
            let raw =
                tempfile::Builder::new().make_in(folder, |name| std::fs::File::create_new(name));
            let raw = raw?.into_temp_path();
            let decoded =
                with_heartbeat(&doing, || ffmpeg.decode(path, &frames, conversion, limit, &raw))?;
            ensure!(decoded == frames, "it changed while it was read");
            match as_y4m {
                true => write_atomically(&place, |out| {
                    Clip::open(&raw, geometry.into())?.write_y4m(out)
                })?,
                false => raw.persist(&place)?,
            }
            sealed::seal(&place)?;
        }
        Ok(Clip::open(&place, geometry.into())?.known_as(path))
    }

    /// What the engines are given, and its format if the user asked for a conversion to it.
    fn geometry(&self, frames: &Frames) -> Result<(Geometry, Option<ClipFormat>)> {
        let Frames { width, height, format } = frames;
        let own = format.parse::<ClipFormat>().ok();
        let (chroma, bit_depth) = match own {
            Some(ClipFormat { chroma, bit_depth }) => (chroma, bit_depth),
            None => {
                let chroma = self.stated.chroma.with_context(|| {
                    format!(
                        "its frames are {format}, and engines take planar YUV; to have them \
                         converted, name a pixel format, as in --pixfmt yuv444p or yuv444p10le"
                    )
                })?;
                (chroma, self.stated.bit_depth)
            }
        };
        let found = Geometry::new(*width, *height, chroma, bit_depth.unwrap_or(8))?;
        let wanted = self.stated.or(found)?;
        ensure!(wanted == found, "it holds {found}, not {wanted}");
        Ok((found, own.is_none().then(|| found.pixel_format())))
    }
}
