#include "video/cambi/highest.hpp"
#include "video/frame.hpp"

namespace ulpgate {

class cambi_levels;
class cambi_flatness;
class cambi_mode_filter;
class cambi_scores;

namespace cambi {
namespace {

using Levels = Plane<std::uint16_t>;

struct Step {
    float weight;
    std::uint16_t darkest;
    std::uint16_t brightest;
};

struct Scale {
    int width;
    int height;
    std::uint32_t kept;
};

struct Args {
    Samples source;
    const int* columns;
    const int* rows;
    const Step* steps;
    const float* reciprocals;
    std::array<Scale, kScales> scales;
    int width;
    int height;
    int depth;
    int smoothed;
    int halvings;
    int flat_radius;
    int flat_threshold;
    int radius;
    int step_count;
    int brightest;
    float parts;
};

// Marks a flat pixel, in a bit that its level leaves free.
constexpr int kFlat = 1 << 15;

Levels ten_bit_levels(Context& context, const Args& args) {
    const auto levels = scratch_plane<std::uint16_t>(context, args.width, args.height);
    for_each_point<cambi_levels>(context, args.width, args.height, [=](int x, int y) {
        const auto at = [&](int column, int row) {
            const int sample = args.source(args.columns[column], args.rows[row]);
            return ((sample << (16 - args.depth) >> 5) + 1) >> 1;
        };
        const int right = sycl::min(x + args.smoothed, args.width - 1);
        const int below = sycl::min(y + args.smoothed, args.height - 1);
        levels(x, y) = (at(x, y) + at(right, y) + at(x, below) + at(right, below)) / 4;
    });
    return levels;
}

// The first scale's levels, with their marks.
Levels mark_flat(Context& context, const Args& args, Levels levels) {
    const Scale first = args.scales[0];
    const auto marked = scratch_plane<std::uint16_t>(context, first.width, first.height);
    for_each_point<cambi_flatness>(context, first.width, first.height, [=](int x, int y) {
        const int centre_x = x << args.halvings;
        const int centre_y = y << args.halvings;
        const int last_column = sycl::min(centre_x + args.flat_radius, args.width - 1);
        const int last_row = sycl::min(centre_y + args.flat_radius, args.height - 1);
        int even = 0;
        for (int row = sycl::max(centre_y - args.flat_radius, 0); row <= last_row; ++row) {
            const int below = sycl::min(row + 1, args.height - 1);
            for (int at = sycl::max(centre_x - args.flat_radius, 0); at <= last_column; ++at) {
                const int right = sycl::min(at + 1, args.width - 1);
                even +=
                    levels(at, row) == levels(right, row) && levels(at, row) == levels(at, below);
            }
        }
        marked(x, y) = levels(centre_x, centre_y) | (even > args.flat_threshold ? kFlat : 0);
    });
    return marked;
}

int mode(int a, int b, int c) {
    const int unless_first = b == c ? b : sycl::min(a, sycl::min(b, c));
    return a == b || a == c ? a : unless_first;
}

// Filters every stride-th level of marked, and keeps the marks.
Levels mode_filter(Context& context, Levels marked, int stride, Scale scale) {
    const auto filtered = scratch_plane<std::uint16_t>(context, scale.width, scale.height);
    for_each_point<cambi_mode_filter>(context, scale.width, scale.height, [=](int x, int y) {
        const int reach = x == 0 || x == scale.width - 1 ? 0 : 1;
        const auto across = [&](int row) {
            const auto at = [&](int column) {
                return marked(column * stride, row * stride) & ~kFlat;
            };
            return mode(at(x - reach), at(x), at(x + reach));
        };
        const int pixel = marked(x * stride, y * stride);
        filtered(x, y) = y == 0 || y == scale.height - 1
                             ? pixel
                             : mode(across(y - 1), across(y), across(y + 1)) | (pixel & kFlat);
    });
    return filtered;
}

// Each work-item slides one column's window down a strip of rows. Taller strips spend less on
// filling the first window, and fewer need less memory.
int strip_height(int height) { return sycl::max(32, ceil_div(height, 32)); }
int strip_count(int height) { return ceil_div(height, strip_height(height)); }

// One work-item's histogram. Those of adjacent columns are interleaved, to be read together.
struct Histogram {
    std::uint16_t* counts;
    int stride;

    std::uint16_t& operator[](int level) const { return counts[level * stride]; }
};

float score(const Args& args, Histogram histogram, int level) {
    const int same = histogram[level];
    float best = 0.0F;
    for (int size = 1; size <= args.step_count; ++size) {
        const Step step = args.steps[size - 1];
        if (step.darkest <= level && level <= step.brightest) {
            const int below = level >= size ? histogram[level - size] : 0;
            const int other = sycl::max(int{histogram[level + size]}, below);
            const float product =
                step.weight * static_cast<float>(same) * static_cast<float>(other);
            best = sycl::fmax(best, product * args.reciprocals[same + other]);
        }
    }
    return best;
}

void score_strip(const Args& args, Levels filtered, Histogram histogram, int x, int top, int bottom,
                 Scores scores) {
    // A pixel that is not flat comes out as brighter than any level that is counted.
    const auto level_at = [&](int column, int row) { return filtered(column, row) ^ kFlat; };
    int last_scored = -1;
    for (int y = top; y < bottom; ++y) {
        scores(x, y) = 0;
        last_scored = level_at(x, y) <= args.brightest ? y : last_scored;
    }
    if (last_scored < 0) {
        return;
    }
    const int first_row = sycl::max(top - args.radius, 0);
    const int last_column = sycl::min(x + args.radius, filtered.width - 1);
    for (int row = first_row; row <= last_scored + args.radius; ++row) {
        const int oldest = row - 2 * args.radius - 1;
        for (int column = sycl::max(x - args.radius, 0); column <= last_column; ++column) {
            const int entering = row < filtered.height ? level_at(column, row) : kFlat;
            const int leaving = oldest >= first_row ? level_at(column, oldest) : kFlat;
            if (entering != leaving && entering <= args.brightest) {
                ++histogram[entering];
            }
            if (entering != leaving && leaving <= args.brightest) {
                --histogram[leaving];
            }
        }
        const int y = row - args.radius;
        if (y >= top && level_at(x, y) <= args.brightest) {
            scores(x, y) = sycl::bit_cast<std::uint32_t>(score(args, histogram, level_at(x, y)));
        }
    }
}

struct Scoring {
    Levels filtered;
    Scores scores;
};

int item_count(const Scoring& scale) {
    return scale.filtered.width * strip_count(scale.filtered.height);
}

void score_scales(Context& context, const Args& args, const std::array<Scoring, kScales>& scales) {
    int items = 0;
    for (const Scoring& scale : scales) {
        items += item_count(scale);
    }
    const std::size_t size = static_cast<std::size_t>(args.brightest + 1) * items;
    auto* counts = context.scratch<std::uint16_t>(size);
    context.queue().memset(counts, 0, size * sizeof(*counts));
    for_each_index<cambi_scores>(context, items, [=](std::size_t index) {
        const auto [number, own, rest] = locate(scales, static_cast<int>(index),
                                                [](const Scoring& it) { return item_count(it); });
        const int width = own.filtered.width;
        const int x = rest % width;
        const Histogram histogram{counts + (index - x) * (args.brightest + 1) + x, width};
        const int rows = strip_height(own.filtered.height);
        const int top = rest / width * rows;
        const int bottom = sycl::min(top + rows, own.filtered.height);
        score_strip(args, own.filtered, histogram, x, top, bottom, own.scores);
    });
}

void pool_scales(Context& context, const Args& args, Pool* pools) {
    Levels levels = mark_flat(context, args, ten_bit_levels(context, args));
    std::array<Scoring, kScales> scorings{};
    Selections selections{};
    for (int index = 0; index < kScales; ++index) {
        const Scale scale = args.scales[index];
        levels = mode_filter(context, levels, index == 0 ? 1 : 2, scale);
        const Scores scores = scratch_plane<std::uint32_t>(context, scale.width, scale.height);
        scorings[index] = {levels, scores};
        selections[index] = {scores, scale.kept};
    }
    score_scales(context, args, scorings);
    sum_highest(context, selections, args.parts, pools);
}

const Pass pass("cambi", pool_scales);

}  // namespace
}  // namespace cambi
}  // namespace ulpgate
