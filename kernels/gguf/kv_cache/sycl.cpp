#include "gguf/blocks/blocks.hpp"

namespace ulpgate::gguf {

class gguf_kv_cache_write;
class gguf_kv_cache_read;

namespace {

constexpr u32 kBlock = 32;
constexpr float kLargest = std::numeric_limits<float>::max();

struct Args {
    Rows rows;
    const u32* cells;
    u8* cache;
    Encoded written;
    float* out;

    // Where a value of the rows lies in the cache, counted in values.
    u64 place_of(u64 index) const {
        return u64{cells[index / rows.length]} * rows.length + index % rows.length;
    }
};

// Writes the low bytes of a word at any address, and returns the address after them.
u8* put(u8* out, u32 word, u32 bytes) {
    for (u32 at = 0; at < bytes; ++at) {
        out[at] = static_cast<u8>(word >> (8 * at));
    }
    return out + bytes;
}

u32 to_half(float value) {
    const float size = sycl::fabs(rounded_to_half(value));
    u32 rest = sycl::min((sycl::bit_cast<u32>(size) >> 13) - (112U << 10), 0x7C00U);
    if (size < 0x1p-14F) {
        rest = sycl::bit_cast<u32>(size + 0.5F) & 0x3FF;
    }
    return sycl::isnan(value) ? 0x7E00 : rest | (sycl::bit_cast<u32>(value) & kSignBit) >> 16;
}

u32 to_plain(Type type, float value) {
    const u32 bits = sycl::bit_cast<u32>(value);
    if (type == Type::BF16) {
        return sycl::isnan(value) ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    }
    return type == Type::F16 ? to_half(value) : bits;
}

void put_block(Type type, const float* values, u8* out) {
    float least = kLargest;
    float most = -kLargest;
    float peak = 0.0F;
    for (u32 at = 0; at < kBlock; ++at) {
        least = values[at] < least ? values[at] : least;
        most = values[at] > most ? values[at] : most;
        peak = sycl::fabs(values[at]) > sycl::fabs(peak) ? values[at] : peak;
    }
    const bool has_floor = type == Type::Q4_1 || type == Type::Q5_1;
    const bool has_fifth = type == Type::Q5_0 || type == Type::Q5_1;
    const float levels = has_fifth ? 32.0F : 16.0F;
    float scale = has_floor ? (most - least) / (levels - 1.0F) : peak / (-levels / 2.0F);
    scale = type == Type::Q8_0 ? sycl::fabs(peak) / 127.0F : scale;
    const float factor = scale == 0.0F ? 0.0F : 1.0F / scale;
    out = put(out, to_half(scale), 2);
    if (type == Type::Q8_0) {
        for (u32 at = 0; at < kBlock; ++at) {
            out[at] = static_cast<u8>(code_of(values[at] * factor, false));
        }
        return;
    }
    out = has_floor ? put(out, to_half(least), 2) : out;
    const auto code = [&](u32 at) {
        const float steps = has_floor ? (values[at] - least) * factor + 0.5F
                                      : values[at] * factor + (levels / 2.0F + 0.5F);
        return steps > 0.0F ? static_cast<u32>(sycl::fmin(steps, levels - 1.0F)) : 0;
    };
    u8* nibbles = has_fifth ? out + 4 : out;
    u32 fifth = 0;
    for (u32 at = 0; at < kBlock / 2; ++at) {
        const u32 low = code(at);
        const u32 high = code(at + kBlock / 2);
        nibbles[at] = static_cast<u8>((low & 15) | high << 4);
        fifth |= (low >> 4 | high >> 4 << 16) << at;
    }
    put(out, fifth, has_fifth ? 4 : 0);
}

void kv_cache(Context& context, const Args& args, void* /*results*/) {
    const u32 shift = args.written.block_shift;
    for_each_index<gguf_kv_cache_write>(context, args.rows.size() >> shift, [=](u64 block) {
        const auto type = static_cast<Type>(args.written.type_id);
        const float* values = args.rows.values + (block << shift);
        u8* out = args.cache + (args.place_of(block << shift) >> shift) * args.written.block_bytes;
        if (args.written.is_quantised()) {
            put_block(type, values, out);
        } else {
            put(out, to_plain(type, *values), args.written.block_bytes);
        }
    });
    for_each_index<gguf_kv_cache_read>(context, args.rows.size(), [=](u64 index) {
        const u64 place = args.place_of(index);
        args.out[index] = args.written.is_quantised()
                              ? args.written.octet(place / 8).value(static_cast<int>(place % 8))
                              : args.written.plain(place);
    });
}

const Pass pass("gguf_kv_cache", kv_cache);

}  // namespace
}  // namespace ulpgate::gguf
