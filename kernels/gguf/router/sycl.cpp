#include "gguf/maths.hpp"

namespace ulpgate::gguf {

class gguf_router_top;

namespace {

struct Args {
    Rows probabilities;
    int* ids;
    float* weights;
    u64 k;
};

// Orders the experts: the likelier first, then the lower index, with a NaN last. It is never 0.
u64 key_of(float probability, u32 id) {
    const u64 rank = sycl::isnan(probability) ? 0 : sycl::bit_cast<u32>(probability) + 1;
    return rank << 32 | ~id;
}

void router(Context& context, const Args& args, void* /*results*/) {
    for_each_index<gguf_router_top>(context, args.probabilities.count, [=](u64 token) {
        const float* row = args.probabilities[token];
        int* ids = args.ids + token * args.k;
        u64 last = ~u64{0};
        float total = 0.0F;
        for (u64 place = 0; place < args.k; ++place) {
            u64 best = 0;
            for (u32 id = 0; id < args.probabilities.length; ++id) {
                const u64 key = key_of(row[id], id);
                best = key < last && key > best ? key : best;
            }
            last = best;
            ids[place] = static_cast<int>(~static_cast<u32>(best));
            accumulate(total, row[ids[place]]);
        }
        for (u64 place = 0; place < args.k; ++place) {
            args.weights[token * args.k + place] = row[ids[place]] / total;
        }
    });
}

const Pass pass("gguf_router", router);

}  // namespace
}  // namespace ulpgate::gguf
