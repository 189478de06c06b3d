#include "video/float_moment/square.hpp"
#include "video/frame.hpp"

namespace ulpgate {

class float_moment_sums;

namespace {

void sums(Context& context, const std::array<Samples, 2>& sides, std::uint64_t* totals) {
    sum_over_points<float_moment_sums, 4>(
        context, sides[0].width, sides[0].height, totals, [=](int x, int y) {
            const std::uint16_t reference = sides[0](x, y);
            const std::uint16_t distorted = sides[1](x, y);
            return std::array<std::uint64_t, 4>{reference, rounded_square(reference), distorted,
                                                rounded_square(distorted)};
        });
}

const Pass pass("float_moment", sums);

}  // namespace
}  // namespace ulpgate
