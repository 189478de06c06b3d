// Loads a model, and puts batches through it. `build/mod.rs` defines a HAS_ macro for each newer
// function that the headers declare.

#pragma once

#include <ggml-backend.h>
#include <llama.h>

#include "wire.hpp"

namespace model {

inline llama_model* loaded = nullptr;
inline llama_context* context = nullptr;
inline llama_adapter_lora* adapter = nullptr;
inline bool gives_embeddings = false;

inline std::string metadata(const std::string& key) {
    char text[128] = "";
    llama_model_meta_val_str(loaded, key.c_str(), text, sizeof text);
    return text;
}

inline std::string architecture() { return metadata("general.architecture"); }

inline void close() {
    if (context != nullptr) {
        llama_free(context);
    }
    context = nullptr;
}

inline void load() {
    close();
    if (loaded != nullptr) {
        llama_model_free(loaded);
    }
    adapter = nullptr;
    const std::string path = bytes();
    static ggml_backend_dev_t devices[2];
    devices[0] = named_device();
    llama_model_params params = llama_model_default_params();
    params.n_gpu_layers = static_cast<int32_t>(number());
    devices[0] = params.n_gpu_layers > 0 ? devices[0] : nullptr;
    params.devices = devices;
    static const llama_model_tensor_buft_override experts[] = {
        {"\\.ffn_.*exps", ggml_backend_cpu_buffer_type()}, {nullptr, nullptr}};
    params.tensor_buft_overrides = flag() ? experts : nullptr;
    params.progress_callback = [](float, void*) { return true; };
    loaded = llama_model_load_from_file(path.c_str(), params);
    if (loaded == nullptr) {
        fail("llama.cpp cannot load " + path);
    }
    // It is stored without a sign, and -1 states none.
    const auto pooling = static_cast<int32_t>(
        std::strtoul(metadata(architecture() + ".pooling_type").c_str(), nullptr, 10));
    gives_embeddings = !llama_model_has_decoder(loaded) || pooling > LLAMA_POOLING_TYPE_NONE;
    const llama_vocab* vocabulary = llama_model_get_vocab(loaded);
    send_text(architecture().c_str());
    send(llama_vocab_n_tokens(vocabulary));
    send(llama_vocab_type(vocabulary) != LLAMA_VOCAB_TYPE_NONE);
    send(llama_model_n_ctx_train(loaded));
    send(metadata(architecture() + ".attention.causal") != "false");
    send(llama_model_has_encoder(loaded) && llama_model_has_decoder(loaded));
    const llama_token start = llama_model_decoder_start_token(loaded);
    send(start != LLAMA_TOKEN_NULL ? start : llama_vocab_bos(vocabulary));
}

inline void tokenize() {
    const std::string text = bytes();
    std::vector<llama_token> tokens(2 * text.size() + 16);
    const int32_t count = llama_tokenize(llama_model_get_vocab(loaded), text.data(),
                                         static_cast<int32_t>(text.size()), tokens.data(),
                                         static_cast<int32_t>(tokens.size()), true, true);
    if (count < 0) {
        fail("llama.cpp cannot tokenize the prompt");
    }
    send_bytes(tokens.data(), count * sizeof(llama_token));
}

inline void adapt(const std::string& path) {
    adapter = adapter != nullptr ? adapter : llama_adapter_lora_init(loaded, path.c_str());
    if (adapter == nullptr) {
        fail("llama.cpp cannot load the LoRA " + path);
    }
    float scale = 1;
#ifdef HAS_LLAMA_SET_ADAPTERS_LORA
    llama_set_adapters_lora(context, &adapter, 1, &scale);
#else
    llama_set_adapter_lora(context, adapter, scale);
#endif
}

inline void open() {
    close();
    llama_context_params params = llama_context_default_params();
    params.n_ctx = params.n_batch = number();
    params.n_ubatch = number();
    params.n_seq_max = number();
    params.kv_unified = flag();
    params.flash_attn_type =
        flag() ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
    params.type_k = static_cast<ggml_type>(number());
    params.type_v = static_cast<ggml_type>(number());
    params.n_threads = params.n_threads_batch = static_cast<int32_t>(number());
    params.embeddings = gives_embeddings;
    const std::string lora = bytes();
    context = llama_init_from_model(loaded, params);
    send(context != nullptr);
    if (context == nullptr) {
        return;
    }
    llama_memory_t memory = llama_get_memory(context);
    // An encoder that states no pooling would give zeros for logits.
    if (memory == nullptr && !llama_model_is_diffusion(loaded)) {
        gives_embeddings = true;
        llama_set_embeddings(context, true);
    }
    if (!lora.empty()) {
        adapt(lora);
    }
    send(gives_embeddings);
    send(memory != nullptr);
    send(memory != nullptr && llama_memory_can_shift(memory));
}

// As `graph/script.rs` has it.
struct Entry {
    llama_token token;
    llama_pos position;
    llama_seq_id sequence;
    int32_t is_wanted;
};

inline void process(const std::vector<Entry>& entries, bool encodes) {
    const auto is_output = [&](const Entry& entry) {
        return entry.is_wanted != 0 || gives_embeddings || encodes ||
               llama_get_memory(context) == nullptr;
    };
#ifdef HAS_LLAMA_BATCH_EXT_INIT
    llama_batch_ext* batch = llama_batch_ext_init(context);
    for (const Entry& entry : entries) {
        const int32_t at = llama_batch_ext_add_token(batch, entry.sequence, entry.token);
        if (at < 0 || !llama_batch_ext_set_pos(batch, at, &entry.position) ||
            !llama_batch_ext_set_output_logits(batch, at, is_output(entry))) {
            fail("llama.cpp refuses the token " + std::to_string(entry.token));
        }
    }
    const int32_t status = llama_process(
        context, encodes ? LLAMA_PROCESS_TYPE_ENCODE : LLAMA_PROCESS_TYPE_DECODE, batch);
    llama_batch_ext_free(batch);
#else
    llama_batch batch = llama_batch_init(static_cast<int32_t>(entries.size()), 0, 1);
    for (const Entry& entry : entries) {
        const int32_t at = batch.n_tokens++;
        batch.token[at] = entry.token;
        batch.pos[at] = entry.position;
        batch.n_seq_id[at] = 1;
        batch.seq_id[at][0] = entry.sequence;
        batch.logits[at] = static_cast<int8_t>(is_output(entry));
    }
    const int32_t status = encodes ? llama_encode(context, batch) : llama_decode(context, batch);
    llama_batch_free(batch);
#endif
    if (status != 0) {
        fail("llama.cpp returned " + std::to_string(status) + " for a batch");
    }
}

inline size_t output_width() {
    if (!gives_embeddings) {
        return llama_vocab_n_tokens(llama_model_get_vocab(loaded));
    }
    if (llama_pooling_type(context) == LLAMA_POOLING_TYPE_RANK) {
        return llama_model_n_cls_out(loaded);
    }
#ifdef HAS_LLAMA_MODEL_N_EMBD_OUT
    return llama_model_n_embd_out(loaded);
#else
    return llama_model_n_embd(loaded);
#endif
}

// A row for each wanted token, or one for all of them where the model pools. An empty one ends
// them.
inline void send_outputs(const std::vector<Entry>& entries) {
    const bool pools = gives_embeddings && llama_pooling_type(context) != LLAMA_POOLING_TYPE_NONE;
    for (int32_t at = 0; at < static_cast<int32_t>(entries.size()); at++) {
        if (entries[at].is_wanted == 0) {
            continue;
        }
        const float* row = pools ? llama_get_embeddings_seq(context, entries[at].sequence)
                           : gives_embeddings ? llama_get_embeddings_ith(context, at)
                                              : llama_get_logits_ith(context, at);
        if (row == nullptr) {
            fail("the model gives neither logits nor embeddings");
        }
        send_bytes(row, output_width() * sizeof(float));
        if (pools) {
            break;
        }
    }
    send(0);
}

// A recurrent state cannot be cut back, only cleared. Either way the old values stay in memory.
inline void forget() {
    const auto from = static_cast<llama_pos>(number());
    llama_memory_t memory = llama_get_memory(context);
    bool is_cut = true;
    for (uint32_t sequence = 0; sequence < llama_n_seq_max(context); sequence++) {
        is_cut &= llama_memory_seq_rm(memory, static_cast<llama_seq_id>(sequence), from, -1);
    }
    if (!is_cut) {
        llama_memory_clear(memory, false);
    }
    send(is_cut);
}

inline void shift() {
    const auto sequence = static_cast<llama_seq_id>(number());
    const auto by = static_cast<llama_pos>(number());
    llama_memory_seq_add(llama_get_memory(context), sequence, -1, -1, by);
}

}  // namespace model
