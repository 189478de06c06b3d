// The operations that the floating-point flags promise to round as the host does.
#include "device/pass.hpp"

namespace ulpgate {

class probe_arithmetic;

namespace {

struct Args {
    const std::array<float, 3>* operands;
    std::uint64_t count;
};

// The results are in the order of OPERATIONS in probe.rs.
void arithmetic(Context& context, const Args& args, std::array<float, 4>* results) {
    for_each_index<probe_arithmetic>(context, args.count, [=](std::size_t index) {
        const auto [a, b, c] = args.operands[index];
        results[index] = {a / b, sycl::sqrt(a), a * b + c, sycl::fma(a, c, b)};
    });
}

const Pass pass("probe", arithmetic);

}  // namespace
}  // namespace ulpgate
