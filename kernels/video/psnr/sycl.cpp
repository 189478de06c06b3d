#include "video/frame.hpp"

namespace ulpgate {

class psnr_squared_error;

namespace {

struct Args {
    Samples reference;
    Samples distorted;
};

void squared_error(Context& context, const Args& args, std::uint64_t* total) {
    sum_over_points<psnr_squared_error, 1>(
        context, args.reference.width, args.reference.height, total, [=](int x, int y) {
            const std::uint64_t error = sycl::abs_diff(args.reference(x, y), args.distorted(x, y));
            return std::array{error * error};
        });
}

const Pass pass("psnr", squared_error);

}  // namespace
}  // namespace ulpgate
