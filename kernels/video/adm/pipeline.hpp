// The steps of ADM on the device, for any scale with the operations of arithmetic.rs.
#pragma once

#include "video/frame.hpp"

namespace ulpgate::adm {

constexpr int kScales = 4;
constexpr int kBands = 3;
// A row has a sum for each band of the reference's, the restored and the added detail.
constexpr int kSums = 3 * kBands;

template <class T>
using Bands = std::array<T, kBands>;

template <class T>
struct Mask {
    T around;
    T extra;
};

// Mirrors Axis in layout.rs.
struct Axis {
    int size;
    int margin;
    int first_needed;
    int needed_count;

    int counted() const { return size - 2 * margin; }
};

struct Layout {
    Axis x;
    Axis y;
};

// The far edge repeats its sample; the near one does not.
inline int border(int index, int size) {
    return mirror_repeating(index < 0 ? -index : index, size);
}

// The needed part of a scale's planes, one after another.
template <class T>
struct Fields {
    static constexpr int kReference = 0;
    static constexpr int kRestored = kReference + kBands;
    static constexpr int kAdded = kRestored + kBands;
    static constexpr int kMaskOfAdded = kAdded + kBands;
    static constexpr int kMaskOfRestored = kMaskOfAdded + 1;
    static constexpr int kHalves = kMaskOfRestored + 1;
    static constexpr int kCount = kHalves + 2;

    T* values;
    Layout layout;

    Fields(Context& context, const Layout& layout)
        : values(context.scratch<T>(std::size_t{kCount} * layout.x.needed_count *
                                    layout.y.needed_count)),
          layout(layout) {}

    T& operator()(int field, int x, int y) const {
        const int row = field * layout.y.needed_count + y - layout.y.first_needed;
        return values[row * layout.x.needed_count + x - layout.x.first_needed];
    }

    Bands<T> bands(int first, int x, int y) const {
        return {(*this)(first, x, y), (*this)(first + 1, x, y), (*this)(first + 2, x, y)};
    }

    T sum_around(int field, int x, int y) const {
        const auto column = [&](int at) {
            return (*this)(field, at, border(y - 1, layout.y.size)) + (*this)(field, at, y) +
                   (*this)(field, at, border(y + 1, layout.y.size));
        };
        return column(border(x - 1, layout.x.size)) + column(x) +
               column(border(x + 1, layout.x.size));
    }
};

// One point of the wavelet transform: returns its detail, and leaves the rest in half.
template <class T, class Scale, class Image>
Bands<T> transform(const Scale& scale, int width, int height, int x, int y, T& half, Image image) {
    std::array<T, 4> lows;
    std::array<T, 4> highs;
#pragma unroll
    for (int tap = 0; tap < 4; ++tap) {
        const int column = border(2 * x - 1 + tap, width);
        const auto at = [&](int row) { return image(column, border(2 * y + row, height)); };
        const auto [low, high] = scale.filter_column({at(-1), at(0), at(1), at(2)});
        lows[tap] = low;
        highs[tap] = high;
    }
    const auto [low, vertical] = scale.filter_row(lows);
    const auto [horizontal, diagonal] = scale.filter_row(highs);
    half = low;
    return {horizontal, vertical, diagonal};
}

// Transforms both sides of images(side, x, y), and splits the distorted detail in two.
template <class Name, class T, class Scale, class Images>
void split(Context& context, const Scale& scale, int width, int height, Images images,
           const Fields<T>& out) {
    using F = Fields<T>;
    const auto point = [=](int column, int row) {
        const int x = out.layout.x.first_needed + column;
        const int y = out.layout.y.first_needed + row;
        std::array<T, 2> halves;
        const auto detail = [&](int side) {
            return transform(scale, width, height, x, y, halves[side],
                             [&](int at_x, int at_y) { return images(side, at_x, at_y); });
        };
        const Bands<T> reference = detail(0);
        const Bands<T> distorted = detail(1);
        const bool aligned = scale.aligned(reference, distorted);
        Bands<T> restored;
        Bands<T> added;
#pragma unroll
        for (int band = 0; band < kBands; ++band) {
            restored[band] = scale.restore(reference[band], distorted[band], aligned);
            added[band] = distorted[band] - restored[band];
            out(F::kReference + band, x, y) = reference[band];
            out(F::kRestored + band, x, y) = restored[band];
            out(F::kAdded + band, x, y) = added[band];
        }
        out(F::kMaskOfAdded, x, y) = scale.mask(added).around;
        out(F::kMaskOfRestored, x, y) = scale.mask(restored).around;
        out(F::kHalves, x, y) = halves[0];
        out(F::kHalves + 1, x, y) = halves[1];
    };
    for_each_point<Name>(context, out.layout.x.needed_count, out.layout.y.needed_count, point);
}

// The terms that a counted point adds to its row's sums.
template <class Sum, class T, class Scale>
std::array<Sum, kSums> cubes(const Scale& scale, const Fields<T>& fields, int column, int row) {
    using F = Fields<T>;
    const int x = fields.layout.x.margin + column;
    const int y = fields.layout.y.margin + row;
    const Bands<T> restored = fields.bands(F::kRestored, x, y);
    const Bands<T> added = fields.bands(F::kAdded, x, y);
    const T by_added = fields.sum_around(F::kMaskOfAdded, x, y) + scale.mask(added).extra;
    const T by_restored = fields.sum_around(F::kMaskOfRestored, x, y) + scale.mask(restored).extra;
    std::array<Sum, kSums> terms;
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
        terms[F::kReference + band] =
            scale.reference_cube(band, fields(F::kReference + band, x, y));
        terms[F::kRestored + band] = scale.visible_cube(band, restored[band], by_added);
        terms[F::kAdded + band] = scale.visible_cube(band, added[band], by_restored);
    }
    return terms;
}

// Splits each scale in turn, and has sum_rows(context, scale, fields, sums) add up its rows.
template <class FromSamples, class FromHalves, class T, class Args, class Centre, class Sum,
          class SumRows>
void measure(Context& context, const Args& args, Centre centre, Sum* sums, SumRows sum_rows) {
    const Samples reference = args.images[0];
    const Samples distorted = args.images[1];
    const auto samples = [=](int side, int x, int y) {
        return centre(side == 0 ? reference(x, y) : distorted(x, y));
    };
    Fields<T> fields(context, args.layouts[0]);
    split<FromSamples>(context, args.scales[0], reference.width, reference.height, samples, fields);
    for (int scale = 0; scale < kScales; ++scale) {
        if (scale > 0) {
            const Fields<T> finer = fields;
            const auto halves = [=](int side, int x, int y) {
                return finer(Fields<T>::kHalves + side, x, y);
            };
            fields = Fields<T>(context, args.layouts[scale]);
            split<FromHalves>(context, args.scales[scale], finer.layout.x.size, finer.layout.y.size,
                              halves, fields);
        }
        sum_rows(context, args.scales[scale], fields, sums);
        sums += kSums * fields.layout.y.counted();
    }
}

}  // namespace ulpgate::adm
