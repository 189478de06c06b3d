// A SYCL kernel's parity test. It computes both sides, and leaves the verdict to `ulpgate test`.

#include <ulpgate.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <sycl/sycl.hpp>
#include <vector>

namespace {

constexpr size_t ROWS = 5;
constexpr size_t LANES = 32;

// One work-group takes a row.
std::vector<float> on_device(sycl::queue& queue, const std::vector<float>& logits, size_t width) {
    std::vector<float> result(logits.size());
    sycl::buffer from{logits};
    sycl::buffer<float> to{logits.size()};
    queue.submit([&](sycl::handler& handler) {
        const sycl::accessor in{from, handler, sycl::read_only};
        const sycl::accessor out{to, handler, sycl::write_only};
        handler.parallel_for(sycl::nd_range<1>{ROWS * LANES, LANES}, [=](sycl::nd_item<1> item) {
            const size_t first = item.get_group(0) * width + item.get_local_id(0);
            const size_t end = (item.get_group(0) + 1) * width;
            float peak = -INFINITY;
            float sum = 0;
            for (size_t at = first; at < end; at += LANES) {
                peak = sycl::fmax(peak, in[at]);
            }
            peak = sycl::reduce_over_group(item.get_group(), peak, sycl::maximum<float>{});
            for (size_t at = first; at < end; at += LANES) {
                sum += sycl::exp(in[at] - peak);
            }
            sum = sycl::reduce_over_group(item.get_group(), sum, sycl::plus<float>{});
            for (size_t at = first; at < end; at += LANES) {
                out[at] = sycl::exp(in[at] - peak) / sum;
            }
        });
    });
    const sycl::host_accessor values{to};
    std::copy(values.begin(), values.end(), result.begin());
    return result;
}

std::vector<double> on_host(const std::vector<float>& logits, size_t width) {
    std::vector<double> result(logits.size());
    for (size_t first = 0; first < logits.size(); first += width) {
        double sum = 0;
        for (size_t at = first; at < first + width; at++) {
            sum += std::exp(double{logits[at]});
        }
        for (size_t at = first; at < first + width; at++) {
            result[at] = std::exp(double{logits[at]}) / sum;
        }
    }
    return result;
}

}  // namespace

int main() try {
    sycl::queue queue;
    ulpgate_device(queue.get_device().get_info<sycl::info::device::name>().c_str());
    for (const size_t width : {7, 32, 1001}) {
        std::vector<float> logits(ROWS * width);
        for (size_t at = 0; at < logits.size(); at++) {
            logits[at] = 4 * std::sin(static_cast<float>(at));
        }
        const auto expected = on_host(logits, width);
        const auto found = on_device(queue, logits, width);
        const auto name = "softmax/" + std::to_string(width);
        ULPGATE_COMPARE(name.c_str(), ULPGATE_F64, expected.data(), ULPGATE_F32, found.data(), ROWS,
                        width);
    }
} catch (const std::exception& error) {
    fprintf(stderr, "%s\n", error.what());
    return 1;
}
