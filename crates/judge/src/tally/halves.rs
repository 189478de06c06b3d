//! Tensors of f16 or bf16 on both sides, whose steps are counted in lanes of 16 bits.

use bytemuck::{Pod, cast, cast_slice};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::batch::{BATCH, Columns};
use super::quiet::{Bits, Scale};
use super::{Tally, UlpWidth, with_vectors};

pub trait Half: Pod + Into<f32> {
    const WIDTH: UlpWidth;
    fn widen(values: &[Self], out: &mut [f32]);
}

impl Half for f16 {
    const WIDTH: UlpWidth = UlpWidth::F16;

    #[inline(always)]
    fn widen(values: &[Self], out: &mut [f32]) {
        #[cfg(target_arch = "x86_64")]
        if values.len() == BATCH && is_x86_feature_detected!("f16c") {
            // SAFETY: this processor has the instruction.
            return unsafe { widen_eights(values, out) };
        }
        values.convert_to_f32_slice(out);
    }
}

/// `half` makes a call for each eight values, which takes longer than judging them.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "f16c")]
fn widen_eights(values: &[f16], out: &mut [f32]) {
    for (out, &values) in out.as_chunks_mut::<8>().0.iter_mut().zip(values.as_chunks::<8>().0) {
        *out = cast(std::arch::x86_64::_mm256_cvtph_ps(cast(values)));
    }
}

impl Half for bf16 {
    const WIDTH: UlpWidth = UlpWidth::Bf16;

    #[inline(always)]
    fn widen(values: &[Self], out: &mut [f32]) {
        for (out, value) in out.iter_mut().zip(values) {
            *out = f32::from_bits(u32::from(value.to_bits()) << 16);
        }
    }
}

/// No vector then straddles two cache lines.
#[repr(align(64))]
struct Aligned<T>(T);

impl Tally {
    pub fn add_halves<T: Half>(&mut self, a: &[T], b: &[T]) {
        let mut room = self.room.take().unwrap_or_else(|| Box::new(Columns::new()));
        let (mut wide, mut steps) = (Aligned([[0.0; BATCH]; 2]), Aligned([0; BATCH]));
        let scale = Scale { per_binade: T::WIDTH.steps_per_binade() as u32, shift: 0 };
        for (a, b) in a.chunks(BATCH).zip(b.chunks(BATCH)) {
            let [wide_a, wide_b] = wide.0.each_mut().map(|side| &mut side[..a.len()]);
            let mut is_quiet = self.steps.width == T::WIDTH && self.may_be_quiet(&mut room.quiet);
            with_vectors(
                #[inline(always)]
                || {
                    let steps = u16::distances(cast_slice(a), cast_slice(b), &mut steps.0);
                    let value = |bits: u16| -> f32 { cast::<_, T>(bits).into() };
                    let (largest, above) = (value(steps.largest), value(steps.largest + 1));
                    let (steps, step) = ((&steps, largest), f64::from(above - largest));
                    if !(is_quiet && self.add_if_steps_suffice(steps, step, scale)) {
                        T::widen(a, wide_a);
                        T::widen(b, wide_b);
                        let sides = [&*wide_a, &*wide_b];
                        is_quiet =
                            is_quiet && self.add_if_quiet(sides, steps, scale, &mut room.quiet);
                    }
                },
            );
            if !is_quiet {
                self.room = Some(room);
                self.add_floats(wide_a, wide_b);
                room = self.room.take().expect("it was lent");
            }
        }
        self.room = Some(room);
    }
}
