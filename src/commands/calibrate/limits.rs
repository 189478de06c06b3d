//! The limits that could cover some deviations, from the most fitting.

use std::collections::HashSet;

use ulpgate_judge::Limit;

use super::Measurement;
use super::measure::Dump;
use crate::commands::selftest::{Kind, role};
use crate::config::tolerances::Rule;
use crate::report::measures::near_one;
use crate::report::wording::figure;
use crate::report::{Metric, Number};

/// The distances that read as rounding, and so are best stated in ULP.
const FEW_ULP: std::ops::RangeInclusive<f64> = 0.5..=256.0;
/// Below this, a KL divergence or a cosine's distance from 1 is the judge's own rounding.
const FAINT: f64 = 1e-9;
/// A sample of rows with no disagreement may still hide this many.
const UNSEEN_ROWS: f64 = 3.0;
/// The worst row of real activations changes far more from one input to the next than the whole
/// does, so `rms` gets the first of these powers of the headroom that still catches the faults.
const ROW_POWERS: [f64; 3] = [2.0, 1.5, 1.0];
const DEEP_ROW_POWERS: [f64; 3] = [5.0, 4.0, 3.0];
const WIDEST_GAP: f64 = 0.2;
/// In a coarse dump, another input may put the single values of a row anywhere: SmolLM2 in bf16 has
/// had one at 19 times its row's RMS. So this share may be past `rms`, and `nmse` bounds them.
const OUTLIERS: f64 = 0.01;
/// Half the `nmse` of a tensor that is scaled by 0.75.
const WIDEST_NMSE: f64 = 0.03;
/// One rounding to f32. Less comes from a few tiny values, of which another input may have many.
const FINEST_NMSE: f64 = 1e-14;

pub struct Fitted {
    pub limit: Limit,
    /// The deviations behind it, in words.
    pub found: Vec<String>,
}

/// A limit that states every measure which [`candidates`] needs of this kind.
pub fn probe(kind: Kind) -> Limit {
    match kind {
        Kind::Logits => Limit::exact().and_kl(0.0).and_top_k(1, 1.0),
        _ => Limit { nmse: Some(0.0), ..Limit::exact().or_rms(0.0).and_cosine(1.0) },
    }
}

/// `covered` are of one kind, and `rule` judges them now.
pub fn candidates(rule: &Rule, covered: &[&Measurement<'_>], headroom: f64) -> Vec<Fitted> {
    let (stated, kind) = (rule.limit, covered[0].kind);
    if kind == Kind::Pictures {
        return vec![for_pictures(stated, covered, headroom)];
    }
    let raised = raised(rule, covered, headroom);
    let Limit { allow_nan, allow_order, allow_constant, .. } = stated;
    let probes: Vec<_> = covered.iter().filter_map(|one| one.probed.as_deref()).collect();
    let fitted = |fit: &dyn Fn(&mut Fitted)| {
        let limit = Limit { allow_nan, allow_order, allow_constant, ..Limit::exact() };
        let mut own = Fitted { limit, found: Vec::new() };
        fit(&mut own);
        own
    };
    let mut own = match kind {
        Kind::Logits => vec![fitted(&|own| own.for_logits(&probes, headroom))],
        Kind::Activations if covered.iter().all(|one| one.dump == Dump::Coarse) => {
            // Each kind of layer has a noise of its own, and so gets a rule of its own.
            let roles = HashSet::<_>::from_iter(covered.iter().map(|one| role(&one.metric.name)));
            if roles.len() > 1 {
                return Vec::new();
            }
            vec![fitted(&|own| {
                own.for_layers(&probes, headroom, 1.0);
                own.limit.outliers = Some(OUTLIERS);
            })]
        }
        Kind::Activations if !covered[0].metric.is_integer => {
            let powers = DEEP_ROW_POWERS.iter().filter(|_| covered[0].dump != Dump::Shallow);
            let wide = powers.map(|&power| fitted(&|own| own.for_layers(&probes, headroom, power)));
            let usual = |power| fitted(&|own| own.for_activations(&probes, headroom, power));
            wide.chain(ROW_POWERS.map(usual)).collect()
        }
        _ => Vec::new(),
    };
    own.retain(|own| !own.found.is_empty());
    // The user's choice of measure stands, unless it is a limit on each logit.
    let is_chosen = if kind == Kind::Logits { stated.bounds_rows() } else { stated.has_room() };
    let place = if is_chosen || is_rounding(covered) { 0 } else { own.len() };
    own.splice(place..place, raised);
    own
}

/// `abs` alone would pass a whole frame that is off by as much as its worst sample, and `psnr`
/// alone a few samples that are anything.
fn for_pictures(stated: Limit, covered: &[&Measurement<'_>], headroom: f64) -> Fitted {
    let metrics = || covered.iter().map(|one| one.metric);
    let abs = most(metrics(), |metric| Some(metric.max_abs));
    let least = metrics().filter_map(|it| Some(it.picture.as_ref()?.least_psnr.as_ref()?.decibels));
    let least = least.fold(f64::INFINITY, f64::min);
    let psnr = Some((least - 20.0 * headroom.log10()).floor().max(0.0));
    let each = Limit::exact().or_abs((abs * headroom).floor());
    let limit = Limit { psnr, allow_constant: stated.allow_constant, ..each };
    Fitted { limit, found: vec![format!("abs {abs}"), format!("psnr {least:.2} dB")] }
}

fn most<'a>(all: impl IntoIterator<Item = &'a Metric>, of: fn(&Metric) -> Option<Number>) -> f64 {
    all.into_iter().filter_map(of).fold(0.0, |most, next| next.0.max(most))
}

fn cosine_gap(metric: &Metric) -> Option<Number> {
    Some(Number(1.0 - metric.cosine?.0))
}

fn is_rounding(covered: &[&Measurement<'_>]) -> bool {
    let metrics = || covered.iter().map(|one| one.metric);
    FEW_ULP.contains(&most(metrics(), |metric| Some(metric.max_ulp)))
        && metrics().all(|metric| metric.decimals.is_none() && metric.limit.ulp_width.is_some())
}

impl Fitted {
    /// `kl`, `nmse` and the cosine's gap grow with the square of an error, and so does their room.
    fn for_logits(&mut self, probes: &[&Metric], headroom: f64) {
        let kl = most(probes.iter().copied(), |metric| metric.kl);
        self.limit.kl = self.above("kl", kl.max(FAINT), headroom * headroom);
        self.allow_disagreement(probes, 1, headroom);
    }

    fn for_activations(&mut self, probes: &[&Metric], headroom: f64, row_power: f64) {
        let most = |of| most(probes.iter().copied(), of);
        self.limit.rms = self.above("rms", most(|metric| metric.rms), headroom.powf(row_power));
        self.limit.nmse = self.above("nmse", most(|metric| metric.nmse), headroom * headroom);
        let gap = most(cosine_gap);
        if gap > FAINT {
            // It is there for a row that is lost or turned, which leaves it much room.
            let room = headroom.powi(4).min(WIDEST_GAP / gap).max(headroom * headroom);
            self.allow_angle(gap, room);
        }
    }

    /// Between sound inputs, the `nmse` of a deep dump's layers varies tenfold and their worst row far more.
    fn for_layers(&mut self, probes: &[&Metric], headroom: f64, row_power: f64) {
        let most = |of| most(probes.iter().copied(), of);
        let (nmse, gap, least) =
            (most(|metric| metric.nmse), most(cosine_gap), headroom * headroom);
        self.limit.rms = self.above("rms", most(|metric| metric.rms), headroom.powf(row_power));
        let room = (least * least).min(WIDEST_NMSE / nmse).max(FINEST_NMSE / nmse).max(least);
        self.limit.nmse = self.above("nmse", nmse, room);
        if gap > FAINT {
            self.allow_angle(gap, least.powi(4).min(WIDEST_GAP / gap).max(least));
        }
    }

    /// A limit with room above what was `used`, unless that is not finite.
    fn above(&mut self, name: &str, used: f64, room: f64) -> Option<f64> {
        let limit = rounded_up(used * room)?;
        self.found.push(format!("{name} {}", figure(Number(used))));
        Some(limit)
    }

    fn allow_angle(&mut self, gap: f64, room: f64) {
        let allowed = rounded_up(gap * room).filter(|&allowed| allowed < 1.0);
        self.limit.cosine = allowed.and_then(|allowed| near_one(1.0 - allowed).parse().ok());
        self.found.extend(allowed.map(|_| format!("cosine {}", near_one(1.0 - gap))));
    }

    /// Leaves `top_k` out where the rows are so few that half of them could disagree.
    fn allow_disagreement(&mut self, metrics: &[&Metric], k: u32, headroom: f64) {
        let share = |rows: &crate::report::Rows| {
            (rows.disagreeing as f64 + UNSEEN_ROWS) / rows.count as f64
        };
        let all = metrics.iter().filter_map(|metric| metric.rows);
        let Some(worst) = all.max_by(|a, b| share(a).total_cmp(&share(b))) else { return };
        let least = (100.0 - 100.0 * headroom * share(&worst)).floor() / 100.0;
        self.limit.top_k_agreement = Some(least).filter(|&least| least >= 0.5);
        self.limit.top_k = self.limit.top_k_agreement.map(|_| k);
        self.limit.top_k_tie = self.limit.top_k_tie.filter(|_| self.limit.top_k.is_some());
        let found = format!("another top {k} in {} of {} rows", worst.disagreeing, worst.count);
        self.found.extend(self.limit.top_k.map(|_| found));
    }
}

/// The rule's limit with each exceeded part raised. Rules do not merge, so the other parts are
/// carried over.
fn raised(rule: &Rule, covered: &[&Measurement<'_>], headroom: f64) -> Option<Fitted> {
    let metrics: Vec<_> = covered.iter().map(|one| one.metric).collect();
    let most = |of| most(metrics.iter().copied(), of);
    let (stated, mut new) = (rule.limit, Fitted { limit: rule.limit, found: Vec::new() });
    let raise = |new: &mut Fitted, name, part: Option<f64>, used| {
        Some(Some(new.above(name, used, headroom)?.max(part.unwrap_or(0.0))))
    };
    if metrics.iter().any(|metric| metric.failing > 0) {
        let (rel, rms) = (most(|metric| Some(metric.max_rel)), most(|metric| metric.rms));
        let unit = Rule { limit: Limit::exact().or_abs(1.0), ..rule.clone() };
        let before_growth = |one: &&Measurement<'_>| {
            Some(one.metric.max_abs.0 / unit.limit_at(one.subject.geometry.as_ref()).abs?)
        };
        if stated.abs.is_none() && stated.closeness().is_some() {
            new.limit.atol = raise(&mut new, "abs", stated.atol, most(|it| Some(it.max_abs)))?;
        } else if stated.abs.is_none() && stated.rel.is_some() && rel.is_finite() {
            new.limit.rel = raise(&mut new, "rel", stated.rel, rel)?;
        } else if stated.abs.is_none() && stated.rms.is_some() && rms.is_finite() {
            new.limit.rms = raise(&mut new, "rms", stated.rms, rms)?;
        } else if stated.abs.is_none() && is_rounding(covered) {
            new.limit.ulp = raise(&mut new, "ulp", stated.ulp, most(|it| Some(it.max_ulp)))?;
        } else {
            let abs = covered.iter().filter_map(before_growth).fold(0.0, f64::max);
            new.limit.abs = raise(&mut new, "abs", stated.abs, abs)?;
        }
    }
    let mut of_series = |name, part: Option<f64>, used| match part {
        Some(limit) if used > limit => raise(&mut new, name, part, used),
        _ => Some(part),
    };
    let nmse = of_series("nmse", stated.nmse, most(|metric| metric.nmse))?;
    let rel_l1 = of_series("rel_l1", stated.rel_l1, most(|metric| metric.rel_l1))?;
    let kl = of_series("kl", stated.kl, most(|metric| metric.kl))?;
    new.limit = Limit { nmse, rel_l1, kl, ..new.limit };
    if stated.cosine.is_some_and(|least| 1.0 - most(cosine_gap) < least) {
        new.allow_angle(most(cosine_gap), headroom);
    }
    let disagrees =
        |it: &&Metric| it.top_k_agreement.is_some_and(|n| n.0 < stated.least_agreement());
    if let Some(k) = stated.top_k.filter(|_| metrics.iter().any(disagrees)) {
        new.allow_disagreement(&metrics, k, headroom);
    }
    Some(new)
}

/// The least number of two significant digits that is not below `value`.
pub fn rounded_up(value: f64) -> Option<f64> {
    let nearest = format!("{value:.1e}");
    let (digits, exponent) = nearest.split_once('e')?;
    let next = format!("{:.1}e{exponent}", digits.parse::<f64>().ok()? + 0.1);
    let mut spellings = [&nearest, &next].into_iter().filter_map(|text| text.parse::<f64>().ok());
    spellings.find(|&short| short >= value && short.is_finite())
}
