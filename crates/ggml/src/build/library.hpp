// Which file a loaded library came from. The loader may have passed over the folder that was named.

#pragma once

#include <string>

#include "scheduler.hpp"

// The library that holds `data`, or nothing. A function's address would not do: it may be that of
// a stub in this program.
inline std::string library_of(const void* data) {
#ifdef _WIN32
    HMODULE module = nullptr;
    const DWORD how =
        GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    if (!GetModuleHandleExW(how, static_cast<LPCWSTR>(data), &module)) {
        return "";
    }
    std::wstring wide(32768, L'\0');
    const int length = static_cast<int>(GetModuleFileNameW(module, wide.data(), 32768));
    std::string path(3 * wide.size(), '\0');
    path.resize(WideCharToMultiByte(CP_UTF8, 0, wide.data(), length, path.data(),
                                    static_cast<int>(path.size()), nullptr, nullptr));
    return path;
#else
    Dl_info found{};
    return dladdr(data, &found) != 0 && found.dli_fname != nullptr ? found.dli_fname : "";
#endif
}
