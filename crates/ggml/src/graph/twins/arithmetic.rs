//! The arithmetics in which backends multiply matrices, and which of them each may use.

use anyhow::Result;
use ulpgate_formats::gguf::TensorType::{BF16, F16, F32};
use ulpgate_quant::estimate::Estimate;

use super::{HALF_TINY, HALF_U, Node, U};
use crate::graph::fit::{DEVIATIONS, Fit};
use crate::graph::fragment::Shape;

/// ggml's numbers for the precisions that a node may ask for.
pub const PRECISION_F32: i32 = 10;
pub const PRECISION_BF16: i32 = 15;
pub const PRECISIONS_OF_SUMS: [i32; 4] = [0, PRECISION_F32, PRECISION_BF16, 20];
/// Down to 8 bits. No bound is known for activations of 4.
const PRECISIONS_OF_ACTIVATIONS: [i32; 5] = [0, PRECISION_F32, PRECISION_BF16, 20, 30];

/// From the tightest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Tier {
    F32,
    /// The activations are rounded as ggml's CPU path does: to 8 bits, or to the weights' 16.
    RoundedActivations,
    NarrowInputs,
    TileSums,
    Rough,
}
use Tier::{NarrowInputs, Rough, RoundedActivations, TileSums};

/// What is known of one value of a product.
pub struct Product {
    pub value: f64,
    /// What rounding the activations as ggml does adds to it, and how far ties may move that.
    pub change: f64,
    pub ties: f64,
    /// The sum of its terms' squares, and its variance under any 8-bit activations.
    pub squares: f64,
    pub quantising: f64,
    /// How many terms are not zero, and how many tiles of a matrix unit hold them.
    pub terms: f64,
    pub tiles: f64,
    /// The lengths of its row, its column, and the column's values that are too small for an f16.
    pub lengths: [f64; 3],
}

/// What a node's backend may do.
#[derive(Clone, Copy)]
struct Leave {
    tiers: &'static [Tier],
    is_quantised: bool,
    /// The relative error of rounding an input, and that of a sum in tiles or in the rough.
    input: f64,
    sums: [f64; 2],
    wants_f32_sums: bool,
    /// Whether one kernel makes all of it.
    is_one_kernel: bool,
}

/// The fits to each arithmetic.
#[derive(Clone, Copy)]
pub struct Fits {
    leave: Leave,
    fits: [Fit; 5],
    /// How many values could tell; those far inside each of the first three bounds; those that are
    /// f16 numbers.
    telling: u64,
    snug: [u64; 3],
    halves: u64,
}

impl Leave {
    fn of(node: &Node<'_>) -> Result<Self> {
        let precision = node.one_of(0, &PRECISIONS_OF_SUMS)?;
        // The hint that the matrix is Hadamard's changes no value.
        node.one_of(1, &[0, 1])?;
        node.one_of(2, &[0])?;
        node.one_of(3, &PRECISIONS_OF_ACTIVATIONS)?;
        let kind = node.operand(0)?.kind;
        let buffer = node.nodes.source(0).map_or("", |it| &node.nodes.owner(it).weights_in);
        let (is_quantised, wants_f32_sums) = (kind.is_quantised(), precision == PRECISION_F32);
        // Of processors, only Arm's add in f16.
        let has_half_sums = node.is_on_gpu() || cfg!(target_arch = "aarch64") && kind == F16;
        let half = match precision {
            _ if wants_f32_sums || !has_half_sums => 0.0,
            PRECISION_BF16 => 8.0 * HALF_U,
            _ => HALF_U,
        };
        const ALL: &[Tier] = &[Tier::F32, RoundedActivations, NarrowInputs, TileSums, Rough];
        let (tiers, sums): (&[Tier], _) = match (&*node.device.backend, kind) {
            ("BLAS", _) => (&[Tier::F32], [0.0; 2]),
            (_, F32) if !node.is_on_gpu() => (&[Tier::F32], [0.0; 2]),
            ("CPU", _) if cfg!(target_arch = "x86_64") => (&ALL[..2], [0.0; 2]),
            // Its matrix units take f32 with the digits of f16, and add in f32.
            ("CUDA", F32) => (&[Tier::F32, NarrowInputs], [0.0; 2]),
            ("CUDA", F16 | BF16) if kind == BF16 || wants_f32_sums => (&ALL[..2], [0.0; 2]),
            // Its 8-bit kernels add in f32.
            ("CUDA", _) if is_quantised => (ALL, [half, 0.0]),
            (_, F32) => (&[Tier::F32, NarrowInputs, TileSums, Rough], [half; 2]),
            _ => (ALL, [half; 2]),
        };
        let is_brain = kind == BF16 || node.is_on_gpu() && precision == PRECISION_BF16;
        let input = if is_brain { 8.0 * HALF_U } else { HALF_U };
        // A GPU may choose a kernel for each expert, and attention has many exact products.
        let is_one_kernel = !buffer.is_empty() && (node.name() == "MUL_MAT" || !node.is_on_gpu());
        Ok(Self { tiers, is_quantised, input, sums, wants_f32_sums, is_one_kernel })
    }
}

impl Fits {
    pub fn of(node: &Node<'_>) -> Result<Self> {
        let leave = Leave::of(node)?;
        let rough = match (leave.is_quantised, leave.sums[1] > 0.0) {
            (true, true) => "any Q8 activations, f16 sums",
            (true, false) => "any Q8 activations",
            (false, true) => "f16 sums",
            (false, false) => "16-bit inputs",
        };
        let fits = [
            Fit::new("f32"),
            Fit::new(if leave.is_quantised {
                "ggml's Q8 activations"
            } else {
                "16-bit activations"
            }),
            Fit::statistical("16-bit inputs"),
            Fit::statistical(if leave.sums[0] > 0.0 {
                "f16 sums of tiles"
            } else {
                "16-bit inputs"
            }),
            Fit::statistical(rough),
        ];
        Ok(Self { leave, fits, telling: 0, snug: [0; 3], halves: 0 })
    }

    #[inline(always)]
    pub fn add(&mut self, at: Shape, found: f32, product: &Product) {
        let Product { value, change, ties, squares, quantising, terms, tiles, lengths } = *product;
        let Leave { tiers, input, sums, is_quantised, .. } = self.leave;
        let single = (2.0 * terms + 8.0) * U * squares.sqrt() + 1e-18;
        let flushed = HALF_TINY * (1.0 + lengths[0] + lengths[1] / 256.0);
        let fixed = single + flushed + 2.0 * input * value.abs();
        let of_inputs = input * input * squares;
        let half = fixed + DEVIATIONS * of_inputs.sqrt();
        let [of_tile, of_term] = sums.map(|step| step * step / 6.0 * (squares + value * value));
        let tiled = fixed + DEVIATIONS * (of_inputs + tiles * of_tile).sqrt();
        let rough = fixed + DEVIATIONS * (of_inputs + quantising + terms * of_term).sqrt();
        // Quantised blocks have scales and sums in f16.
        let small = lengths[0] * lengths[2] + HALF_TINY * lengths[1] / 256.0;
        let rounded = single + ties + if is_quantised { half } else { small };

        let all = [
            (value, single),
            (value + change, rounded),
            (value, half),
            (value, tiled),
            (value, rough),
        ];
        for &tier in tiers {
            let (value, bound) = all[tier as usize];
            self.fits[tier as usize].add(at, found.into(), Estimate { value, bound });
        }
        self.fits[RoundedActivations as usize].note_shift(change);
        if squares > 0.0 {
            self.telling += 1;
            self.halves += u64::from(found.to_bits().trailing_zeros() >= 13);
            let near = [(value, single), (value + change, single + ties), (value, half - flushed)];
            for (snug, (value, bound)) in self.snug.iter_mut().zip(near) {
                *snug += u64::from((f64::from(found) - value).abs() <= bound / DEVIATIONS);
            }
        }
    }

    pub fn join(&mut self, other: &Self) {
        self.fits.iter_mut().zip(&other.fits).for_each(|(all, more)| all.join(more));
        self.snug.iter_mut().zip(other.snug).for_each(|(all, more)| *all += more);
        self.telling += other.telling;
        self.halves += other.halves;
    }

    /// The fit to the arithmetic that the backend is seen to use.
    pub fn verdict(&self) -> Fit {
        let (leave, telling) = (self.leave, self.telling);
        let is_most = |count: u64| telling >= 64 && 4 * count >= 3 * telling;
        let is_shown = |&&tier: &&Tier| self.snug.get(tier as usize).is_some_and(|&n| is_most(n));
        let shown = leave.tiers.iter().find(is_shown).filter(|_| leave.is_one_kernel);
        // Sums of tiles round so seldom that most values look as if only the inputs were narrow.
        let loosest = shown.map_or(Rough, |&it| if it == NarrowInputs { TileSums } else { it });
        let fit_up_to = |loosest: Tier| {
            let allowed = leave.tiers.iter().filter(|&&tier| tier <= loosest);
            Fit::tightest(&Vec::from_iter(allowed.map(|&tier| self.fits[tier as usize])))
        };
        // Over few terms, f16 sums err no more than 16-bit inputs do. But they leave f16 numbers.
        let mut plain = fit_up_to(Tier::F32);
        if leave.wants_f32_sums && is_most(self.halves) && plain.fails() {
            plain.arithmetic = "the f32 sums that it asks for; its results are f16 numbers";
            return plain;
        }
        fit_up_to(loosest)
    }
}
