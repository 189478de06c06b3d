//! The three backends, and the choice of vector instructions at run time.

use std::num::NonZeroUsize;

use anyhow::Result;

use crate::device::Device;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum BackendName {
    Scalar,
    Cpu,
    Sycl,
}

impl BackendName {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Scalar => "scalar",
            Self::Cpu => "cpu",
            Self::Sycl => "sycl",
        }
    }
}

#[derive(clap::Args)]
pub struct BackendArgs {
    /// Where to compute; there is no fallback to another [default: cpu]
    #[arg(long)]
    pub backend: Option<BackendName>,
    /// Host threads [default: one a core]
    #[arg(long)]
    threads: Option<usize>,
    /// Vector instructions to leave unused, in libvmaf's bits: 8 is AVX2, 16 is AVX-512; 1 is NEON
    #[arg(short = 'c', long, default_value_t = 0, allow_negative_numbers = true)]
    cpumask: i64,
    /// The SYCL device, by its place in `ulpgate-engine devices` [default: the runtime's choice]
    #[arg(long = "sycl_device")]
    sycl_device: Option<usize>,
}

impl BackendArgs {
    pub fn threads(&self) -> usize {
        // libvmaf takes 0 for "no worker threads".
        let cores = || std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        self.threads.map_or_else(cores, |threads| threads.max(1))
    }

    pub fn open(&self, name: BackendName) -> Result<Backend> {
        Ok(match name {
            BackendName::Scalar => Backend::Scalar,
            BackendName::Cpu => Backend::Cpu(Level::detect(self.cpumask)),
            BackendName::Sycl => Backend::Sycl(Device::open(self.sycl_device)?),
        })
    }
}

pub enum Backend {
    Scalar,
    Cpu(Level),
    Sycl(Device),
}

impl Backend {
    /// What ran, as reports show it and per-device tolerances match it.
    pub fn device_name(&self) -> String {
        let architecture = std::env::consts::ARCH;
        match self {
            Self::Scalar => format!("{architecture} scalar"),
            Self::Cpu(level) => format!("{architecture} {:?}", level.0).to_lowercase(),
            Self::Sycl(device) => device.name().to_owned(),
        }
    }
}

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

    pub fn instructions(self) -> Instructions {
        self.0
    }

    /// Runs `work` compiled for this level; see [`vectorized`].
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
macro_rules! vectorized {
    ($level:expr, $work:expr) => {
        $level.run(
            #[inline(always)]
            || $work,
        )
    };
}
pub(crate) use vectorized;
