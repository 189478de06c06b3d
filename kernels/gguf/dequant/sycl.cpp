#include "gguf/blocks/blocks.hpp"

namespace ulpgate::gguf {

class gguf_dequant_blocks;
class gguf_dequant_plain;

namespace {

struct Args {
    Encoded tensor;
    float* out;
    u64 count;
};

void dequant(Context& context, const Args& args, void* /*results*/) {
    if (!args.tensor.is_quantised()) {
        for_each_index<gguf_dequant_plain>(
            context, args.count, [=](u64 index) { args.out[index] = args.tensor.plain(index); });
        return;
    }
    for_each_index<gguf_dequant_blocks>(context, args.count / 8, [=](u64 index) {
        const Octet octet = args.tensor.octet(index);
        for (int at = 0; at < 8; ++at) {
            args.out[8 * index + at] = octet.value(at);
        }
    });
}

const Pass pass("gguf_dequant", dequant);

}  // namespace
}  // namespace ulpgate::gguf
