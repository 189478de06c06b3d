// Sums the highest scores with no sort: a radix selection finds the lowest one that is kept.
#pragma once

#include "video/frame.hpp"

namespace ulpgate {

class cambi_count_digits;
class cambi_choose_digit;
class cambi_sum_higher;

namespace cambi {

// Mirrors DevicePool in mod.rs.
struct Pool {
    std::uint64_t cutoff;
    std::uint64_t higher;
    std::uint64_t sum[2];
};

// The bits of floats that are never negative, and so sort as the floats do.
using Scores = Plane<std::uint32_t>;

constexpr int kDigitBits = 8;
constexpr int kDigits = 1 << kDigitBits;

// Counts by their digit at shift the scores whose higher digits are the cutoff's.
inline void count_digits(Context& context, Scores scores, int shift, const Pool* pool,
                         std::uint32_t* counts) {
    constexpr int kPerGroup = 64 * kDigits;
    const int size = scores.width * scores.height;
    const sycl::nd_range<1> range(std::size_t{kDigits} * ceil_div(size, kPerGroup), kDigits);
    context.queue().submit([&](sycl::handler& handler) {
        const sycl::local_accessor<std::uint32_t> local(kDigits, handler);
        handler.parallel_for<cambi_count_digits>(range, [=](sycl::nd_item<1> item) {
            const auto own = static_cast<int>(item.get_local_id(0));
            const int first = static_cast<int>(item.get_group(0)) * kPerGroup;
            const auto known = static_cast<std::uint32_t>(pool->cutoff) >> shift;
            local[own] = 0;
            sycl::group_barrier(item.get_group());
            for (int at = first + own; at < sycl::min(first + kPerGroup, size); at += kDigits) {
                const std::uint32_t digit = (scores.samples[at] >> shift) ^ known;
                // Digit 0 is what remains when no other is chosen, so it needs no count.
                if (digit != 0 && digit < kDigits) {
                    sycl::atomic_ref<std::uint32_t, sycl::memory_order::relaxed,
                                     sycl::memory_scope::work_group,
                                     sycl::access::address_space::local_space>(local[digit])++;
                }
            }
            sycl::group_barrier(item.get_group());
            if (local[own] != 0) {
                add_atomically(counts[own], local[own]);
            }
        });
    });
}

// Fills a zeroed pool. The sum is in parts of 1, with its low 32 bits added apart from the rest.
inline void sum_highest(Context& context, Scores scores, std::uint32_t kept, float parts,
                        Pool* pool) {
    auto* counts = context.scratch<std::uint32_t>(kDigits);
    for (int shift = 32 - kDigitBits; shift >= 0; shift -= kDigitBits) {
        context.queue().memset(counts, 0, kDigits * sizeof(*counts));
        count_digits(context, scores, shift, pool, counts);
        for_each_index<cambi_choose_digit>(context, 1, [=](std::size_t) {
            std::uint64_t higher = pool->higher;
            std::uint64_t digit = kDigits - 1;
            while (digit > 0 && higher + counts[digit] < kept) {
                higher += counts[digit--];
            }
            pool->higher = higher;
            pool->cutoff |= digit << shift;
        });
    }
    sum_over_points<cambi_sum_higher, 2>(
        context, scores.width, scores.height, pool->sum, [=](int x, int y) {
            const std::uint32_t bits = scores(x, y) > pool->cutoff ? scores(x, y) : 0;
            const auto term = static_cast<std::uint64_t>(sycl::bit_cast<float>(bits) * parts);
            return std::array{term >> 32, term & UINT32_MAX};
        });
}

}  // namespace cambi
}  // namespace ulpgate
