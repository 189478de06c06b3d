//! The video engine: extractors, models, and libvmaf's command line and log.

mod args;
mod extractor;
mod frame;
mod log;
mod model;
mod on_device;
mod on_host;
mod options;
mod request;

mod adm;
mod cambi;
mod ciede;
mod float_adm;
mod float_moment;
mod float_motion;
mod float_ms_ssim;
mod float_psnr;
mod float_ssim;
mod float_vif;
mod motion;
mod motion_v2;
mod psnr;
mod psnr_hvs;
mod speed_chroma;
mod speed_temporal;
mod ssim;
mod ssimulacra2;
mod vif;

use anyhow::Result;

pub use self::args::Args;
use self::extractor::Entry;
pub use self::request::Declined;
use self::request::Request;
use crate::backend::Backend;

const REGISTRY: &[Entry] = &[
    Entry::of::<psnr::Psnr>(),
    Entry::of::<motion::Motion>(),
    Entry::of::<motion_v2::MotionV2>(),
    Entry::of::<vif::Vif>(),
    Entry::of::<adm::Adm>(),
    Entry::of::<ssim::Ssim>(),
    Entry::of::<cambi::Cambi>(),
    Entry::of::<float_psnr::FloatPsnr>(),
    Entry::of::<float_moment::FloatMoment>(),
    Entry::of::<float_motion::FloatMotion>(),
    Entry::of::<float_vif::FloatVif>(),
    Entry::of::<float_adm::FloatAdm>(),
    Entry::of::<float_ssim::FloatSsim>(),
    Entry::of::<float_ms_ssim::FloatMsSsim>(),
    Entry::of::<psnr_hvs::PsnrHvs>(),
    Entry::of::<ciede::Ciede>(),
    Entry::of::<ssimulacra2::Ssimulacra2>(),
    Entry::of::<speed_chroma::SpeedChroma>(),
    Entry::of::<speed_temporal::SpeedTemporal>(),
];

/// For each measure, each frame's numbers.
type Measured = Vec<Vec<Vec<f64>>>;

pub fn run(args: &Args) -> Result<()> {
    let clips = args.open_clips()?;
    let request = Request::resolve(args, &clips.geometry())?;
    let backend = args.backend.open(request.backend)?;
    let (measures, threads) = (request.measures(), args.backend.threads());
    let measured = match &backend {
        Backend::Scalar => on_host::measure(&clips, &measures, None, threads)?,
        Backend::Cpu(level) => on_host::measure(&clips, &measures, Some(*level), threads)?,
        Backend::Sycl(device) => on_device::measure(&clips, &measures, device, threads)?,
    };
    let log = request.log(&measured, backend.device_name())?;
    match &args.output {
        Some(path) => {
            ulpgate_formats::files::write_atomically(path, |out| log.write(out, args.precision))
        }
        None => log.write(&mut std::io::stdout().lock(), args.precision),
    }
}

pub fn declared_kernels() -> impl Iterator<Item = (&'static str, Vec<String>)> {
    let extractors = REGISTRY.iter().map(|entry| (entry.name, entry.kernels));
    [("upload", on_device::KERNELS)]
        .into_iter()
        .chain(extractors)
        .map(|(owner, kernels)| (owner, kernels.iter().map(ToString::to_string).collect()))
}
