#include "video/float_motion/magnitudes.hpp"

namespace ulpgate {

class float_motion_blur_columns;
class float_motion_blur_rows;
class float_motion_halve;
class float_motion_sum_rows;

namespace {

using Taps = std::array<float, 5>;

struct Blur {
    Taps down_columns;
    Taps along_rows;
    int mid_grey;
};

struct Between {
    int before;
    float fraction;
};

struct Args {
    std::array<Samples, 2> frames;
    const Between* half_columns;
    const Between* half_rows;
    int halves;
    Blur blur;
};

// The earlier and the current frame's value at one point.
struct alignas(8) Pair {
    float earlier;
    float current;

    float difference() const { return sycl::fabs(earlier - current); }
    Pair operator+(Pair other) const { return {earlier + other.earlier, current + other.current}; }
    Pair operator*(float weight) const { return {earlier * weight, current * weight}; }
};

template <class Value>
Pair filter(const Taps& taps, int centre, int size, Value value) {
    const auto term = [&](int tap) { return value(mirror(centre + tap - 2, size)) * taps[tap]; };
    return term(0) + term(1) + term(2) + term(3) + term(4);
}

void sum_rows(Context& context, const Plane<float>& terms, float* sums) {
    sum_magnitudes_in_order<float_motion_sum_rows>(context, terms, sums);
}

void sum_halved(Context& context, const Args& args, const Plane<Pair>& blurred, float* sums) {
    const auto differences =
        scratch_plane<float>(context, ceil_div(blurred.width, 2), ceil_div(blurred.height, 2));
    const auto halve = [=](int x, int y) {
        const auto [column, right] = args.half_columns[x];
        const auto [row, down] = args.half_rows[y];
        const float left = 1.0F - right;
        const float up = 1.0F - down;
        const Pair half = blurred(column, row) * (up * left) +
                          blurred(column + 1, row) * (up * right) +
                          blurred(column, row + 1) * (down * left) +
                          blurred(column + 1, row + 1) * (down * right);
        differences(x, y) = half.difference();
    };
    for_each_point<float_motion_halve>(context, differences.width, differences.height, halve);
    sum_rows(context, differences, sums);
}

void row_sums(Context& context, const Args& args, float* sums) {
    const int width = args.frames[0].width;
    const int height = args.frames[0].height;
    const auto columns = scratch_plane<Pair>(context, width, height);
    for_each_point<float_motion_blur_columns>(context, width, height, [=](int x, int y) {
        columns(x, y) = filter(args.blur.down_columns, y, height, [&](int row) {
            return Pair{static_cast<float>(args.frames[0](x, row) - args.blur.mid_grey),
                        static_cast<float>(args.frames[1](x, row) - args.blur.mid_grey)};
        });
    });
    const auto blurred =
        args.halves != 0 ? scratch_plane<Pair>(context, width, height) : Plane<Pair>{};
    const auto differences = scratch_plane<float>(context, width, height);
    for_each_point<float_motion_blur_rows>(context, width, height, [=](int x, int y) {
        const Pair pair =
            filter(args.blur.along_rows, x, width, [&](int at) { return columns(at, y); });
        differences(x, y) = pair.difference();
        if (args.halves != 0) {
            blurred(x, y) = pair;
        }
    });
    sum_rows(context, differences, sums);
    if (args.halves != 0) {
        sum_halved(context, args, blurred, sums + height);
    }
}

const Pass pass("float_motion", row_sums);

}  // namespace
}  // namespace ulpgate
