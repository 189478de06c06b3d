// The device's queues and memory, behind the C ABI that library.rs mirrors.
#include <cstring>
#include <exception>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string>
#include <sycl/sycl.hpp>
#include <vector>

#include "device/pass.hpp"

namespace ulpgate {
namespace {

struct Registered {
    std::size_t args_bytes;
    Launcher launcher;
};

std::map<std::string, Registered>& passes() {
    static std::map<std::string, Registered> registered;
    return registered;
}

void rethrow_first(const sycl::exception_list& errors) {
    for (const std::exception_ptr& error : errors) {
        std::rethrow_exception(error);
    }
}

class Device final : public Context {
public:
    explicit Device(const sycl::device& device)
        : name_(device.get_info<sycl::info::device::name>()),
          context_(device),
          compute_(context_, device, rethrow_first, sycl::property::queue::in_order{}),
          copy_(context_, device, rethrow_first, sycl::property::queue::in_order{}) {}

    sycl::queue& queue() override { return compute_; }
    const char* name() const { return name_.c_str(); }

    void* allocate(std::size_t bytes, bool pinned) {
        bytes = std::max<std::size_t>(bytes, 1);
        void* memory =
            pinned ? sycl::malloc_host(bytes, context_) : sycl::malloc_device(bytes, compute_);
        if (memory == nullptr) {
            throw std::runtime_error("no memory left for " + std::to_string(bytes) + " bytes");
        }
        if (pinned) {
            std::memset(memory, 0, bytes);
        } else {
            compute_.memset(memory, 0xFF, bytes);
        }
        return memory;
    }

    void release(void* memory) {
        compute_.wait();
        copy_.wait();
        sycl::free(memory, context_);
    }

    // The barrier keeps the copy from overwriting what queued kernels have yet to read. Kernels
    // that are queued later run beside it.
    void start_upload(void* to, const void* from, std::size_t bytes) {
        const sycl::event readers = compute_.ext_oneapi_submit_barrier();
        copy_.memcpy(to, from, bytes, readers);
    }

    // Afterwards the caller may reuse the sources, and later kernels see the copies.
    void await_uploads() { copy_.wait_and_throw(); }

    void download(void* to, const void* from, std::size_t bytes) {
        compute_.memcpy(to, from, bytes);
        compute_.wait_and_throw();
    }

    void launch(const Launcher& launcher, const void* args, void* results, std::size_t bytes) {
        // The queue is in order, so the last pass is done with its scratch before this one starts.
        idle_.merge(lent_);
        if (bytes == 0) {
            launcher(*this, args, nullptr);
            return;
        }
        void* on_device = scratch_bytes(bytes);
        compute_.memset(on_device, 0, bytes);
        launcher(*this, args, on_device);
        download(results, on_device, bytes);
    }

private:
    // Only a block of exactly the size is reused, so that the sanitizer sees every overrun.
    void* scratch_bytes(std::size_t bytes) override {
        const auto found = idle_.find(bytes);
        const auto lent = found == idle_.end() ? lent_.emplace(bytes, allocate(bytes, false))
                                               : lent_.insert(idle_.extract(found));
        return lent->second;
    }

    std::string name_;
    sycl::context context_;
    sycl::queue compute_;
    sycl::queue copy_;
    std::multimap<std::size_t, void*> idle_;
    std::multimap<std::size_t, void*> lent_;
};

using Failure = const char*;
using Visitor = void (*)(void* state, const char* key, const char* value);

// No exception may cross into Rust.
template <class Work>
Failure guarded(Work work) noexcept {
    thread_local std::string message;
    try {
        work();
        return nullptr;
    } catch (const std::exception& error) {
        message = error.what();
    } catch (...) {
        message = "an exception of unknown type";
    }
    return message.c_str();
}

std::string json_list(const std::vector<std::size_t>& numbers) {
    std::string list;
    for (const std::size_t number : numbers) {
        list += (list.empty() ? "" : ",") + std::to_string(number);
    }
    return "[" + list + "]";
}

void describe(const sycl::device& device, std::size_t index, Visitor visit, void* state) {
    namespace info = sycl::info::device;
    const auto tell = [&](const char* key, const auto& value) {
        std::ostringstream text;
        text << std::boolalpha << value;
        visit(state, key, text.str().c_str());
    };
    const char* other_type = device.is_cpu() ? "cpu" : "accelerator";
    tell("index", index);
    tell("name", device.get_info<info::name>());
    tell("vendor", device.get_info<info::vendor>());
    tell("driver", device.get_info<info::driver_version>());
    tell("backend", device.get_backend());
    tell("type", device.is_gpu() ? "gpu" : other_type);
    tell("fp64", device.has(sycl::aspect::fp64));
    tell("memory_bytes", device.get_info<info::global_mem_size>());
    tell("sub_group_sizes", json_list(device.get_info<info::sub_group_sizes>()));
}

Failure list_kernels(Visitor visit, void* state) {
    return guarded([&] {
        for (const sycl::kernel_id& id : sycl::get_kernel_ids()) {
            visit(state, "kernel", id.get_name());
        }
    });
}

Failure list_devices(Visitor visit, void* state) {
    return guarded([&] {
        std::size_t index = 0;
        for (const sycl::device& device : sycl::device::get_devices()) {
            describe(device, index++, visit, state);
        }
    });
}

sycl::device device_at(std::int64_t index) {
    if (index < 0) {
        return sycl::device(sycl::default_selector_v);
    }
    const std::vector<sycl::device> devices = sycl::device::get_devices();
    if (static_cast<std::size_t>(index) >= devices.size()) {
        throw std::runtime_error("there is no device " + std::to_string(index) +
                                 "; the runtime lists " + std::to_string(devices.size()));
    }
    return devices[index];
}

Failure open(std::int64_t index, Device** opened) {
    return guarded([&] { *opened = new Device(device_at(index)); });
}

const char* name(Device* device) { return device->name(); }

Failure allocate(Device* device, std::size_t bytes, bool pinned, void** memory) {
    return guarded([&] { *memory = device->allocate(bytes, pinned); });
}

Failure release(Device* device, void* memory) {
    return guarded([&] { device->release(memory); });
}

Failure start_upload(Device* device, void* to, const void* from, std::size_t bytes) {
    return guarded([&] { device->start_upload(to, from, bytes); });
}

Failure await_uploads(Device* device) {
    return guarded([&] { device->await_uploads(); });
}

Failure download(Device* device, void* to, const void* from, std::size_t bytes) {
    return guarded([&] { device->download(to, from, bytes); });
}

Failure launch(Device* device, const char* pass, const void* args, std::size_t args_bytes,
               void* results, std::size_t results_bytes) {
    return guarded([&] {
        const auto found = passes().find(pass);
        if (found == passes().end() || found->second.args_bytes != args_bytes) {
            throw std::runtime_error("the library was built from other sources than the engine");
        }
        device->launch(found->second.launcher, args, results, results_bytes);
    });
}

struct Abi {
    std::uint32_t version = 2;
    decltype(&ulpgate::list_kernels) list_kernels = ulpgate::list_kernels;
    decltype(&ulpgate::list_devices) list_devices = ulpgate::list_devices;
    decltype(&ulpgate::open) open = ulpgate::open;
    decltype(&ulpgate::name) name = ulpgate::name;
    decltype(&ulpgate::allocate) allocate = ulpgate::allocate;
    decltype(&ulpgate::release) release = ulpgate::release;
    decltype(&ulpgate::start_upload) start_upload = ulpgate::start_upload;
    decltype(&ulpgate::await_uploads) await_uploads = ulpgate::await_uploads;
    decltype(&ulpgate::download) download = ulpgate::download;
    decltype(&ulpgate::launch) launch = ulpgate::launch;
};

}  // namespace

void register_pass(const char* name, std::size_t args_bytes, Launcher launcher) {
    passes().emplace(name, Registered{args_bytes, std::move(launcher)});
}

}  // namespace ulpgate

#ifdef _WIN32
#define ULPGATE_EXPORT __declspec(dllexport)
#else
#define ULPGATE_EXPORT __attribute__((visibility("default")))
#endif

extern "C" ULPGATE_EXPORT const void* ulpgate_abi() {
    static const ulpgate::Abi abi;
    return &abi;
}
