#include "gguf/maths.hpp"

namespace ulpgate::gguf {

class gguf_softmax_rows;

namespace {

struct Args {
    Rows rows;
    float* out;
};

void softmax(Context& context, const Args& args, void* /*results*/) {
    for_each_row<gguf_softmax_rows>(context, args.rows.count, [=](const Lanes& lanes) {
        const u32 length = args.rows.length;
        const float* row = args.rows[lanes.row()];
        float* out = args.out + lanes.row() * length;
        float peak = -kInfinity;
        for (u32 at = lanes.lane(); at < length; at += kLanes) {
            peak = greater(peak, row[at]);
        }
        peak = lanes.peak(peak);
        float total = 0.0F;
        for (u32 at = lanes.lane(); at < length; at += kLanes) {
            out[at] = exponential(row[at] - peak);
            accumulate(total, out[at]);
        }
        total = lanes.sum(total);
        for (u32 at = lanes.lane(); at < length; at += kLanes) {
            out[at] /= total;
        }
    });
}

const Pass pass("gguf_softmax", softmax);

}  // namespace
}  // namespace ulpgate::gguf
