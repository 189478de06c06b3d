//! An engine that sums rows, and whose faults depend on the shape and content of its input.
//!
//! `edge-engine FAULT[,FAULT..] FILE [WIDTH HEIGHT PIXFMT BITDEPTH]`

use std::hash::{BuildHasher, RandomState};
use std::path::Path;

use anyhow::Result;
use ulpgate_formats::gguf::Model;
use ulpgate_formats::tensor::{self, Values};
use ulpgate_formats::video::{Clip, Stated};

/// The value that the `spot` fault misreads.
const SPOT: u64 = 201;

/// A plane or a tensor.
struct Grid {
    metric: &'static str,
    columns: usize,
    values: Vec<u64>,
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let has = |fault: &str| arguments[0].split(',').any(|named| named == fault);
    let path = Path::new(&arguments[1]);
    let grids = match path.extension().and_then(|extension| extension.to_str()) {
        Some("gguf") => weights(path)?,
        Some("npy") => array(path)?,
        _ => planes(path, &arguments[2..])?,
    };
    let (columns, rows) = (grids[0].columns, grids[0].values.len() / grids[0].columns);
    if has("refuse") || has("refuse-narrow") && columns < 20 {
        eprintln!("unsupported input");
        std::process::exit(1);
    }
    if has("crash-odd") && rows % 2 == 1 {
        std::process::abort();
    }
    for grid in grids {
        let skips_tail = has("tail") && grid.metric == "main";
        let kept = if skips_tail { grid.columns / 16 * 16 } else { grid.columns };
        let read = grid.values.chunks(grid.columns).flat_map(|row| &row[..kept]);
        let sum: u64 = read.map(|&value| value + 1 + u64::from(has("spot") && value == SPOT)).sum();
        let noise = RandomState::new().hash_one(()) >> 32;
        let races = has("race-narrow") && columns < 20;
        println!("{} {}", grid.metric, if races { noise } else { sum });
    }
    Ok(())
}

fn planes(path: &Path, geometry: &[String]) -> Result<Vec<Grid>> {
    let stated = match geometry {
        [width, height, chroma, depth] => Stated {
            width: Some(width.parse()?),
            height: Some(height.parse()?),
            chroma: Some(chroma.parse()?),
            bit_depth: Some(depth.parse()?),
        },
        _ => Stated::default(),
    };
    let (clip, mut grids) = (Clip::open(path, stated)?, Vec::new());
    for frame in 0..clip.frame_count() {
        for plane in 0..clip.geometry().plane_count() {
            let mut samples = vec![0; clip.geometry().plane_samples(plane)];
            clip.read_plane(frame, plane, &mut samples)?;
            grids.push(Grid {
                metric: if plane == 0 { "main" } else { "chroma" },
                columns: clip.geometry().plane_size(plane).0,
                values: samples.into_iter().map(u64::from).collect(),
            });
        }
    }
    Ok(grids)
}

/// A tensor's stored bytes.
fn weights(path: &Path) -> Result<Vec<Grid>> {
    let model = Model::open(path)?;
    let grid = |tensor| {
        let values: Vec<_> = model.read(tensor)?.into_iter().map(u64::from).collect();
        Ok(Grid { metric: "main", columns: values.len() / tensor.rows() as usize, values })
    };
    model.tensors().map(grid).collect()
}

fn array(path: &Path) -> Result<Vec<Grid>> {
    let array = tensor::open(path)?.remove(0);
    let mut reader = array.reader()?;
    let Values::F32(values) = reader.next(usize::MAX)? else { anyhow::bail!("it is not f32") };
    let values = values.iter().map(|&value| value as u64).collect();
    Ok(vec![Grid { metric: "main", columns: array.shape[array.shape.len() - 1] as usize, values }])
}
