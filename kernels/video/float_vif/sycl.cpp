#include "video/float_vif/gaussian.hpp"
#include "video/float_vif/picture.hpp"

namespace ulpgate {

class float_vif_sample;
class float_vif_halve;
class float_vif_columns;
class float_vif_information;
class float_vif_row_sums;

namespace {

// The local means of both sides, of their squares and of their product.
using Moments = std::array<float, 5>;
// The information kept and offered.
using Terms = std::array<float, 2>;
// The reference and the distorted plane.
using Pair = std::array<Plane<float>, 2>;

// Mirrors Channel in information.rs.
struct Channel {
    float noise;
    float textured;
    float flat_cost;
    float gain_limit;
    float epsilon;
    std::array<float, 8> log2_series;

    float log2(float value) const {
        const auto bits = sycl::bit_cast<std::int32_t>(value);
        const float fraction = sycl::bit_cast<float>((bits & 0x7FFFFF) | 0x3F800000) - 1.0F;
        float series = log2_series[0];
#pragma unroll
        for (int term = 1; term < 8; ++term) {
            series = series * fraction + log2_series[term];
        }
        return static_cast<float>((bits >> 23) - 127) + series * fraction;
    }

    Terms information(const Moments& moments) const {
        const auto [mean_r, mean_d, rr, dd, rd] = moments;
        const float reference = rr - mean_r * mean_r;
        const float distorted = sycl::fmax(dd - mean_d * mean_d, 0.0F);
        const float covariance = rd - mean_r * mean_d;
        if (reference < textured) {
            return {1.0F - distorted * flat_cost, 1.0F};
        }
        const float offered = log2(1.0F + reference / noise);
        if (covariance < 0.0F || distorted < epsilon) {
            return {0.0F, offered};
        }
        const float gain = covariance / (reference + epsilon);
        const float unexplained = sycl::fmax(distorted - gain * covariance, epsilon);
        const float limited = sycl::fmin(gain, gain_limit);
        return {log2(1.0F + limited * limited * reference / (unexplained + noise)), offered};
    }
};

struct Args {
    std::array<Picture, 2> pictures;
    std::array<Gaussian, 4> filters;
    Channel channel;
    int first_scale;
};

// Fills a pair of planes with value(side, x, y).
template <class Name, class Value>
Pair make_pair(Context& context, int width, int height, Value value) {
    const Pair pair{scratch_plane<float>(context, width, height),
                    scratch_plane<float>(context, width, height)};
    for_each_point<Name>(context, width, height, [=](int x, int y) {
        pair[0](x, y) = value(0, x, y);
        pair[1](x, y) = value(1, x, y);
    });
    return pair;
}

void add_scaled(Moments& sums, float tap, const Moments& values) {
#pragma unroll
    for (int n = 0; n < 5; ++n) {
        accumulate(sums[n], tap * values[n]);
    }
}

void sum_rows(Context& context, const Channel& channel, const Gaussian& filter, const Pair& pair,
              float* sums) {
    const int width = pair[0].width;
    const int height = pair[0].height;
    const auto columns = scratch_band<Moments>(context, width, height);
    // A row of information kept, then a row of information offered.
    const auto terms = scratch_plane<float>(context, width, 2 * height);
    for_each_band(height, [&](int top, int count) {
        for_each_point<float_vif_columns>(context, width, count, [=](int x, int y) {
            Moments moments{};
            filter.around(top + y, height, [&](float tap, int row) {
                const float r = pair[0](x, row);
                const float d = pair[1](x, row);
                add_scaled(moments, tap, {r, d, r * r, d * d, r * d});
            });
            columns(x, y) = moments;
        });
        for_each_point<float_vif_information>(context, width, count, [=](int x, int y) {
            Moments moments{};
            filter.around(x, width, [&](float tap, int column) {
                add_scaled(moments, tap, columns(column, y));
            });
            const auto [kept, offered] = channel.information(moments);
            terms(x, 2 * (top + y)) = kept;
            terms(x, 2 * (top + y) + 1) = offered;
        });
    });
    for_each_index<float_vif_row_sums>(context, terms.height, [=](std::size_t y) {
        float sum = 0.0F;
        for (int x = 0; x < width; ++x) {
            accumulate(sum, terms(x, static_cast<int>(y)));
        }
        sums[y] = sum;
    });
}

void sum_scales(Context& context, const Args& args, float* sums) {
    const auto pictures = args.pictures;
    Pair pair =
        make_pair<float_vif_sample>(context, pictures[0].width, pictures[0].height,
                                    [=](int side, int x, int y) { return pictures[side](x, y); });
    for (int scale = 0; scale < static_cast<int>(args.filters.size()); ++scale) {
        const Gaussian filter = args.filters[scale];
        if (scale > 0) {
            pair = make_pair<float_vif_halve>(
                context, pair[0].width / 2, pair[0].height / 2,
                [=](int side, int x, int y) { return filter.blur(pair[side], 2 * x, 2 * y); });
        }
        if (scale >= args.first_scale) {
            sum_rows(context, args.channel, filter, pair, sums);
        }
        sums += std::ptrdiff_t{2} * pair[0].height;
    }
}

const Pass pass("float_vif", sum_scales);

}  // namespace
}  // namespace ulpgate
