//! Where each quantised type keeps a strip's codes and scales. The layouts are ggml's.

use half::f16;
use ulpgate_formats::gguf::TensorType::{self, *};

use super::{Codebooks, STRIP, Strip};

/// Builds sixteen codes from an expression of their place.
macro_rules! codes {
    (|$at:ident| $code:expr) => {{
        let mut codes = [0; STRIP];
        for ($at, code) in codes.iter_mut().enumerate() {
            *code = $code;
        }
        codes
    }};
}

/// Builds sixteen codes from an expression that gives the first eight, then the last.
macro_rules! octets {
    (|$half:ident| $octet:expr) => {{
        let mut octets = [[0i8; 8]; 2];
        for ($half, octet) in octets.iter_mut().enumerate() {
            *octet = $octet;
        }
        bytemuck::cast(octets)
    }};
}

/// Strip `s` of a block.
#[inline(always)]
pub fn strip(kind: TensorType, block: &[u8], s: usize, books: &Codebooks) -> Strip {
    let b = Bytes(block);
    // Most types work in spans of 32 values: two strips.
    let (span, side) = (s / 2, s % 2);
    let scaled = |scale, step, codes| Strip { codes, scale, step, floor: 0.0, depth: 0 };
    match kind {
        Q1_0 => {
            let bits = b.u16(2 + 2 * s);
            scaled(b.half(0), 1, codes!(|i| if bits >> i & 1 == 1 { 1 } else { -1 }))
        }
        Q2_0 => {
            let pairs = b.u32(2 + 4 * s);
            scaled(b.half(0), 1, codes!(|i| (pairs >> (2 * i) & 3) as i8 - 1))
        }
        Q4_0 => scaled(b.half(0), 1, less(b.fields(2, 4 * s, 4), 8)),
        Q4_1 => {
            Strip { floor: -b.half(2), depth: 1, ..scaled(b.half(0), 1, b.fields(4, 4 * s, 4)) }
        }
        Q5_0 => scaled(b.half(0), 1, less(b.five_bits(2, s), 16)),
        Q5_1 => Strip { floor: -b.half(2), depth: 1, ..scaled(b.half(0), 1, b.five_bits(4, s)) },
        Q8_0 => scaled(b.half(0), 1, b.fields(2 + 16 * s, 0, 8)),
        Q8_1 => scaled(b.half(0), 1, b.fields(4 + 16 * s, 0, 8)),
        Q8_K => scaled(f32::from_bits(b.u32(0)), 1, b.fields(4 + 16 * s, 0, 8)),

        Q2_K => {
            let (step, depth) = (b.field(s, 0, 4), b.field(s, 4, 4));
            Strip { floor: b.half(82), depth, ..scaled(b.half(80), step, b.two_bits(16, s)) }
        }
        Q3_K => {
            let step = b.field(96 + s % 8, s / 8 * 4, 4) | b.field(104 + s % 4, s / 4 * 2, 2) << 4;
            let codes = above(b.two_bits(32, s), b.fields(16 * side, span, 1), 2);
            scaled(b.half(108), step - 32, less(codes, 4))
        }
        Q4_K | Q5_K => {
            let nibbles = if kind == Q4_K { 16 } else { 48 };
            let mut codes = b.fields(nibbles + span / 2 * 32 + 16 * side, span % 2 * 4, 4);
            if kind == Q5_K {
                codes = above(codes, b.fields(16 + 16 * side, span, 1), 4);
            }
            let (step, depth) = (b.six_bits(span, 0), b.six_bits(span, 4));
            Strip { floor: b.half(2), depth, ..scaled(b.half(0), step, codes) }
        }
        Q6_K => {
            let low = b.fields(s / 8 * 64 + s % 4 * 16, s / 4 % 2 * 4, 4);
            let codes = less(above(low, b.two_bits(128, s), 4), 32);
            scaled(b.half(208), (block[192 + s] as i8).into(), codes)
        }

        TQ1_0 => {
            // A byte is a fraction whose base-3 digits are five codes.
            let digit = |byte: u8, place: usize| {
                ((u16::from(byte.wrapping_mul([1, 3, 9, 27, 81][place])) * 3) >> 8) as i8 - 1
            };
            let codes = match s {
                0..10 => codes!(|i| digit(block[16 * side + i], span)),
                10..15 => codes!(|i| digit(block[32 + i], s - 10)),
                _ => codes!(|i| digit(block[48 + i % 4], i / 4)),
            };
            scaled(b.half(52), 1, codes)
        }
        TQ2_0 => scaled(b.half(64), 1, less(b.two_bits(0, s), 1)),

        MXFP4 => {
            // Half of 2^(byte - 127), to undo the doubling of the codebook.
            let exponent = u32::from(block[0]);
            let bits = if exponent < 2 { 1 << (21 + exponent) } else { (exponent - 1) << 23 };
            scaled(f32::from_bits(bits), 1, looked_up(b.fields(1, 4 * s, 4), &books.fp4))
        }
        NVFP4 => {
            let (exponent, fraction) = (b.field(s, 3, 4), b.field(s, 0, 3));
            let units = if exponent == 0 { fraction } else { (8 + fraction) << (exponent - 1) };
            // ggml reads E4M3's NaN as 0.
            let scale = if block[s] == 0x7F { 0.0 } else { units as f32 / 1024.0 };
            let nibbles = codes!(|i| b.field(4 + 8 * s + i % 8, i / 8 * 4, 4) as i8);
            scaled(scale, 1, looked_up(nibbles, &books.fp4))
        }
        IQ4_NL => scaled(b.half(0), 1, looked_up(b.fields(2, 4 * s, 4), &books.iq4)),
        IQ4_XS => {
            let step = b.nibble(4, span) | b.field(2 + span / 4, span % 4 * 2, 2) << 4;
            let codes = looked_up(b.fields(8 + 16 * span, 4 * side, 4), &books.iq4);
            scaled(b.half(0), step - 32, codes)
        }

        IQ2_XXS => {
            let (entries, word) = (2 + 8 * span + 2 * side, b.u32(6 + 8 * span));
            let codes = octets!(|h| {
                let signs = with_parity(word >> (14 * side + 7 * h));
                signed(books.iq2_xxs[b.index(entries + h, 0)], signs)
            });
            scaled(b.half(0) / 8.0, odd((word >> 28) as i32), codes)
        }
        IQ2_XS => {
            let codes = octets!(|h| {
                let word = b.u16(2 + 4 * s + 2 * h);
                signed(books.iq2_xs[word as usize % 512], with_parity(word >> 9))
            });
            scaled(b.half(0) / 8.0, odd(b.nibble(66, s)), codes)
        }
        IQ2_S => {
            let codes = octets!(|h| {
                let entry = b.index(2 + 2 * s + h, b.field(66 + span, 4 * side + 2 * h, 2));
                signed(books.iq2_s[entry], block[34 + 2 * s + h])
            });
            scaled(b.half(0) / 8.0, odd(b.nibble(74, s)), codes)
        }
        IQ3_XXS => {
            let word = b.u32(66 + 4 * span);
            let codes = octets!(|h| {
                let quad = |q: usize| books.iq3_xxs[b.index(2 + 4 * s + 2 * h + q, 0)];
                signed(bytemuck::cast([quad(0), quad(1)]), with_parity(word >> (14 * side + 7 * h)))
            });
            scaled(b.half(0) / 4.0, odd((word >> 28) as i32), codes)
        }
        IQ3_S => {
            let quad = |q| books.iq3_s[b.index(2 + 4 * s + q, b.field(66 + span, 4 * side + q, 1))];
            let codes = octets!(|h| {
                signed(bytemuck::cast([quad(2 * h), quad(2 * h + 1)]), block[74 + 2 * s + h])
            });
            scaled(b.half(0), odd(b.nibble(106, span)), codes)
        }
        IQ1_S => {
            let word = b.u16(34 + 2 * span) as i32;
            let codes = octets!(|h| {
                let entry = b.index(2 + 2 * s + h, word >> (6 * side + 3 * h) & 7);
                nudged(books.iq1[entry], word >> 15)
            });
            scaled(b.half(0) / 8.0, odd(word >> 12 & 7), codes)
        }
        IQ1_M => {
            // The block's scale is spread over the top nibbles of the four words of steps.
            let scale = (0..4).map(|n| b.field(49 + 2 * n, 4, 4) << (4 * n)).sum::<i32>();
            let step = b.u16(48 + s / 4 * 2) as i32 >> (s % 4 * 3) & 7;
            let codes = octets!(|h| {
                let high = b.nibble(32, 2 * s + h);
                nudged(books.iq1[b.index(2 * s + h, high & 7)], high >> 3)
            });
            scaled(f16::from_bits(scale as u16).to_f32_const() / 8.0, odd(step), codes)
        }
        F32 | F16 | BF16 | F8_E4M3 | F64 | I8 | I16 | I32 | I64 => {
            unreachable!("{kind} has no blocks")
        }
    }
}

type Codes = [i8; STRIP];

#[derive(Clone, Copy)]
struct Bytes<'a>(&'a [u8]);

impl Bytes<'_> {
    #[inline(always)]
    fn u16(self, at: usize) -> u32 {
        u16::from_le_bytes([self.0[at], self.0[at + 1]]).into()
    }

    #[inline(always)]
    fn u32(self, at: usize) -> u32 {
        self.u16(at) | self.u16(at + 2) << 16
    }

    #[inline(always)]
    fn half(self, at: usize) -> f32 {
        f16::from_bits(self.u16(at) as u16).to_f32_const()
    }

    /// `width` bits of a byte, from bit `shift`.
    #[inline(always)]
    fn field(self, at: usize, shift: usize, width: u32) -> i32 {
        i32::from(self.0[at] >> shift & u8::MAX >> (8 - width))
    }

    /// The same field of sixteen bytes.
    #[inline(always)]
    fn fields(self, at: usize, shift: usize, width: u32) -> Codes {
        let bytes = &self.0[at..at + STRIP];
        codes!(|i| (bytes[i] >> shift & u8::MAX >> (8 - width)) as i8)
    }

    #[inline(always)]
    fn nibble(self, start: usize, index: usize) -> i32 {
        self.field(start + index / 2, index % 2 * 4, 4)
    }

    /// A codebook index whose low eight bits are a byte.
    #[inline(always)]
    fn index(self, at: usize, high: i32) -> usize {
        usize::from(self.0[at]) | (high as usize) << 8
    }

    /// 256 two-bit codes, of which each 32 bytes hold four spans.
    #[inline(always)]
    fn two_bits(self, start: usize, s: usize) -> Codes {
        self.fields(start + s / 8 * 32 + s % 2 * 16, s / 2 % 4 * 2, 2)
    }

    /// A word of fifth bits, then the nibbles.
    #[inline(always)]
    fn five_bits(self, start: usize, s: usize) -> Codes {
        let fifth = self.u16(start + 2 * s) as u16;
        above(self.fields(start + 4, 4 * s, 4), codes!(|i| i8::from(fifth & 1 << i != 0)), 4)
    }

    /// A span's step (`which` is 0) or depth (4) in Q4_K and Q5_K.
    #[inline(always)]
    fn six_bits(self, span: usize, which: usize) -> i32 {
        match span {
            0..4 => self.field(4 + which + span, 0, 6),
            _ => self.field(8 + span, which, 4) | self.field(which + span, 6, 2) << 4,
        }
    }
}

#[inline(always)]
fn less(codes: Codes, bias: i8) -> Codes {
    codes!(|i| codes[i] - bias)
}

#[inline(always)]
fn above(low: Codes, high: Codes, shift: u32) -> Codes {
    codes!(|i| low[i] | high[i] << shift)
}

#[inline(always)]
fn looked_up(nibbles: Codes, book: &[i8; 16]) -> Codes {
    codes!(|i| book[nibbles[i] as usize % 16])
}

#[inline(always)]
fn odd(number: i32) -> i32 {
    2 * number + 1
}

/// Seven stored signs, and an eighth that makes the count of negatives even.
#[inline(always)]
fn with_parity(bits: u32) -> u8 {
    let seven = bits as u8 & 127;
    seven | (seven.count_ones() as u8) << 7
}

#[inline(always)]
fn signed(mut entry: [i8; 8], signs: u8) -> [i8; 8] {
    for (bit, code) in entry.iter_mut().enumerate() {
        *code = if signs & 1 << bit == 0 { *code } else { -*code };
    }
    entry
}

/// IQ1 moves its codes by an eighth; this counts in eighths.
#[inline(always)]
fn nudged(mut entry: [i8; 8], down: i32) -> [i8; 8] {
    for code in &mut entry {
        *code = 8 * *code + 1 - 2 * down as i8;
    }
    entry
}
