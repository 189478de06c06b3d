// Computes some nodes outside their model, with no scheduler to move them. Each tensor has memory
// of its own, between guard values.

#pragma once

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml.h>

#include <map>

#include "wire.hpp"

namespace replay {

// A finite number in every float type, since a sound kernel may read past an input and mask it.
constexpr char GUARD = '\x3c';
constexpr size_t GUARD_SIZE = 1024;
constexpr size_t SPARE_NODES = 16;
// NaN in every float type.
constexpr char UNWRITTEN = '\xff';

template <typename Function>
Function* extension(ggml_backend_dev_t device, const char* name) {
    return reinterpret_cast<Function*>(
        ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(device), name));
}

// Such as the CPU's buffer for repacked weights, which has kernels of its own.
inline ggml_backend_buffer_type_t extra_buffer(ggml_backend_dev_t device, const std::string& name) {
    auto* extras = extension<ggml_backend_buffer_type_t*(ggml_backend_dev_t)>(
        device, "ggml_backend_dev_get_extra_bufts");
    for (auto* type = extras != nullptr ? extras(device) : nullptr;
         type != nullptr && *type != nullptr; type++) {
        if (name == ggml_backend_buft_name(*type)) {
            return *type;
        }
    }
    return ggml_backend_dev_buffer_type(device);
}

inline ggml_backend_t backend_for(ggml_backend_dev_t device, int threads) {
    static std::map<ggml_backend_dev_t, ggml_backend_t> backends;
    ggml_backend_t& backend = backends[device];
    backend = backend != nullptr ? backend : ggml_backend_dev_init(device, nullptr);
    if (backend == nullptr) {
        fail(std::string("cannot start ") + ggml_backend_dev_name(device));
    }
    if (auto* set = extension<void(ggml_backend_t, int)>(device, "ggml_backend_set_n_threads")) {
        set(backend, threads);
    }
    return backend;
}

// Ops go by name, since their numbers change from one release to the next.
inline void receive_op(ggml_tensor* node, const std::vector<ggml_tensor*>& known) {
    const std::string op = bytes();
    const std::string description = bytes();
    const std::string params = bytes();
    params.copy(reinterpret_cast<char*>(node->op_params), sizeof node->op_params);
    for (int id = 0; id < GGML_OP_COUNT; id++) {
        if (op == ggml_op_name(static_cast<ggml_op>(id))) {
            node->op = static_cast<ggml_op>(id);
        }
    }
    if (description != ggml_op_desc(node)) {
        fail("this ggml has no op " + description);
    }
    node->flags |= MUST_COMPUTE;
    const int64_t count = number();
    if (count > GGML_MAX_SRC) {
        fail("this ggml takes fewer sources than " + description + " has");
    }
    for (int64_t at = 0; at < count; at++) {
        const int64_t source = number();
        node->src[at] = source < 0 ? nullptr : known.at(source);
    }
}

inline void fill(ggml_tensor* tensor, char byte) {
    const std::string bytes(ggml_nbytes(tensor), byte);
    ggml_backend_tensor_set(tensor, bytes.data(), 0, bytes.size());
}

inline void run(ggml_backend_t backend, ggml_cgraph* graph) {
    if (ggml_backend_graph_compute(backend, graph) != GGML_STATUS_SUCCESS) {
        fail(std::string("the backend failed to compute ") + ggml_graph_node(graph, -1)->name);
    }
}

struct Guarded {
    ggml_tensor* tensor;
    int64_t index;
    ggml_tensor* guards[2];
};

struct Nodes {
    ggml_backend_dev_t device;
    ggml_context* arena;
    std::vector<ggml_tensor*> tensors = {};
    std::vector<ggml_tensor*> steps = {};
    std::vector<ggml_tensor*> views = {};
    std::vector<Guarded> guarded = {};
    std::vector<ggml_backend_buffer_t> buffers = {};

    ggml_backend_buffer_t allocate(ggml_backend_buffer_type_t kind, size_t size) {
        ggml_backend_buffer_t buffer =
            ggml_backend_buft_alloc_buffer(kind, size + ggml_backend_buft_get_alignment(kind));
        if (buffer == nullptr) {
            fail("the device has no memory to compute some nodes again");
        }
        ggml_backend_buffer_clear(buffer, 0);
        return buffers.emplace_back(buffer);
    }

    void receive_tensor() {
        // A weight of the running model is used where it is.
        if (ggml_tensor* weight = live_tensor()) {
            tensors.push_back(weight);
            return;
        }
        const std::string name = bytes();
        const int64_t type = number();
        if (type >= GGML_TYPE_COUNT || ggml_blck_size(static_cast<ggml_type>(type)) == 0) {
            fail("this ggml has no type " + std::to_string(type));
        }
        ggml_tensor* tensor = ggml_new_tensor_1d(arena, static_cast<ggml_type>(type), 0);
        const auto index = static_cast<int64_t>(tensors.size());
        tensors.push_back(tensor);
        ggml_set_name(tensor, name.c_str());
        for (int axis = 0; axis < 4; axis++) {
            tensor->ne[axis] = number();
            tensor->nb[axis] = number();
        }
        const std::string weights_in = bytes();
        const int64_t viewed = number();
        tensor->view_offs = number();
        if (flag()) {
            receive_op(tensor, tensors);
            steps.push_back(tensor);
        }
        if (viewed >= 0) {
            tensor->view_src = tensors.at(viewed);
            views.push_back(tensor);
        } else if (weights_in.empty()) {
            guarded.push_back({tensor, index, {}});
        } else {
            ggml_backend_buffer_type_t kind = extra_buffer(device, weights_in);
            auto* buffer = allocate(kind, ggml_backend_buft_get_alloc_size(kind, tensor));
            ggml_backend_buffer_set_usage(buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
            ggml_backend_tensor_alloc(buffer, tensor, ggml_backend_buffer_get_base(buffer));
        }
    }

    void place() {
        ggml_backend_buffer_type_t kind = ggml_backend_dev_buffer_type(device);
        const size_t alignment = ggml_backend_buft_get_alignment(kind);
        const size_t before = GGML_PAD(GUARD_SIZE, alignment);
        const auto own = [&](const Guarded& of) {
            return ggml_backend_buft_get_alloc_size(kind, of.tensor);
        };
        const auto room = [&](const Guarded& of) {
            return before + GGML_PAD(own(of) + GUARD_SIZE, alignment);
        };
        size_t total = 0;
        for (const Guarded& each : guarded) {
            total += room(each);
        }
        ggml_backend_buffer_t buffer = allocate(kind, total);
        auto* at = static_cast<char*>(ggml_backend_buffer_get_base(buffer));
        for (Guarded& each : guarded) {
            ggml_backend_tensor_alloc(buffer, each.tensor, at + before);
            char* const starts[2] = {at + before - GUARD_SIZE, at + before + own(each)};
            for (int side = 0; side < 2; side++) {
                each.guards[side] = ggml_new_tensor_1d(arena, GGML_TYPE_I8, GUARD_SIZE);
                ggml_backend_tensor_alloc(buffer, each.guards[side], starts[side]);
                // Vulkan clears a buffer by words, so only zeros would do for that.
                fill(each.guards[side], GUARD);
            }
            if (each.tensor->op != GGML_OP_NONE) {
                fill(each.tensor, UNWRITTEN);
            }
            at += room(each);
        }
        for (ggml_tensor* view : views) {
            ggml_backend_view_init(view);
        }
    }

    // False if the device lacks one of the ops.
    bool compute(ggml_backend_t backend, bool together) const {
        for (const ggml_tensor* node : steps) {
            if (!ggml_backend_supports_op(backend, node)) {
                return false;
            }
        }
        // A backend that looks for nodes to fuse may look past the last, as it can in a model.
        ggml_tensor* last = steps.back();
        ggml_cgraph* graph = ggml_new_graph_custom(arena, tensors.size() + SPARE_NODES, false);
        for (size_t place = 0; place < tensors.size() + SPARE_NODES; place++) {
            ggml_graph_add_node(graph, last);
        }
        ggml_graph_clear(graph);
        for (ggml_tensor* node : steps) {
            if (together) {
                ggml_build_forward_expand(graph, node);
            } else {
                ggml_graph_clear(graph);
                ggml_graph_add_node(graph, node);
                run(backend, graph);
            }
        }
        // A router's fused group ends in this view of its weights, and CUDA counts the experts by
        // it.
        if (together && (last->op == GGML_OP_DIV || last->op == GGML_OP_SOFT_MAX) &&
            ggml_is_matrix(last) && ggml_is_contiguous(last)) {
            ggml_tensor* reshaped = ggml_reshape_3d(arena, last, 1, last->ne[0], last->ne[1]);
            ggml_backend_view_init(reshaped);
            ggml_build_forward_expand(graph, reshaped);
        }
        if (together) {
            run(backend, graph);
        }
        return true;
    }

    // For each guard that has changed: the tensor, the side, and how far the change reaches.
    void send_overruns() const {
        for (const Guarded& each : guarded) {
            for (int side = 0; side < 2; side++) {
                char found[GUARD_SIZE];
                ggml_backend_tensor_get(each.guards[side], found, 0, GUARD_SIZE);
                size_t reach = GUARD_SIZE;
                while (reach > 0 && found[side == 0 ? GUARD_SIZE - reach : reach - 1] == GUARD) {
                    reach--;
                }
                if (reach > 0) {
                    send(each.index);
                    send(side);
                    send(static_cast<int64_t>(reach));
                }
            }
        }
        send(-1);
    }
};

inline void serve() {
    ggml_backend_dev_t device = named_device();
    ggml_backend_t backend = backend_for(device, static_cast<int>(number()));
    const bool together = flag();
    const size_t count = number();
    const size_t room = (3 * count + 1) * ggml_tensor_overhead() +
                        ggml_graph_overhead_custom(count + SPARE_NODES, false);
    Nodes nodes{device, ggml_init({room, nullptr, true})};
    while (nodes.tensors.size() < count) {
        nodes.receive_tensor();
    }
    nodes.place();
    for (ggml_tensor* tensor : nodes.tensors) {
        receive_data(tensor);
    }
    std::vector<const ggml_tensor*> wanted(number());
    for (const ggml_tensor*& tensor : wanted) {
        tensor = nodes.tensors.at(number());
    }
    const bool is_supported = nodes.compute(backend, together);
    send(is_supported);
    if (is_supported) {
        for (const ggml_tensor* tensor : wanted) {
            send_data(tensor);
        }
        nodes.send_overruns();
    }
    for (ggml_backend_buffer_t buffer : nodes.buffers) {
        ggml_backend_buffer_free(buffer);
    }
    ggml_free(nodes.arena);
}

}  // namespace replay
