// Widens an uploaded 8-bit frame, so that every twin reads 16-bit samples.
#include "device/pass.hpp"

namespace ulpgate {

class frame_widen;

namespace {

struct Args {
    const std::uint8_t* narrow;
    std::uint16_t* wide;
    std::uint64_t count;
};

void widen(Context& context, const Args& args, void* /*results*/) {
    for_each_index<frame_widen>(context, args.count,
                                [=](std::size_t at) { args.wide[at] = args.narrow[at]; });
}

const Pass pass("widen", widen);

}  // namespace
}  // namespace ulpgate
