// Plants the fault that FAULT names in whichever ggml backend runs, from LD_PRELOAD.

#include <dlfcn.h>
#include <ggml-backend.h>
#include <ggml.h>

#include <cstdlib>
#include <cstring>
#include <vector>

namespace {

bool planted(const char* fault) {
    const char* chosen = std::getenv("FAULT");
    return chosen != nullptr && std::strcmp(chosen, fault) == 0;
}

template <typename Function>
Function* real(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

ggml_status compute(ggml_backend_t backend, ggml_cgraph* graph) {
    return real<decltype(compute)>("ggml_backend_graph_compute_async")(backend, graph);
}

template <typename Value, typename Change>
void edit(ggml_tensor* tensor, Change change) {
    std::vector<Value> values(ggml_nelements(tensor));
    ggml_backend_tensor_get(tensor, values.data(), 0, ggml_nbytes(tensor));
    for (size_t at = 0; at < values.size(); at++) {
        values[at] = change(values[at], at);
    }
    ggml_backend_tensor_set(tensor, values.data(), 0, ggml_nbytes(tensor));
}

void compute_alone(ggml_backend_t backend, ggml_tensor* node) {
    ggml_context* arena = ggml_init({ggml_graph_overhead_custom(1, false), nullptr, true});
    ggml_cgraph* graph = ggml_new_graph_custom(arena, 1, false);
    ggml_graph_add_node(graph, node);
    compute(backend, graph);
    ggml_backend_synchronize(backend);
    ggml_free(arena);
}

// `before` is the node that the same call computed last.
void compute_wrongly(ggml_backend_t backend, ggml_tensor* node, const ggml_tensor* before) {
    if (planted("rope") && node->op == GGML_OP_ROPE) {
        edit<int32_t>(node->src[1], [](int32_t position, size_t) { return position + 1; });
        compute_alone(backend, node);
        edit<int32_t>(node->src[1], [](int32_t position, size_t) { return position - 1; });
        return;
    }
    ggml_tensor* second = node->src[1];
    if (planted("mask") && node->op == GGML_OP_SOFT_MAX) {
        node->src[1] = nullptr;
    }
    compute_alone(backend, node);
    node->src[1] = second;
    if (planted("tail") && node->op == GGML_OP_MUL_MAT && node->src[0]->type == GGML_TYPE_Q4_K) {
        const size_t last = ggml_nelements(node) - node->ne[0];
        edit<float>(node,
                    [&](float value, size_t at) { return at < last ? value : value * 0.98F; });
    }
    const bool is_pair = before != nullptr && before->op == GGML_OP_RMS_NORM &&
                         node->op == GGML_OP_MUL && node->src[0] == before;
    if (planted("fused") && is_pair) {
        edit<float>(node, [](float value, size_t at) { return at % 2 == 0 ? value : 0.0F; });
    }
    if (planted("crash") && node->op == GGML_OP_SOFT_MAX) {
        std::abort();
    }
}

}  // namespace

ggml_status ggml_backend_graph_compute_async(ggml_backend_t backend, ggml_cgraph* cgraph) {
    if (planted("fallback")) {
        return compute(backend, cgraph);
    }
    for (int at = 0; at < ggml_graph_n_nodes(cgraph); at++) {
        const ggml_tensor* before = at > 0 ? ggml_graph_node(cgraph, at - 1) : nullptr;
        compute_wrongly(backend, ggml_graph_node(cgraph, at), before);
    }
    return GGML_STATUS_SUCCESS;
}

bool ggml_backend_dev_supports_op(ggml_backend_dev_t device, const ggml_tensor* op) {
    const bool is_gpu = ggml_backend_dev_type(device) != GGML_BACKEND_DEVICE_TYPE_CPU;
    if (is_gpu && planted("fallback") && op->op == GGML_OP_SOFT_MAX) {
        return false;
    }
    return real<decltype(ggml_backend_dev_supports_op)>("ggml_backend_dev_supports_op")(device, op);
}
