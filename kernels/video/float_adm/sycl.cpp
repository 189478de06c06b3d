#include "video/adm/pipeline.hpp"
#include "video/float_motion/magnitudes.hpp"

namespace ulpgate {

class float_adm_split_samples;
class float_adm_split_halves;
class float_adm_terms;
class float_adm_sum_rows;

namespace adm {
namespace {

// Mirrors Scale in arithmetic.rs.
struct Scale {
    float step;
    float mid_grey;
    Bands<float> weights;
    float gain;
    float share;
    int exponent;
    std::array<std::array<float, 4>, 2> wavelet;
    float aligned_cosine_squared;

    float weighted(int band, float detail) const { return sycl::fabs(weights[band] * detail); }

    float raised(float value) const {
        float power = value;
        for (int n = 1; n < exponent; ++n) {
            power *= value;
        }
        return power;
    }

    std::array<float, 2> filter_column(const std::array<float, 4>& values) const {
        const auto pass = [&](const std::array<float, 4>& taps) {
            return taps[0] * values[0] + taps[1] * values[1] + taps[2] * values[2] +
                   taps[3] * values[3];
        };
        return {pass(wavelet[0]), pass(wavelet[1])};
    }

    auto filter_row(const std::array<float, 4>& values) const { return filter_column(values); }

    bool aligned(const Bands<float>& reference, const Bands<float>& distorted) const {
        const auto dot = [](const Bands<float>& a, const Bands<float>& b) {
            return a[0] * b[0] + a[1] * b[1];
        };
        const float across = dot(reference, distorted);
        const float least =
            aligned_cosine_squared * dot(reference, reference) * dot(distorted, distorted);
        return across >= 0.0F && across * across >= least;
    }

    float restore(float reference, float distorted, bool aligned) const {
        const float most = aligned ? reference * gain : reference;
        const float nearer_zero = sycl::fabs(distorted) < sycl::fabs(most) ? distorted : most;
        return (reference < 0.0F) == (distorted < 0.0F) ? nearer_zero : 0.0F;
    }

    Mask<float> mask(const Bands<float>& detail) const {
        const float sum = weighted(0, detail[0]) + weighted(1, detail[1]) + weighted(2, detail[2]);
        return {sum * share, sum * share};
    }

    float visible_cube(int band, float detail, float threshold) const {
        const float excess = weighted(band, detail) - threshold;
        return raised(excess > 0.0F ? excess : 0.0F);
    }

    float reference_cube(int band, float detail) const { return raised(weighted(band, detail)); }
};

struct Args {
    std::array<Samples, 2> images;
    std::array<Layout, kScales> layouts;
    std::array<Scale, kScales> scales;
};

void sum_rows(Context& context, const Scale& scale, const Fields<float>& fields, float* sums) {
    const int width = fields.layout.x.counted();
    const int height = fields.layout.y.counted();
    const auto terms = scratch_plane<float>(context, width, kSums * height);
    for_each_point<float_adm_terms>(context, width, height, [=](int x, int y) {
        const auto point = cubes<float>(scale, fields, x, y);
#pragma unroll
        for (int n = 0; n < kSums; ++n) {
            terms(x, y * kSums + n) = point[n];
        }
    });
    sum_magnitudes_in_order<float_adm_sum_rows>(context, terms, sums);
}

void measure_frame(Context& context, const Args& args, float* sums) {
    const auto centre = [step = args.scales[0].step, grey = args.scales[0].mid_grey](float sample) {
        return sample * step - grey;
    };
    measure<float_adm_split_samples, float_adm_split_halves, float>(context, args, centre, sums,
                                                                    sum_rows);
}

const Pass pass("float_adm", measure_frame);

}  // namespace
}  // namespace adm
}  // namespace ulpgate
