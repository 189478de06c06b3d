#include "video/frame.hpp"
#include "video/ssim/loss.hpp"

namespace ulpgate {

class ssim_row_moments;
class ssim_loss;

namespace {

using std::int64_t;
using std::uint32_t;
using std::uint64_t;

constexpr int kSpan = 9;

struct Args {
    Samples reference;
    Samples distorted;
    int64_t contrast_whole;
    uint32_t contrast_fraction;
    float luminance;
    std::array<uint32_t, kSpan> taps;
    float full_weight;
    float loss_limit;
    int fraction_bits;
};

struct Moments {
    uint64_t product;
    uint64_t squared_gap;
    uint32_t x;
    uint32_t y;
    uint32_t weight;
};

// The weighted sums around centre, over the part of the window that is inside the line.
template <class Terms>
Moments filter(const Args& args, int centre, int size, Terms terms) {
    Moments sums{};
#pragma unroll
    for (int tap = 0; tap < kSpan; ++tap) {
        const int at = centre + tap - kSpan / 2;
        if (at >= 0 && at < size) {
            const Moments term = terms(at);
            sums.product += args.taps[tap] * term.product;
            sums.squared_gap += args.taps[tap] * term.squared_gap;
            sums.x += args.taps[tap] * term.x;
            sums.y += args.taps[tap] * term.y;
            sums.weight += args.taps[tap] * term.weight;
        }
    }
    return sums;
}

// The twin of Weighted::loss in window.rs.
int64_t window_loss(const Args& args, const Moments& sums) {
    const int64_t square = int64_t{sums.weight} * sums.weight;
    const uint64_t fraction = (static_cast<uint64_t>(square) * args.contrast_fraction) >> 32;
    const int64_t contrast = args.contrast_whole * square + static_cast<int64_t>(fraction);

    const uint32_t gap = sycl::abs_diff(sums.x, sums.y);
    const auto covariance =
        static_cast<int64_t>(sums.product * sums.weight - uint64_t{sums.x} * sums.y);
    const auto half_gap_variance =
        static_cast<int64_t>((sums.squared_gap * sums.weight - uint64_t{gap} * gap) >> 1);
    const int64_t half_variances = half_gap_variance + covariance + (contrast >> 1);
    const float structure =
        static_cast<float>(half_gap_variance) / static_cast<float>(half_variances);

    const auto squared = [](uint32_t sum) {
        return static_cast<float>(sum) * static_cast<float>(sum);
    };
    const float luminance = squared(gap) / (squared(sums.x) + squared(sums.y) +
                                            args.luminance * static_cast<float>(square));
    const float loss =
        combined(luminance, structure) * (static_cast<float>(sums.weight) / args.full_weight);
    return units(sycl::fabs(loss) < args.loss_limit ? loss : args.loss_limit, args.fraction_bits);
}

// The total may pass 64 bits, so its whole part and its fraction are summed apart.
void total_loss(Context& context, const Args& args, int64_t* parts) {
    const int width = args.reference.width;
    const int height = args.reference.height;
    const auto rows = scratch_band<Moments>(context, width, height, kSpan - 1);
    for_each_band(height, [&](int top, int count) {
        const int first = std::max(top - kSpan / 2, 0);
        const int reached = std::min(top + count + kSpan / 2, height) - first;
        for_each_point<ssim_row_moments>(context, width, reached, [=](int x, int y) {
            rows(x, y) = filter(args, x, width, [&](int at) {
                const uint32_t reference = args.reference(at, first + y);
                const uint32_t distorted = args.distorted(at, first + y);
                const uint32_t gap = sycl::abs_diff(reference, distorted);
                return Moments{reference * distorted, gap * gap, reference, distorted, 1};
            });
        });
        sum_over_points<ssim_loss, 2>(context, width, count, parts, [=](int x, int y) {
            const auto moments = [&](int at) { return rows(x, at - first); };
            const int64_t loss = window_loss(args, filter(args, top + y, height, moments));
            return std::array{loss >> args.fraction_bits, loss & ((1 << args.fraction_bits) - 1)};
        });
    });
}

const Pass pass("ssim", total_loss);

}  // namespace
}  // namespace ulpgate
