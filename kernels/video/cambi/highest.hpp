// Sums the highest scores with no sort: a radix selection finds the lowest one that is kept.
#pragma once

#include <tuple>
#include <utility>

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

constexpr int kScales = 5;
constexpr int kDigitBits = 8;
constexpr int kDigits = 1 << kDigitBits;
constexpr int kScoresPerGroup = 32 * kDigits;

struct Selection {
    Scores scores;
    std::uint32_t kept;
};

// The smaller scales are too small to fill a device, so every launch takes all the scales.
using Selections = std::array<Selection, kScales>;

// Finds the scale that an index falls in, where each has size(scale) of them, and the rest of it.
template <class T, class Size>
std::tuple<int, T, int> locate(const std::array<T, kScales>& scales, int index, Size size) {
    int found = 0;
    T own = scales[0];
#pragma unroll
    for (int next = 1; next < kScales; ++next) {
        if (index >= size(own)) {
            index -= size(own);
            own = scales[next];
            found = next;
        }
    }
    return {found, own, index};
}

inline int group_count(const Selection& selection) {
    return ceil_div(selection.scores.width * selection.scores.height, kScoresPerGroup);
}

inline sycl::nd_range<1> all_scores(const Selections& selections) {
    std::size_t groups = 0;
    for (const Selection& selection : selections) {
        groups += group_count(selection);
    }
    return {groups * kDigits, kDigits};
}

// Calls visit(scale, score) for a work-item's share of all_scores, and returns the scale.
template <class Visit>
int visit_scores(const Selections& selections, sycl::nd_item<1> item, Visit visit) {
    const auto [scale, own, group] = locate(selections, static_cast<int>(item.get_group(0)),
                                            [](const Selection& it) { return group_count(it); });
    const int end = sycl::min((group + 1) * kScoresPerGroup, own.scores.width * own.scores.height);
    const int first = group * kScoresPerGroup + static_cast<int>(item.get_local_id(0));
    for (int at = first; at < end; at += kDigits) {
        visit(scale, own.scores.samples[at]);
    }
    return scale;
}

// Counts by their digit at shift the scores whose higher digits are the cutoff's.
inline void count_digits(Context& context, const Selections& selections, int shift,
                         const Pool* pools, std::uint32_t* counts) {
    context.queue().submit([&](sycl::handler& handler) {
        const sycl::local_accessor<std::uint32_t> local(kDigits, handler);
        const auto range = all_scores(selections);
        handler.parallel_for<cambi_count_digits>(range, [=](sycl::nd_item<1> item) {
            const auto own = static_cast<int>(item.get_local_id(0));
            local[own] = 0;
            sycl::group_barrier(item.get_group());
            const int scale = visit_scores(selections, item, [&](int at, std::uint32_t score) {
                const auto digit = (score ^ static_cast<std::uint32_t>(pools[at].cutoff)) >> shift;
                // Digit 0 is what remains when no other is chosen, so it needs no count.
                if (digit != 0 && digit < kDigits) {
                    sycl::atomic_ref<std::uint32_t, sycl::memory_order::relaxed,
                                     sycl::memory_scope::work_group,
                                     sycl::access::address_space::local_space>(local[digit])++;
                }
            });
            sycl::group_barrier(item.get_group());
            if (local[own] != 0) {
                add_atomically(counts[scale * kDigits + own], local[own]);
            }
        });
    });
}

// A work-group takes a scale, and a work-item a digit, from the highest down. It clears the counts.
inline void choose_digits(Context& context, const Selections& selections, int shift, Pool* pools,
                          std::uint32_t* counts) {
    const sycl::nd_range<1> range(std::size_t{kScales} * kDigits, kDigits);
    context.queue().parallel_for<cambi_choose_digit>(range, [=](sycl::nd_item<1> item) {
        const auto [scale, own, rest] = locate(selections, static_cast<int>(item.get_group(0)),
                                               [](const Selection&) { return 1; });
        const int digit = kDigits - 1 - static_cast<int>(item.get_local_id(0));
        const std::uint32_t count = std::exchange(counts[scale * kDigits + digit], 0);
        std::uint64_t higher = pools[scale].higher;
        higher += sycl::exclusive_scan_over_group(item.get_group(), count, sycl::plus<>());
        sycl::group_barrier(item.get_group());
        const bool is_reached = higher < own.kept || digit == kDigits - 1;
        if (is_reached && (digit == 0 || higher + count >= own.kept)) {
            pools[scale].higher = higher;
            pools[scale].cutoff |= static_cast<std::uint64_t>(digit) << shift;
        }
    });
}

// Fills zeroed pools. A sum is in parts of 1, with its low 32 bits added apart from the rest.
inline void sum_highest(Context& context, const Selections& selections, float parts, Pool* pools) {
    auto* counts = context.scratch<std::uint32_t>(std::size_t{kScales} * kDigits);
    context.queue().memset(counts, 0, sizeof(*counts) * kScales * kDigits);
    for (int shift = 32 - kDigitBits; shift >= 0; shift -= kDigitBits) {
        count_digits(context, selections, shift, pools, counts);
        choose_digits(context, selections, shift, pools, counts);
    }
    const auto range = all_scores(selections);
    context.queue().parallel_for<cambi_sum_higher>(range, [=](sycl::nd_item<1> item) {
        std::uint64_t high = 0;
        std::uint64_t low = 0;
        const int scale = visit_scores(selections, item, [&](int at, std::uint32_t score) {
            const std::uint32_t bits = score > pools[at].cutoff ? score : 0;
            const auto term = static_cast<std::uint64_t>(sycl::bit_cast<float>(bits) * parts);
            high += term >> 32;
            low += term & UINT32_MAX;
        });
        high = sycl::reduce_over_group(item.get_group(), high, sycl::plus<>());
        low = sycl::reduce_over_group(item.get_group(), low, sycl::plus<>());
        if (item.get_group().leader()) {
            add_atomically(pools[scale].sum[0], high);
            add_atomically(pools[scale].sum[1], low);
        }
    });
}

}  // namespace cambi
}  // namespace ulpgate
