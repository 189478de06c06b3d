// The device's side of both float_ssim and float_ms_ssim.
#include "video/frame.hpp"
#include "video/ssim/loss.hpp"

namespace ulpgate {

class float_ssim_convert;
class float_ssim_shrink;
class float_ssim_rows;
class float_ssim_losses;

namespace {

constexpr int kSpan = 11;
constexpr int kMoments = 5;
constexpr int kLosses = 4;

using Moments = std::array<float, kMoments>;

struct Shrink {
    const float* taps;
    int step;
    int side;

    // libvmaf adds a sample to an odd line, whatever the step.
    int size_after(int size) const { return size / step + size % 2; }
    int position(int output, int tap) const { return output * step + tap - side / 2; }
};

struct WindowConstants {
    std::array<float, kSpan> taps;
    Moments biases;
    float c1;
    float c2;
    int fraction_bits;
};

struct Args {
    Samples reference;
    Samples distorted;
    Shrink shrink;
    WindowConstants window;
    float unit;
    int first_scale;
    int last_scale;
};

struct Pair {
    float reference;
    float distorted;
};

// A sum that is rounded once; see sum.rs.
struct Sum {
    float biased;
    float error = -0.0F;

    void add(float term) {
        const float next = biased + term;
        error += term - (next - biased);
        biased = next;
    }
    float total(float bias) const { return (biased - bias) + error; }
};

Plane<Pair> to_floats(Context& context, const Args& args) {
    const auto out = scratch_plane<Pair>(context, args.reference.width, args.reference.height);
    for_each_point<float_ssim_convert>(context, out.width, out.height, [=](int x, int y) {
        out(x, y) = {args.reference(x, y) * args.unit, args.distorted(x, y) * args.unit};
    });
    return out;
}

Plane<Pair> shrink(Context& context, Plane<Pair> plane, Shrink filter, float bias) {
    const auto out = scratch_plane<Pair>(context, filter.size_after(plane.width),
                                         filter.size_after(plane.height));
    for_each_point<float_ssim_shrink>(context, out.width, out.height, [=](int x, int y) {
        Sum reference{bias};
        Sum distorted{bias};
        for (int down = 0; down < filter.side; ++down) {
            const int row = mirror_repeating(filter.position(y, down), plane.height);
            for (int across = 0; across < filter.side; ++across) {
                const float tap = filter.taps[down * filter.side + across];
                const Pair pair =
                    plane(mirror_repeating(filter.position(x, across), plane.width), row);
                reference.add(tap * pair.reference);
                distorted.add(tap * pair.distorted);
            }
        }
        out(x, y) = {reference.total(bias), distorted.total(bias)};
    });
    return out;
}

template <class Terms>
Moments filter(const WindowConstants& window, Terms terms) {
    Moments totals;
#pragma unroll
    for (int moment = 0; moment < kMoments; ++moment) {
        Sum sum{window.biases[moment]};
#pragma unroll
        for (int tap = 0; tap < kSpan; ++tap) {
            sum.add(window.taps[tap] * terms(tap)[moment]);
        }
        totals[moment] = sum.total(window.biases[moment]);
    }
    return totals;
}

// The twin of losses in window.rs.
std::array<std::int64_t, kLosses> losses(const WindowConstants& window, const Moments& moments) {
    const auto [x, y, xx, yy, xy] = moments;
    const float variance_x = sycl::fmax(xx - x * x, 0.0F);
    const float variance_y = sycl::fmax(yy - y * y, 0.0F);
    const float deviations = sycl::sqrt(variance_x * variance_y);
    const float unclamped = xy - x * y;
    const float covariance = unclamped < 0.0F && deviations <= 0.0F ? 0.0F : unclamped;

    const float energy = x * x + y * y + window.c1;
    const float spread = variance_x + variance_y + window.c2;
    const float c3 = window.c2 * 0.5F;
    const float luminance = (sycl::fma(-2.0F * x, y, energy) - window.c1) / energy;
    const float contrast = (spread - 2.0F * deviations - window.c2) / spread;
    const float structure = 1.0F - (covariance + c3) / (deviations + c3);
    const int bits = window.fraction_bits;
    return {units(combined(combined(luminance, contrast), structure), bits), units(luminance, bits),
            units(contrast, bits), units(structure, bits)};
}

void sum_losses(Context& context, Plane<Pair> plane, WindowConstants window, std::int64_t* sums) {
    const int width = plane.width + 1 - kSpan;
    const auto rows = scratch_band<Moments>(context, width, plane.height, kSpan - 1);
    for_each_band(plane.height + 1 - kSpan, [&](int top, int count) {
        for_each_point<float_ssim_rows>(context, width, count + kSpan - 1, [=](int x, int y) {
            rows(x, y) = filter(window, [&](int tap) {
                const auto [a, b] = plane(x + tap, top + y);
                return Moments{a, b, a * a, b * b, a * b};
            });
        });
        sum_over_points<float_ssim_losses, kLosses>(context, width, count, sums, [=](int x, int y) {
            return losses(window, filter(window, [&](int tap) { return rows(x, y + tap); }));
        });
    });
}

void measure_scales(Context& context, const Args& args, std::int64_t* sums) {
    Plane<Pair> plane = to_floats(context, args);
    for (int scale = 0; scale <= args.last_scale; ++scale) {
        if (scale > 0) {
            plane = shrink(context, plane, args.shrink, args.window.biases[0]);
        }
        if (scale >= args.first_scale) {
            sum_losses(context, plane, args.window, sums + kLosses * (scale - args.first_scale));
        }
    }
}

const Pass pass("float_ssim", measure_scales);

}  // namespace
}  // namespace ulpgate
