// What every SYCL twin is written with: passes, scratch memory and launches over a grid.
#pragma once

// These parts of <sycl/sycl.hpp> compile in half the time of the whole.
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <sycl/atomic_ref.hpp>
#include <sycl/builtins.hpp>
#include <sycl/detail/core.hpp>
#include <sycl/group_algorithm.hpp>
#include <sycl/group_barrier.hpp>

namespace ulpgate {

// A pass's view of the device. Its queue runs kernels in the order of submission.
class Context {
public:
    virtual ~Context() = default;
    virtual sycl::queue& queue() = 0;

    // Device memory for this launch only. Its content is left over from other passes.
    template <class T>
    T* scratch(std::size_t count) {
        return static_cast<T*>(scratch_bytes(count * sizeof(T)));
    }

private:
    virtual void* scratch_bytes(std::size_t bytes) = 0;
};

using Launcher = std::function<void(Context&, const void* args, void* results)>;
void register_pass(const char* name, std::size_t args_bytes, Launcher launcher);

// A static Pass lets Rust launch a function by name. Args mirrors a #[repr(C)] struct there;
// the results are zeroed device memory, which the caller downloads.
struct [[maybe_unused]] Pass {
    template <class Args, class Result>
    Pass(const char* name, void (*run)(Context&, const Args&, Result*)) {
        register_pass(name, sizeof(Args), [run](Context& context, const void* args, void* results) {
            run(context, *static_cast<const Args*>(args), static_cast<Result*>(results));
        });
    }
};

constexpr int ceil_div(int count, int step) { return (count + step - 1) / step; }

constexpr int kGroupWidth = 32;
constexpr int kGroupHeight = 8;

inline sycl::nd_range<2> grid_covering(int width, int height) {
    const sycl::range<2> groups(ceil_div(height, kGroupHeight), ceil_div(width, kGroupWidth));
    const sycl::range<2> group(kGroupHeight, kGroupWidth);
    return {groups * group, group};
}

// Runs body(x, y) for every point of a grid, as the kernel Name.
template <class Name, class Body>
void for_each_point(Context& context, int width, int height, Body body) {
    context.queue().parallel_for<Name>(grid_covering(width, height), [=](sycl::nd_item<2> item) {
        const auto x = static_cast<int>(item.get_global_id(1));
        const auto y = static_cast<int>(item.get_global_id(0));
        if (x < width && y < height) {
            body(x, y);
        }
    });
}

// Runs body(index) for every index below count, as the kernel Name.
template <class Name, class Body>
void for_each_index(Context& context, std::size_t count, Body body) {
    constexpr std::size_t kGroup = 64;
    const sycl::nd_range<1> range((count + kGroup - 1) / kGroup * kGroup, kGroup);
    context.queue().parallel_for<Name>(range, [=](sycl::nd_item<1> item) {
        if (item.get_global_id(0) < count) {
            body(item.get_global_id(0));
        }
    });
}

template <class T>
void add_atomically(T& total, T term) {
    sycl::atomic_ref<T, sycl::memory_order::relaxed, sycl::memory_scope::device,
                     sycl::access::address_space::global_space>(total)
        .fetch_add(term);
}

// Adds the N integers that terms(x, y) returns, over a grid, to totals[0..N).
// Integer sums are the same in any order, so this is exact.
template <class Name, int N, class Total, class Terms>
void sum_over_points(Context& context, int width, int height, Total* totals, Terms terms) {
    // Several points to a work-item make the reduction a small part of its work.
    constexpr int kRows = 8;
    const auto grid = grid_covering(width, ceil_div(height, kRows));
    context.queue().parallel_for<Name>(grid, [=](sycl::nd_item<2> item) {
        const auto x = static_cast<int>(item.get_global_id(1));
        const int top = static_cast<int>(item.get_global_id(0)) * kRows;
        std::array<Total, N> sums{};
        for (int y = top; y < top + kRows; ++y) {
            if (x < width && y < height) {
                const std::array<Total, N> point = terms(x, y);
#pragma unroll
                for (int n = 0; n < N; ++n) {
                    sums[n] += point[n];
                }
            }
        }
#pragma unroll
        for (int n = 0; n < N; ++n) {
            const Total sum = sycl::reduce_over_group(item.get_group(), sums[n], sycl::plus<>());
            if (item.get_group().leader()) {
                add_atomically(totals[n], sum);
            }
        }
    });
}

// For a float sum whose order matters. Intel's CPU device reorders a loop of plain additions in the
// last work-items of a grid, whatever the compiler's flags. It leaves this fma alone, which rounds
// as the addition does.
inline void accumulate(float& sum, float term) { sum = sycl::fma(term, 1.0F, sum); }

}  // namespace ulpgate
