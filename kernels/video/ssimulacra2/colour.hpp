// From samples to linear RGB, and from there to XYB. The twin of colour.rs.
#pragma once

#include <array>
#include <cstdint>

#include "device/pass.hpp"

namespace ulpgate {

using Pixel = std::array<float, 3>;

struct CurvePoint {
    float value;
    float rise;
};

struct Colour {
    float inverse_peak;
    float luma_offset;
    float luma_gain;
    float chroma_gain;
    float red_from_cr;
    float green_from_cb;
    float green_from_cr;
    float blue_from_cb;
    float last_point;
    std::array<Pixel, 3> opsin;
    float opsin_bias;
    float bias_root;
    std::uint32_t root_seed;
    float x_gain;
    Pixel offsets;

    Pixel linear_rgb(const CurvePoint* curve, float y, float cb, float cr) const {
        const auto linear = [&](float encoded) {
            const float position = sycl::fmin(sycl::fmax(encoded, 0.0F), 1.0F) * last_point;
            const int point = static_cast<int>(position);
            return curve[point].value + curve[point].rise * (position - static_cast<float>(point));
        };
        const float luma = (y * inverse_peak - luma_offset) * luma_gain;
        const float blue = (cb * inverse_peak - 0.5F) * chroma_gain;
        const float red = (cr * inverse_peak - 0.5F) * chroma_gain;
        return {linear(luma + red_from_cr * red),
                linear(luma + green_from_cb * blue + green_from_cr * red),
                linear(luma + blue_from_cb * blue)};
    }

    Pixel xyb(const Pixel& rgb) const {
        const auto cone = [&](const Pixel& mix) {
            return cube_root(mix[0] * rgb[0] + mix[1] * rgb[1] + mix[2] * rgb[2] + opsin_bias) -
                   bias_root;
        };
        const float x = 0.5F * (cone(opsin[0]) - cone(opsin[1]));
        const float y = 0.5F * (cone(opsin[0]) + cone(opsin[1]));
        return {x * x_gain + offsets[0], y + offsets[1], cone(opsin[2]) - y + offsets[2]};
    }

    float cube_root(float cube) const {
        float root = sycl::bit_cast<float>(sycl::bit_cast<std::uint32_t>(cube) / 3 + root_seed);
        for (int step = 0; step < 2; ++step) {
            root = (2.0F * root + cube / (root * root)) * (1.0F / 3.0F);
        }
        return root;
    }
};

}  // namespace ulpgate
