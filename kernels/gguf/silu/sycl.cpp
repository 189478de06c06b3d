#include "gguf/maths.hpp"

namespace ulpgate::gguf {

class gguf_silu_values;

namespace {

struct Args {
    Rows gate;
    float* out;
    // May be null.
    const float* up;
};

void silu(Context& context, const Args& args, void* /*results*/) {
    for_each_index<gguf_silu_values>(context, args.gate.size(), [=](u64 at) {
        const float x = args.gate.values[at];
        const float gated = x / (1.0F + exponential(-x));
        args.out[at] = args.up == nullptr ? gated : gated * args.up[at];
    });
}

const Pass pass("gguf_silu", silu);

}  // namespace
}  // namespace ulpgate::gguf
