// One kernel a scale. A work-group filters a tile down into local memory, then filters it across,
// tallies it and writes its part of the next scale.
#include "video/frame.hpp"
#include "video/vif/gain.hpp"

namespace ulpgate {

class vif_scale0;
class vif_scale1;
class vif_scale2;
class vif_scale3;

namespace {

using std::int64_t;
using std::uint16_t;
using std::uint32_t;
using std::uint64_t;

using Taps = std::array<uint32_t, 17>;

struct Args {
    Samples reference;
    Samples distorted;
    const uint16_t* logarithms;
    vif::Gain gain;
    std::array<Taps, 4> taps;
    int widening;
    int noise;
    int bit;
    int mantissa_bits;
};

// Mirrors Tally in mod.rs.
enum Sum { kKept, kOffered, kFlatPixels, kFlatVariance, kSums };

struct Tally {
    int kept = 0;
    int offered = 0;
    int flat_pixels = 0;
    int64_t flat_variance = 0;
};

// A tile reads kSpan columns, one to a work-item, for kItemRows rows of each of its two bands.
constexpr int kSpan = 128;
constexpr int kItemRows = 4;
constexpr int kBands = 2;
constexpr int kTileRows = kItemRows * kBands;

constexpr uint32_t round_off(uint64_t value, int bits) {
    return static_cast<uint32_t>((value + (uint64_t{1} << (bits - 1))) >> bits);
}

// Weighted sums of both sides' samples.
struct Means {
    uint32_t reference = 0;
    uint32_t distorted = 0;

    void add(uint32_t tap, uint32_t packed) {
        reference += tap * (packed & 0xFFFFU);
        distorted += tap * (packed >> 16U);
    }
    uint32_t packed() const { return round_off(reference, 16) | round_off(distorted, 16) << 16U; }
};

// One place's samples or rounded means, in one word, and the three products.
struct alignas(16) Terms {
    uint32_t packed;
    uint32_t reference;
    uint32_t distorted;
    uint32_t both;
};

struct Moments {
    Means means;
    uint64_t reference = 0;
    uint64_t distorted = 0;
    uint64_t both = 0;

    void add(uint32_t tap, const Terms& terms) {
        means.add(tap, terms.packed);
        reference += uint64_t{tap} * terms.reference;
        distorted += uint64_t{tap} * terms.distorted;
        both += uint64_t{tap} * terms.both;
    }
    Terms rounded() const {
        return {means.packed(), round_off(reference, 16), round_off(distorted, 16),
                round_off(both, 16)};
    }
};

int centred(uint64_t product, uint32_t mean_a, uint32_t mean_b) {
    return static_cast<int>(round_off(product, 16) - round_off(uint64_t{mean_a} * mean_b, 32));
}

int logarithm(const Args& args, int value) {
    const int exponent = 31 - sycl::clz(value);
    const int mantissa = (value >> (exponent - args.mantissa_bits)) - (1 << args.mantissa_bits);
    return exponent * args.bit + args.logarithms[mantissa];
}

void add_pixel(const Args& args, const Moments& moments, Tally& tally) {
    const Means& means = moments.means;
    const int reference = centred(moments.reference, means.reference, means.reference);
    const int distorted =
        sycl::max(centred(moments.distorted, means.distorted, means.distorted), 0);
    const int covariance = centred(moments.both, means.reference, means.distorted);
    if (reference < args.noise) {
        tally.flat_pixels += 1;
        tally.flat_variance += distorted;
        return;
    }
    tally.offered += logarithm(args, args.noise + reference) - logarithm(args, args.noise);
    if (covariance > 0 && distorted > 0) {
        const auto [signal, unexplained] = args.gain.split(reference, distorted, covariance);
        const int noise = args.noise + unexplained;
        tally.kept += logarithm(args, noise + signal) - logarithm(args, noise);
    }
}

template <class T>
void add_over_group(sycl::group<2> group, T term, int64_t& total) {
    const T sum = sycl::reduce_over_group(group, term, sycl::plus<>());
    if (group.leader() && sum != 0) {
        add_atomically<int64_t>(total, sum);
    }
}

template <int kNumber>
struct Scale {
    static constexpr int kRadius = 8 >> kNumber;
    // The last scale has no next one.
    static constexpr int kNextRadius = kRadius / 2;
    static constexpr int kTileWidth = kSpan - 2 * kRadius;

    Args args;
    Plane<uint16_t> next_reference;
    Plane<uint16_t> next_distorted;
    int64_t* totals;
    sycl::local_accessor<Terms, 2> columns;
    sycl::local_accessor<uint32_t, 2> next_columns;

    // Rows and columns that no measured pixel reaches repeat the last that one does.
    static int inside(int index, int size) {
        return mirror(sycl::min(index, size - 1 + kRadius), size);
    }

    void filter_down(int x, int top, int column, int first_row) const {
        std::array<Moments, kItemRows> moments{};
        std::array<Means, kItemRows / 2> next{};
        x = inside(x - kRadius, args.reference.width);
#pragma unroll
        for (int step = -kRadius; step < kItemRows + kRadius; ++step) {
            const int y = inside(top + step, args.reference.height);
            const uint32_t r = static_cast<uint16_t>(args.reference(x, y) << args.widening);
            const uint32_t d = static_cast<uint16_t>(args.distorted(x, y) << args.widening);
            const Terms terms{r | d << 16U, r * r, d * d, r * d};
#pragma unroll
            for (int row = 0; row < kItemRows; ++row) {
                const int offset = step - row;
                if (-kRadius <= offset && offset <= kRadius) {
                    moments[row].add(args.taps[kNumber][kRadius + offset], terms);
                }
                if constexpr (kNextRadius > 0) {
                    if (row % 2 == 0 && -kNextRadius <= offset && offset <= kNextRadius) {
                        next[row / 2].add(args.taps[kNumber + 1][kNextRadius + offset],
                                          terms.packed);
                    }
                }
            }
        }
#pragma unroll
        for (int row = 0; row < kItemRows; ++row) {
            columns[first_row + row][column] = moments[row].rounded();
            next_columns[(first_row + row) / 2][column] = next[row / 2].packed();
        }
    }

    Moments filter_across(int column, int row) const {
        Moments moments;
#pragma unroll
        for (int tap = 0; tap <= 2 * kRadius; ++tap) {
            moments.add(args.taps[kNumber][tap], columns[row][column + tap]);
        }
        return moments;
    }

    void write_next(int left, int top, int column, int row) const {
        const int x = left / 2 + column;
        const int y = top / 2 + row;
        if (column >= kTileWidth / 2 || x >= next_reference.width || y >= next_reference.height) {
            return;
        }
        Means means;
#pragma unroll
        for (int tap = 0; tap <= 2 * kNextRadius; ++tap) {
            means.add(args.taps[kNumber + 1][tap],
                      next_columns[row][2 * column + kRadius - kNextRadius + tap]);
        }
        next_reference(x, y) = round_off(means.reference, 16);
        next_distorted(x, y) = round_off(means.distorted, 16);
    }

    void operator()(sycl::nd_item<2> item) const {
        const auto column = static_cast<int>(item.get_local_id(1));
        const auto band = static_cast<int>(item.get_local_id(0));
        const int left = static_cast<int>(item.get_group(1)) * kTileWidth;
        const int top = static_cast<int>(item.get_group(0)) * kTileRows;
        const int first_row = band * kItemRows;
        filter_down(left + column, top + first_row, column, first_row);
        sycl::group_barrier(item.get_group());

        if constexpr (kNextRadius > 0) {
            constexpr int kHalf = kSpan / 2;
            write_next(left, top, column % kHalf, first_row / 2 + column / kHalf);
        }
        Tally tally;
        const bool measured = column < kTileWidth && left + column < args.reference.width;
#pragma nounroll
        for (int row = first_row; row < first_row + kItemRows; ++row) {
            if (measured && top + row < args.reference.height) {
                add_pixel(args, filter_across(column, row), tally);
            }
        }
        add_over_group(item.get_group(), tally.kept, totals[kKept]);
        add_over_group(item.get_group(), tally.offered, totals[kOffered]);
        add_over_group(item.get_group(), tally.flat_pixels, totals[kFlatPixels]);
        add_over_group(item.get_group(), tally.flat_variance, totals[kFlatVariance]);
    }
};

// Tallies one scale, and leaves the next in args.
template <class Name, int kNumber>
void tally_scale(Context& context, Args& args, int64_t* totals) {
    using Kernel = Scale<kNumber>;
    const int width = args.reference.width;
    const int height = args.reference.height;
    const auto reference = scratch_plane<uint16_t>(context, width / 2, height / 2);
    const auto distorted = scratch_plane<uint16_t>(context, width / 2, height / 2);
    const sycl::range<2> group(kBands, kSpan);
    const sycl::range<2> tiles(ceil_div(height, kTileRows), ceil_div(width, Kernel::kTileWidth));
    context.queue().submit([&](sycl::handler& handler) {
        const Kernel kernel{args,
                            reference,
                            distorted,
                            totals + kNumber * kSums,
                            {sycl::range<2>(kTileRows, kSpan), handler},
                            {sycl::range<2>(kTileRows / 2, kSpan), handler}};
        handler.parallel_for<Name>(sycl::nd_range<2>(tiles * group, group), kernel);
    });
    args.reference = {reference.samples, reference.width, reference.height};
    args.distorted = {distorted.samples, distorted.width, distorted.height};
    args.widening = 0;
}

void tally_scales(Context& context, const Args& frame, int64_t* totals) {
    Args args = frame;
    tally_scale<vif_scale0, 0>(context, args, totals);
    tally_scale<vif_scale1, 1>(context, args, totals);
    tally_scale<vif_scale2, 2>(context, args, totals);
    tally_scale<vif_scale3, 3>(context, args, totals);
}

const Pass pass("vif", tally_scales);

}  // namespace
}  // namespace ulpgate
