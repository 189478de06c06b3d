// The Gaussian filters of float_vif and the SpEED extractors.
#pragma once

#include "video/frame.hpp"

namespace ulpgate {

// Mirrors DeviceGaussian in gaussian.rs.
struct Gaussian {
    const float* taps;
    std::int64_t radius;

    // Calls visit(tap, place) for each tap around centre, on a line of size samples.
    template <class Visit>
    void around(int centre, int size, Visit visit) const {
        const auto reach = static_cast<int>(radius);
        for (int offset = -reach; offset <= reach; ++offset) {
            visit(taps[reach + offset], mirror(centre + offset, size));
        }
    }

    template <class Value>
    float weigh(int centre, int size, Value value) const {
        float sum = 0.0F;
        around(centre, size, [&](float tap, int place) { accumulate(sum, tap * value(place)); });
        return sum;
    }

    // One point of a plane filtered down and then across.
    float blur(const Plane<float>& plane, int x, int y) const {
        return weigh(x, plane.width, [&](int column) {
            return weigh(y, plane.height, [&](int row) { return plane(column, row); });
        });
    }
};

}  // namespace ulpgate
