#include "gguf/maths.hpp"

namespace ulpgate::gguf {

class gguf_delta_net_columns;

namespace {

struct Args {
    Rows tokens;
    float* out;
    float* states;
    u32 heads;
    u32 size;
    float scale;
    float epsilon;
};

// A work-item takes one column of one head's state through all tokens, and needs no other.
void delta_net(Context& context, const Args& args, void* /*results*/) {
    const u64 size = args.size;
    for_each_index<gguf_delta_net_columns>(context, args.heads * size, [=](u64 item) {
        const u64 head = item / size;
        float* column = args.states + head * size * size + item % size;
        const auto to_unit = [&](const float* vector) {
            return 1.0F / sycl::sqrt(dot_in_order(vector, vector, args.size) + args.epsilon);
        };
        for (u64 n = 0; n < size; ++n) {
            column[n * size] = 0.0F;
        }
        for (u32 token = 0; token < args.tokens.count; ++token) {
            const float* query = args.tokens[token] + head * (3 * size + 2);
            const float* key = query + size;
            const float* value = key + size;
            const float alpha = 1.0F / (1.0F + exponential(value[size]));
            const float beta = 1.0F / (1.0F + exponential(-value[size + 1]));
            const float query_factor = to_unit(query);
            const float key_factor = to_unit(key);
            float recalled = 0.0F;
            for (u64 n = 0; n < size; ++n) {
                accumulate(recalled, column[n * size] * alpha * (key[n] * key_factor));
            }
            const float change = (value[item % size] - recalled) * beta;
            float answer = 0.0F;
            for (u64 n = 0; n < size; ++n) {
                column[n * size] = column[n * size] * alpha + key[n] * key_factor * change;
                accumulate(answer, column[n * size] * (query[n] * query_factor));
            }
            args.out[token * size * args.heads + item] = answer * args.scale;
        }
    });
}

const Pass pass("gguf_delta_net", delta_net);

}  // namespace
}  // namespace ulpgate::gguf
