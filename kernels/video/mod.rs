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

const REGISTRY: &[Option<Entry>] = &[
    psnr::ENTRY,
    motion::ENTRY,
    motion_v2::ENTRY,
    vif::ENTRY,
    adm::ENTRY,
    ssim::ENTRY,
    cambi::ENTRY,
    float_psnr::ENTRY,
    float_moment::ENTRY,
    float_motion::ENTRY,
    float_vif::ENTRY,
    float_adm::ENTRY,
    float_ssim::ENTRY,
    float_ms_ssim::ENTRY,
    psnr_hvs::ENTRY,
    ciede::ENTRY,
    ssimulacra2::ENTRY,
    speed_chroma::ENTRY,
    speed_temporal::ENTRY,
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
        Some(path) => ulpgate::write_atomically(path, |out| log.write(out, args.precision)),
        None => log.write(&mut std::io::stdout().lock(), args.precision),
    }
}

pub fn declared_kernels() -> impl Iterator<Item = (&'static str, Vec<String>)> {
    let extractors = REGISTRY.iter().flatten().map(|entry| (entry.name, entry.kernels));
    [("upload", on_device::KERNELS)]
        .into_iter()
        .chain(extractors)
        .map(|(owner, kernels)| (owner, kernels.iter().map(ToString::to_string).collect()))
}
