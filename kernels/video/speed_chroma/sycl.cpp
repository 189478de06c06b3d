// The pass of both SpEED extractors. Its planes hold the pictures one below another.
#include "video/float_vif/gaussian.hpp"
#include "video/float_vif/picture.hpp"

namespace ulpgate {

class speed_columns;
class speed_decimate;
class speed_detail;

namespace {

struct Args {
    std::array<Picture, 4> pictures;
    Gaussian antialias;
    Gaussian local_mean;
    int count;
    int decimation;
};

void find_details(Context& context, const Args& args, float* results) {
    const Gaussian antialias = args.antialias;
    const Gaussian local_mean = args.local_mean;
    const int step = args.decimation;
    const int full_width = args.pictures[0].width;
    const int width = full_width / step;
    const int height = args.pictures[0].height / step;
    const int rows = args.count * height;

    const auto columns = scratch_plane<float>(context, full_width, rows);
    for (int n = 0; n < args.count; ++n) {
        const Picture picture = args.pictures[n];
        for_each_point<speed_columns>(context, full_width, height, [=](int x, int y) {
            columns(x, n * height + y) =
                antialias.weigh(y * step, picture.height, [&](int row) { return picture(x, row); });
        });
    }
    const auto coarse = scratch_plane<float>(context, width, rows);
    for_each_point<speed_decimate>(context, width, rows, [=](int x, int y) {
        coarse(x, y) =
            antialias.weigh(x * step, full_width, [&](int at) { return columns(at, y); });
    });
    const Plane<float> details{results, width, rows};
    for_each_point<speed_detail>(context, width, rows, [=](int x, int y) {
        const Plane<float> own{&coarse(0, y - y % height), width, height};
        details(x, y) = coarse(x, y) - local_mean.blur(own, x, y % height);
    });
}

const Pass pass("speed", find_details);

}  // namespace
}  // namespace ulpgate
