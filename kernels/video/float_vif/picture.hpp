// A plane as float_vif and the SpEED extractors see it: in signed 8-bit steps, and prescaled.
#pragma once

#include "video/float_vif/gaussian.hpp"

namespace ulpgate {

// Mirrors Source in prescale.rs.
struct Source {
    int index;
    float weight;
};

// Mirrors DevicePicture in picture.rs.
struct Picture {
    Samples plane;
    // With no width, grey is subtracted instead.
    Samples less;
    const Source* columns;
    const Source* rows;
    // Sources for each column or row; none when the plane keeps its size.
    int count;
    int normalised;
    int width;
    int height;
    int grey;
    float step;

    float unscaled(int x, int y) const {
        return static_cast<float>(plane(x, y) - (less.width == 0 ? grey : less(x, y))) * step;
    }

    float operator()(int x, int y) const {
        if (count == 0) {
            return unscaled(x, y);
        }
        float sum = 0.0F;
        float weights = 0.0F;
        for (int down = 0; down < count; ++down) {
            const Source row = rows[y * count + down];
            for (int across = 0; across < count; ++across) {
                const Source column = columns[x * count + across];
                const float weight = column.weight * row.weight;
                accumulate(sum, unscaled(column.index, row.index) * weight);
                accumulate(weights, weight);
            }
        }
        return normalised != 0 ? sum / weights : sum;
    }
};

}  // namespace ulpgate
