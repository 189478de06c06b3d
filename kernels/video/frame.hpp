// Frames on the device, and the borders that filters share.
#pragma once

#include <algorithm>
#include <cstdint>

#include "device/pass.hpp"

namespace ulpgate {

// Rows follow each other with no gap. Plane<const uint16_t> mirrors DevicePlane in frame.rs.
template <class T>
struct Plane {
    T* samples;
    int width;
    int height;

    T& operator()(int x, int y) const { return samples[y * width + x]; }
};

// Samples take 16 bits at every depth.
using Samples = Plane<const std::uint16_t>;

template <class T>
Plane<T> scratch_plane(Context& context, int width, int height) {
    return {context.scratch<T>(static_cast<std::size_t>(width) * height), width, height};
}

// What lies between the two passes of a filter is kept for this many rows at a time.
constexpr int kBandRows = 256;

// Scratch for a band of a plane, and for the extra rows that its filter reaches.
template <class T>
Plane<T> scratch_band(Context& context, int width, int height, int extra = 0) {
    return scratch_plane<T>(context, width, std::min(height, kBandRows + extra));
}

// Calls visit(top, rows) for each band of a plane.
template <class Visit>
void for_each_band(int height, Visit visit) {
    for (int top = 0; top < height; top += kBandRows) {
        visit(top, std::min(kBandRows, height - top));
    }
}

// Reflects about the edge sample: -1 is 1. It reaches at most size - 1 outside.
inline int mirror(int index, int size) {
    const int inside = index < 0 ? -index : index;
    return inside < size ? inside : 2 * size - 2 - inside;
}

// Reflects about the edge itself: -1 is 0. It reaches at most size outside.
inline int mirror_repeating(int index, int size) {
    const int inside = index < 0 ? -index - 1 : index;
    return inside < size ? inside : 2 * size - 1 - inside;
}

}  // namespace ulpgate
