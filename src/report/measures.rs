//! What was measured of a whole series or of its rows, in words.

use super::wording::figure;
use super::{Metric, Number};

/// Below this RMS a reference is mostly rounding, and a share of it says nothing.
const NEAR_ZERO: f64 = 1e-5;

/// One measure that a limit states.
pub struct Measure {
    /// Such as `kl 0.017`.
    pub found: String,
    pub holds: bool,
    /// The row to look at.
    row: Option<String>,
}

pub fn of(metric: &Metric) -> Vec<Measure> {
    let (limit, rows) = (metric.limit, metric.rows.unwrap_or_default());
    let worst =
        |row: Option<u64>| row.filter(|_| rows.count > 1).map(|row| format!("in row {row}"));
    let at_most = |name: &str, found: Option<Number>, most: Option<f64>, row| {
        let (found, most) = found.zip(most)?;
        Some(Measure { found: format!("{name} {}", figure(found)), holds: found.0 <= most, row })
    };
    let top_k = metric.top_k_agreement.zip(limit.top_k).map(|(Number(agreement), k)| Measure {
        found: format!("top {k} agree in {} of {} rows", rows.count - rows.disagreeing, rows.count),
        holds: agreement >= limit.least_agreement(),
        row: rows
            .first_disagreeing
            .filter(|_| rows.count > 1)
            .map(|at| format!("(not in row {at})")),
    });
    let cosine = metric.cosine.zip(limit.cosine).map(|(found, least)| Measure {
        found: format!("cosine {}", near_one(found.0)),
        holds: found.0 >= least,
        row: worst(rows.worst_cosine),
    });
    let rms = at_most("rms", metric.rms, limit.rms, worst(rows.worst_rms));
    let picture = metric.picture.as_deref();
    let psnr =
        picture.and_then(|it| it.least_psnr.as_ref()).zip(limit.psnr).map(|(found, least)| {
            Measure {
                found: format!("psnr {:.2} dB", found.decibels),
                holds: found.decibels >= least,
                row: Some(format!("in frame {}, plane {}", found.frame, found.plane)),
            }
        });
    let checksums = picture.filter(|it| it.checksum.is_some()).map(|it| Measure {
        found: format!("{} of {} checksums differ", metric.differing, metric.compared),
        holds: metric.differing == 0,
        row: it.first_frame.map(|frame| format!("from frame {frame}")),
    });
    let all = [
        // It is one of the limits on each value, of which any may pass it.
        rms.map(|rms| Measure { holds: rms.holds || metric.failing == 0, ..rms }),
        at_most("outliers", metric.outliers, limit.outliers, None),
        at_most("nmse", metric.nmse, limit.nmse, None),
        at_most("rel_l1", metric.rel_l1, limit.rel_l1, None),
        at_most("kl", metric.kl, limit.kl, worst(rows.worst_kl)),
        top_k,
        cosine,
        psnr,
        checksums,
    ];
    all.into_iter().flatten().collect()
}

impl Measure {
    pub fn with_place(&self) -> String {
        self.row.iter().fold(self.found.clone(), |found, row| format!("{found} {row}"))
    }
}

/// For a table: empty where the limit is only on each value.
pub fn in_short(metric: &Metric) -> String {
    of(metric).into_iter().map(|measure| measure.found).collect::<Vec<_>>().join(", ")
}

/// With two significant digits of its distance from 1.
pub fn near_one(value: f64) -> String {
    match 1.0 - value {
        0.0 => "1".into(),
        gap => format!("{value:.*}", (1.0 - gap.log10().floor()).clamp(2.0, 17.0) as usize),
    }
}

/// Whether it fails by a share of a reference that is too small to take shares of.
pub fn fails_near_zero(metric: &Metric) -> bool {
    let norms = [metric.nmse.zip(metric.limit.nmse), metric.rel_l1.zip(metric.limit.rel_l1)];
    metric.reference_rms.is_some_and(|rms| rms.0 < NEAR_ZERO)
        && norms.into_iter().flatten().any(|(found, most)| found.0 > most)
}
