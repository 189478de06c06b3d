//! Judges pictures a frame at a time, so that memory does not grow with their number.

pub mod checksums;
mod previews;

use anyhow::{Result, ensure};
use ulpgate_formats::picture::{Pictures, Plane};
use ulpgate_judge::{Decoys, Limit, PlaneTally, Profile, SampleDecoys, SampleLimit, psnr};

use super::series::Place;
use crate::report::picture::{self, Picture, Psnr, Sample};
use crate::report::{Metric, Number, Status, Worst};

/// The metric is yet to be named.
pub fn judge([a, b]: [&Pictures; 2], stated: &Limit, names: [&str; 2]) -> Result<Metric> {
    let (a, b) = (&a.beside(b)?, &b.beside(a)?);
    check_alike([a, b], names)?;
    let mut search = Search::new(a, SampleLimit::of(stated));
    let [mut from_a, mut from_b] = [a.reader()?, b.reader()?];
    for number in 0..a.count {
        let (a, b) = rayon::join(|| from_a.frame(number), || from_b.frame(number));
        let frames = [&*a?, b?];
        search.try_decoys(frames[0]);
        search.add(number as u64, frames);
    }
    let worst = search.worst.clone();
    let (limit, mut metric) = (search.limit, search.into_metric());
    ensure!(
        !stated.bounds_series() || metric.differing == 0 || metric.status.fails(),
        "the pictures differ, and `{stated}` cannot judge them; give them `abs` or `psnr`"
    );
    if let Some((worst, picture)) = worst.zip(metric.picture.as_mut()) {
        let frames = [&*from_a.frame(worst.frame as usize)?, from_b.frame(worst.frame as usize)?];
        // Where no sample is past the limit, they are all to blame.
        let is_whole = metric.status.fails() && metric.failing == 0;
        let most = if is_whole { 0 } else { limit.most };
        picture.previews = Some(previews::of(&a.layout, frames, &worst, most)?);
    }
    Ok(metric)
}

fn check_alike([a, b]: [&Pictures; 2], [first, second]: [&str; 2]) -> Result<()> {
    let (own, other) = (&a.layout, &b.layout);
    let both = format!("{first} has {own} and {second} has {other}");
    ensure!((own.width, own.height) == (other.width, other.height), "the sizes differ: {both}");
    ensure!(own.format == other.format, "the pixel formats differ: {both}");
    a.check_shown_alike(b, [first, second])?;
    check_counts([a.count, b.count], [first, second])
}

fn check_counts([a, b]: [usize; 2], [first, second]: [&str; 2]) -> Result<()> {
    ensure!(a == b, "the frame counts differ: {first} has {a} and {second} has {b}");
    Ok(())
}

/// What differs between two headers and is not judged.
pub fn remark([a, b]: [&Pictures; 2]) -> Option<String> {
    let differing = a.tags.iter().filter_map(|(name, own)| {
        let other = b.tags.get(name).filter(|&other| other != own)?;
        Some(format!("{name} ({own:.20} and {other:.20})"))
    });
    let differing = differing.reduce(|all, next| format!("{all}, {next}"))?;
    Some(format!("not judged: the headers differ in {differing}"))
}

pub fn first(pictures: &Pictures) -> Option<(f64, Place)> {
    let plane = pictures.layout.planes()[0];
    let value = plane.sample(pictures.reader().ok()?.frame(0).ok()?, 0, 0);
    let sample = Sample { frame: 0, plane: plane.name.into(), x: 0, y: 0, a: value, b: value };
    Some((value.into(), (Some(0), sample.place())))
}

fn samples_in(pictures: &Pictures) -> u64 {
    let each: usize = pictures.layout.planes().iter().map(|plane| plane.width * plane.height).sum();
    each as u64 * pictures.count as u64
}

/// What the frames so far have shown.
struct Search<'a> {
    pictures: &'a Pictures,
    limit: SampleLimit,
    planes: Vec<(Plane, PlaneTally)>,
    found: Picture,
    worst: Option<Sample>,
    profile: Option<Profile>,
    decoys: SampleDecoys,
    /// The sum of the squared differences.
    squares: f64,
}

impl<'a> Search<'a> {
    fn new(pictures: &'a Pictures, limit: SampleLimit) -> Self {
        let tally = |plane: Plane| (plane, PlaneTally::new(plane.width, plane.height, &limit));
        let planes: Vec<_> = pictures.layout.planes().into_iter().map(tally).collect();
        let peak = pictures.layout.format.peak();
        let decoys = SampleDecoys::new(limit, planes.len(), peak, samples_in(pictures));
        let found = Picture { format: pictures.layout.to_string(), ..Picture::default() };
        Self { pictures, limit, planes, found, worst: None, profile: None, decoys, squares: 0.0 }
    }

    fn try_decoys(&mut self, reference: &[u8]) {
        if !self.decoys.is_open() {
            return;
        }
        let mut row = Vec::new();
        for (place, (plane, _)) in self.planes.iter().enumerate() {
            for y in 0..plane.height {
                plane.read_row(reference, y, &mut row);
                self.decoys.add_row(place, &row);
            }
        }
        self.decoys.end_frame();
    }

    fn add(&mut self, frame: u64, [a, b]: [&[u8]; 2]) {
        if a == b {
            return;
        }
        let found = &mut self.found;
        let (mut row_a, mut row_b, mut largest) = (Vec::new(), Vec::new(), 0);
        let mut least = f64::INFINITY;
        for (plane, tally) in &mut self.planes {
            let mut squares = 0;
            for y in (0..plane.height).filter(|&y| plane.stored_row(a, y) != plane.stored_row(b, y))
            {
                plane.read_row(a, y, &mut row_a);
                plane.read_row(b, y, &mut row_b);
                let row = tally.add_row(y, &row_a, &row_b);
                (squares, largest) = (squares + row.squares, largest.max(row.max_abs));
                let first_above = |least: u16| {
                    let mut pairs = row_a.iter().zip(&row_b).take_while(|_| row.max_abs > least);
                    let x = pairs.position(|(a, &b)| a.abs_diff(b) > least)?;
                    Some(Sample { frame, plane: plane.name.into(), x, y, a: row_a[x], b: row_b[x] })
                };
                found.first = found.first.take().or_else(|| first_above(0));
                found.first_failing =
                    found.first_failing.take().or_else(|| first_above(self.limit.most));
                if row.max_abs > self.worst.as_ref().map_or(0, |worst| worst.a.abs_diff(worst.b)) {
                    self.worst = first_above(row.max_abs - 1);
                }
            }
            let peak = self.pictures.layout.format.peak();
            let decibels = psnr(squares, plane.width * plane.height, peak);
            self.squares += squares as f64;
            least = least.min(decibels);
            if decibels < found.least_psnr.as_ref().map_or(f64::INFINITY, |least| least.decibels) {
                found.least_psnr = Some(Psnr { decibels, frame, plane: plane.name.into() });
            }
        }
        found.differing_frames += 1;
        found.first_frame.get_or_insert(frame);
        let profile =
            self.profile.get_or_insert_with(|| Profile::new(&[self.pictures.count as u64]));
        profile.note(frame, largest.into(), largest.into());
        let of_samples = self.limit.share_of_samples(largest, 0.0);
        profile.note_share(frame, of_samples.max(self.limit.share_of_psnr(least)));
    }

    fn into_metric(self) -> Metric {
        let Self { pictures, limit, planes, mut found, worst, profile, decoys, squares } = self;
        found.first_failing.take_if(|sample| Some(&*sample) == found.first.as_ref());
        let differing = planes.iter().filter_map(|(plane, tally)| {
            let footprint = tally.footprint()?;
            let PlaneTally { differing, failing, max_abs, .. } = *tally;
            let (name, Plane { width, height, .. }) = (plane.name.into(), *plane);
            let (bounding_box, pattern) = (footprint.region, footprint.pattern());
            Some(picture::Plane {
                name,
                width,
                height,
                differing,
                failing,
                max_abs,
                bounding_box,
                pattern,
            })
        });
        found.planes = differing.collect();
        let (frames, compared) = (pictures.count as u64, samples_in(pictures));
        let failing: u64 = found.planes.iter().map(|plane| plane.failing).sum();
        let max_abs = found.planes.iter().map(|plane| plane.max_abs).max().unwrap_or(0);
        let outliers = failing as f64 / compared as f64;
        let of_samples = limit.share_of_samples(max_abs, outliers);
        let of_psnr = found.least_psnr.as_ref().map(|least| limit.share_of_psnr(least.decibels));
        let (share, abs) = (of_samples.max(of_psnr.unwrap_or(0.0)), Number(max_abs.into()));
        let worst = worst.map(|sample| {
            let [a, b] = [sample.a, sample.b].map(|value| Number(value.into()));
            let (metric, index, at) = (String::new(), Some(sample.frame), sample.place());
            Worst { metric, index, at, a, b, abs, ulp: abs }
        });
        Metric {
            status: if share <= 1.0 { Status::Ok } else { Status::Fail },
            limit: limit.limit,
            share: Number(share),
            max_abs: abs,
            max_ulp: abs,
            compared,
            differing: found.planes.iter().map(|plane| plane.differing).sum(),
            failing: if of_samples > 1.0 { failing } else { 0 },
            worst,
            evidence: Some(if share <= 1.0 { decoys.finish(squares) } else { Decoys::Rejected }),
            constant: decoys.constant().map(Number),
            frames: Some(frames),
            outliers: limit.limit.outliers.map(|_| Number(outliers)),
            is_integer: true,
            profile,
            picture: Some(found.into()),
            ..Metric::default()
        }
    }
}
