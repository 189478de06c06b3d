// Losses, which the SSIM family sums in place of similarities. See loss.rs.
#pragma once

#include <cstdint>

#include "device/pass.hpp"

namespace ulpgate {

// The loss of a product of two similarities.
inline float combined(float first, float second) { return (first + second) - first * second; }

// The nearest whole number of units, ties to even.
inline std::int64_t units(float loss, int fraction_bits) {
    return static_cast<std::int64_t>(sycl::rint(loss * static_cast<float>(1 << fraction_bits)));
}

}  // namespace ulpgate
