// The device's twin of maths.rs, and conversions that need neither fp16 nor fp64 of it.
#pragma once

#include <limits>

#include "device/pass.hpp"

namespace ulpgate::gguf {

using u8 = std::uint8_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr u32 kSignBit = 0x80000000;
// Adding it leaves no bits for a fraction.
constexpr float kRounder = 0x1.8p23F;

inline float from_half(u32 half) {
    const u32 rest = half & 0x7FFF;
    u32 bits = (rest << 13) + (112U << 23);
    if (rest < 0x400) {
        bits = sycl::bit_cast<u32>(static_cast<float>(rest) * 0x1p-24F);
    } else if (rest >= 0x7C00) {
        bits = rest << 13 | (rest == 0x7C00 ? 0x7F800000 : 0x7FC00000);
    }
    return sycl::bit_cast<float>(bits | (half & 0x8000) << 16);
}

inline float rounded_to_half(float value) {
    const float size = sycl::fabs(value);
    const u32 bits = sycl::bit_cast<u32>(size);
    float rounded = sycl::bit_cast<float>((bits + 0xFFF + (bits >> 13 & 1)) & ~0x1FFFU);
    if (size < 0x1p-14F) {
        // Floats from 0.5 to 1 are as far apart as subnormal halves.
        rounded = size + 0.5F - 0.5F;
    } else if (!(size < 65520.0F)) {
        rounded = size * kInfinity;
    }
    return sycl::copysign(rounded, value);
}

// The float nearest to the double that has these bits.
inline float from_double(u64 bits) {
    const int exponent = static_cast<int>(bits >> 52 & 0x7FF) - (1023 - 127);
    const u64 fraction = bits & ((u64{1} << 52) - 1);
    u32 size = 0;
    if (exponent >= 255) {
        const bool nan = (bits >> 52 & 0x7FF) == 0x7FF && fraction != 0;
        size = nan ? 0x7FC00000 | static_cast<u32>(fraction >> 29) : 0x7F800000;
    } else if (exponent > -25) {
        const int dropped = exponent > 0 ? 29 : 30 - exponent;
        const u64 whole = fraction | u64{1} << 52;
        const u64 to_even = (u64{1} << (dropped - 1)) - 1 + (whole >> dropped & 1);
        // The leading one, and a carry out of the fraction, both land in the exponent.
        size = static_cast<u32>((whole + to_even) >> dropped) + (sycl::max(exponent - 1, 0) << 23);
    }
    return sycl::bit_cast<float>(size | (static_cast<u32>(bits >> 32) & kSignBit));
}

// The 8-bit code of a value that is in units of its block's scale.
inline int code_of(float scaled, bool ties_to_even) {
    if (sycl::isnan(scaled)) {
        return 0;
    }
    const float held = sycl::clamp(scaled, -127.0F, 127.0F);
    return static_cast<int>(ties_to_even ? sycl::rint(held) : sycl::round(held));
}

inline float exponential(float x) {
    const float shifted = x * 0x1.715476p0F + kRounder;
    const float twos = shifted - kRounder;
    const float r = x - twos * 0x1.63p-1F - twos * -0x1.bd0106p-13F;
    float series = 1.0F / 5040.0F;
    series = series * r + 1.0F / 720.0F;
    series = series * r + 1.0F / 120.0F;
    series = series * r + 1.0F / 24.0F;
    series = series * r + 1.0F / 6.0F;
    series = series * r + 0.5F;
    series = series * r * r + r + 1.0F;
    const auto power = sycl::bit_cast<float>((sycl::bit_cast<u32>(shifted) + 127) << 23);
    if (x < -87.0F) {
        return 0.0F;
    }
    return x > 88.0F ? kInfinity : series * power;
}

// It passes over a NaN.
inline float greater(float peak, float value) { return value > peak ? value : peak; }

inline float dot_in_order(const float* a, const float* b, u32 count) {
    float sum = 0.0F;
    for (u32 at = 0; at < count; ++at) {
        accumulate(sum, a[at] * b[at]);
    }
    return sum;
}

constexpr u32 kLanes = 32;

// The work-items that share a row: lane n has every 32nd value, from the nth.
struct Lanes {
    sycl::nd_item<1> item;
    float* shared;

    u64 row() const { return item.get_group(0); }
    u32 lane() const { return item.get_local_id(0); }

    // Calls read(values) with each lane's own value. All lanes must come here.
    template <class Read>
    void exchange(float own, Read read) const {
        shared[lane()] = own;
        sycl::group_barrier(item.get_group());
        read(shared);
        sycl::group_barrier(item.get_group());
    }

    // From the first lane to the last. A group reduction has no stated order.
    float sum(float own) const {
        float total = 0.0F;
        exchange(own, [&](const float* values) {
            for (u32 other = 0; other < kLanes; ++other) {
                accumulate(total, values[other]);
            }
        });
        return total;
    }

    float peak(float own) const {
        float most = -kInfinity;
        exchange(own, [&](const float* values) {
            for (u32 other = 0; other < kLanes; ++other) {
                most = greater(most, values[other]);
            }
        });
        return most;
    }
};

// Runs body(lanes) in a work-group for each row, as the kernel Name.
template <class Name, class Body>
void for_each_row(Context& context, u64 rows, Body body) {
    context.queue().submit([&](sycl::handler& handler) {
        const sycl::local_accessor<float> shared(kLanes, handler);
        const sycl::nd_range<1> range(rows * kLanes, kLanes);
        handler.parallel_for<Name>(range,
                                   [=](sycl::nd_item<1> item) { body(Lanes{item, &shared[0]}); });
    });
}

// Rows of floats. Rust's `DeviceRows` mirrors it.
struct Rows {
    const float* values;
    u32 count;
    u32 length;

    u64 size() const { return static_cast<u64>(count) * length; }
    const float* operator[](u64 row) const { return values + row * length; }
};

}  // namespace ulpgate::gguf
