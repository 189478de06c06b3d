#include "gguf/maths.hpp"

namespace ulpgate::gguf {

class gguf_rope_pairs;

namespace {

struct Args {
    Rows rows;
    float* out;
    const u64* rates;
    u64 position;
    u64 neox;
};

struct Turn {
    float sine;
    float cosine;
};

// The twin of `sine_and_cosine` in maths.rs.
Turn turn_of(u32 phase) {
    const u32 quadrant = (phase + (1U << 29)) >> 30;
    const float x =
        static_cast<float>(static_cast<int>(phase - (quadrant << 30))) * 0x1.921fb6p-30F;
    const float square = x * x;
    float odd = 1.0F / 362880.0F * square - 1.0F / 5040.0F;
    odd = (odd * square + 1.0F / 120.0F) * square - 1.0F / 6.0F;
    float even = 1.0F / 40320.0F * square - 1.0F / 720.0F;
    even = (even * square + 1.0F / 24.0F) * square - 0.5F;
    Turn turn{odd * square * x + x, even * square + 1.0F};
    if ((quadrant & 1) != 0) {
        turn = {turn.cosine, -turn.sine};
    }
    return (quadrant & 2) == 0 ? turn : Turn{-turn.sine, -turn.cosine};
}

void rope(Context& context, const Args& args, void* /*results*/) {
    for_each_index<gguf_rope_pairs>(context, args.rows.size() / 2, [=](u64 index) {
        const u64 pairs = args.rows.length / 2;
        const u64 row = index / pairs;
        const u64 pair = index % pairs;
        const u64 first = row * args.rows.length + (args.neox != 0 ? pair : 2 * pair);
        const u64 second = first + (args.neox != 0 ? pairs : 1);
        const Turn turn = turn_of(args.rates[pair] * (args.position + row) >> 32);
        const float x = args.rows.values[first];
        const float y = args.rows.values[second];
        args.out[first] = x * turn.cosine - y * turn.sine;
        args.out[second] = x * turn.sine + y * turn.cosine;
    });
}

const Pass pass("gguf_rope", rope);

}  // namespace
}  // namespace ulpgate::gguf
