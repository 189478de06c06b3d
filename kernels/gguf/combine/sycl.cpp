#include "gguf/maths.hpp"

namespace ulpgate::gguf {

class gguf_combine_rows;

namespace {

struct Args {
    Rows rows;
    const float* weights;
    float* out;
    u64 k;
};

void combine(Context& context, const Args& args, void* /*results*/) {
    const u64 tokens = (args.rows.count + args.k - 1) / args.k;
    for_each_index<gguf_combine_rows>(context, tokens * args.rows.length, [=](u64 index) {
        const u64 first = index / args.rows.length * args.k;
        float sum = 0.0F;
        for (u64 row = first; row < first + args.k && row < args.rows.count; ++row) {
            accumulate(sum, args.rows[row][index % args.rows.length] * args.weights[row]);
        }
        args.out[index] = sum;
    });
}

const Pass pass("gguf_combine", combine);

}  // namespace
}  // namespace ulpgate::gguf
