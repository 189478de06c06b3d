#include "video/frame.hpp"
#include "video/psnr_hvs/running_sum.hpp"

namespace ulpgate {

class psnr_hvs_terms;

namespace psnr_hvs {
namespace {

constexpr int kSide = 8;
constexpr int kArea = kSide * kSide;
constexpr int kHalf = kSide / 2;

using Shears = std::array<int, 3>;

struct Weights {
    float sensitivity[kArea];
    float masking[kArea];
};

struct Args {
    Samples reference;
    Samples distorted;
    const Weights* weights;
    int blocks_across;
    int blocks_down;
    int stride;
    std::array<Shears, 5> rotations;
    float unbias_whole;
    float unbias_quarter;
};

// One side of a block, in local memory. A work-item for each line works on it.
struct Block {
    // The samples, and then the coefficients.
    int values[kArea];
    // Of each quarter, and then of the whole.
    float squared_deviations[5];
    float masking;
};

int shear(int value, int factor) {
    const int magnitude = (value * (factor < 0 ? -factor : factor) + (1 << 14)) >> 15;
    return factor < 0 ? -magnitude : magnitude;
}

void rotate(int x, int y, const Shears& shears, int& new_x, int& new_y) {
    x += shear(y, shears[0]);
    new_y = y + shear(x, shears[1]);
    new_x = x + shear(new_y, shears[2]);
}

// Transforms in place the line whose values are step apart; see dct.rs.
void dct(const Args& args, int* line, int step) {
    const auto at = [=](int index) -> int& { return line[index * step]; };
    const int outer = at(0) - at(7);
    const int inner = at(2) - at(5);
    const int second = at(1) + at(6);
    const int middle = at(3) + at(4);
    const int ends = at(0) - outer / 2 + middle / 2;
    const int between = second / 2 - (at(2) - inner / 2);
    int a = 0;
    int b = 0;
    rotate(inner, at(6) - second / 2, args.rotations[2], a, b);
    const int c = b / 2 - (middle / 2 - at(4));
    const int d = outer / 2 - a;
    rotate(ends, between - second, args.rotations[0], at(0), at(4));
    rotate(ends - middle, between, args.rotations[1], at(6), at(2));
    rotate(c, outer - d, args.rotations[3], at(7), at(1));
    rotate(b - c, d, args.rotations[4], at(5), at(3));
}

// Of a square whose side is a power of two.
float squared_deviations(const int* corner, int side_bits) {
    const int count = 1 << 2 * side_bits;
    const auto at = [=](int n) {
        return corner[(n >> side_bits) * kSide + (n & ((1 << side_bits) - 1))];
    };
    int total = 0;
    for (int n = 0; n < count; ++n) {
        total += at(n);
    }
    const float mean = static_cast<float>(total) / static_cast<float>(count);
    float sum = 0.0F;
    for (int n = 0; n < count; ++n) {
        const float deviation = static_cast<float>(at(n)) - mean;
        accumulate(sum, deviation * deviation);
    }
    return sum;
}

float masking(const Args& args, const Block& block) {
    float energy = 0.0F;
    for (int n = 1; n < kArea; ++n) {
        const auto square = static_cast<float>(block.values[n] * block.values[n]);
        accumulate(energy, square * args.weights->masking[n]);
    }
    float within = 0.0F;
    for (int quarter = 0; quarter < 4; ++quarter) {
        accumulate(within, block.squared_deviations[quarter] * args.unbias_quarter);
    }
    const float whole = block.squared_deviations[4] * args.unbias_whole;
    return sycl::sqrt(energy * (whole > 0.0F ? within / whole : 0.0F)) / 32.0F;
}

void analyse(const Args& args, sycl::group<1> group, const std::uint16_t* corner, int line,
             Block& block) {
    for (int y = 0; y < kSide; ++y) {
        block.values[y * kSide + line] = corner[y * args.reference.width + line];
    }
    sycl::group_barrier(group);
    if (line < 5) {
        const int first = line % 2 * kHalf * kSide + line / 2 % 2 * kHalf;
        block.squared_deviations[line] = squared_deviations(block.values + first, line < 4 ? 2 : 3);
    }
    sycl::group_barrier(group);
    dct(args, block.values + line, kSide);
    sycl::group_barrier(group);
    dct(args, block.values + line * kSide, 1);
    sycl::group_barrier(group);
    if (line == 0) {
        block.masking = masking(args, block);
    }
    sycl::group_barrier(group);
}

float term(const Weights& weights, const Block& original, const Block& changed, int index) {
    const float strongest = sycl::fmax(original.masking, changed.masking);
    const float hidden = index == 0 ? 0.0F : strongest / weights.masking[index];
    const auto error =
        static_cast<float>(sycl::abs(original.values[index] - changed.values[index]));
    const float weighted = sycl::fmax(error - hidden, 0.0F) * weights.sensitivity[index];
    return weighted * weighted;
}

void plane_error(Context& context, const Args& args, float* error) {
    constexpr int kItemsPerPair = 2 * kSide;
    constexpr int kPairsPerGroup = 8;
    constexpr std::size_t kGroup = kPairsPerGroup * kItemsPerPair;
    const int pairs = args.blocks_across * args.blocks_down;
    float* terms = context.scratch<float>(static_cast<std::size_t>(pairs) * kArea);
    const sycl::nd_range<1> range(ceil_div(pairs, kPairsPerGroup) * kGroup, kGroup);
    context.queue().submit([&](sycl::handler& handler) {
        const sycl::local_accessor<Block> blocks(2 * kPairsPerGroup, handler);
        handler.parallel_for<psnr_hvs_terms>(range, [=](sycl::nd_item<1> item) {
            const auto own = static_cast<int>(item.get_local_id(0));
            const auto pair = static_cast<int>(item.get_global_id(0) / kItemsPerPair);
            // Work-items past the end must reach the barriers too, so they repeat the last pair.
            const int read = sycl::min(pair, pairs - 1);
            const Samples plane = own / kSide % 2 == 0 ? args.reference : args.distorted;
            const auto* corner = &plane(read % args.blocks_across * args.stride,
                                        read / args.blocks_across * args.stride);
            analyse(args, item.get_group(), corner, own % kSide, blocks[own / kSide]);
            const Block* sides = &blocks[own / kItemsPerPair * 2];
            for (int n = own % kItemsPerPair; pair < pairs && n < kArea; n += kItemsPerPair) {
                terms[pair * kArea + n] = term(*args.weights, sides[0], sides[1], n);
            }
        });
    });
    running_sum(context, {terms, pairs * kArea}, error);
}

const Pass pass("psnr_hvs", plane_error);

}  // namespace
}  // namespace psnr_hvs
}  // namespace ulpgate
