//! Whether two rows have the same top k.

use crate::UlpWidth;

/// A near-tie is this share of the row's standard deviation, and of the value itself.
const NEAR: f64 = 0.01;

/// The k greatest pairs that were added, among at most as many others.
struct Greatest {
    k: usize,
    kept: Vec<(f64, f64)>,
    floor: (f64, f64),
}

impl Greatest {
    const NO_FLOOR: (f64, f64) = (f64::NEG_INFINITY, 0.0);

    fn new(k: usize) -> Self {
        Self { k, kept: Vec::new(), floor: Self::NO_FLOOR }
    }

    #[inline(always)]
    fn add(&mut self, pair: (f64, f64)) {
        if pair > self.floor {
            // Adding zero makes the two zeros sort as one.
            self.kept.push((pair.0 + 0.0, pair.1));
            if self.kept.len() > 2 * self.k {
                self.sort();
                self.floor = self.kept[self.k - 1];
            }
        }
    }

    fn sort(&mut self) {
        self.kept.sort_unstable_by(|x, y| y.0.total_cmp(&x.0).then(y.1.total_cmp(&x.1)));
        self.kept.truncate(self.k);
    }

    fn clear(&mut self) {
        self.kept.clear();
        self.floor = Self::NO_FLOOR;
    }
}

pub struct Leaders {
    tie: Option<f64>,
    coarsest: UlpWidth,
    of_reference: Greatest,
    /// Each with minus the reference's value, so that the candidate's own ties count against it.
    of_candidate: Greatest,
    /// The reference's count, sum and sum of squares.
    moments: [f64; 3],
}

impl Leaders {
    pub fn new(k: usize, tie: Option<f64>, coarsest: UlpWidth) -> Self {
        let (of_reference, of_candidate) = (Greatest::new(k.max(1)), Greatest::new(k.max(1)));
        Self { tie, coarsest, of_reference, of_candidate, moments: [0.0; 3] }
    }

    #[inline(always)]
    pub fn add(&mut self, a: f64, b: f64) {
        self.of_reference.add((a, 0.0));
        self.of_candidate.add((b, -a));
        let [count, sum, squares] = self.moments;
        self.moments = [count + 1.0, sum + a, squares + a * a];
    }

    /// Whether the reference rates the candidate's choices, rank by rank, as highly as its own; and
    /// whether it rates a choice at random lower.
    pub fn close_row(&mut self) -> [bool; 2] {
        let [count, sum, squares] = std::mem::take(&mut self.moments);
        let deviation = (squares / count - (sum / count).powi(2)).max(0.0).sqrt();
        self.of_reference.sort();
        self.of_candidate.sort();
        self.of_candidate.kept.sort_unstable_by(|x, y| x.1.total_cmp(&y.1));
        let is_tie = |own: f64, chosen: f64| match self.tie {
            Some(tie) => own - chosen <= tie,
            None => {
                own - chosen <= NEAR * deviation.min(own.abs())
                    || crate::ulp_distance(own, chosen, self.coarsest) <= 1.0
            }
        };
        let leaders = &self.of_reference.kept;
        let mut ranks = leaders.iter().zip(&self.of_candidate.kept);
        let agree = ranks.all(|(&(own, _), &(_, minus_chosen))| is_tie(own, -minus_chosen));
        let others = count - leaders.len() as f64;
        let usual = (sum - leaders.iter().map(|leader| leader.0).sum::<f64>()) / others;
        let stand_out = others > 0.0 && !is_tie(leaders[0].0, usual);
        self.of_reference.clear();
        self.of_candidate.clear();
        [agree, stand_out]
    }
}
