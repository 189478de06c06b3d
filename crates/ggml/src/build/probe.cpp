// Runs a model through a user's llama.cpp and shows each node of its graph. It judges nothing:
// `graph/probe.rs` drives it over standard input and output, in 64-bit numbers and in
// byte strings that follow their length.

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml.h>
#include <llama.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "library.hpp"
#include "scheduler.hpp"

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#else
#include <unistd.h>
#endif

namespace {

enum Request : int8_t { LOAD = 1, TOKENIZE, OPEN, DECODE, FORGET, REPLAY, READ, RESUME, FILES };
enum Event : int8_t { NEXT = 1, COMPUTED, DECODED };

// GGML_TENSOR_FLAG_COMPUTE, which older headers lack.
constexpr int32_t MUST_COMPUTE = 16;

FILE* answers = nullptr;
llama_model* model = nullptr;
llama_context* context = nullptr;

[[noreturn]] void fail(const std::string& why) {
    std::fprintf(stderr, "%s\n", why.c_str());
    std::_Exit(1);
}

void receive(void* into, size_t size) {
    // The end of the input is the request to stop. Unloading a driver has nothing to tell.
    if (std::fread(into, 1, size, stdin) != size) {
        std::_Exit(0);
    }
}

int64_t number() {
    int64_t value = 0;
    receive(&value, sizeof value);
    return value;
}

std::string bytes() {
    std::string value(number(), '\0');
    receive(value.data(), value.size());
    return value;
}

void send(int64_t value) { std::fwrite(&value, sizeof value, 1, answers); }

void send_bytes(const void* data, size_t size) {
    send(static_cast<int64_t>(size));
    std::fwrite(data, 1, size, answers);
}

void send_text(const char* text) { send_bytes(text, std::strlen(text)); }

int64_t address(const ggml_tensor* tensor) { return reinterpret_cast<intptr_t>(tensor); }

void send_data(const ggml_tensor* tensor) {
    std::vector<char> data(ggml_nbytes(tensor));
    if (!data.empty()) {
        ggml_backend_tensor_get(tensor, data.data(), 0, data.size());
    }
    send_bytes(data.data(), data.size());
}

// The tensor, and then the one whose memory it views.
void describe(const ggml_tensor* tensor) {
    send(address(tensor));
    if (tensor == nullptr) {
        return;
    }
    send_text(tensor->name);
    send(tensor->type);
    for (int axis = 0; axis < 4; axis++) {
        send(tensor->ne[axis]);
        send(static_cast<int64_t>(tensor->nb[axis]));
    }
    const bool is_weight =
        tensor->buffer != nullptr &&
        ggml_backend_buffer_get_usage(tensor->buffer) == GGML_BACKEND_BUFFER_USAGE_WEIGHTS;
    send_text(is_weight ? ggml_backend_buffer_name(tensor->buffer) : "");
    send(static_cast<int64_t>(tensor->view_offs));
    describe(tensor->view_src);
}

ggml_backend_dev_t device_named(const std::string& name) {
    ggml_backend_dev_t device = ggml_backend_dev_by_name(name.c_str());
    if (device == nullptr) {
        fail("there is no device " + name);
    }
    return device;
}

int64_t serve();

// What the scheduler is computing.
struct {
    ggml_backend_sched_t scheduler = nullptr;
    std::map<const ggml_tensor*, int> places;
    std::vector<ggml_tensor*> nodes;
    bool marks_nodes = false;
    int64_t number = -1;
} graph;

void on_graph(ggml_backend_sched_t scheduler, ggml_cgraph* next) {
    graph = {scheduler, {}, {}, false, graph.number + 1};
    for (int place = 0; place < ggml_graph_n_nodes(next); place++) {
        ggml_tensor* node = ggml_graph_node(next, place);
        graph.places[node] = place;
        graph.nodes.push_back(node);
        graph.marks_nodes |= (node->flags & MUST_COMPUTE) != 0;
    }
}

bool on_node(ggml_tensor* node, bool is_next, void* /*unused*/) {
    if (!is_next) {
        send(COMPUTED);
        serve();
        return true;
    }
    const auto found = graph.places.find(node);
    if (found == graph.places.end()) {
        fail("this build hides ggml's scheduler, so nothing can tell where a node ran");
    }
    const auto backend_of = [](ggml_tensor* of) {
        return ggml_backend_sched_get_tensor_backend(graph.scheduler, of);
    };
    // A source from another device may still be on its way.
    ggml_backend_synchronize(backend_of(node));
    const size_t after = found->second + 1;
    send(NEXT);
    send(graph.number);
    send(found->second);
    send_text(ggml_backend_dev_name(ggml_backend_get_device(backend_of(node))));
    send(after == graph.nodes.size() || backend_of(graph.nodes[after]) != backend_of(node));
    send(ggml_is_empty(node) || (graph.marks_nodes && (node->flags & MUST_COMPUTE) == 0));
    send_text(ggml_op_name(node->op));
    send_text(ggml_op_desc(node));
    send_bytes(node->op_params, sizeof node->op_params);
    describe(node);
    send(GGML_MAX_SRC);
    for (const ggml_tensor* source : node->src) {
        describe(source);
    }
    return serve() != 0;
}

void load() {
    const std::string path = bytes();
    ggml_backend_dev_t device = device_named(bytes());
    const auto kind = ggml_backend_dev_type(device);
    const bool offloads =
        kind != GGML_BACKEND_DEVICE_TYPE_CPU && kind != GGML_BACKEND_DEVICE_TYPE_ACCEL;
    static ggml_backend_dev_t devices[2];
    devices[0] = offloads ? device : nullptr;
    llama_model_params params = llama_model_default_params();
    params.devices = devices;
    params.n_gpu_layers = offloads ? 9999 : 0;
    params.progress_callback = [](float, void*) { return true; };
    model = llama_model_load_from_file(path.c_str(), params);
    if (model == nullptr) {
        fail("llama.cpp cannot load " + path);
    }
    const llama_vocab* vocabulary = llama_model_get_vocab(model);
    send(llama_vocab_n_tokens(vocabulary));
    send(llama_vocab_type(vocabulary) != LLAMA_VOCAB_TYPE_NONE);
}

void tokenize() {
    const std::string text = bytes();
    std::vector<llama_token> tokens(2 * text.size() + 16);
    const int32_t count =
        llama_tokenize(llama_model_get_vocab(model), text.data(), static_cast<int32_t>(text.size()),
                       tokens.data(), static_cast<int32_t>(tokens.size()), true, true);
    if (count < 0) {
        fail("llama.cpp cannot tokenize the prompt");
    }
    send_bytes(tokens.data(), count * sizeof(llama_token));
}

void open_context() {
    if (context != nullptr) {
        llama_free(context);
    }
    llama_context_params params = llama_context_default_params();
    params.n_ctx = params.n_batch = number();
    params.n_ubatch = number();
    params.flash_attn_type =
        number() != 0 ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
    params.type_k = static_cast<ggml_type>(number());
    params.type_v = static_cast<ggml_type>(number());
    params.n_threads = params.n_threads_batch = static_cast<int32_t>(number());
    params.cb_eval = number() != 0 ? on_node : nullptr;
    context = llama_init_from_model(model, params);
    graph.number = -1;
    send(context != nullptr);
}

void decode() {
    const int64_t first = number();
    const std::string tokens = bytes();
    const auto count = static_cast<int32_t>(tokens.size() / sizeof(llama_token));
    llama_batch batch = llama_batch_init(count, 0, 1);
    batch.n_tokens = count;
    std::memcpy(batch.token, tokens.data(), tokens.size());
    for (int32_t at = 0; at < count; at++) {
        batch.pos[at] = static_cast<llama_pos>(first + at);
        batch.n_seq_id[at] = 1;
        batch.seq_id[at][0] = 0;
        batch.logits[at] = 1;
    }
    if (const int32_t status = llama_decode(context, batch); status != 0) {
        fail("llama_decode returned " + std::to_string(status));
    }
    llama_batch_free(batch);
    send(DECODED);
    const size_t width = llama_vocab_n_tokens(llama_model_get_vocab(model));
    for (int32_t at = 0; at < count; at++) {
        const float* logits = llama_get_logits_ith(context, at);
        if (logits == nullptr) {
            fail("the model gives no logits");
        }
        send_bytes(logits, width * sizeof(float));
    }
}

// A recurrent state cannot be cut back, only cleared. Either way the old values stay in memory.
void forget() {
    const auto from = static_cast<llama_pos>(number());
    llama_memory_t memory = llama_get_memory(context);
    const bool is_cut = llama_memory_seq_rm(memory, 0, from, -1);
    if (!is_cut) {
        llama_memory_clear(memory, false);
    }
    send(is_cut ? from : 0);
}

// Such as the CPU's buffer for repacked weights, which has kernels of its own.
ggml_backend_buffer_type_t buffer_type(ggml_backend_dev_t device, const std::string& name) {
    const auto extras =
        reinterpret_cast<ggml_backend_dev_get_extra_bufts_t>(ggml_backend_reg_get_proc_address(
            ggml_backend_dev_backend_reg(device), "ggml_backend_dev_get_extra_bufts"));
    for (auto* type = extras != nullptr ? extras(device) : nullptr;
         type != nullptr && *type != nullptr; type++) {
        if (name == ggml_backend_buft_name(*type)) {
            return *type;
        }
    }
    return ggml_backend_dev_buffer_type(device);
}

ggml_backend_t backend_for(ggml_backend_dev_t device) {
    static std::map<ggml_backend_dev_t, ggml_backend_t> backends;
    ggml_backend_t& backend = backends[device];
    backend = backend != nullptr ? backend : ggml_backend_dev_init(device, nullptr);
    if (backend == nullptr) {
        fail(std::string("cannot start ") + ggml_backend_dev_name(device));
    }
    return backend;
}

// Ops go by name, since their numbers change from one release to the next.
void receive_op(ggml_tensor* node, const std::vector<ggml_tensor*>& earlier) {
    const std::string op = bytes();
    const std::string description = bytes();
    const std::string params = bytes();
    params.copy(reinterpret_cast<char*>(node->op_params), sizeof node->op_params);
    for (int known = 0; known < GGML_OP_COUNT; known++) {
        if (op == ggml_op_name(static_cast<ggml_op>(known))) {
            node->op = static_cast<ggml_op>(known);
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
        node->src[at] = source < 0 ? nullptr : earlier.at(source);
    }
}

// Computes some nodes outside any model, with no scheduler to move them, and sends the last.
void replay() {
    ggml_backend_dev_t device = device_named(bytes());
    const bool together = number() != 0;
    const int64_t count = number();
    const size_t room = 2 * count + 16;
    ggml_context* arena = ggml_init(
        {room * (ggml_tensor_overhead() + ggml_graph_overhead_custom(room, false)), nullptr, true});
    std::vector<ggml_tensor*> tensors;
    std::vector<ggml_tensor*> nodes;
    std::vector<ggml_backend_buffer_t> buffers;
    while (static_cast<int64_t>(tensors.size()) < count) {
        const std::string name = bytes();
        const int64_t type = number();
        if (type >= GGML_TYPE_COUNT || ggml_blck_size(static_cast<ggml_type>(type)) == 0) {
            fail("this ggml has no type " + std::to_string(type));
        }
        ggml_tensor* tensor = ggml_new_tensor_1d(arena, static_cast<ggml_type>(type), 0);
        ggml_set_name(tensor, name.c_str());
        for (int axis = 0; axis < 4; axis++) {
            tensor->ne[axis] = number();
            tensor->nb[axis] = number();
        }
        const std::string weights_in = bytes();
        const int64_t viewed = number();
        tensor->view_offs = number();
        if (number() != 0) {
            receive_op(tensor, tensors);
            nodes.push_back(tensor);
        }
        if (viewed >= 0) {
            tensor->view_src = tensors.at(viewed);
            ggml_backend_view_init(tensor);
        } else {
            ggml_backend_buffer_type_t kind = buffer_type(device, weights_in);
            const size_t size = ggml_backend_buft_get_alloc_size(kind, tensor);
            ggml_backend_buffer_t buffer =
                ggml_backend_buft_alloc_buffer(kind, size + ggml_backend_buft_get_alignment(kind));
            if (buffer == nullptr) {
                fail("the device has no memory for " + name);
            }
            buffers.push_back(buffer);
            // What a kernel leaves unwritten then reads as NaN.
            ggml_backend_buffer_clear(buffer, tensor->op == GGML_OP_NONE ? 0 : 0xff);
            if (!weights_in.empty()) {
                ggml_backend_buffer_set_usage(buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
            }
            ggml_backend_tensor_alloc(buffer, tensor, ggml_backend_buffer_get_base(buffer));
        }
        if (const std::string data = bytes(); !data.empty()) {
            ggml_backend_tensor_set(tensor, data.data(), 0, data.size());
        }
        tensors.push_back(tensor);
    }
    ggml_backend_t backend = backend_for(device);
    bool is_supported = true;
    for (const ggml_tensor* node : nodes) {
        is_supported &= ggml_backend_supports_op(backend, node);
    }
    ggml_cgraph* part = nullptr;
    for (size_t at = 0; is_supported && at < nodes.size(); at++) {
        if (together) {
            part = part != nullptr ? part : ggml_new_graph_custom(arena, room, false);
            ggml_build_forward_expand(part, nodes[at]);
        } else {
            part = ggml_new_graph_custom(arena, room, false);
            ggml_graph_add_node(part, nodes[at]);
        }
        const bool is_whole = !together || at + 1 == nodes.size();
        if (is_whole && ggml_backend_graph_compute(backend, part) != GGML_STATUS_SUCCESS) {
            fail(std::string("the backend failed to compute ") + nodes[at]->name);
        }
    }
    send(is_supported);
    if (is_supported) {
        send_data(nodes.back()->view_src != nullptr ? nodes.back()->view_src : nodes.back());
    }
    for (ggml_backend_buffer_t buffer : buffers) {
        ggml_backend_buffer_free(buffer);
    }
    ggml_free(arena);
}

// Answers requests until one says to resume, and returns the number that comes with it.
// The libraries that compute on a device: llama.cpp's, ggml's and the backend's.
void send_files() {
    const void* backend = ggml_backend_dev_backend_reg(device_named(bytes()));
    send_text(library_of(llama_flash_attn_type_name(LLAMA_FLASH_ATTN_TYPE_AUTO)).c_str());
    send_text(library_of(ggml_version()).c_str());
    send_text(library_of(backend).c_str());
}

int64_t serve() {
    for (;;) {
        std::fflush(answers);
        switch (number()) {
            case LOAD:
                load();
                break;
            case TOKENIZE:
                tokenize();
                break;
            case OPEN:
                open_context();
                break;
            case DECODE:
                decode();
                break;
            case FORGET:
                forget();
                break;
            case REPLAY:
                replay();
                break;
            case READ:
                // NOLINTNEXTLINE(performance-no-int-to-ptr): it is one that `describe` sent.
                send_data(reinterpret_cast<const ggml_tensor*>(static_cast<intptr_t>(number())));
                break;
            case FILES:
                send_files();
                break;
            case RESUME:
                return number();
            default:
                fail("the probe and ulpgate-engine are of different versions");
        }
    }
}

void log_trouble(ggml_log_level level, const char* text, void* /*unused*/) {
    if (level == GGML_LOG_LEVEL_WARN || level == GGML_LOG_LEVEL_ERROR) {
        std::fputs(text, stderr);
    }
}

}  // namespace

// The one argument is the folder of the backends that are loaded at run time.
int main(int count, char** arguments) {
    // Whatever a backend prints goes to standard error.
    const int output = dup(1);
    answers = output < 0 ? nullptr : fdopen(output, "wb");
    if (answers == nullptr) {
        fail("cannot keep its standard output");
    }
    dup2(2, 1);
#ifdef _WIN32
    _setmode(0, _O_BINARY);
    _setmode(_fileno(answers), _O_BINARY);
#endif
    scheduler::watch(on_graph);
    llama_log_set(log_trouble, nullptr);
    ggml_backend_load_all_from_path(count > 1 ? arguments[1] : nullptr);
    llama_backend_init();

    std::fputs("\nulpgate probe 1\n", answers);
    send_text((std::string(ggml_version()) + " " + ggml_commit()).c_str());
    send(static_cast<int64_t>(ggml_backend_dev_count()));
    for (size_t index = 0; index < ggml_backend_dev_count(); index++) {
        ggml_backend_dev_t device = ggml_backend_dev_get(index);
        send_text(ggml_backend_dev_name(device));
        send_text(ggml_backend_dev_description(device));
        send(ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_CPU);
        send(ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_ACCEL);
    }
    serve();
}
