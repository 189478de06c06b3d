//! Judges one series against its reference, a value or a slice at a time.

mod batch;
mod halves;
mod quiet;
mod sums;
#[cfg(test)]
mod tests;

pub(crate) use self::batch::Float;
use self::batch::{BATCH, Columns};
pub use self::halves::Half;
use self::sums::Sums;
use super::decoys::{Steps, ValueDecoys, WholeSeries};
use super::limit::{share, shortfall};
use super::mask::SHALLOWEST;
use super::rows::{RowFindings, RowSize, Rows};
use super::{
    Decoys, Deviation, Judgement, Limit, MaskLevels, MaskSearch, Masks, Profile, SmallFloat,
    UlpWidth,
};

pub struct Tally {
    /// `abs` takes in what `rms` allows in the row at hand.
    limit: Limit,
    stated_abs: Option<f64>,
    masks: Masks,
    rows: Option<Rows>,
    room: Option<Box<Columns>>,
    steps: Steps,
    shape: Vec<u64>,
    decoys: ValueDecoys,
    /// Each side's lowest value that is not known to be a mask, if it is low enough to be one.
    lowest: [f64; 2],
    /// The reference's first value that is not measured.
    first_set_aside: Option<f64>,
    /// The reference's first integer, and whether any other differs. Doubles cannot tell.
    integers: Option<(i128, bool)>,
    /// The reference's modulus and the distance from it, while a complex number's parts are added.
    complex: Option<(f64, f64)>,
    /// The first pair that no limit passes, and the places of all. They stay apart from the others.
    unmatched: Option<(Deviation, Profile)>,
    maps_each_share: bool,
    sums: Option<Sums>,
    skipped: u64,
    found: Judgement,
}

impl Tally {
    /// `own_width` is what ULP count in unless the limit says otherwise.
    pub fn new(limit: &Limit, own_width: UlpWidth, shape: &[u64]) -> Self {
        // Pooled scores follow the frames, past the end of the shape.
        let row_length = if let [_, .., last] = shape { *last } else { u64::MAX };
        let tally = Self {
            limit: *limit,
            stated_abs: limit.abs,
            masks: Masks::new(limit, false, None),
            rows: None,
            room: None,
            steps: Steps {
                width: limit.ulp_width.unwrap_or(own_width),
                small: None,
                coarsest: own_width,
                decimals: None,
                are_integers: false,
            },
            shape: shape.to_vec(),
            decoys: ValueDecoys::new(limit, shape.iter().product()),
            lowest: [SHALLOWEST; 2],
            first_set_aside: None,
            integers: None,
            complex: None,
            unmatched: None,
            maps_each_share: false,
            skipped: 0,
            sums: limit.nmse.or(limit.rel_l1).map(|_| Sums::default()),
            found: Judgement::default(),
        };
        tally.in_rows(row_length, [own_width; 2], None)
    }

    /// Takes rows of this length, from sides of these types and with these masks of their own.
    pub fn in_rows(self, length: u64, types: [UlpWidth; 2], levels: Option<MaskLevels>) -> Self {
        let [a, b] = types;
        let coarsest = if a.steps_per_binade() < b.steps_per_binade() { a } else { b };
        let has_rows = self.limit.bounds_rows() || self.limit.rms.is_some();
        let rows = has_rows.then(|| Rows::new(&self.limit, length, coarsest));
        let masks = Masks::new(&self.limit, types.contains(&UlpWidth::F16), levels);
        Self { rows, masks, steps: Steps { coarsest, ..self.steps }, ..self }
    }

    /// After the last value.
    pub(crate) fn mask_search(&self) -> MaskSearch {
        MaskSearch::new(self.lowest, self.masks)
    }

    /// Adds some of a row of the reference to its size.
    pub fn size_up(&self, size: &mut RowSize, values: impl IntoIterator<Item = f64>) {
        values.into_iter().filter(|&value| self.masks.counts(0, value)).for_each(|a| size.add(a));
    }

    /// Under `rms`, this must come before each row's values.
    pub fn begin_row(&mut self, size: &RowSize) {
        self.allow(self.limit.rms.map(|rms| rms * size.rms()));
    }

    /// Lets the values that follow be this far off, whatever else the limit allows.
    pub fn allow(&mut self, allowed: Option<f64>) {
        self.decoys.catch_up(&self.limit, &self.steps);
        self.limit.abs = allowed.into_iter().chain(self.stated_abs).reduce(f64::max);
    }

    /// Under `rms`, begins a row that is all at hand.
    pub fn begin_row_of(&mut self, reference: impl IntoIterator<Item = f64>) {
        if self.limit.rms.is_some() {
            let mut size = RowSize::default();
            self.size_up(&mut size, reference);
            self.begin_row(&size);
        }
    }

    /// What follows is pooled from the values so far, and so has no part in the decoys unless there
    /// were none.
    pub fn begin_pooled(&mut self) {
        self.decoys.catch_up(&self.limit, &self.steps);
        let has_frames = self.found.compared > 0;
        (self.decoys.is_open, self.decoys.has_order) = (!has_frames, has_frames);
    }

    /// How many values so far were compared, differ, and are past the limit.
    pub fn counts(&self) -> [u64; 3] {
        [self.found.compared, self.found.differing, self.found.failing]
    }

    /// Judges values as they read when printed to this many decimals.
    pub fn at_decimals(self, decimals: Option<u32>) -> Self {
        Self { steps: Steps { decimals, ..self.steps }, ..self }
    }

    /// Has [`Self::add`] enter shares that pass into the profile too.
    pub fn mapping_each_share(self) -> Self {
        Self { maps_each_share: true, ..self }
    }

    /// Counts ULP in a small float, unless the limit names a width.
    pub fn in_steps_of(self, small: Option<SmallFloat>) -> Self {
        let small = small.filter(|_| self.limit.ulp_width.is_none());
        Self { steps: Steps { small, ..self.steps }, ..self }
    }

    pub fn add(&mut self, a: f64, b: f64) {
        let (a, b) = (self.as_printed(a), self.as_printed(b));
        if a.min(b) < SHALLOWEST {
            self.note_lowest([&[a], &[b]]);
        }
        let standing = self.masks.standing(a, b);
        if standing.is_set_aside || standing.is_broken {
            self.add_unmeasured(a, b, standing.is_set_aside);
        } else if a.to_bits() == b.to_bits() {
            self.count(a, b, 0.0, false);
        } else {
            // 0.000051 - 0.000001 is a little over 0.00005 in binary.
            let abs = self.as_printed((b - a).abs());
            self.differs(a, b, abs, self.steps.ulp(a, b));
        }
    }

    /// A limit on each value holds for the distance in the complex plane, as in `numpy.allclose`.
    /// ULP count in each part.
    pub fn add_complex(&mut self, a: [f64; 2], b: [f64; 2]) {
        let distance = (b[0] - a[0]).hypot(b[1] - a[1]);
        self.complex = distance.is_finite().then(|| (a[0].hypot(a[1]), distance));
        (0..2).for_each(|part| self.add(a[part], b[part]));
        self.complex = None;
    }

    /// Integers are compared whole, since f64 cannot tell large ones apart. A step is one ULP.
    pub fn add_integers(&mut self, a: i128, b: i128) {
        self.steps.are_integers = true;
        self.add_whole(a, b, |abs| abs);
    }

    /// An integer of the reference (side 0) or of the candidate, and the other's float. Neither is
    /// rounded, and neither is a mask.
    pub fn add_mixed(&mut self, side: usize, integer: i128, float: f64) {
        let [a, b] = if side == 0 { [integer as f64, float] } else { [float, integer as f64] };
        // Two that round to one double are still apart.
        let ulp = self.steps.ulp(a, b).max(f64::MIN_POSITIVE);
        if !float.is_finite() {
            self.add_unmeasured(a, b, false);
        } else if float.fract() != 0.0 || float.abs() > 1e30 {
            self.differs(a, b, (b - a).abs(), ulp);
        } else if side == 0 {
            self.add_whole(integer, float as i128, |_| ulp);
        } else {
            self.add_whole(float as i128, integer, |_| ulp);
        }
    }

    fn add_whole(&mut self, a: i128, b: i128, ulp: impl FnOnce(f64) -> f64) {
        let (first, varies) = self.integers.get_or_insert((a, false));
        *varies |= a != *first;
        if a == b {
            self.count(a as f64, a as f64, 0.0, false)
        } else {
            let abs = a.abs_diff(b) as f64;
            self.differs(a as f64, b as f64, abs, ulp(abs))
        }
    }

    fn add_unmeasured(&mut self, a: f64, b: f64, agrees: bool) {
        let found = &mut self.found;
        found.compared += 1;
        found.differing += u64::from(differ_in_kind(a, b));
        found.masked += u64::from(agrees);
        self.first_set_aside.get_or_insert(a);
        if !agrees {
            let index = found.compared + self.skipped - 1;
            self.note_unmatched(index, [a, b], 1).note(index, f64::INFINITY, f64::INFINITY);
        }
    }

    /// Takes the first of `count`, and returns the map that their places belong in.
    fn note_unmatched(&mut self, index: u64, [a, b]: [f64; 2], count: u64) -> &mut Profile {
        self.found.unmatched += count;
        self.found.failing += count;
        let far = f64::INFINITY;
        let first = Deviation { index, a, b, abs: far, ulp: far, share: far };
        &mut self.unmatched.get_or_insert_with(|| (first, Profile::new(&self.shape))).1
    }

    pub fn add_floats<T: Float>(&mut self, a: &[T], b: &[T]) {
        with_vectors(
            #[inline(always)]
            || self.add_batches(a, b),
        );
    }

    #[inline(always)]
    fn add_batches<T: Float>(&mut self, a: &[T], b: &[T]) {
        if self.steps.decimals.is_some() || self.steps.small.is_some() {
            return a.iter().zip(b).for_each(|(&a, &b)| self.add(a.into(), b.into()));
        }
        let mut room = self.room.take().unwrap_or_else(|| Box::new(Columns::new()));
        for (a, b) in a.chunks(BATCH).zip(b.chunks(BATCH)) {
            self.add_batch(a, b, &mut room);
        }
        self.room = Some(room);
    }

    /// Passes over a place in the series that holds nothing to compare.
    pub fn skip(&mut self) {
        self.skipped += 1;
    }

    pub fn finish(mut self) -> Judgement {
        self.decoys.catch_up(&self.limit, &self.steps);
        let (mut found, limit) = (std::mem::take(&mut self.found), self.limit);
        if let Some((first, places)) = self.unmatched.take() {
            found.worst_measured = found.worst.replace(first);
            [found.max_abs, found.max_ulp, found.max_rel] = [f64::INFINITY; 3];
            let profile = found.profile.take().unwrap_or_else(|| Profile::new(&self.shape));
            found.profile = Some(profile.with_unmatched(&places, found.unmatched));
        }
        let measured = (found.compared - found.masked - found.unmatched).max(1) as f64;
        found.share = found.worst.map_or(0.0, |worst| worst.share);
        if let Some(allowed) = limit.outliers {
            let outliers = (found.failing - found.unmatched) as f64 / measured;
            found.outliers = Some(outliers);
            if found.unmatched == 0 && found.failing > 0 {
                found.share = share(outliers, allowed);
                found.failing *= u64::from(found.share > 1.0);
            }
        }
        if let Some(sums) = &self.sums {
            found.nmse = Some(sums.nmse());
            found.rel_l1 = Some(sums.rel_l1());
            found.reference_rms = Some(sums.reference_rms(measured));
        }
        found.rows = self.rows.take().map(Rows::finish).unwrap_or_default();
        let RowFindings { rows, kl, cosine, rms, disagreeing, .. } = found.rows;
        [found.kl, found.cosine, found.rms] = [kl, cosine, rms].map(|worst| Some(worst?.value));
        found.top_k_agreement =
            limit.top_k.filter(|_| rows > 0).map(|_| (rows - disagreeing) as f64 / rows as f64);
        let most =
            [found.nmse.zip(limit.nmse), found.rel_l1.zip(limit.rel_l1), found.kl.zip(limit.kl)];
        let least = [
            found.cosine.zip(limit.cosine),
            found.top_k_agreement.map(|agreement| (agreement, limit.least_agreement())),
        ];
        let most = most.into_iter().flatten().map(|(used, allowed)| share(used, allowed));
        let least = least.into_iter().flatten().map(|(found, least)| shortfall(found, least));
        found.share = most.chain(least).fold(found.share, f64::max);
        (found.decoys, found.constant) = self.evidence(&found);
        Judgement { mask_levels: self.masks.levels(), ..found }
    }

    fn evidence(&self, found: &Judgement) -> (Decoys, Option<f64>) {
        let (has_values, aside) = (!self.decoys.is_empty(), self.first_set_aside);
        let varies = aside.is_some_and(|it| !it.is_nan()) || self.integers.is_some_and(|it| it.1);
        let constant = if has_values { self.decoys.constant().filter(|_| !varies) } else { aside };
        let whole = WholeSeries { limit: &self.limit, rows: &found.rows };
        let decoys = match has_values.then(|| self.decoys.finish(&whole, &self.steps)) {
            _ if found.share > 1.0 => Decoys::Rejected,
            // Masks alone say as little as zeros alone.
            None if aside.is_some_and(|it| it < 0.0) => Decoys::NoDecoy,
            // Masks in place are all that there is to get right, and zeros would lack them.
            None | Some(Decoys::NoDecoy) if aside.is_some_and(|it| !it.is_nan()) => {
                Decoys::Rejected
            }
            decoys => decoys.unwrap_or_default(),
        };
        (decoys, constant)
    }

    /// Counting is vector code, and nearly always finds nothing.
    #[inline(always)]
    fn note_lowest<T: Float>(&mut self, sides: [&[T]; 2]) {
        for (lowest, values) in self.lowest.iter_mut().zip(sides) {
            let (masks, record) = (self.masks, *lowest);
            let values = values.iter().map(|&value| value.into());
            let lower =
                values.filter(move |&value: &f64| (value < record) & !masks.is_fixed(value));
            if lower.clone().count() > 0 {
                *lowest = lower.fold(record, f64::min);
            }
        }
    }

    fn as_printed(&self, value: f64) -> f64 {
        let Some(decimals) = self.steps.decimals else { return value };
        let scale = 10f64.powi(decimals as i32);
        let nearest = (value * scale).round() / scale;
        // Formatting decides ties as the engine's printf did; most values need none.
        let printed = match nearest == value {
            true => value,
            false => format!("{value:.*}", decimals as usize).parse().unwrap_or(value),
        };
        // Adding zero makes -0.000000 the same as 0.000000.
        printed + 0.0
    }

    fn differs(&mut self, a: f64, b: f64, abs: f64, ulp: f64) {
        self.count(a, b, abs, true);
        let (size, abs) = self.complex.unwrap_or((a, abs));
        self.note(a, b, abs, ulp, self.limit.share_used(size, abs, ulp));
    }

    fn count(&mut self, a: f64, b: f64, abs: f64, differs: bool) {
        if let Some(rows) = &mut self.rows {
            rows.add(self.found.compared + self.skipped, a, b);
        }
        self.found.compared += 1;
        self.found.differing += u64::from(differs);
        self.decoys.add(a, b, &self.limit, &self.steps);
        if let Some(sums) = &mut self.sums {
            sums.add(a, b, abs);
        }
    }

    /// Records the pair that was just counted as a deviation.
    fn note(&mut self, a: f64, b: f64, abs: f64, ulp: f64, used: f64) {
        let found = &mut self.found;
        let index = found.compared + self.skipped - 1;
        found.failing += u64::from(used > 1.0);
        found.max_abs = found.max_abs.max(abs);
        found.max_ulp = found.max_ulp.max(ulp);
        found.max_rel = found.max_rel.max(share(abs, self.complex.map_or(a.abs(), |it| it.0)));
        if found.worst.is_none_or(|worst| (used, abs) > (worst.share, worst.abs)) {
            found.worst = Some(Deviation { index, a, b, abs, ulp, share: used });
        }
        let profile = found.profile.get_or_insert_with(|| Profile::new(&self.shape));
        profile.note(index, abs, ulp);
        if used > 1.0 || self.maps_each_share {
            profile.note_share(index, used);
        }
    }
}

/// Runs `work`, which must be inlined, compiled for the widest vectors that this processor has.
fn with_vectors(work: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512bw,avx512vl")]
        fn avx512(work: impl FnOnce()) {
            work();
        }
        #[target_feature(enable = "avx2")]
        fn avx2(work: impl FnOnce()) {
            work();
        }
        if is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vl") {
            // SAFETY: this processor has the instructions that the function is compiled for.
            return unsafe { avx512(work) };
        } else if is_x86_feature_detected!("avx2") {
            // SAFETY: as above.
            return unsafe { avx2(work) };
        }
    }
    work();
}

/// For pairs that are not measured. One NaN is as good as another.
#[inline(always)]
fn differ_in_kind(a: f64, b: f64) -> bool {
    (a != b) & !(a.is_nan() & b.is_nan())
}
