//! What both SpEED extractors share. A twin reduces each picture to its detail at a sixteenth of
//! the size, and the host compares the models fitted to those.

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use ulpgate_formats::video::Geometry;

use super::mixture::{self, Block, PATCH, PATCH_SIDE};
pub use super::simd::Scratch;
use super::{scalar, simd};
use crate::backend::{Level, vectorized};
use crate::device::Device;
use crate::video::float_vif::gaussian::{DeviceGaussian, Gaussian, KernelScale};
use crate::video::float_vif::picture::{DevicePicture, Picture, Sampler};
use crate::video::float_vif::prescale;
use crate::video::frame::{DevicePlane, Plane};
use crate::video::options::{OptionSpec, Options};

pub const KERNELS: &[&str] = &["speed_columns", "speed_decimate", "speed_detail"];
pub const DECIMATION: usize = 16;

/// The options of both extractors, and one more.
pub const fn options_with(own: OptionSpec) -> [OptionSpec; 7] {
    [
        KernelScale::option("speed_kernelscale"),
        OptionSpec::real("speed_prescale", 1.0, 0.1, 4.0).in_key("ps"),
        OptionSpec::choice("speed_prescale_method", prescale::METHODS).in_key("psm"),
        OptionSpec::real("speed_sigma_nn", 0.29, 0.1, 2.0).in_key("snn"),
        OptionSpec::real("speed_nn_floor", 0.0, 0.0, 1.0).in_key("nnf"),
        OptionSpec::real("speed_max_val", 1000.0, 0.0, 1000.0).in_key("mxv"),
        own,
    ]
}

pub struct Speed {
    pub(super) sampler: Sampler,
    pub(super) antialias: Gaussian,
    pub(super) local_mean: Gaussian,
    /// The variance of the eye's own noise.
    noise: f32,
    /// Blocks below this on both sides show no difference.
    visible_entropy: f32,
    weighting: i32,
}

/// What a twin makes of pairs of pictures.
pub struct Details {
    planes: Vec<Plane<f32>>,
    /// The `cpu` twin's, at which the models are fitted too.
    level: Option<Level>,
}

pub struct Comparison {
    pub score: f32,
    /// Whether both sides' covariances could be inverted.
    pub modelled: bool,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DeviceArgs {
    pictures: [DevicePicture; 4],
    antialias: DeviceGaussian,
    local_mean: DeviceGaussian,
    count: u32,
    decimation: u32,
}

impl Speed {
    pub fn new(
        options: &Options,
        geometry: &Geometry,
        subsampling: [usize; 2],
        weighting: i32,
    ) -> Result<Self> {
        let stretch = KernelScale::new(options, "speed_kernelscale")?;
        let factor = options.real("speed_prescale");
        let method =
            ((factor - 1.0).abs() >= 1e-3).then(|| options.choice("speed_prescale_method"));
        let noise = options.real("speed_sigma_nn") as f32;
        let visible_variance = (1.0 + options.real("speed_nn_floor") as f32) * noise;
        Ok(Self {
            sampler: Sampler::new(
                geometry,
                subsampling,
                (factor, method),
                PATCH_SIDE * DECIMATION,
            )?,
            antialias: stretch.gaussian(1, 2.0),
            local_mean: stretch.gaussian(4, 1.0),
            noise,
            visible_entropy: (PATCH as f64 * mixture::entropy(visible_variance)) as f32,
            weighting,
        })
    }

    pub fn scalar(&self, pairs: &[[Picture; 2]]) -> Details {
        let planes = pairs.as_flattened().iter().map(|picture| scalar::detail(self, picture));
        Details { planes: planes.collect(), level: None }
    }

    pub fn simd(&self, pairs: &[[Picture; 2]], level: Level, scratch: &mut Scratch) -> Details {
        let detail = |picture| simd::detail(self, level, picture, scratch).clone();
        Details { planes: pairs.as_flattened().iter().map(detail).collect(), level: Some(level) }
    }

    /// Takes one pair or two.
    pub fn sycl(&self, pairs: &[[Picture<DevicePlane>; 2]], device: &Device) -> Result<Details> {
        let pictures = pairs.as_flattened();
        let mut args = DeviceArgs {
            pictures: Default::default(),
            antialias: self.antialias.on(device)?,
            local_mean: self.local_mean.on(device)?,
            count: pictures.len() as u32,
            decimation: DECIMATION as u32,
        };
        for (n, picture) in pictures.iter().enumerate() {
            args.pictures[n] = self.sampler.on(device, picture)?;
        }
        let (width, height) = (self.sampler.width / DECIMATION, self.sampler.height / DECIMATION);
        let details: Vec<f32> = device.run(c"speed", &args, pictures.len() * width * height)?;
        let plane = |samples: &[f32]| Plane { samples: samples.to_vec(), width, height };
        Ok(Details { planes: details.chunks(width * height).map(plane).collect(), level: None })
    }

    /// One for each pair.
    pub fn comparisons(&self, Details { planes, level }: &Details) -> Vec<Comparison> {
        let fit = |detail| match level {
            Some(level) => vectorized!(level, mixture::fit(detail, self.noise)),
            None => mixture::fit(detail, self.noise),
        };
        planes.as_chunks().0.iter().map(|pair| self.compare(pair.each_ref().map(fit))).collect()
    }

    /// The mean difference of the blocks' weighted entropies.
    fn compare(&self, sides: [Option<Vec<Block>>; 2]) -> Comparison {
        let [Some(reference), Some(distorted)] = sides else {
            return Comparison { score: 0.0, modelled: false };
        };
        let mut sum = 0.0;
        for (r, d) in reference.iter().zip(&distorted) {
            if !(r.entropy < self.visible_entropy && d.entropy < self.visible_entropy) {
                let [weight_r, weight_d] = self.weights(r.variance, d.variance).map(libm::log2);
                let weighted = |block: &Block, weight| (f64::from(block.entropy) * weight) as f32;
                sum += (weighted(r, weight_r) - weighted(d, weight_d)).abs();
            }
        }
        Comparison { score: sum / reference.len() as f32, modelled: true }
    }

    /// One more than the variance that weighs each side, rounded where libvmaf rounds it.
    fn weights(&self, reference: f32, distorted: f32) -> [f64; 2] {
        let [own_r, own_d] = [reference, distorted].map(|variance| f64::from(1.0 + variance));
        let halfway = 1.0 + f64::from(reference + distorted) / 2.0;
        let mixed = |share: f64| {
            1.0 + (share * f64::from(reference) + (1.0 - share) * f64::from(distorted))
        };
        match self.weighting {
            0 => [own_r, own_d],
            1 => [own_r, own_r],
            2 => [own_d, own_d],
            3 => [halfway, halfway],
            4 => [own_r, halfway],
            5 => [own_r, mixed(0.75)],
            _ => [own_r, mixed(0.25)],
        }
    }
}
