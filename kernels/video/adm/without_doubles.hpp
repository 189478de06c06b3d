// The two steps of adm that are defined in double precision, with the same results in integers.
#pragma once

#include <cstdint>
#include <sycl/builtins.hpp>

namespace ulpgate::adm {

inline int bit_length(std::uint64_t value) { return 64 - static_cast<int>(sycl::clz(value)); }

// Whether double(side) * side >= double(a) * b * c, for floats that are normal or zero.
inline bool square_reaches(float side, float a, float b, float c) {
    const float square = side * side;
    const float product = a * b * c;
    if (sycl::fabs(square - product) >= product * 0x1p-20F) {
        return square >= product;
    }
    const auto digits = [](float value) -> std::uint64_t {
        return (sycl::bit_cast<std::uint32_t>(value) & 0x7FFFFFU) | 0x800000U;
    };
    const auto exponent = [](float value) { return (sycl::bit_cast<int>(value) >> 23) - 150; };
    const int shift = 2 * exponent(side) - exponent(a) - exponent(b) - exponent(c);
    const std::uint64_t exact_square = digits(side) * digits(side);
    // Both sides have up to 72 bits, but they are so close that the lowest 64 give the difference.
    const auto excess =
        static_cast<std::int64_t>(digits(a) * digits(b) * digits(c) - (exact_square << shift));
    // Within half a unit of its 53rd bit, the product rounds to the square.
    return excess <= std::int64_t{1} << (bit_length(exact_square) + shift - 54);
}

// The whole part of double(value) * gain, for a gain in 52 fractional bits.
inline std::uint64_t amplify(std::uint32_t value, std::uint64_t gain) {
    const std::uint64_t high = value * (gain >> 32);
    const std::uint64_t low = value * (gain & 0xFFFFFFFFU);
    const auto whole_part = [&](std::uint64_t bias) { return (high + ((low + bias) >> 32)) >> 20; };
    // Within half a unit of its 53rd bit, the product rounds up to the next whole number.
    return whole_part((std::uint64_t{1} << bit_length(whole_part(0))) >> 2);
}

}  // namespace ulpgate::adm
