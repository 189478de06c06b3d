#include "gguf/maths.hpp"

namespace ulpgate::gguf {

class gguf_sampler_rows;

namespace {

struct Args {
    Rows logits;
    const float* chances;
    int* ids;
    float* weights;
    int* tokens;
    u64 k;
    float p;
    float temperature;
};

// Orders the candidates: a NaN first, then the greater logit, then the lower index. It is never 0.
u64 key_of(float logit, u32 id) {
    const u32 size = sycl::bit_cast<u32>(logit) & ~kSignBit;
    const u32 rank = logit < 0.0F ? kSignBit - size : kSignBit + size;
    return u64{sycl::isnan(logit) ? ~1U : rank} << 32 | ~id;
}

// The first place at which the sum of the weights so far is enough, or else the last.
template <class Enough>
u64 place_where(const float* weights, u64 count, Enough enough) {
    float sum = 0.0F;
    for (u64 place = 0; place + 1 < count; ++place) {
        accumulate(sum, weights[place]);
        if (enough(sum)) {
            return place;
        }
    }
    return count - 1;
}

void draw(const Args& args, u64 row) {
    const float* logits = args.logits[row];
    const int* ids = args.ids + row * args.k;
    float* weights = args.weights + row * args.k;
    const auto weigh = [&](u64 count, float temperature) {
        float total = 0.0F;
        for (u64 place = 0; place < count; ++place) {
            weights[place] = exponential((logits[ids[place]] - logits[ids[0]]) / temperature);
            accumulate(total, weights[place]);
        }
        return total;
    };
    const float goal = args.p * weigh(args.k, 1.0F);
    const u64 kept =
        1 + place_where(weights, args.k, [&](float sum) { return args.p < 1.0F && sum >= goal; });
    const float total = weigh(kept, args.temperature);
    const float mark = args.chances[row] * total;
    args.tokens[row] = ids[place_where(weights, kept, [&](float sum) { return sum > mark; })];
    for (u64 place = 0; place < args.k; ++place) {
        weights[place] = place < kept ? weights[place] / total : 0.0F;
    }
}

// The lanes find each candidate together. A maximum of integers is the same in any order.
void sampler(Context& context, const Args& args, void* /*results*/) {
    for_each_row<gguf_sampler_rows>(context, args.logits.count, [=](const Lanes& lanes) {
        const float* logits = args.logits[lanes.row()];
        u64 last = ~u64{0};
        for (u64 place = 0; place < args.k; ++place) {
            u64 best = 0;
            for (u32 id = lanes.lane(); id < args.logits.length; id += kLanes) {
                const u64 key = key_of(logits[id], id);
                best = key < last && key > best ? key : best;
            }
            last = sycl::reduce_over_group(lanes.item.get_group(), best, sycl::maximum<u64>());
            if (lanes.lane() == 0) {
                args.ids[lanes.row() * args.k + place] = static_cast<int>(~static_cast<u32>(last));
            }
        }
        if (lanes.lane() == 0) {
            draw(args, lanes.row());
        }
    });
}

const Pass pass("gguf_sampler", sampler);

}  // namespace
}  // namespace ulpgate::gguf
