#include "video/float_moment/square.hpp"
#include "video/frame.hpp"

namespace ulpgate {

class float_psnr_squared_error;

namespace {

void squared_error(Context& context, const std::array<Samples, 2>& sides, std::uint64_t* total) {
    sum_over_points<float_psnr_squared_error, 1>(
        context, sides[0].width, sides[0].height, total, [=](int x, int y) {
            return std::array{rounded_square(static_cast<float>(sides[0](x, y) - sides[1](x, y)))};
        });
}

const Pass pass("float_psnr", squared_error);

}  // namespace
}  // namespace ulpgate
