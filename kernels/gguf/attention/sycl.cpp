#include "gguf/maths.hpp"

namespace ulpgate::gguf {

class gguf_attention_heads;

namespace {

struct Args {
    Rows tokens;
    // Each token's keys, and then its values.
    Rows cached;
    const u8* mask;
    float* out;
    u32 heads;
    u32 kv_heads;
    u32 size;
    float scale;
};

// A work-group has one head of one token. It computes each logit twice, for the peak and for the
// weight, so it never holds more than a tile of them.
void attention(Context& context, const Args& args, void* /*results*/) {
    const u32 count = args.tokens.count;
    for_each_row<gguf_attention_heads>(context, u64{count} * args.heads, [=](const Lanes& lanes) {
        const u32 head = lanes.row() % args.heads;
        const float* query = args.tokens[lanes.row() / args.heads] + head * args.size;
        const u8* mask = args.mask + lanes.row() / args.heads * count;
        const u32 key = head / (args.heads / args.kv_heads) * args.size;
        const u32 value = key + args.kv_heads * args.size;
        const auto logit = [&](u32 token) {
            if (token >= count || mask[token] == 0) {
                return -kInfinity;
            }
            return dot_in_order(query, args.cached[token] + key, args.size) * args.scale;
        };
        float peak = -kInfinity;
        for (u32 token = lanes.lane(); token < count; token += kLanes) {
            peak = greater(peak, logit(token));
        }
        peak = lanes.peak(peak);

        float* out = args.out + lanes.row() * args.size;
        float total = 0.0F;
        for (u32 first = 0; first < count; first += kLanes) {
            const float weight = exponential(logit(first + lanes.lane()) - peak);
            accumulate(total, weight);
            lanes.exchange(weight, [&](const float* weights) {
                for (u32 at = lanes.lane(); at < args.size; at += kLanes) {
                    float sum = first == 0 ? 0.0F : out[at];
                    for (u32 token = first; token < sycl::min(first + kLanes, count); ++token) {
                        if (mask[token] != 0) {
                            accumulate(sum,
                                       weights[token - first] * args.cached[token][value + at]);
                        }
                    }
                    out[at] = sum;
                }
            });
        }
        total = lanes.sum(total);
        for (u32 at = lanes.lane(); at < args.size; at += kLanes) {
            out[at] /= total;
        }
    });
}

const Pass pass("gguf_attention", attention);

}  // namespace
}  // namespace ulpgate::gguf
