#pragma once

#include "video/frame.hpp"

namespace ulpgate {

// Sums each row from left to right. No term may be negative.
template <class Name>
void sum_magnitudes_in_order(Context& context, const Plane<float>& terms, float* sums) {
    for_each_index<Name>(context, terms.height, [=](std::size_t y) {
        float sum = 0.0F;
        for (int x = 0; x < terms.width; ++x) {
            // Intel's CPU device reorders a loop that it takes for a sum, whatever the flags.
            sum = sycl::fabs(sum + terms(x, static_cast<int>(y)));
        }
        sums[y] = sum;
    });
}

}  // namespace ulpgate
