//! The short names under which libvmaf prints its features.

use std::borrow::Cow;

/// A long name is `<family><stem>_score`, and its short one `<prefix><stem>`.
struct Family {
    long: &'static str,
    prefix: &'static str,
    stems: &'static [&'static str],
}

const IN_BOTH_ARITHMETICS: &[&str] = &[
    "adm2",
    "adm3",
    "aim",
    "motion",
    "motion2",
    "motion3",
    "vif_scale0",
    "vif_scale1",
    "vif_scale2",
    "vif_scale3",
];

/// The names listed in libvmaf's `feature/alias.c`.
const FAMILIES: &[Family] = &[
    Family { long: "VMAF_integer_feature_", prefix: "integer_", stems: IN_BOTH_ARITHMETICS },
    Family { long: "VMAF_feature_", prefix: "", stems: IN_BOTH_ARITHMETICS },
    Family { long: "VMAF_feature_adm_scale", prefix: "adm_scale", stems: &["0", "1", "2", "3"] },
    Family { long: "Cambi_feature_", prefix: "", stems: &["cambi"] },
    Family {
        long: "Speed_chroma_feature_",
        prefix: "",
        stems: &["speed_chroma_u", "speed_chroma_v", "speed_chroma_uv"],
    },
    Family { long: "Speed_temporal_feature_", prefix: "", stems: &["speed_temporal"] },
];

/// `Cambi_feature_cambi_score` is `cambi`. A name with no alias stays as it is.
pub fn short_name(name: &str) -> Cow<'_, str> {
    let alias = |family: &Family| {
        let stem = name.strip_suffix("_score")?.strip_prefix(family.long)?;
        family.stems.contains(&stem).then(|| format!("{}{stem}", family.prefix))
    };
    FAMILIES.iter().find_map(alias).map_or(Cow::Borrowed(name), Cow::Owned)
}
