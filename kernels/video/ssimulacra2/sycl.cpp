#include <utility>

#include "video/frame.hpp"
#include "video/ssimulacra2/colour.hpp"

namespace ulpgate {

class ssimulacra2_linear;
class ssimulacra2_halve;
class ssimulacra2_xyb;
class ssimulacra2_blur_rows;
class ssimulacra2_blur_columns;
class ssimulacra2_errors;
class ssimulacra2_sum_runs;

namespace {

constexpr int kScales = 6;
constexpr int kMoments = 5;
constexpr int kErrors = 6;

using Errors = std::array<float, kErrors>;

struct Method {
    std::array<float, 3> gains;
    std::array<float, 2> feedback;
    int lag;
    int echo;
    int run;
    float stabiliser;
};

struct Args {
    std::array<std::array<Samples, 3>, 2> sides;
    const CurvePoint* curve;
    Colour colour;
    std::uint16_t chroma_across;
    std::uint16_t chroma_down;
    Method method;
    int scales;
    std::array<std::array<int, 3>, kScales> weighs_structure;
};

// Planes of one size, one after another.
struct Stack {
    float* samples;
    int width;
    int height;

    float& operator()(int plane, int x, int y) const {
        return samples[(static_cast<std::size_t>(plane) * height + y) * width + x];
    }
    Stack from(int plane) const {
        return {samples + static_cast<std::size_t>(plane) * height * width, width, height};
    }
};

Stack scratch_stack(Context& context, int planes, int width, int height) {
    return {context.scratch<float>(static_cast<std::size_t>(planes) * width * height), width,
            height};
}

// In an image, plane 2 * channel is the reference's and the next is the distorted side's.
Stack to_linear(Context& context, const Args& args) {
    const Samples luma = args.sides[0][0];
    const Stack out = scratch_stack(context, 6, luma.width, luma.height);
    for_each_point<ssimulacra2_linear>(context, out.width, out.height, [=](int x, int y) {
        const int cx = x >> args.chroma_across;
        const int cy = y >> args.chroma_down;
#pragma unroll
        for (int side = 0; side < 2; ++side) {
            const auto& planes = args.sides[side];
            const Pixel rgb = args.colour.linear_rgb(args.curve, planes[0](x, y), planes[1](cx, cy),
                                                     planes[2](cx, cy));
            out(side, x, y) = rgb[0];
            out(2 + side, x, y) = rgb[1];
            out(4 + side, x, y) = rgb[2];
        }
    });
    return out;
}

Stack halve(Context& context, Stack image) {
    const Stack out =
        scratch_stack(context, 6, ceil_div(image.width, 2), ceil_div(image.height, 2));
    for_each_point<ssimulacra2_halve>(context, out.width, out.height, [=](int x, int y) {
        const int right = sycl::min(2 * x + 1, image.width - 1);
        const int below = sycl::min(2 * y + 1, image.height - 1);
        for (int plane = 0; plane < 6; ++plane) {
            out(plane, x, y) = (image(plane, 2 * x, 2 * y) + image(plane, right, 2 * y) +
                                image(plane, 2 * x, below) + image(plane, right, below)) *
                               0.25F;
        }
    });
    return out;
}

void to_xyb_in_place(Context& context, Colour colour, Stack image) {
    for_each_point<ssimulacra2_xyb>(context, image.width, image.height, [=](int x, int y) {
        for (int side = 0; side < 2; ++side) {
            const Pixel xyb =
                colour.xyb({image(side, x, y), image(2 + side, x, y), image(4 + side, x, y)});
            image(side, x, y) = xyb[0];
            image(2 + side, x, y) = xyb[1];
            image(4 + side, x, y) = xyb[2];
        }
    });
}

// The recursion of blur.rs along one line.
template <class Read, class Write>
void blur_line(const Method& method, int size, Read read, Write write) {
    std::array<float, 3> last{};
    std::array<float, 3> before{};
    for (int at = 0; at < size + method.lag; ++at) {
        const float fed =
            (at >= method.echo ? read(at - method.echo) : 0.0F) + (at < size ? read(at) : 0.0F);
        before =
            std::exchange(last, {method.gains[0] * fed + method.feedback[0] * last[0] - before[0],
                                 method.gains[1] * fed + method.feedback[1] * last[1] - before[1],
                                 method.gains[2] * fed - before[2]});
        if (at >= method.lag) {
            write(at - method.lag, last[0] + last[1] + last[2]);
        }
    }
}

// Blurs the first count of x, y, xx, yy and xy, where x and y are the two planes of pixels.
void blur_moments(Context& context, Method method, Stack pixels, int count, Stack rows, Stack out) {
    for_each_index<ssimulacra2_blur_rows>(context, count * pixels.height, [=](std::size_t line) {
        const int moment = static_cast<int>(line) / pixels.height;
        const int y = static_cast<int>(line) % pixels.height;
        const int first = moment % 2;
        const int second = moment == 2 ? 0 : 1;
        blur_line(
            method, pixels.width,
            [&](int x) { return pixels(first, x, y) * (moment < 2 ? 1.0F : pixels(second, x, y)); },
            [&](int x, float value) { rows(moment, x, y) = value; });
    });
    for_each_index<ssimulacra2_blur_columns>(context, count * pixels.width, [=](std::size_t line) {
        const int moment = static_cast<int>(line) / pixels.width;
        const int x = static_cast<int>(line) % pixels.width;
        blur_line(
            method, pixels.height, [&](int y) { return rows(moment, x, y); },
            [&](int y, float value) { out(moment, x, y) = value; });
    });
}

// This and errors are the twins of errors.rs.
float structure_error(float stabiliser, float x, float y, float xx, float yy, float xy) {
    const float luminance = 1.0F - (x - y) * (x - y);
    const float shared = 2.0F * (xy - x * y) + stabiliser;
    const float spread = (xx - x * x) + (yy - y * y) + stabiliser;
    const float error = ((spread - shared) + (1.0F - luminance) * shared) / spread;
    return error > 0.0F ? error : 0.0F;
}

Errors errors(float structure, float edge, float distorted_edge) {
    const float growth = (distorted_edge - edge) / (1.0F + edge);
    const float added = growth > 0.0F ? growth : 0.0F;
    const float lost = added - growth;
    const auto fourth = [](float error) { return (error * error) * (error * error); };
    return {structure, added, lost, fourth(structure), fourth(added), fourth(lost)};
}

void add(Errors& sums, const Errors& terms) {
#pragma unroll
    for (int n = 0; n < kErrors; ++n) {
        accumulate(sums[n], terms[n]);
    }
}

void sum_errors(Context& context, Method method, Stack pixels, Stack blurred, bool with_structure,
                Errors* columns) {
    const auto runs = scratch_plane<Errors>(context, pixels.width,
                                            ceil_div(pixels.height + method.lag, method.run));
    for_each_point<ssimulacra2_errors>(context, runs.width, runs.height, [=](int x, int run) {
        const int top = run * method.run - method.lag;
        Errors sums{};
        for (int y = sycl::max(top, 0); y < sycl::min(top + method.run, pixels.height); ++y) {
            const auto at = [&](int moment) { return blurred(moment, x, y); };
            const float structure = with_structure ? structure_error(method.stabiliser, at(0),
                                                                     at(1), at(2), at(3), at(4))
                                                   : 0.0F;
            add(sums, errors(structure, sycl::fabs(pixels(0, x, y) - at(0)),
                             sycl::fabs(pixels(1, x, y) - at(1))));
        }
        runs(x, run) = sums;
    });
    for_each_index<ssimulacra2_sum_runs>(context, runs.width, [=](std::size_t x) {
        Errors sums{};
        for (int run = 0; run < runs.height; ++run) {
            add(sums, runs(static_cast<int>(x), run));
        }
        columns[x] = sums;
    });
}

// Gives the sums of every column, scale by scale and channel by channel.
void measure(Context& context, const Args& args, Errors* columns) {
    Stack linear = to_linear(context, args);
    // Every scale and channel uses the same memory for its blurs.
    Stack rows = scratch_stack(context, kMoments, linear.width, linear.height);
    Stack blurred = scratch_stack(context, kMoments, linear.width, linear.height);
    for (int scale = 0; scale < args.scales; ++scale) {
        const Stack image = linear;
        if (scale + 1 < args.scales) {
            linear = halve(context, image);
        }
        to_xyb_in_place(context, args.colour, image);
        rows = {rows.samples, image.width, image.height};
        blurred = {blurred.samples, image.width, image.height};
        for (int channel = 0; channel < 3; ++channel) {
            const bool with_structure = args.weighs_structure[scale][channel] != 0;
            const Stack pixels = image.from(2 * channel);
            blur_moments(context, args.method, pixels, with_structure ? kMoments : 2, rows,
                         blurred);
            sum_errors(context, args.method, pixels, blurred, with_structure, columns);
            columns += image.width;
        }
    }
}

const Pass pass("ssimulacra2", measure);

}  // namespace
}  // namespace ulpgate
