// The float that adding terms one after another gives, to the bit, computed in parallel.
//
// While a sum keeps its exponent, a run of terms raises its bits by an amount that depends only on
// that exponent and on whether the sum was even, which settles ties. So each run is measured on its
// own, at the two exponents that the sum is likely to have there. A run that takes the sum to
// another exponent, or that meets an unexpected one, is added term by term: a wrong guess costs
// time and never changes the result.
#pragma once

#include "device/pass.hpp"

namespace ulpgate {

class psnr_hvs_sum_runs;
class psnr_hvs_guess_exponents;
class psnr_hvs_measure_runs;
class psnr_hvs_join_runs;

namespace psnr_hvs {

constexpr int kRunLength = 1024;
constexpr int kMantissaBits = 23;

struct Run {
    float total;
    // The lower of the two likely exponents.
    std::uint32_t exponent;
    // For the lower exponent and then the higher, from an even and from an odd sum.
    std::uint32_t rise[4];
};

struct Terms {
    // None is negative.
    const float* values;
    int count;

    std::uint32_t add_run(std::uint32_t bits, int run) const {
        auto sum = sycl::bit_cast<float>(bits);
        const int end = sycl::min((run + 1) * kRunLength, count);
        for (int at = run * kRunLength; at < end; ++at) {
            accumulate(sum, values[at]);
        }
        return sycl::bit_cast<std::uint32_t>(sum);
    }
};

inline void running_sum(Context& context, Terms terms, float* result) {
    const int count = ceil_div(terms.count, kRunLength);
    Run* runs = context.scratch<Run>(count);
    for_each_index<psnr_hvs_sum_runs>(context, count, [=](int run) {
        runs[run].total = sycl::bit_cast<float>(terms.add_run(0, run));
    });
    for_each_index<psnr_hvs_guess_exponents>(context, 1, [=](std::size_t) {
        float before = 0.0F;
        for (int run = 0; run < count; ++run) {
            // The running sum loses small terms, so it is more often below this one than above.
            const auto exponent = sycl::bit_cast<std::uint32_t>(before * 1.125F) >> kMantissaBits;
            runs[run].exponent = sycl::max(exponent, 2U) - 1;
            before += runs[run].total;
        }
    });
    for_each_index<psnr_hvs_measure_runs>(context, 4 * count, [=](int index) {
        const int run = index / 4;
        const int variant = index % 4;
        const std::uint32_t start =
            (runs[run].exponent + variant / 2) << kMantissaBits | variant % 2;
        runs[run].rise[variant] = terms.add_run(start, run) - start;
    });
    for_each_index<psnr_hvs_join_runs>(context, 1, [=](std::size_t) {
        std::uint32_t sum = 0;
        for (int run = 0; run < count; ++run) {
            if (runs[run].total == 0.0F) {
                continue;
            }
            const std::uint32_t exponent = sum >> kMantissaBits;
            const std::uint32_t guess = exponent - runs[run].exponent;
            const std::uint32_t risen = sum + runs[run].rise[guess % 2 * 2 + sum % 2];
            sum = guess < 2 && risen >> kMantissaBits == exponent ? risen : terms.add_run(sum, run);
        }
        *result = sycl::bit_cast<float>(sum);
    });
}

}  // namespace psnr_hvs
}  // namespace ulpgate
