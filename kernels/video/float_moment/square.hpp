#pragma once

#include <cstdint>

namespace ulpgate {

// The square in single precision, which rounds past 12 bits. It is still a whole number.
inline std::uint64_t rounded_square(float value) {
    return static_cast<std::uint32_t>(value * value);
}

}  // namespace ulpgate
