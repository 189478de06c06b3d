//! The names of libvmaf's extractors, twins and metrics. Nothing here knows their mathematics.

use ulpgate_formats::output::Output;

use crate::case::{Feature, MODEL_FAMILY};

/// Where the fork's `vmaf` can compute.
pub const MODES: [&str; 7] = ["scalar", "cpu", "sycl", "cuda", "hip", "metal", "vulkan"];

/// Each extractor with its keys, in which `#` is a digit and `*` any ending.
const EXTRACTORS: [(&str, &str); 19] = [
    ("psnr", "psnr_y psnr_cb psnr_cr mse_* apsnr_*"),
    ("motion", "VMAF_integer_feature_motion_sad_score integer_motion integer_motion#"),
    (
        "motion_v2",
        "VMAF_integer_feature_motion_v2_sad_score VMAF_integer_feature_motion2_v2_score \
         VMAF_integer_feature_motion3_v2_score",
    ),
    ("vif", "integer_vif integer_vif_scale# integer_vif_num* integer_vif_den*"),
    (
        "adm",
        "integer_adm integer_adm# integer_aim integer_adm_scale# integer_adm_num* integer_adm_den*",
    ),
    ("ssim", "ssim"),
    ("cambi", "cambi"),
    ("float_psnr", "float_psnr"),
    ("float_moment", "float_moment_*"),
    ("float_motion", "motion motion#"),
    ("float_vif", "vif vif_scale#"),
    ("float_adm", "adm adm# aim adm_scale#"),
    ("float_ssim", "float_ssim*"),
    ("float_ms_ssim", "float_ms_ssim*"),
    ("psnr_hvs", "psnr_hvs*"),
    ("ciede", "ciede2000"),
    ("ssimulacra2", "ssimulacra2"),
    ("speed_chroma", "speed_chroma_u speed_chroma_v speed_chroma_uv"),
    ("speed_temporal", "speed_temporal"),
];
const ONLY_IN_THE_FORK: [&str; 3] = ["motion_v2", "ssim", "ssimulacra2"];

const FIVE_FRAMES: &str = "motion_five_frame_window=true:motion_moving_average=true";

/// The gate script's names for an extractor with options.
const ALIASES: [(&str, &str, &str); 6] = [
    ("float_ms_ssim_lcs", "float_ms_ssim", "enable_lcs=true"),
    ("float_ms_ssim_chroma", "float_ms_ssim", "enable_chroma=true"),
    ("float_ssim_lcs", "float_ssim", "enable_lcs=true"),
    ("motion_debug", "motion", "debug=true"),
    ("motion_mffw", "motion", FIVE_FRAMES),
    ("motion_v2_mffw", "motion_v2", FIVE_FRAMES),
];

/// Spells out aliases; with nothing asked for, every extractor that the engine should have.
pub fn resolve(features: &[Feature], has_the_forks: bool) -> Vec<Feature> {
    if features.is_empty() {
        let names = EXTRACTORS.iter().map(|(name, _)| name);
        let own = names.filter(|name| has_the_forks || !ONLY_IN_THE_FORK.contains(name));
        return own.map(|name| Feature { is_implied: true, ..Feature::named(name) }).collect();
    }
    let resolve_one = |feature: &Feature| match ALIASES.iter().find(|a| a.0 == feature.name) {
        Some(&(_, family, options)) => {
            Feature { family: family.into(), options: options.into(), ..feature.clone() }
        }
        None => feature.clone(),
    };
    features.iter().map(resolve_one).collect()
}

fn keys_of(feature: &Feature) -> Option<&'static str> {
    EXTRACTORS.iter().find(|(name, _)| *name == feature.family).map(|(_, keys)| *keys)
}

pub fn extractors() -> impl Iterator<Item = &'static str> {
    EXTRACTORS.iter().map(|extractor| extractor.0)
}

/// The extractors, and the names for them with options.
pub fn feature_names() -> impl Iterator<Item = &'static str> {
    let aliases = ALIASES.iter().map(|alias| alias.0);
    extractors().chain(aliases).chain([MODEL_FAMILY])
}

/// Gives each metric of a process to the features that it belongs to. None is dropped.
pub fn share_out(features: &[Feature], whole: &Output) -> Vec<Output> {
    let takes_the_rest = features.iter().find(|f| f.model.is_some()).unwrap_or(&features[0]);
    let is_claimed = |metric: &str| features.iter().any(|feature| claims(feature, metric));
    let share = |feature: &Feature| {
        whole.subset(|metric| {
            claims(feature, metric) || (feature == takes_the_rest && !is_claimed(metric))
        })
    };
    features.iter().map(share).collect()
}

/// Whether a metric is surely this feature's own. Options may add a suffix to its keys.
pub fn claims(feature: &Feature, metric: &str) -> bool {
    if feature.model.is_some() {
        let rest = metric.strip_prefix(MODEL_FAMILY);
        return rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('_'));
    }
    let matches = |key: &str| {
        let rest = match (metric.strip_prefix(key.trim_end_matches(['*', '#'])), key.ends_with('#'))
        {
            (Some(rest), true) => rest.strip_prefix(|digit: char| digit.is_ascii_digit()),
            (rest, _) => rest,
        };
        rest.is_some_and(|rest| {
            let is_suffix = rest.starts_with('_') && !feature.options.is_empty();
            rest.is_empty() || is_suffix || key.ends_with('*')
        })
    };
    keys_of(feature).is_some_and(|keys| keys.split(' ').any(matches))
}

/// Whether one process can measure both, and its log still say which metric is whose.
pub fn may_share_a_log([a, b]: [&Feature; 2]) -> bool {
    match (a.model.is_some(), b.model.is_some()) {
        (true, true) => true,
        (true, false) => keys_of(b).is_some(),
        (false, true) => keys_of(a).is_some(),
        (false, false) => a.family != b.family && keys_of(a).and(keys_of(b)).is_some(),
    }
}

/// The fork's name for an extractor's twin on a device.
pub fn twin(family: &str, mode: &str) -> String {
    let in_metal = ["adm", "cambi", "ciede", "motion", "psnr", "psnr_hvs", "vif"].contains(&family);
    match (family, mode) {
        ("float_ms_ssim", "hip") => "integer_ms_ssim_hip".into(),
        ("ssim", _) => format!("integer_ssim_{mode}"),
        (_, "metal") if in_metal => format!("integer_{family}_{mode}"),
        _ => format!("{family}_{mode}"),
    }
}
