// Plants the fault that FAULT names in whichever ggml backend runs, from LD_PRELOAD.

#include <dlfcn.h>
#include <ggml-backend.h>
#include <ggml.h>

#include <cstdlib>
#include <cstring>
#include <numeric>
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

bool is_product_of(const ggml_tensor* node, ggml_type weights) {
    return node->op == GGML_OP_MUL_MAT && node->src[0]->type == weights;
}

float halved(float value, size_t /*at*/) { return ggml_fp16_to_fp32(ggml_fp32_to_fp16(value)); }

// Writes one value beside a result. Only the probe's own memory has room for that.
void overrun(ggml_tensor* node, bool is_past_the_end) {
    auto* at = static_cast<float*>(node->data) + (is_past_the_end ? ggml_nelements(node) : -1);
    if (ggml_backend_buffer_get_usage(node->buffer) == GGML_BACKEND_BUFFER_USAGE_ANY) {
        *at = 1;
    }
}

// The CPU tells each graph's threads to nobody else.
int threads = 1;

// Faults that only one way of running reaches.
bool is_wrong_in_this_way(const ggml_tensor* node) {
    const bool is_attention = node->op == GGML_OP_FLASH_ATTN_EXT;
    const bool is_softmax = node->op == GGML_OP_SOFT_MAX;
    const bool is_adapted =
        node->op == GGML_OP_MUL_MAT && std::strstr(node->src[0]->name, "lora_b") != nullptr;
    return (planted("threads") && is_softmax && threads > 2) ||
           (planted("sequences") && is_softmax && node->ne[3] > 1) ||
           (planted("unified") && is_attention && node->src[0]->ne[1] == 2 && node->ne[3] == 1) ||
           (planted("long") && is_attention && node->src[1]->ne[1] > 512) ||
           (planted("lora") && is_adapted);
}

// A fused kernel leaves the result between its nodes unwritten.
void fuse(ggml_backend_t backend, ggml_tensor* first, ggml_tensor* second, float gain) {
    const std::vector<char> before(static_cast<char*>(first->data),
                                   static_cast<char*>(first->data) + ggml_nbytes(first));
    compute_alone(backend, first);
    compute_alone(backend, second);
    edit<float>(second, [&](float value, size_t) { return value * gain; });
    if (first->data != second->data) {
        std::memcpy(first->data, before.data(), before.size());
    }
}

// In f32 throughout, where ggml's CPU rounds the activations to the weights' type.
void multiply_exactly(ggml_tensor* node) {
    const ggml_tensor* weights = node->src[0];
    std::vector<float> row(weights->ne[0]);
    for (int64_t at = 0; at < node->ne[0]; at++) {
        const char* bytes = static_cast<const char*>(weights->data) + at * weights->nb[1];
        ggml_get_type_traits(weights->type)->to_float(bytes, row.data(), weights->ne[0]);
        for (int64_t token = 0; token < node->ne[1]; token++) {
            const float* column =
                static_cast<const float*>(node->src[1]->data) + token * row.size();
            static_cast<float*>(node->data)[token * node->ne[0] + at] =
                static_cast<float>(std::inner_product(row.begin(), row.end(), column, 0.0));
        }
    }
}

// `before` is the node that the same call computed last.
void compute_wrongly(ggml_backend_t backend, ggml_tensor* node, const ggml_tensor* before) {
    const bool turns_the_cache = node->type == GGML_TYPE_F16;
    if (node->op == GGML_OP_ROPE && (planted("rope") || (planted("shift") && turns_the_cache))) {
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
    if (is_wrong_in_this_way(node)) {
        edit<float>(node, [](float value, size_t) { return value * 1.05F; });
    }
    if (planted("finer") && is_product_of(node, GGML_TYPE_Q8_0)) {
        multiply_exactly(node);
    }
    if (planted("halves") && is_product_of(node, GGML_TYPE_F16)) {
        edit<float>(node, halved);
    }
    if (node->op == GGML_OP_GLU && (planted("after") || planted("before"))) {
        overrun(node, planted("after"));
    }
    if (planted("tail") && is_product_of(node, GGML_TYPE_Q4_K)) {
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
    const int count = ggml_graph_n_nodes(cgraph);
    for (int at = 0; at < count; at++) {
        ggml_tensor* node = ggml_graph_node(cgraph, at);
        ggml_tensor* next = at + 1 < count ? ggml_graph_node(cgraph, at + 1) : nullptr;
        const bool can_fuse = next != nullptr && node->op == GGML_OP_MUL_MAT &&
                              next->op == GGML_OP_ADD && next->src[0] == node;
        if (can_fuse && (planted("soundly-fused") || planted("five-percent"))) {
            fuse(backend, node, next, planted("five-percent") ? 1.05F : 1.0000002F);
            at++;
        } else {
            compute_wrongly(backend, node, at > 0 ? ggml_graph_node(cgraph, at - 1) : nullptr);
        }
    }
    // As if a captured graph were launched again with a stale argument.
    static int launches = 0;
    ggml_tensor* last = ggml_graph_node(cgraph, count - 1);
    const bool is_whole =
        ggml_backend_buffer_get_usage(last->buffer) == GGML_BACKEND_BUFFER_USAGE_COMPUTE &&
        count > 20;
    launches = is_whole && last->ne[1] == 1 ? launches + 1 : 0;
    if (planted("reused") && launches >= 3) {
        edit<float>(last, [](float value, size_t at) { return at % 2 == 0 ? value : 0.0F; });
    }
    return GGML_STATUS_SUCCESS;
}

extern "C" void ggml_backend_cpu_set_n_threads(ggml_backend_t backend, int count) {
    threads = count;
    real<decltype(ggml_backend_cpu_set_n_threads)>("ggml_backend_cpu_set_n_threads")(backend,
                                                                                     count);
}

// Every node is right on its inputs, and the inputs are wrong.
void ggml_backend_tensor_set(ggml_tensor* tensor, const void* data, size_t offset, size_t size) {
    int32_t position = 0;
    const bool is_position = tensor->type == GGML_TYPE_I32 && size == sizeof position;
    if (planted("position") && is_position && *static_cast<const int32_t*>(data) == 15) {
        data = &position;
    }
    real<decltype(ggml_backend_tensor_set)>("ggml_backend_tensor_set")(tensor, data, offset, size);
}

// As a later release might give an op a parameter.
ggml_tensor* ggml_rms_norm(ggml_context* arena, ggml_tensor* source, float epsilon) {
    ggml_tensor* node = real<decltype(ggml_rms_norm)>("ggml_rms_norm")(arena, source, epsilon);
    node->op_params[7] = planted("parameter") ? 1 : 0;
    return node;
}

bool ggml_backend_dev_supports_op(ggml_backend_dev_t device, const ggml_tensor* op) {
    const bool is_gpu = ggml_backend_dev_type(device) != GGML_BACKEND_DEVICE_TYPE_CPU;
    if (is_gpu && planted("fallback") && op->op == GGML_OP_SOFT_MAX) {
        return false;
    }
    return real<decltype(ggml_backend_dev_supports_op)>("ggml_backend_dev_supports_op")(device, op);
}
