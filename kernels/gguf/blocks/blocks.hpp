// What the bytes of a tensor mean, on the device. It unpacks eight codes at a time inside one
// 64-bit word, so nothing needs a private array. The type is a run-time value that all work-items
// share: one kernel serves every type.
#pragma once

#include "gguf/maths.hpp"

namespace ulpgate::gguf {

// ggml's numbers.
// clang-format off
enum class Type : std::uint8_t {
    F32 = 0, F16 = 1, Q4_0 = 2, Q4_1 = 3, Q5_0 = 6, Q5_1 = 7, Q8_0 = 8, Q8_1 = 9, Q2_K = 10,
    Q3_K = 11, Q4_K = 12, Q5_K = 13, Q6_K = 14, Q8_K = 15, IQ2_XXS = 16, IQ2_XS = 17, IQ3_XXS = 18,
    IQ1_S = 19, IQ4_NL = 20, IQ3_S = 21, IQ2_S = 22, IQ4_XS = 23, I8 = 24, I16 = 25, I32 = 26,
    I64 = 27, F64 = 28, IQ1_M = 29, BF16 = 30, TQ1_0 = 34, TQ2_0 = 35, MXFP4 = 39, NVFP4 = 40,
    Q1_0 = 41, Q2_0 = 42, F8_E4M3 = 43,
};
// clang-format on

struct Codebooks {
    std::array<u64, 256> iq2_xxs;
    std::array<u64, 512> iq2_xs;
    std::array<u64, 1024> iq2_s;
    std::array<u64, 2048> iq1;
    std::array<u32, 256> iq3_xxs;
    std::array<u32, 512> iq3_s;
    std::array<u8, 16> iq4;
    std::array<u8, 16> fp4;
};

constexpr u64 kEachByte = 0x0101010101010101;

// Eight neighbouring values: scale * step * code - floor * depth.
struct Octet {
    u64 bytes;
    int bias;
    float scale;
    int step = 1;
    float floor = 0.0F;
    int depth = 0;

    int code(int at) const { return static_cast<std::int8_t>(bytes >> (8 * at)) - bias; }

    float value(int at) const {
        return scale * static_cast<float>(step) * static_cast<float>(code(at)) -
               floor * static_cast<float>(depth);
    }
};

// A block, which may start at any address.
struct Block {
    const u8* start;

    template <class T>
    T read(u32 at) const {
        T value;
        __builtin_memcpy(&value, start + at, sizeof value);
        return value;
    }

    float half(u32 at) const { return from_half(read<std::uint16_t>(at)); }
    int field(u32 at, u32 shift, u32 width) const {
        return start[at] >> shift & ((1 << width) - 1);
    }
    int nibble(u32 at, u32 index) const { return field(at + index / 2, index % 2 * 4, 4); }

    // The same field of eight bytes.
    u64 fields(u32 at, u32 shift, u32 width) const {
        return read<u64>(at) >> shift & kEachByte * ((1U << width) - 1);
    }

    // Sixteen bytes hold a span of 32 codes, the first half in their low nibbles.
    u64 nibbles(u32 at, u32 octet) const {
        return fields(at + octet % 2 * 8, octet / 2 % 2 * 4, 4);
    }

    u64 two_bits(u32 at, u32 octet) const {
        return fields(at + octet / 16 * 32 + octet % 4 * 8, octet / 4 % 4 * 2, 2);
    }

    int six_bits(u32 span, u32 which) const {
        return span < 4 ? field(4 + which + span, 0, 6)
                        : field(8 + span, which, 4) | field(which + span, 6, 2) << 4;
    }
};

// Each of eight bits, as the lowest of a byte.
inline u64 spread(u32 bits) {
    const u64 own_bit = (bits & 0xFF) * kEachByte & 0x8040201008040201;
    return (own_bit + 0x7F * kEachByte) >> 7 & kEachByte;
}

// No entry has a zero, so negating one byte never carries into the next.
inline u64 with_signs(u64 entry, u32 signs) {
    const u64 negative = spread(signs);
    return (entry ^ negative * 0xFF) + negative;
}

inline u32 with_parity(u32 bits) { return (bits & 127) | sycl::popcount(bits & 127) << 7; }

inline u64 joined(u32 low, u32 high) { return low | static_cast<u64>(high) << 32; }

inline u64 looked_up(u64 nibbles, const std::array<u8, 16>& book) {
    u64 codes = 0;
    for (int shift = 0; shift < 64; shift += 8) {
        codes |= static_cast<u64>(book[nibbles >> shift & 15]) << shift;
    }
    return codes;
}

// IQ1's -1, 0 or 1, moved by an eighth and counted in eighths.
inline Octet nudged(u64 entry, int down, float scale, int step) {
    return {(entry & 0x1F * kEachByte) << 3, 2 * down - 1, scale * 0.125F, 2 * step + 1};
}

// A byte of TQ1_0 is a fraction whose base-3 digits are five codes.
inline u64 ternary(Block b, u32 octet) {
    u64 codes = 0;
    for (u32 i = 0; i < 8; ++i) {
        const u32 n = 8 * octet + i;
        const u32 run = n < 160 ? 32 : (n < 240 ? 16 : 4);
        const u32 first = n < 160 ? 0 : (n < 240 ? 160 : 240);
        const u32 power = 0x511B090301 >> ((n - first) / run * 8) & 0xFF;
        const u32 fraction = b.start[first / 5 + (n - first) % run] * power & 0xFF;
        codes |= static_cast<u64>(fraction * 3 >> 8) << (8 * i);
    }
    return codes;
}

inline Octet unpack(Type type, Block b, u32 o, const Codebooks& books) {
    const u32 strip = o / 2;
    const u32 span = o / 4;
    const u32 place = o % 4;
    switch (type) {
        case Type::Q1_0:
            return {spread(b.start[2 + o]) << 1, 1, b.half(0)};
        case Type::Q2_0: {
            u64 codes = b.read<std::uint16_t>(2 + 2 * o);
            codes = (codes | codes << 24) & 0x000000FF000000FF;
            codes = (codes | codes << 12) & 0x000F000F000F000F;
            return {(codes | codes << 6) & 3 * kEachByte, 1, b.half(0)};
        }
        case Type::Q4_0:
            return {b.nibbles(2, o), 8, b.half(0)};
        case Type::Q4_1:
            return {b.nibbles(4, o), 0, b.half(0), 1, -b.half(2), 1};
        case Type::Q5_0:
            return {b.nibbles(6, o) | spread(b.start[2 + o]) << 4, 16, b.half(0)};
        case Type::Q5_1:
            return {b.nibbles(8, o) | spread(b.start[4 + o]) << 4, 0, b.half(0), 1, -b.half(2), 1};
        case Type::Q8_0:
            return {b.read<u64>(2 + 8 * o), 0, b.half(0)};
        case Type::Q8_1:
            return {b.read<u64>(4 + 8 * o), 0, b.half(0)};
        case Type::Q8_K:
            return {b.read<u64>(4 + 8 * o), 0, b.read<float>(0)};
        case Type::Q2_K: {
            const int both = b.start[strip];
            return {b.two_bits(16, o), 0, b.half(80), both & 15, b.half(82), both >> 4};
        }
        case Type::Q3_K: {
            const int step = b.field(96 + strip % 8, strip / 8 * 4, 4) |
                             b.field(104 + strip % 4, strip / 4 * 2, 2) << 4;
            return {b.two_bits(32, o) | b.fields(8 * place, span, 1) << 2, 4, b.half(108),
                    step - 32};
        }
        case Type::Q4_K:
        case Type::Q5_K: {
            const bool five = type == Type::Q5_K;
            const u64 low = b.fields((five ? 48 : 16) + span / 2 * 32 + 8 * place, span % 2 * 4, 4);
            const u64 codes = five ? low | b.fields(16 + 8 * place, span, 1) << 4 : low;
            return {codes, 0, b.half(0), b.six_bits(span, 0), b.half(2), b.six_bits(span, 4)};
        }
        case Type::Q6_K: {
            const u64 low = b.fields(o / 16 * 64 + o % 8 * 8, o / 8 % 2 * 4, 4);
            return {low | b.two_bits(128, o) << 4, 32, b.half(208),
                    b.read<std::int8_t>(192 + strip)};
        }
        case Type::TQ1_0:
            return {ternary(b, o), 1, b.half(52)};
        case Type::TQ2_0:
            return {b.two_bits(0, o), 1, b.half(64)};
        case Type::MXFP4: {
            const u32 exponent = b.start[0];
            const u32 bits = exponent < 2 ? 0x200000U << exponent : (exponent - 1) << 23;
            return {looked_up(b.nibbles(1, o), books.fp4), 0, sycl::bit_cast<float>(bits)};
        }
        case Type::NVFP4: {
            const int exponent = b.field(strip, 3, 4);
            const int fraction = b.field(strip, 0, 3);
            const int units = exponent == 0 ? fraction : (8 + fraction) << (exponent - 1);
            const float scale =
                b.start[strip] == 0x7F ? 0.0F : static_cast<float>(units) * 0x1p-10F;
            return {looked_up(b.fields(4 + 8 * strip, o % 2 * 4, 4), books.fp4), 0, scale};
        }
        case Type::IQ4_NL:
            return {looked_up(b.nibbles(2, o), books.iq4), 0, b.half(0)};
        case Type::IQ4_XS: {
            const int step = b.nibble(4, span) | b.field(2 + span / 4, span % 4 * 2, 2) << 4;
            return {looked_up(b.nibbles(8 + 16 * span, o), books.iq4), 0, b.half(0), step - 32};
        }
        case Type::IQ2_XXS: {
            const u32 signs = with_parity(b.read<u32>(6 + 8 * span) >> (7 * place));
            const u64 codes = with_signs(books.iq2_xxs[b.start[2 + 8 * span + place]], signs);
            return {codes, 0, b.half(0) * 0.125F, 2 * b.field(9 + 8 * span, 4, 4) + 1};
        }
        case Type::IQ2_XS: {
            const u32 word = b.read<std::uint16_t>(2 + 2 * o);
            const u64 codes = with_signs(books.iq2_xs[word & 511], with_parity(word >> 9));
            return {codes, 0, b.half(0) * 0.125F, 2 * b.nibble(66, strip) + 1};
        }
        case Type::IQ2_S: {
            const u64 entry = books.iq2_s[b.start[2 + o] | b.field(66 + span, 2 * place, 2) << 8];
            const int step = 2 * b.nibble(74, strip) + 1;
            return {with_signs(entry, b.start[34 + o]), 0, b.half(0) * 0.125F, step};
        }
        case Type::IQ3_XXS: {
            const auto quad = [&](u32 q) { return books.iq3_xxs[b.start[2 + q]]; };
            const u32 signs = with_parity(b.read<u32>(66 + 4 * span) >> (7 * place));
            const u64 codes = with_signs(joined(quad(2 * o), quad(2 * o + 1)), signs);
            return {codes, 0, b.half(0) * 0.25F, 2 * b.field(69 + 4 * span, 4, 4) + 1};
        }
        case Type::IQ3_S: {
            const auto quad = [&](u32 q) {
                return books.iq3_s[b.start[2 + q] | b.field(66 + span, q % 8, 1) << 8];
            };
            const u64 codes = with_signs(joined(quad(2 * o), quad(2 * o + 1)), b.start[74 + o]);
            return {codes, 0, b.half(0), 2 * b.nibble(106, span) + 1};
        }
        case Type::IQ1_S: {
            const int word = b.read<std::uint16_t>(34 + 2 * span);
            const u64 entry = books.iq1[b.start[2 + o] | (word >> (3 * place) & 7) << 8];
            return nudged(entry, word >> 15, b.half(0), word >> 12 & 7);
        }
        case Type::IQ1_M: {
            const auto top = [&](u32 word) { return b.field(49 + 2 * word, 4, 4) << (4 * word); };
            const int step = b.read<std::uint16_t>(48 + strip / 4 * 2) >> (strip % 4 * 3) & 7;
            const int high = b.nibble(32, o);
            const float scale = from_half(top(0) | top(1) | top(2) | top(3));
            return nudged(books.iq1[b.start[o] | (high & 7) << 8], high >> 3, scale, step);
        }
        default:
            return {0, 0, kNan};
    }
}

// Whole blocks of one type. Rust's `Encoded` mirrors it.
struct Encoded {
    const u8* bytes;
    const Codebooks* books;
    u32 type_id;
    u32 block_bytes;
    // A block holds 2^block_shift values.
    u32 block_shift;
    u32 padding;

    bool is_quantised() const { return block_shift > 0; }

    Octet octet(u64 index) const {
        const u32 shift = block_shift - 3;
        const Block block{bytes + (index >> shift) * block_bytes};
        return unpack(static_cast<Type>(type_id), block, index & ((1U << shift) - 1), *books);
    }

    // A value of a type that has no blocks, rounded to nearest.
    float plain(u64 index) const {
        const Block value{bytes + index * block_bytes};
        switch (static_cast<Type>(type_id)) {
            case Type::F32:
                return value.read<float>(0);
            case Type::F16:
                return value.half(0);
            case Type::BF16:
                return sycl::bit_cast<float>(static_cast<u32>(value.read<std::uint16_t>(0)) << 16);
            case Type::F8_E4M3: {
                // Its bits, moved to their places in an f16, give its value over 2^8.
                const u32 byte = value.start[0];
                const auto moved =
                    static_cast<std::uint16_t>((byte & 0x80) << 8 | (byte & 0x7F) << 7);
                return (byte & 0x7F) == 0x7F ? kNan : from_half(moved) * 256.0F;
            }
            case Type::F64:
                return from_double(value.read<u64>(0));
            case Type::I8:
                return value.read<std::int8_t>(0);
            case Type::I16:
                return value.read<std::int16_t>(0);
            case Type::I32:
                return static_cast<float>(value.read<std::int32_t>(0));
            case Type::I64:
                return static_cast<float>(value.read<std::int64_t>(0));
            default:
                return kNan;
        }
    }
};

}  // namespace ulpgate::gguf
