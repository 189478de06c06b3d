//! A plane as `float_vif` and the SpEED extractors see it: in signed 8-bit steps, and prescaled.

use anyhow::{Result, ensure};
use bytemuck::{Pod, Zeroable};
use ulpgate_formats::video::Geometry;
use ulpgate_formats::video::MAX_SIDE;

use super::prescale::{self, Source};
use crate::device::{Address, Device, Table};
use crate::video::extractor::require_size;
use crate::video::frame::{DevicePlane, Plane, Window};

/// A plane less another, or less mid-grey.
pub struct Picture<'a, P = Plane> {
    pub plane: &'a P,
    pub less: Option<&'a P>,
}

impl<'a, P> Picture<'a, P> {
    /// The current reference and distorted planes of this index, less mid-grey.
    pub fn of_sides(window: &'a Window<P>, plane: usize) -> [Self; 2] {
        <[&P; 2]>::from(window.planes(plane)).map(|plane| Self { plane, less: None })
    }
}

/// Turns pictures into floats.
pub struct Sampler {
    pub width: usize,
    pub height: usize,
    grey: i32,
    /// One code value in 8-bit steps.
    step: f32,
    resampling: Option<Resampling>,
}

struct Resampling {
    columns: Table<Source>,
    rows: Table<Source>,
    /// Sources for each column or row.
    count: usize,
    normalised: bool,
}

/// Mirrors `Picture` in `picture.hpp`.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct DevicePicture {
    plane: DevicePlane,
    less: DevicePlane,
    columns: Address,
    rows: Address,
    count: u32,
    normalised: u32,
    width: u32,
    height: u32,
    grey: i32,
    step: f32,
}

impl Sampler {
    /// For planes whose sides are the frame's over `subsampling`, rounded down. Scaled by
    /// `factor`, they must be at least `least`. With no `method` they are cropped instead.
    pub fn new(
        geometry: &Geometry,
        subsampling: [usize; 2],
        (factor, method): (f64, Option<&str>),
        least: usize,
    ) -> Result<Self> {
        let scaled = |side: usize| {
            let scaled = (side as f64 * factor + 0.5) as usize;
            if method.is_some() { scaled } else { scaled.min(side) }
        };
        let mut least_side = prescale::LEAST_SOURCE;
        while scaled(least_side) < least {
            least_side += 1;
        }
        require_size(geometry, least_side * subsampling[0], least_side * subsampling[1])?;
        let from = [geometry.width / subsampling[0], geometry.height / subsampling[1]];
        let [width, height] = from.map(scaled);
        ensure!(
            width.max(height) <= MAX_SIDE,
            "prescaled to {width}x{height}, a frame is past the limit of {MAX_SIDE} a side"
        );
        let resampling = method.filter(|_| from != [width, height]).map(|method| {
            let columns = Table::new(prescale::axis(method, from[0], width));
            let rows = Table::new(prescale::axis(method, from[1], height));
            let count = columns.len() / width;
            Resampling { columns, rows, count, normalised: method == "lanczos4" }
        });
        let extra_bits = geometry.bit_depth - 8;
        let (grey, step) = (128 << extra_bits, 1.0 / (1 << extra_bits) as f32);
        Ok(Self { width, height, grey, step, resampling })
    }

    pub fn plane(&self, picture: &Picture) -> Plane<f32> {
        Plane::from_fn(self.width, self.height, |x, y| match &self.resampling {
            None => self.unscaled(picture, x, y),
            Some(resampling) => self.resampled(resampling, resampling.count, picture, x, y),
        })
    }

    /// Fills `out` from row `y`, starting at column `left`.
    #[inline(always)]
    pub fn row(&self, picture: &Picture, left: usize, y: usize, out: &mut [f32]) {
        if let Some(resampling) = &self.resampling {
            return self.resample_row(resampling, picture, left, y, out);
        }
        let samples = out.iter_mut().zip(&picture.plane.row(y)[left..]);
        if let Some(less) = picture.less {
            for ((out, &sample), &less) in samples.zip(&less.row(y)[left..]) {
                *out = self.steps(sample, less.into());
            }
        } else {
            for (out, &sample) in samples {
                *out = self.steps(sample, self.grey);
            }
        }
    }

    /// Adds `tap` times row `y` to `sums`. `line` is only room to work in.
    #[inline(always)]
    pub fn add_row(
        &self,
        picture: &Picture,
        y: usize,
        tap: f32,
        line: &mut [f32],
        sums: &mut [f32],
    ) {
        let sums = &mut sums[..self.width];
        match (&self.resampling, picture.less) {
            (Some(resampling), _) => {
                self.resample_row(resampling, picture, 0, y, line);
                sums.iter_mut().zip(line).for_each(|(sum, value)| *sum += tap * *value);
            }
            (None, Some(less)) => {
                for ((sum, &sample), &less) in
                    sums.iter_mut().zip(picture.plane.row(y)).zip(less.row(y))
                {
                    *sum += tap * self.steps(sample, less.into());
                }
            }
            (None, None) => {
                for (sum, &sample) in sums.iter_mut().zip(picture.plane.row(y)) {
                    *sum += tap * self.steps(sample, self.grey);
                }
            }
        }
    }

    pub fn on(&self, device: &Device, picture: &Picture<DevicePlane>) -> Result<DevicePicture> {
        let mut result = DevicePicture {
            plane: *picture.plane,
            less: picture.less.copied().unwrap_or_default(),
            width: self.width as u32,
            height: self.height as u32,
            grey: self.grey,
            step: self.step,
            ..DevicePicture::default()
        };
        if let Some(Resampling { columns, rows, count, normalised }) = &self.resampling {
            (result.columns, result.rows) = (columns.on(device)?, rows.on(device)?);
            (result.count, result.normalised) = (*count as u32, u32::from(*normalised));
        }
        Ok(result)
    }

    /// A count known when compiling unrolls the cheap methods.
    fn resample_row(
        &self,
        by: &Resampling,
        picture: &Picture,
        left: usize,
        y: usize,
        out: &mut [f32],
    ) {
        let out = (left..).zip(out);
        match by.count {
            1 => out.for_each(|(x, out)| *out = self.resampled(by, 1, picture, x, y)),
            2 => out.for_each(|(x, out)| *out = self.resampled(by, 2, picture, x, y)),
            count => out.for_each(|(x, out)| *out = self.resampled(by, count, picture, x, y)),
        }
    }

    #[inline(always)]
    fn resampled(
        &self,
        by: &Resampling,
        count: usize,
        picture: &Picture,
        x: usize,
        y: usize,
    ) -> f32 {
        let (mut sum, mut weights) = (0.0, 0.0);
        for row in &by.rows[y * count..][..count] {
            for column in &by.columns[x * count..][..count] {
                let weight = column.weight * row.weight;
                sum += self.unscaled(picture, column.index as usize, row.index as usize) * weight;
                weights += weight;
            }
        }
        if by.normalised { sum / weights } else { sum }
    }

    #[inline(always)]
    fn unscaled(&self, picture: &Picture, x: usize, y: usize) -> f32 {
        let less = picture.less.map_or(self.grey, |less| less[(x, y)].into());
        self.steps(picture.plane[(x, y)], less)
    }

    #[inline(always)]
    fn steps(&self, sample: u16, less: i32) -> f32 {
        (i32::from(sample) - less) as f32 * self.step
    }
}
