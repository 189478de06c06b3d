// Only ggml's scheduler knows where a node runs, and llama.cpp does not hand it out. So the probe
// stands between the two libraries, at the call that starts each graph.

#pragma once

#include <ggml-backend.h>

#ifdef _WIN32
#define NOMINMAX
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <cstring>
#else
#include <dlfcn.h>
#endif

namespace scheduler {

using Compute = ggml_status (*)(ggml_backend_sched_t, ggml_cgraph*);
using Watcher = void (*)(ggml_backend_sched_t, ggml_cgraph*);

constexpr const char* COMPUTE = "ggml_backend_sched_graph_compute_async";

inline Compute original = nullptr;
inline Watcher watcher = nullptr;

inline ggml_status compute(ggml_backend_sched_t scheduler, ggml_cgraph* graph) {
    watcher(scheduler, graph);
    return original(scheduler, graph);
}

#ifdef _WIN32

// Replaces the function in the table of llama.dll's imports.
inline void watch(Watcher with) {
    watcher = with;
    HMODULE llama = GetModuleHandleA("llama.dll");
    auto* base =
        reinterpret_cast<char*>(llama != nullptr ? llama : GetModuleHandleA("libllama.dll"));
    if (base == nullptr) {
        return;
    }
    const auto* headers = reinterpret_cast<IMAGE_NT_HEADERS*>(
        base + reinterpret_cast<IMAGE_DOS_HEADER*>(base)->e_lfanew);
    const auto* library = reinterpret_cast<IMAGE_IMPORT_DESCRIPTOR*>(
        base + headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress);
    for (; library->Name != 0; library++) {
        const auto* name = reinterpret_cast<IMAGE_THUNK_DATA*>(base + library->OriginalFirstThunk);
        auto* slot = reinterpret_cast<Compute*>(base + library->FirstThunk);
        for (; name->u1.AddressOfData != 0; name++, slot++) {
            // Two bytes of hint come before the name.
            if (!IMAGE_SNAP_BY_ORDINAL(name->u1.Ordinal) &&
                std::strcmp(base + name->u1.AddressOfData + 2, COMPUTE) == 0) {
                DWORD before = 0;
                VirtualProtect(slot, sizeof *slot, PAGE_READWRITE, &before);
                original = *slot;
                *slot = compute;
                VirtualProtect(slot, sizeof *slot, before, &before);
            }
        }
    }
}

#else

inline void watch(Watcher with) {
    watcher = with;
    original = reinterpret_cast<Compute>(dlsym(RTLD_NEXT, COMPUTE));
}

#endif

}  // namespace scheduler

#ifndef _WIN32
// The dynamic linker prefers the program's definition to the library's.
// NOLINTNEXTLINE(misc-definitions-in-headers): one file includes this.
ggml_status ggml_backend_sched_graph_compute_async(ggml_backend_sched_t sched, ggml_cgraph* graph) {
    return scheduler::compute(sched, graph);
}
#endif
