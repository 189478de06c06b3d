// Runs a model through a user's llama.cpp and shows each node of its graph. It judges nothing:
// `graph/probe.rs` drives it over standard input and output.

#include <ggml-backend.h>
#include <ggml.h>
#include <llama.h>

#include <map>

#include "library.hpp"
#include "model.hpp"
#include "replay.hpp"
#include "scheduler.hpp"
#include "wire.hpp"

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#else
#include <unistd.h>
#endif

namespace {

enum Request : int8_t {
    LOAD = 1,
    TOKENIZE,
    OPEN,
    DECODE,
    FORGET,
    SHIFT,
    REPLAY,
    READ,
    WRITE,
    RESUME,
    FILES
};
enum Event : int8_t { NEXT = 1, COMPUTED, DECODED };

// The tensor, and then the one whose memory it views.
void describe(const ggml_tensor* tensor) {
    send(reinterpret_cast<intptr_t>(tensor));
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

int64_t serve();

// What the scheduler is computing.
struct {
    ggml_backend_sched_t scheduler = nullptr;
    std::map<const ggml_tensor*, int> places;
    bool marks_nodes = false;
    // Among those of one batch.
    int64_t number = -1;
} graph;

bool is_watched = false;

bool on_node(ggml_tensor* node, bool is_next, void* /*unused*/) {
    if (!is_next) {
        send(COMPUTED);
        serve();
        return true;
    }
    const auto found = graph.places.find(node);
    if (found == graph.places.end()) {
        fail(std::string("the scheduler computes ") + node->name + ", which is not in the graph");
    }
    ggml_backend_t backend = ggml_backend_sched_get_tensor_backend(graph.scheduler, node);
    // A source from another device may still be on its way.
    ggml_backend_synchronize(backend);
    send(NEXT);
    send(graph.number);
    send(found->second);
    send_text(ggml_backend_dev_name(ggml_backend_get_device(backend)));
    send(ggml_is_empty(node) || (graph.marks_nodes && (node->flags & MUST_COMPUTE) == 0));
    send_text(ggml_op_name(node->op));
    send_text(ggml_op_desc(node));
    send_bytes(node->op_params, sizeof node->op_params);
    describe(node);
    for (const ggml_tensor* source : node->src) {
        describe(source);
    }
    return serve() != 0;
}

// llama.cpp is not told of the watcher, so one context serves runs with it and without.
void on_graph(ggml_backend_sched_t scheduler, ggml_cgraph* next) {
    graph = {scheduler, {}, false, graph.number + 1};
    ggml_backend_sched_set_eval_callback(scheduler, is_watched ? on_node : nullptr, nullptr);
    for (int place = 0; is_watched && place < ggml_graph_n_nodes(next); place++) {
        ggml_tensor* node = ggml_graph_node(next, place);
        graph.places[node] = place;
        graph.marks_nodes |= (node->flags & MUST_COMPUTE) != 0;
    }
}

void decode() {
    is_watched = flag();
    const bool encodes = flag();
    const std::string received = bytes();
    std::vector<model::Entry> entries(received.size() / sizeof(model::Entry));
    std::memcpy(entries.data(), received.data(), received.size());
    graph.number = -1;
    model::process(entries, encodes);
    if (graph.number < 0) {
        fail("this build hides ggml's scheduler, so nothing can tell where a node ran");
    }
    send(DECODED);
    send(graph.number + 1);
    model::send_outputs(entries);
}

// The libraries that compute on a device: llama.cpp's, ggml's and the backend's.
void send_files() {
    const void* backend = ggml_backend_dev_backend_reg(named_device());
    send_text(library_of(llama_flash_attn_type_name(LLAMA_FLASH_ATTN_TYPE_AUTO)).c_str());
    send_text(library_of(ggml_version()).c_str());
    send_text(library_of(backend).c_str());
}

// Answers requests until one says to resume, and returns the number that comes with it.
int64_t serve() {
    for (;;) {
        std::fflush(answers);
        switch (number()) {
            case LOAD:
                model::load();
                break;
            case TOKENIZE:
                model::tokenize();
                break;
            case OPEN:
                model::open();
                break;
            case DECODE:
                decode();
                break;
            case FORGET:
                model::forget();
                break;
            case SHIFT:
                model::shift();
                break;
            case REPLAY:
                replay::serve();
                break;
            case READ:
                send_data(live_tensor());
                break;
            case WRITE:
                receive_data(live_tensor());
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

void greet() {
    std::fputs("\nulpgate probe 2\n", answers);
    send_text((std::string(ggml_version()) + " " + ggml_commit()).c_str());
    send(GGML_MAX_SRC);
    send(GGML_OP_COUNT);
    for (int op = 0; op < GGML_OP_COUNT; op++) {
        send_text(ggml_op_name(static_cast<ggml_op>(op)));
    }
    send(static_cast<int64_t>(ggml_backend_dev_count()));
    for (size_t index = 0; index < ggml_backend_dev_count(); index++) {
        ggml_backend_dev_t device = ggml_backend_dev_get(index);
        send_text(ggml_backend_dev_name(device));
        send_text(ggml_backend_dev_description(device));
        send_text(ggml_backend_reg_name(ggml_backend_dev_backend_reg(device)));
        send(ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_CPU);
        send(ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_ACCEL);
    }
}

}  // namespace

// The argument is the folder of the backends that are loaded at run time. With none, ggml looks
// where it was built to.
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
    greet();
    serve();
}
