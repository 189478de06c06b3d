// Numbers of about 44 bits from pairs of floats: the operations of wide.rs, in the same order.
#pragma once

#include "device/pass.hpp"

namespace ulpgate::ciede {

struct Wide {
    float high;
    float low;
};

inline Wide sum(float a, float b) {
    const float high = a + b;
    const float from_b = high - a;
    return {high, (a - (high - from_b)) + (b - from_b)};
}

inline Wide product(float a, float b) {
    const float high = a * b;
    return {high, sycl::fma(a, b, -high)};
}

inline float rounded(Wide a) { return a.high + a.low; }

inline Wide operator-(Wide a) { return {-a.high, -a.low}; }

inline Wide operator+(Wide a, Wide b) {
    const Wide highs = sum(a.high, b.high);
    return {highs.high, highs.low + (a.low + b.low)};
}

inline Wide operator+(Wide a, float b) {
    const Wide highs = sum(a.high, b);
    return {highs.high, highs.low + a.low};
}

inline Wide operator*(Wide a, Wide b) {
    const Wide highs = product(a.high, b.high);
    return {highs.high, highs.low + (a.high * b.low + a.low * b.high)};
}

inline Wide operator*(Wide a, float b) {
    const Wide highs = product(a.high, b);
    return {highs.high, highs.low + a.low * b};
}

inline Wide operator/(Wide a, Wide b) {
    const float high = a.high / b.high;
    return {high, (sycl::fma(-high, b.high, a.high) + (a.low - high * b.low)) / b.high};
}

constexpr float kTiny = 1e-30F;

inline Wide sqrt(Wide a) {
    const float high = sycl::sqrt(a.high);
    return {high, (sycl::fma(-high, high, a.high) + a.low) / (high + high + kTiny)};
}

inline int nearest_whole(float value) {
    constexpr float kShift = 3 << 22;
    return sycl::bit_cast<int>(value + kShift) - sycl::bit_cast<int>(kShift);
}

// The cube root or the fifth root of a positive number.
template <int N>
Wide root(Wide a) {
    constexpr int kOne = 0x3F7A0000;
    constexpr float n = N;
    const float logarithm =
        static_cast<float>(sycl::bit_cast<int>(a.high) - kOne) * (1.0F / 256.0F / n);
    auto rough = sycl::bit_cast<float>(nearest_whole(logarithm) * 256 + kOne);
    for (int step = 0; step < 2; ++step) {
        const float square = rough * rough;
        const float power = (N == 3 ? square : square * square) * rough;
        const float halley = (n - 1.0F) * power + (n + 1.0F) * a.high;
        rough *= halley / ((n + 1.0F) * power + (n - 1.0F) * a.high);
    }
    const Wide square = product(rough, rough);
    const Wide power = (N == 3 ? square : square * square) * rough;
    const float excess = (a.high - power.high) + (a.low - power.low);
    return {rough, excess * rough / (n * power.high)};
}

}  // namespace ulpgate::ciede
