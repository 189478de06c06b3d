//! The choice of vector instructions at run time.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instructions {
    /// Portable code, compiled for what every processor of the target has.
    Baseline,
    #[cfg(target_arch = "aarch64")]
    Neon,
    /// With FMA, F16C, BMI1, BMI2 and LZCNT.
    #[cfg(target_arch = "x86_64")]
    Avx2,
    /// F, BW, CD, DQ and VL.
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

/// Proof that this processor has a set of instructions: only [`Level::detect`] makes one.
#[derive(Clone, Copy, Debug)]
pub struct Level(Instructions);

impl Level {
    /// The best level that the processor has and `cpumask` leaves.
    #[cfg(target_arch = "x86_64")]
    pub fn detect(cpumask: i64) -> Self {
        macro_rules! has {
            ($($feature:tt),*) => { $(std::arch::is_x86_feature_detected!($feature))&&* };
        }
        let avx2 = cpumask & 0b1111 == 0 && has!("avx2", "fma", "f16c", "bmi1", "bmi2", "lzcnt");
        let avx512 = cpumask & 0b1_0000 == 0
            && has!("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl");
        Self(match (avx2, avx512) {
            (true, true) => Instructions::Avx512,
            (true, false) => Instructions::Avx2,
            (false, _) => Instructions::Baseline,
        })
    }

    #[cfg(target_arch = "aarch64")]
    pub fn detect(cpumask: i64) -> Self {
        Self(if cpumask & 1 == 0 { Instructions::Neon } else { Instructions::Baseline })
    }

    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    pub fn detect(_cpumask: i64) -> Self {
        Self(Instructions::Baseline)
    }

    /// Part of a device's name, which stored tolerances and baselines match.
    pub fn name(self) -> &'static str {
        match self.0 {
            Instructions::Baseline => "baseline",
            #[cfg(target_arch = "aarch64")]
            Instructions::Neon => "neon",
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2 => "avx2",
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512 => "avx512",
        }
    }

    #[inline(always)]
    pub fn instructions(self) -> Instructions {
        self.0
    }

    /// Runs `work` compiled for this level; see [`vectorized`](crate::vectorized).
    #[inline(always)]
    pub fn run<R>(self, work: impl FnOnce() -> R) -> R {
        #[inline(never)]
        fn baseline<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt")]
        fn avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt")]
        #[target_feature(enable = "avx512f,avx512bw,avx512cd,avx512dq,avx512vl")]
        fn avx512<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        match self.instructions() {
            Instructions::Baseline => baseline(work),
            #[cfg(target_arch = "aarch64")]
            Instructions::Neon => baseline(work),
            // SAFETY: `detect` saw every feature that the function enables.
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2 => unsafe { avx2(work) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512 => unsafe { avx512(work) },
        }
    }
}

/// Compiles an expression once for each level and runs the copy for `level`.
///
/// Only code inlined into the expression gets the level's instructions, so every function that
/// it calls must be `#[inline(always)]`. Rust never reorders or fuses floating-point operations,
/// so all copies give the same bits.
#[macro_export]
macro_rules! vectorized {
    ($level:expr, $work:expr) => {
        $level.run(
            #[inline(always)]
            || $work,
        )
    };
}
