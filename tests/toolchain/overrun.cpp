#include <sycl/detail/core.hpp>
#include <sycl/usm.hpp>

// Writes one element of 19 on the device.
extern "C" void write_at(int index) {
    sycl::queue queue;
    int* values = sycl::malloc_device<int>(19, queue);
    queue.single_task([=] { values[index] = 1; }).wait();
    sycl::free(values, queue);
}
