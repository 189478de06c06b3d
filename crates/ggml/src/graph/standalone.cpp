// Shows a fault of a ggml backend, with nothing but ggml. It exits with 1 while the fault is there.
//
//   c++ -std=c++17 THIS.cpp -I ggml/include -L build/bin -lggml -lggml-base -Wl,-rpath,build/bin
//   ./a.out THIS.gguf DEVICE [FOLDER_OF_BACKENDS]

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml.h>
#include <gguf.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <string>
#include <vector>

struct Tensor {
    int type;
    int64_t ne[4];
    size_t nb[4];
    int views;  // The tensor whose memory it uses, or -1.
    size_t offset;
    std::string weights_in;  // For a weight, the name of its buffer.
    ggml_op op;
    std::vector<int32_t> params;
    std::vector<int> sources;
};

// clang-format off
const std::vector<Tensor> TENSORS = {
/*TENSORS*/};
// The value of the last tensor that is checked.
const int64_t AT[4] = {/*AT*/};
bool is_wrong([[maybe_unused]] double found) { return false /*WRONG*/; }
// clang-format on

const std::string GUARD(4096, 0x3c);

ggml_backend_buffer_type_t buffer_type(ggml_backend_dev_t device, const std::string& name) {
    auto extras = (ggml_backend_dev_get_extra_bufts_t)ggml_backend_reg_get_proc_address(
        ggml_backend_dev_backend_reg(device), "ggml_backend_dev_get_extra_bufts");
    for (auto* type = extras ? extras(device) : nullptr; type && *type; type++) {
        if (name == ggml_backend_buft_name(*type)) {
            return *type;
        }
    }
    return ggml_backend_dev_buffer_type(device);
}

int main(int count, char** arguments) {
    ggml_backend_load_all_from_path(count > 3 ? arguments[3] : nullptr);
    ggml_context* file = nullptr;
    ggml_backend_dev_t device = count > 2 ? ggml_backend_dev_by_name(arguments[2]) : nullptr;
    if (!device || !gguf_init_from_file(arguments[1], {false, &file})) {
        std::printf("usage: %s FILE.gguf DEVICE [FOLDER_OF_BACKENDS]\n", arguments[0]);
        return 2;
    }
    ggml_context* arena = ggml_init({1 << 22, nullptr, true});
    ggml_cgraph* graph = ggml_new_graph(arena);
    std::vector<ggml_tensor*> all, guards;
    for (const Tensor& given : TENSORS) {
        const std::string name = "input." + std::to_string(all.size());
        ggml_tensor* tensor = all.emplace_back(ggml_new_tensor_1d(arena, (ggml_type)given.type, 0));
        std::memcpy(tensor->ne, given.ne, sizeof given.ne);
        std::memcpy(tensor->nb, given.nb, sizeof given.nb);
        std::copy(given.params.begin(), given.params.end(), tensor->op_params);
        tensor->op = given.op;
        for (size_t slot = 0; slot < given.sources.size(); slot++) {
            tensor->src[slot] = given.sources[slot] < 0 ? nullptr : all[given.sources[slot]];
        }
        if (given.views >= 0) {
            tensor->view_src = all[given.views];
            tensor->view_offs = given.offset;
            ggml_backend_view_init(tensor);
        } else {
            // It lies between two guards, and starts as NaN.
            auto* type = buffer_type(device, given.weights_in);
            const size_t size = ggml_backend_buft_get_alloc_size(type, tensor),
                         guard = GUARD.size();
            auto* buffer = ggml_backend_buft_alloc_buffer(type, size + 2 * guard);
            char* start = (char*)ggml_backend_buffer_get_base(buffer);
            ggml_backend_buffer_clear(buffer, 0);
            if (given.weights_in.empty()) {
                for (char* at : {start, start + guard + size}) {
                    guards.push_back(ggml_new_tensor_1d(arena, GGML_TYPE_I8, guard));
                    ggml_backend_tensor_alloc(buffer, guards.back(), at);
                    ggml_backend_tensor_set(guards.back(), GUARD.data(), 0, guard);
                }
            } else {
                ggml_backend_buffer_set_usage(buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
            }
            ggml_backend_tensor_alloc(buffer, tensor, start + guard);
            const std::string nan(ggml_nbytes(tensor), '\xff');
            const ggml_tensor* input = ggml_get_tensor(file, name.c_str());
            ggml_backend_tensor_set(tensor, input ? input->data : nan.data(), 0, nan.size());
        }
        if (given.op != GGML_OP_NONE) {
            ggml_build_forward_expand(graph, tensor);
        }
    }
    // A router's fused group ends in this view of its weights.
    ggml_tensor* result = all.back();
    if ((result->op == GGML_OP_DIV || result->op == GGML_OP_SOFT_MAX) && ggml_is_matrix(result) &&
        ggml_is_contiguous(result)) {
        ggml_tensor* reshaped = ggml_reshape_3d(arena, result, 1, result->ne[0], result->ne[1]);
        ggml_backend_view_init(reshaped);
        ggml_build_forward_expand(graph, reshaped);
    }
    // A backend that looks for nodes to fuse may look past the last, as it can in a model.
    std::fill_n(ggml_graph_nodes(graph) + ggml_graph_n_nodes(graph), 16, result);
    ggml_backend_graph_compute(ggml_backend_dev_init(device, nullptr), graph);

    for (const ggml_tensor* guard : guards) {
        std::string found(ggml_nbytes(guard), 0);
        ggml_backend_tensor_get(guard, found.data(), 0, found.size());
        if (found != GUARD) {
            std::puts("wrong: it wrote outside its result");
            return 1;
        }
    }
    const int64_t block = ggml_blck_size(result->type);
    const size_t start = AT[0] / block * result->nb[0] + AT[1] * result->nb[1] +
                         AT[2] * result->nb[2] + AT[3] * result->nb[3];
    std::vector<int32_t> bytes(128);
    std::vector<float> values(block);
    ggml_backend_tensor_get(result, bytes.data(), start, ggml_type_size(result->type));
    std::memcpy(values.data(), bytes.data(), sizeof(float));
    if (const auto to_float = ggml_get_type_traits(result->type)->to_float) {
        to_float(bytes.data(), values.data(), block);
    }
    const double found = result->type == GGML_TYPE_I32 ? (double)bytes[0] : values[AT[0] % block];
    std::printf("%s: found %.9g/*EXPECTED*/\n", is_wrong(found) ? "wrong" : "right", found);
    return is_wrong(found) ? 1 : 0;
}
