#include "gguf/maths.hpp"

namespace ulpgate::gguf {

class gguf_rms_norm_rows;

namespace {

struct Args {
    Rows rows;
    float* out;
    float eps;
};

void rms_norm(Context& context, const Args& args, void* /*results*/) {
    for_each_row<gguf_rms_norm_rows>(context, args.rows.count, [=](const Lanes& lanes) {
        const u32 length = args.rows.length;
        const float* row = args.rows[lanes.row()];
        float squares = 0.0F;
        for (u32 at = lanes.lane(); at < length; at += kLanes) {
            accumulate(squares, row[at] * row[at]);
        }
        const float mean = lanes.sum(squares) / static_cast<float>(length);
        const float factor = 1.0F / sycl::sqrt(mean + args.eps);
        for (u32 at = lanes.lane(); at < length; at += kLanes) {
            args.out[lanes.row() * length + at] = row[at] * factor;
        }
    });
}

const Pass pass("gguf_rms_norm", rms_norm);

}  // namespace
}  // namespace ulpgate::gguf
