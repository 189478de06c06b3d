//! The device check of `ulpgate doctor`: does the device round as the host does?

use anyhow::Result;
use bytemuck::NoUninit;
use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{Rng, SeedableRng};
use serde_json::json;

use super::{Address, Device};

pub const KERNELS: &[&str] = &["probe_arithmetic"];

const COUNT: usize = 1 << 16;

type Operation = fn([f32; 3]) -> f32;

const OPERATIONS: [(&str, Operation); 4] = [
    ("division", |[a, b, _]| a / b),
    ("square root", |[a, _, _]| a.sqrt()),
    // Two roundings. A compiler that contracts makes it one.
    ("multiply then add", |[a, b, c]| a * b + c),
    ("fused multiply-add", |[a, b, c]| a.mul_add(c, b)),
];

#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
struct Args {
    operands: Address,
    count: u64,
}

/// Prints, as JSON, how many results of each operation differ from the host's.
pub fn run(device: &Device) -> Result<()> {
    let operands = operands();
    let on_device = device.buffer_of(&operands)?;
    let args = Args { operands: on_device.address(), count: COUNT as u64 };
    let results: Vec<[f32; OPERATIONS.len()]> = device.run(c"probe", &args, COUNT)?;
    let checks = OPERATIONS.iter().enumerate().map(|(column, (name, on_host))| {
        let pairs = operands.iter().zip(&results);
        let differing = pairs.filter(|(of, got)| on_host(**of).to_bits() != got[column].to_bits());
        json!({"operation": name, "tried": COUNT, "differing": differing.count()})
    });
    println!("{}", json!(checks.collect::<Vec<_>>()));
    Ok(())
}

/// Numbers from 1/16 to 16 with every bit of the significand in play. They are close enough in size
/// for a product's lost bits to show in a sum.
fn operands() -> Vec<[f32; 3]> {
    let mut random = SplitMix64::seed_from_u64(1);
    let mut number = |_| f32::from_bits(0.0625_f32.to_bits() + random.next_u32() % (8 << 23));
    (0..COUNT).map(|_| std::array::from_fn(&mut number)).collect()
}
