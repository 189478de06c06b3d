//! The tables that IQ and FP4 codes index. The kernels' `blocks.hpp` mirrors the struct.

use std::sync::LazyLock;

use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Codebooks {
    pub iq2_xxs: [[i8; 8]; 256],
    pub iq2_xs: [[i8; 8]; 512],
    pub iq2_s: [[i8; 8]; 1024],
    pub iq1: [[i8; 8]; 2048],
    pub iq3_xxs: [[i8; 4]; 256],
    pub iq3_s: [[i8; 4]; 512],
    pub iq4: [i8; 16],
    /// E2M1, doubled to make it whole.
    pub fp4: [i8; 16],
}

pub static CODEBOOKS: LazyLock<Codebooks> = LazyLock::new(|| {
    let mut values = Vec::new();
    for section in include_str!("codebooks.txt").split("\n\n").skip(1) {
        values.extend(expand(section).expect("codebooks.txt is well formed"));
    }
    values.extend([-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113]);
    values.extend([0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12]);
    *bytemuck::from_bytes(bytemuck::cast_slice::<i8, u8>(&values))
});

fn expand(section: &str) -> Option<Vec<i8>> {
    let (heading, entries) = section.split_once('\n')?;
    let (name_and_width, levels) = heading.split_once(" of ")?;
    let width: u32 = name_and_width.split_once(' ')?.1.parse().ok()?;
    let levels: Vec<i8> =
        levels.split(' ').map(|level| level.parse().ok()).collect::<Option<_>>()?;
    let mut values = Vec::new();
    for entry in entries.split_whitespace() {
        let (entry, base) = (usize::from_str_radix(entry, 16).ok()?, levels.len());
        values.extend((0..width).map(|digit| levels[entry / base.pow(digit) % base]));
    }
    Some(values)
}
