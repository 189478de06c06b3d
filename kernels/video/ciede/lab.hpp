// From Y'CbCr to CIELAB, as in lab.rs.
#pragma once

#include "video/ciede/wide.hpp"

namespace ulpgate::ciede {

struct Lab {
    float l;
    float a;
    float b;
};

struct Toe {
    float knee;
    Wide slope;
    Wide offset;

    bool covers(Wide input) const { return rounded(input) <= knee; }
    Wide operator()(Wide input) const { return slope * input + offset; }
};

struct Conversion {
    float black;
    float neutral;
    Wide luma_gain;
    Wide lift;
    Wide red_from_cr;
    Wide green_from_cb;
    Wide green_from_cr;
    Wide blue_from_cb;
    Toe srgb;
    Wide to_xyz[3][3];
    Toe lightness;
    float gains[3];
    float lightness_offset;

    Wide linear(Wide encoded) const {
        const Wide square = encoded * encoded;
        return srgb.covers(encoded) ? srgb(encoded) : square * root<5>(square);
    }

    float compressed(int axis, Wide red, Wide green, Wide blue) const {
        const Wide* parts = to_xyz[axis];
        const Wide amount = parts[0] * red + parts[1] * green + parts[2] * blue;
        return rounded(lightness.covers(amount) ? lightness(amount) : root<3>(amount));
    }

    Lab operator()(float luma, float cb, float cr) const {
        const Wide grey = luma_gain * (luma - black) + lift;
        cb -= neutral;
        cr -= neutral;
        const Wide red = linear(grey + red_from_cr * cr);
        const Wide green = linear(grey + green_from_cb * cb + green_from_cr * cr);
        const Wide blue = linear(grey + blue_from_cb * cb);
        const float x = compressed(0, red, green, blue);
        const float y = compressed(1, red, green, blue);
        const float z = compressed(2, red, green, blue);
        return {sycl::fma(gains[0], y, lightness_offset), rounded(sum(x, -y) * gains[1]),
                rounded(sum(y, -z) * gains[2])};
    }
};

}  // namespace ulpgate::ciede
