#include "video/ciede/lab.hpp"
#include "video/ciede/series.hpp"
#include "video/frame.hpp"

namespace ulpgate {

class ciede_differences;

namespace ciede {
namespace {

// See siting.rs.
struct Siting {
    int column_shift;
    int row_shift;
    int padded_width;

    float operator()(Samples chroma, int x, int y) const {
        const int overruns = x >> column_shift >= padded_width ? 1 : 0;
        const int column = (x >> column_shift) - overruns * padded_width;
        const int row = (y >> row_shift) + overruns;
        return column < chroma.width && row < chroma.height ? chroma(column, row) : 0;
    }
};

// See difference.rs, for this and for the functions below.
struct Formula {
    Wide half_vivid;
    float least_chroma;
    float lightness_tolerance;
    float hue_tolerance;
    float mid_grey;
    float grey_softening;
    float lightness_slope;
    float chroma_slope;
    float hue_slope;
    float harmonics[4][2];
    float blue;
    float blue_falloff;
    float blue_rotation;
};

struct Args {
    Samples sides[2][3];
    Siting siting;
    Conversion conversion;
    Series series;
    Formula formula;
    float parts;
};

float chroma_of(float a, float b) { return rounded(sqrt(product(a, a) + product(b, b))); }

Wide stretch_of(const Formula& formula, Lab first, Lab second) {
    const float mean = (chroma_of(first.a, first.b) + chroma_of(second.a, second.b)) / 2.0F;
    const float chroma = sycl::fmax(mean, formula.least_chroma);
    const Wide square = product(chroma, chroma);
    const Wide seventh = square * square * (square * chroma);
    const Wide vividness = sqrt(seventh / (seventh + formula.half_vivid));
    return Wide{-0.5F * vividness.high, -0.5F * vividness.low} + 1.5F;
}

struct Hues {
    float mean_turns;
    float change;
};

Hues compare_hues(Wide eighth_turn, float first, float second) {
    const float change = second - first;
    const float wraps = sycl::fabs(change) >= 4.0F * eighth_turn.high ? 1.0F : 0.0F;
    const float eighths = 8.0F * sycl::copysign(wraps, change);
    return {((first + second) / (8.0F * eighth_turn.high) + wraps) / 2.0F,
            change - eighths * eighth_turn.high - eighths * eighth_turn.low};
}

float hue_weight(const Formula& formula, const Series& series, float turns) {
    float weight = 1.0F;
#pragma unroll
    for (int n = 0; n < 4; ++n) {
        const float phase = static_cast<float>(n + 1) * turns + formula.harmonics[n][1];
        weight += formula.harmonics[n][0] * series.cosine(phase);
    }
    return weight;
}

float coupling(const Formula& formula, const Series& series, float mean_chroma, float turns) {
    const float chroma = sycl::fmax(mean_chroma, formula.least_chroma);
    const float square = chroma * chroma;
    const float seventh = square * square * (square * chroma);
    const float vividness = sycl::sqrt(seventh / (seventh + formula.half_vivid.high));
    const float distance = turns - formula.blue;
    const float bell = series.power_of_two(distance * distance * formula.blue_falloff);
    return -2.0F * vividness * series.sine(formula.blue_rotation * bell);
}

float difference(const Formula& formula, const Series& series, Lab first, Lab second) {
    const float from_grey = (first.l + second.l) / 2.0F - formula.mid_grey;
    const float square = from_grey * from_grey;
    const float scale =
        1.0F + formula.lightness_slope * square / sycl::sqrt(formula.grey_softening + square);
    const float lightness = (second.l - first.l) / (formula.lightness_tolerance * scale);

    const Wide stretch = stretch_of(formula, first, second);
    first.a = rounded(stretch * first.a);
    second.a = rounded(stretch * second.a);
    const float first_chroma = chroma_of(first.a, first.b);
    const float second_chroma = chroma_of(second.a, second.b);
    const float mean = (first_chroma + second_chroma) / 2.0F;
    const float chroma = (second_chroma - first_chroma) / (1.0F + formula.chroma_slope * mean);

    const Hues hues = compare_hues(series.eighth_turn, series.angle(first.a, first.b),
                                   series.angle(second.a, second.b));
    const float chord =
        2.0F * sycl::sqrt(first_chroma * second_chroma) * series.sine(hues.change / 2.0F);
    const float weight = hue_weight(formula, series, hues.mean_turns);
    const float hue = chord / (formula.hue_tolerance * (1.0F + formula.hue_slope * mean * weight));
    const float coupled = coupling(formula, series, mean, hues.mean_turns) * chroma * hue;
    return sycl::sqrt(lightness * lightness + chroma * chroma + hue * hue + coupled);
}

// The low 32 bits of each difference are added apart from the rest, so that neither sum overflows.
void total_difference(Context& context, const Args& args, std::uint64_t* totals) {
    const Samples luma = args.sides[0][0];
    sum_over_points<ciede_differences, 2>(
        context, luma.width, luma.height, totals, [=](int x, int y) {
            const auto colour = [&](const Samples(&planes)[3]) {
                return args.conversion(planes[0](x, y), args.siting(planes[1], x, y),
                                       args.siting(planes[2], x, y));
            };
            const float distance =
                difference(args.formula, args.series, colour(args.sides[0]), colour(args.sides[1]));
            const auto term = static_cast<std::uint64_t>(distance * args.parts);
            return std::array{term >> 32, term & UINT32_MAX};
        });
}

const Pass pass("ciede", total_difference);

}  // namespace
}  // namespace ciede
}  // namespace ulpgate
