// The transcendental functions of CIEDE2000, as in series.rs.
#pragma once

#include "video/ciede/wide.hpp"

namespace ulpgate::ciede {

template <int N>
float polynomial(const float (&coefficients)[N], float x) {
    float value = coefficients[0];
#pragma unroll
    for (int n = 1; n < N; ++n) {
        value = value * x + coefficients[n];
    }
    return value;
}

struct Series {
    Wide eighth_turn;
    float tan_sixteenth_turn;
    Wide minus_third;
    float of_arctangent[11];
    float of_sine[6];
    float of_exponential[8];

    float sine(float radians) const {
        const float square = radians * radians;
        return radians + radians * square * polynomial(of_sine, square);
    }

    float cosine(float turns) const {
        const float from_whole = turns - static_cast<float>(nearest_whole(turns));
        return sine((0.25F - sycl::fabs(from_whole)) * (8.0F * eighth_turn.high));
    }

    float power_of_two(float unlimited) const {
        const float exponent = sycl::fmax(unlimited, -40.0F);
        const int whole = nearest_whole(exponent);
        const auto scale = sycl::bit_cast<float>((whole + 127) << 23);
        return scale * polynomial(of_exponential, exponent - static_cast<float>(whole));
    }

    float angle(float x, float y) const {
        const bool steep = sycl::fabs(y) > sycl::fabs(x);
        const float shorter = sycl::fabs(steep ? x : y);
        const float longer = sycl::fabs(steep ? y : x);
        const float diagonal = shorter > longer * tan_sixteenth_turn ? 1.0F : 0.0F;
        const Wide tangent =
            sum(shorter, -longer * diagonal) / sum(longer + kTiny, shorter * diagonal);
        const Wide square = tangent * tangent;
        const float tail = rounded(square) * polynomial(of_arctangent, rounded(square));
        const Wide rest = tangent + tangent * square * (minus_third + tail);

        const float in_quadrant = steep ? 2.0F - diagonal : diagonal;
        const float eighths = x < 0.0F ? 4.0F - in_quadrant : in_quadrant;
        const float upper = rounded(eighth_turn * eighths + (steep != (x < 0.0F) ? -rest : rest));
        return y < 0.0F ? rounded(eighth_turn * 8.0F + -upper) : upper;
    }
};

}  // namespace ulpgate::ciede
