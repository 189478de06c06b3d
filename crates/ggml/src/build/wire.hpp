// The probe's half of its talk with `graph/probe.rs`: 64-bit numbers, and byte strings that follow
// their length.

#pragma once

#include <ggml-backend.h>
#include <ggml.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

// GGML_TENSOR_FLAG_COMPUTE, which older headers lack.
constexpr int32_t MUST_COMPUTE = 16;

inline FILE* answers = nullptr;

[[noreturn]] inline void fail(const std::string& why) {
    std::fprintf(stderr, "%s\n", why.c_str());
    std::_Exit(1);
}

inline void receive(void* into, size_t size) {
    // The end of the input is the request to stop. Unloading a driver has nothing to tell.
    if (std::fread(into, 1, size, stdin) != size) {
        std::_Exit(0);
    }
}

inline int64_t number() {
    int64_t value = 0;
    receive(&value, sizeof value);
    return value;
}

inline bool flag() { return number() != 0; }

inline std::string bytes() {
    std::string value(number(), '\0');
    receive(value.data(), value.size());
    return value;
}

// One whose address the probe has sent, or none.
inline ggml_tensor* live_tensor() {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<ggml_tensor*>(static_cast<intptr_t>(number()));
}

inline ggml_backend_dev_t named_device() {
    const std::string name = bytes();
    ggml_backend_dev_t device = ggml_backend_dev_by_name(name.c_str());
    if (device == nullptr) {
        fail("there is no device " + name);
    }
    return device;
}

inline void send(int64_t value) { std::fwrite(&value, sizeof value, 1, answers); }

inline void send_bytes(const void* data, size_t size) {
    send(static_cast<int64_t>(size));
    std::fwrite(data, 1, size, answers);
}

inline void send_text(const char* text) { send_bytes(text, std::strlen(text)); }

inline void send_data(const ggml_tensor* tensor) {
    static std::vector<char> data;
    const size_t size = ggml_nbytes(tensor);
    if (data.size() < size) {
        data.resize(size);
    }
    if (size > 0) {
        ggml_backend_tensor_get(tensor, data.data(), 0, size);
    }
    send_bytes(data.data(), size);
}

inline void receive_data(ggml_tensor* tensor) {
    if (const std::string data = bytes(); !data.empty()) {
        ggml_backend_tensor_set(tensor, data.data(), 0, data.size());
    }
}
