#include "video/frame.hpp"

namespace ulpgate {

class motion_blur_columns;
class motion_blur_rows;

namespace {

struct Args {
    Samples earlier;
    Samples current;
    std::array<int, 5> taps;
    int depth;
};

// Filters a line of size samples around centre, and rounds away shift bits.
template <class Sample>
int blur(const Args& args, int centre, int size, int shift, Sample sample) {
    std::int64_t sum = std::int64_t{1} << (shift - 1);
#pragma unroll
    for (int tap = 0; tap < 5; ++tap) {
        sum += std::int64_t{args.taps[tap]} * sample(mirror(centre + tap - 2, size));
    }
    return static_cast<int>(sum >> shift);
}

void blurred_difference(Context& context, const Args& args, std::uint64_t* total) {
    const int width = args.current.width;
    const int height = args.current.height;
    const auto columns = scratch_plane<int>(context, width, height);
    for_each_point<motion_blur_columns>(context, width, height, [=](int x, int y) {
        columns(x, y) = blur(args, y, height, args.depth,
                             [&](int row) { return args.earlier(x, row) - args.current(x, row); });
    });
    sum_over_points<motion_blur_rows, 1>(context, width, height, total, [=](int x, int y) {
        const int blurred = blur(args, x, width, 16, [&](int at) { return columns(at, y); });
        return std::array{static_cast<std::uint64_t>(sycl::abs(blurred))};
    });
}

const Pass pass("motion", blurred_difference);

}  // namespace
}  // namespace ulpgate
