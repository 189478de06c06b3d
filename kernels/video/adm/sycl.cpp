#include "video/adm/pipeline.hpp"
#include "video/adm/without_doubles.hpp"

namespace ulpgate {

class adm_split_samples;
class adm_split_halves;
class adm_sum_rows;

namespace adm {
namespace {

std::int64_t times(int a, int b) { return std::int64_t{a} * b; }

int magnitude(int value) { return value < 0 ? -value : value; }

// From here to Scale, the structs mirror those in fixed.rs.
struct Rounding {
    std::int64_t offset;
    std::uint64_t shift;

    template <class Wide>
    Wide operator()(Wide value) const {
        return (value + static_cast<Wide>(offset)) >> shift;
    }

    int product(int a, int b) const { return static_cast<int>((*this)(times(a, b))); }
};

Rounding nearest(int shift) {
    return {(std::int64_t{1} << shift) >> 1, static_cast<std::uint64_t>(shift)};
}

struct Cube {
    Rounding square;
    Rounding cube;

    std::uint64_t operator()(std::uint32_t value) const {
        const auto squared = static_cast<std::uint32_t>(square(std::uint64_t{value} * value));
        return cube(std::uint64_t{squared} * value);
    }
};

struct Band {
    int weight;
    int threshold_shift;
    Rounding masking;
    Rounding visible;
    Cube cube;
};

struct Shares {
    int neighbour;
    int centre;
    Rounding rounding;
    std::uint64_t centre_lost_bits;
};

// distorted / reference from 0 to 1, in 15 fractional bits, by a reciprocal of 15 bits.
int ratio(int reference, int distorted) {
    const auto divisor = static_cast<std::uint32_t>(sycl::max(magnitude(reference), 1));
    const int dropped = sycl::max(17 - static_cast<int>(sycl::clz(divisor)), 0);
    const auto reciprocal = static_cast<int>((1U << 30) / nearest(dropped)(divisor));
    const int along = sycl::max(reference < 0 ? -distorted : distorted, 0);
    const std::int64_t unlimited = nearest(15 + dropped)(times(reciprocal, along));
    return static_cast<int>(sycl::min(unlimited, std::int64_t{1} << 15));
}

struct Scale {
    Rounding column;
    Rounding row;
    Bands<Band> bands;
    Shares shares;
    Cube unweighted_cube;
    std::uint64_t gain;
    std::array<std::array<int, 4>, 2> wavelet;
    float aligned_cosine_squared;
    int fractional_bits;

    std::array<int, 2> filter(const std::array<int, 4>& values, Rounding rounding) const {
        const auto pass = [&](const std::array<int, 4>& taps) {
            return static_cast<int>(rounding(times(taps[0], values[0]) + times(taps[1], values[1]) +
                                             times(taps[2], values[2]) +
                                             times(taps[3], values[3])));
        };
        return {pass(wavelet[0]), pass(wavelet[1])};
    }

    auto filter_column(const std::array<int, 4>& values) const { return filter(values, column); }
    auto filter_row(const std::array<int, 4>& values) const { return filter(values, row); }

    bool aligned(const Bands<int>& reference, const Bands<int>& distorted) const {
        const auto dot = [](const Bands<int>& a, const Bands<int>& b) {
            return static_cast<float>(times(a[0], b[0]) + times(a[1], b[1]));
        };
        const float across = dot(reference, distorted);
        return across >= 0.0F &&
               square_reaches(across, aligned_cosine_squared, dot(reference, reference),
                              dot(distorted, distorted));
    }

    int restore(int reference, int distorted, bool aligned) const {
        const int restored = nearest(15).product(ratio(reference, distorted), reference);
        if (!aligned) {
            return restored;
        }
        const std::uint64_t most = magnitude(distorted);
        const auto amplified =
            static_cast<int>(sycl::min(amplify(magnitude(restored), gain), most));
        return restored < 0 ? -amplified : amplified;
    }

    Mask<int> mask(const Bands<int>& detail) const {
        Mask<int> mask{};
#pragma unroll
        for (int n = 0; n < kBands; ++n) {
            const int weighted = magnitude(bands[n].masking.product(bands[n].weight, detail[n]));
            const int neighbour = shares.rounding.product(shares.neighbour, weighted);
            const int centre = shares.rounding.product(shares.centre, weighted);
            mask.around += neighbour;
            mask.extra +=
                (centre << shares.centre_lost_bits >> shares.centre_lost_bits) - neighbour;
        }
        return mask;
    }

    std::uint64_t visible_cube(int n, int detail, int threshold) const {
        const Band& band = bands[n];
        const int weighted = magnitude(band.visible.product(band.weight, detail));
        return band.cube(sycl::max(weighted - (threshold << band.threshold_shift), 0));
    }

    std::uint64_t reference_cube(int /*band*/, int detail) const {
        return unweighted_cube(magnitude(detail));
    }
};

struct Args {
    std::array<Samples, 2> images;
    std::array<Layout, kScales> layouts;
    std::array<Scale, kScales> scales;
    std::int64_t mid_grey;
};

// One group to a row, since each row's sum is rounded by itself.
void sum_rows(Context& context, const Scale& scale, const Fields<int>& fields,
              std::uint64_t* sums) {
    constexpr int kGroup = 128;
    const sycl::nd_range<1> rows(std::size_t{kGroup} * fields.layout.y.counted(), kGroup);
    context.queue().parallel_for<adm_sum_rows>(rows, [=](sycl::nd_item<1> item) {
        const auto row = static_cast<int>(item.get_group(0));
        std::array<std::uint64_t, kSums> own{};
        for (auto x = static_cast<int>(item.get_local_id(0)); x < fields.layout.x.counted();
             x += kGroup) {
            const auto terms = cubes<std::uint64_t>(scale, fields, x, row);
#pragma unroll
            for (int n = 0; n < kSums; ++n) {
                own[n] += terms[n];
            }
        }
#pragma unroll
        for (int n = 0; n < kSums; ++n) {
            const auto sum = sycl::reduce_over_group(item.get_group(), own[n], sycl::plus<>());
            if (item.get_group().leader()) {
                sums[row * kSums + n] = sum;
            }
        }
    });
}

void measure_frame(Context& context, const Args& args, std::uint64_t* sums) {
    const auto centre = [grey = static_cast<int>(args.mid_grey)](int sample) {
        return sample - grey;
    };
    measure<adm_split_samples, adm_split_halves, int>(context, args, centre, sums, sum_rows);
}

const Pass pass("adm", measure_frame);

}  // namespace
}  // namespace adm
}  // namespace ulpgate
