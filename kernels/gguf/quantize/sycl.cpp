#include "gguf/maths.hpp"

namespace ulpgate::gguf {

class gguf_quantize_blocks;

namespace {

struct Args {
    Rows blocks;
    std::int8_t* codes;
    std::int16_t* sums;
    float* heads;
};

void quantize(Context& context, const Args& args, void* /*results*/) {
    for_each_index<gguf_quantize_blocks>(context, args.blocks.count, [=](u64 block) {
        const u32 size = args.blocks.length;
        const float* values = args.blocks[block];
        float peak = 0.0F;
        for (u32 at = 0; at < size; ++at) {
            peak = sycl::fabs(values[at]) > sycl::fabs(peak) ? values[at] : peak;
        }
        const bool is_k = size == 256;
        float factor = 0.0F;
        float scale = 0.0F;
        if (!is_k) {
            scale = sycl::fabs(peak) / 127.0F;
            factor = scale == 0.0F ? 0.0F : 1.0F / scale;
        } else if (peak != 0.0F) {
            factor = -127.0F / peak;
            scale = 1.0F / factor;
        }
        int total = 0;
        for (u32 strip = 0; strip < size; strip += 16) {
            int sum = 0;
            for (u32 at = strip; at < strip + 16; ++at) {
                const int code = code_of(values[at] * factor, is_k);
                args.codes[block * size + at] = static_cast<std::int8_t>(code);
                sum += code;
            }
            args.sums[(block * size + strip) / 16] = static_cast<std::int16_t>(sum);
            total += sum;
        }
        const float weighted = static_cast<float>(total) * scale;
        args.heads[2 * block] = is_k ? scale : rounded_to_half(scale);
        args.heads[2 * block + 1] = is_k ? weighted : rounded_to_half(weighted);
    });
}

const Pass pass("gguf_quantize", quantize);

}  // namespace
}  // namespace ulpgate::gguf
