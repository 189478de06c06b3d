//! What comparing two sequences of pictures found, and the sentences that say it.

use serde::{Deserialize, Serialize};
use ulpgate_judge::{Pattern, Region, Side};

use super::wording::{counted, figure};
use super::{Cell, Metric, Number};

/// The cells of a report that keep their previews.
const MOST_PREVIEWS: usize = 16;

/// It stands in the metric that judged the pictures. That metric counts samples and measures in
/// code values, and its profile holds each frame's largest difference. For a list of checksums it
/// counts frames, and there are no planes, samples or previews.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Picture {
    /// The size and the pixel format, such as `352x288 yuv420p`.
    pub format: String,
    /// The kind of checksum, if only checksums were compared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksum: Option<String>,
    pub differing_frames: u64,
    /// Frames count from 0.
    pub first_frame: Option<u64>,
    /// The first sample that differs.
    pub first: Option<Sample>,
    /// The first that is past `abs`, if that is another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_failing: Option<Sample>,
    /// The plane of a frame with the least PSNR, if any differs.
    pub least_psnr: Option<Psnr>,
    /// Only those that differ.
    pub planes: Vec<Plane>,
    /// Only where samples differ, and only for a report's worst cells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previews: Option<Previews>,
}

/// `x` and `y` count the plane's own samples from its top left corner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub frame: u64,
    pub plane: String,
    pub x: usize,
    pub y: usize,
    pub a: u16,
    pub b: u16,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Psnr {
    pub decibels: f64,
    pub frame: u64,
    pub plane: String,
}

/// One plane over all frames.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plane {
    pub name: String,
    pub width: usize,
    pub height: usize,
    pub differing: u64,
    /// Samples past `abs`.
    pub failing: u64,
    pub max_abs: u16,
    /// The box around the failing samples, or with none around the differing ones.
    pub bounding_box: Region,
    /// The shape that those samples keep to.
    pub pattern: Option<Pattern>,
}

/// The frame with the worst sample. Show each view as three images in a row, labelled with
/// `backend_a`, `backend_b` and "difference", and stretched with `image-rendering: pixelated`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Previews {
    pub frame: u64,
    /// The whole frame, at most 320 pixels a side.
    pub whole: View,
    /// Up to 32 by 32 pixels around the worst sample, unscaled; none if that is the whole frame.
    pub close_up: Option<View>,
}

/// Three PNG images of one size, as `data:image/png;base64,` URIs. A report that was read from a
/// file may hold any text here, so check that prefix before one goes into a page.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct View {
    /// The part of the frame that it shows, in pixels.
    pub region: Region,
    /// Of each image.
    pub width: usize,
    pub height: usize,
    pub a: String,
    pub b: String,
    /// [`View::LEGEND`] explains its colours. No difference is lost in scaling it down.
    pub difference: String,
}

impl View {
    pub const LEGEND: &str = "Black is equal, blue differs within the limit, and red is past it; \
                              the brighter, the larger.";
}

/// A folder of frames may fail in thousands of cells, and each would bring its images.
pub fn keep_few_previews<'a>(cells: impl IntoIterator<Item = &'a mut Cell>) {
    let has_previews =
        |it: &&mut Metric| it.picture.as_ref().is_some_and(|it| it.previews.is_some());
    let metrics = cells.into_iter().flat_map(|cell| &mut cell.metrics);
    let mut metrics: Vec<_> = metrics.filter(has_previews).collect();
    metrics.sort_by(|a, b| b.severity(a));
    let others = metrics.into_iter().skip(MOST_PREVIEWS).filter_map(|it| it.picture.as_mut());
    others.for_each(|picture| picture.previews = None);
}

impl Sample {
    pub fn place(&self) -> String {
        format!("frame {}, plane {}, x {}, y {}", self.frame, self.plane, self.x, self.y)
    }
}

impl Picture {
    /// A heading, and then indented lines: where the pictures differ, how much and in what shape.
    pub fn lines(&self, metric: &Metric, cell: &Cell) -> Vec<String> {
        let Metric { name, differing, compared, failing, limit, rule, .. } = metric;
        let (format, all) = (&self.format, counted(metric.frames.unwrap_or(0) as usize, "frame"));
        let frames = format!("{} of {all}", self.differing_frames);
        if let Some(kind) = &self.checksum {
            let first = self.first_frame.map(|frame| format!("  the first is frame {frame}"));
            let heading = format!("{name}: the {kind} checksum differs in {frames} ({format})");
            let why = "  a checksum shows neither where nor how much, so no limit can pass it";
            return [heading].into_iter().chain(first).chain([why.into()]).collect();
        }
        let verdict = match failing {
            0 if metric.status.fails() => "; the PSNR is below the limit".into(),
            0 => ", within the limit".into(),
            _ => format!(", {failing} past the limit"),
        };
        let heading = format!(
            "{name}: {differing} of {compared} samples differ in {frames} of {format}{verdict} \
             ({limit}, by {rule})"
        );
        let at = |what: &str, place: &str, a: f64, b: f64| {
            format!(
                "{what} {place}: {} {a}, {} {b}",
                cell.id.sides.names()[0],
                cell.id.sides.names()[1]
            )
        };
        let firsts = [("first at", &self.first), ("first past the limit at", &self.first_failing)];
        let firsts = firsts.into_iter().filter_map(|(what, it)| Some((what, it.as_ref()?)));
        let firsts = firsts.map(|(what, it)| at(what, &it.place(), it.a.into(), it.b.into()));
        let worst = metric.worst.iter();
        let worst =
            worst.filter(|it| self.first.as_ref().is_none_or(|first| first.place() != it.at));
        let psnr = self.least_psnr.iter().map(|Psnr { decibels, frame, plane }| {
            format!("least PSNR {decibels:.2} dB, in frame {frame}, plane {plane}")
        });
        let outliers = metric.outliers.map(|share| format!("outliers {}", figure(share)));
        let details = (firsts.chain(worst.map(|it| at("worst at", &it.at, it.a.0, it.b.0))))
            .chain(self.planes.iter().flat_map(Plane::lines))
            .chain(psnr)
            .chain(outliers);
        [heading].into_iter().chain(details.map(|line| format!("  {line}"))).collect()
    }
}

impl Plane {
    fn lines(&self) -> impl Iterator<Item = String> {
        let Self { name, width, height, differing, failing, max_abs, .. } = self;
        let Region { left, top, right, bottom } = self.bounding_box;
        let some = match (1..*differing).contains(failing) {
            true => format!("; the {failing} past the limit"),
            false => ",".into(),
        };
        let span = |from, to| if from == to { format!("{from}") } else { format!("{from}-{to}") };
        let (x, y) = (span(left, right), span(top, bottom));
        let count = format!(
            "plane {name} ({width}x{height}): {} off by up to {}{some} in x {x}, y {y}",
            counted(*differing as usize, "sample"),
            figure(Number((*max_abs).into()))
        );
        let shape = self.pattern.as_ref().map(|it| format!("  they keep to {}", in_words(it)));
        [count].into_iter().chain(shape)
    }
}

/// Continues "they keep to".
pub fn in_words(pattern: &Pattern) -> String {
    match pattern {
        Pattern::Tail { columns, step } => format!(
            "a tail of {} at the right edge, left over from steps of {step}",
            counted(*columns, "column")
        ),
        Pattern::Edge { sides, depth } => {
            let name = |side: &Side| format!("{side:?}").to_lowercase();
            let edges = match &sides.iter().map(name).collect::<Vec<_>>()[..] {
                [some @ .., last] if !some.is_empty() => {
                    format!("{} and {last} edges", some.join(", "))
                }
                only => format!("{} edge", only.concat()),
            };
            format!("the {edges}, {} deep", counted(*depth, "sample"))
        }
        Pattern::Blocks { size, count } => {
            format!("{} of the {size}x{size} block grid", counted(*count, "whole block"))
        }
        Pattern::Grid { size, reach } => format!(
            "the borders of the {size}x{size} block grid, within {}",
            counted(*reach, "sample")
        ),
    }
}
