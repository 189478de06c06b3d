// Somebody's library. It is compiled twice, as two objects with different kernels.
#include <sycl/detail/core.hpp>

namespace demo {

#ifdef SECOND
class blur;

void second(sycl::queue& queue, float* values) {
    queue.single_task<blur>([=] { values[0] += values[1]; });
}
#else
class add;
template <int N>
class scale;

void first(sycl::queue& queue, float* values) {
    queue.parallel_for<add>(sycl::range<1>(4), [=](sycl::id<1> at) { values[at] += 1.0F; });
    // The literal is a double.
    queue.single_task<scale<3> >([=] { values[0] *= 3.1; });
}
#endif

}  // namespace demo
