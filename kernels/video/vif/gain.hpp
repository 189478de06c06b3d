// The step of vif that is defined in double precision, with the same results in integers.
#pragma once

#include <cstdint>
#include <sycl/builtins.hpp>

namespace ulpgate::vif {

using std::uint64_t;

// A positive double: digits times two to the exponent, with the top bit of digits set.
struct Double {
    uint64_t digits;
    int exponent;

    static constexpr int kSpareBits = 64 - 53;

    static Double of_bits(uint64_t bits) {
        return {bits << kSpareBits | uint64_t{1} << 63U, static_cast<int>(bits >> 52U) - 1023 - 63};
    }

    static Double exactly(uint64_t digits, int exponent = 0) {
        const auto shift = static_cast<int>(sycl::clz(digits));
        return {digits << shift, exponent - shift};
    }

    // To nearest, ties to even. The lowest of at least 56 digits stands for all that were cut off.
    static Double rounded(uint64_t digits, int exponent) {
        const Double wide = exactly(digits, exponent);
        constexpr uint64_t kHalf = uint64_t{1} << (kSpareBits - 1);
        const uint64_t kept = wide.digits >> kSpareBits;
        const bool up = wide.digits % (2 * kHalf) + kept % 2 > kHalf;
        return exactly(kept + (up ? 1 : 0), wide.exponent + kSpareBits);
    }

    // For an addend that is less than 1 and no less than 2^-63 of this whole number.
    Double plus_fraction(Double addend) const {
        const int shift = exponent - addend.exponent;
        return rounded(digits | addend.digits >> shift | sticky(addend.digits << (64 - shift)),
                       exponent);
    }

    Double operator*(Double other) const {
        return rounded(sycl::mul_hi(digits, other.digits) | sticky(digits * other.digits),
                       exponent + other.exponent + 64);
    }

    Double operator/(Double other) const {
        constexpr int kSteps = 58;
        const uint64_t divisor = other.digits >> kSpareBits;
        uint64_t remainder = digits >> kSpareBits;
        uint64_t quotient = 0;
#pragma nounroll
        for (int step = 0; step < kSteps; ++step) {
            const bool fits = remainder >= divisor;
            quotient = 2 * quotient + (fits ? 1 : 0);
            remainder = 2 * (fits ? remainder - divisor : remainder);
        }
        return rounded(quotient | sticky(remainder), exponent - other.exponent - (kSteps - 1));
    }

    // Both are for values from 2^-63 to below 2^63.
    uint64_t whole_part() const { return exponent <= -64 ? 0 : digits >> -exponent; }
    uint64_t fraction_in_64_bits() const {
        if (exponent >= -64) {
            return digits << (64 + exponent);
        }
        return digits >> (-64 - exponent) | sticky(digits << (128 + exponent));
    }

    static uint64_t sticky(uint64_t cut_off) { return cut_off != 0 ? 1 : 0; }
};

// The parts of the distorted variance that the reference explains, and that it does not.
struct Split {
    int signal;
    int unexplained;
};

// Holds the bits of two doubles.
struct Gain {
    uint64_t squared_limit;
    uint64_t epsilon;

    // Both parts come from covariance² / (reference + epsilon), a little less than the quotient
    // without epsilon. Only when that is just past a whole number can the rounding matter.
    Split split(int reference, int distorted, int covariance) const {
        const auto divisor = static_cast<std::uint32_t>(reference);
        const uint64_t square = static_cast<uint64_t>(covariance) * covariance;
        const uint64_t below = (square - 1) / divisor;
        const uint64_t doubt = (below >> 15U) + (uint64_t{divisor} * distorted >> 52U) + 1;
        Split parts{static_cast<int>(below), distorted - static_cast<int>(below) - 1};
        if (square - below * divisor <= doubt) {
            parts = in_doubles(reference, distorted, covariance);
        }
        const Double limit = Double::of_bits(squared_limit);
        if (static_cast<uint64_t>(parts.signal) > limit.whole_part() * divisor) {
            const uint64_t ceiling = (limit * Double::exactly(divisor)).whole_part();
            parts.signal =
                static_cast<int>(sycl::min(static_cast<uint64_t>(parts.signal), ceiling));
        }
        return {parts.signal, sycl::max(parts.unexplained, 0)};
    }

    Split in_doubles(int reference, int distorted, int covariance) const {
        const Double variance = Double::exactly(reference);
        const Double shared = Double::exactly(covariance);
        const Double gain = shared / variance.plus_fraction(Double::of_bits(epsilon));
        const Double explained = gain * shared;
        // A fraction within half of the difference's last place is lost in the subtraction.
        const int rest = distorted - static_cast<int>(explained.whole_part());
        const int places = rest > 1 ? 32 - sycl::clz(rest - 1) : 0;
        const bool lost = explained.fraction_in_64_bits() <= uint64_t{1} << (64 + places - 54);
        return {static_cast<int>((gain * gain * variance).whole_part()), lost ? rest : rest - 1};
    }
};

}  // namespace ulpgate::vif
