#include "gguf/blocks/blocks.hpp"

namespace ulpgate::gguf {

class gguf_product_per_entry;
class gguf_product_tiled;

namespace {

struct Group {
    u32 matrix;
    u32 first;
    u32 count;
};

struct Args {
    Encoded weights;
    const Group* groups;
    const u32* entries;
    // Floats, or codes in words of eight.
    const void* columns;
    const float* heads;
    float* out;
    u32 rows;
    u32 length;
    u32 group_count;
    u32 entry_count;
    u32 term_values;
    u32 activation_shift;
};

// One row against N columns. Loops over N are unrolled, so its arrays stay in registers.
template <int N>
struct Tile {
    // Both count values from the start of their buffers.
    u64 row;
    std::array<u64, N> columns;
    std::array<float, N> sums{};

    void add_blocks(const Args& args) {
        const auto* codes = static_cast<const u64*>(args.columns);
        std::array<int, N> products{};
        std::array<int, N> offsets{};
        for (u32 at = 0; at < args.length; at += 8) {
            const Octet octet = args.weights.octet((row + at) / 8);
            const bool ends_term = ((at + 8) & (args.term_values - 1)) == 0;
#pragma unroll
            for (int n = 0; n < N; ++n) {
                const u64 activations = codes[(columns[n] + at) / 8];
                int product = 0;
                int total = 0;
#pragma unroll
                for (int place = 0; place < 8; ++place) {
                    const auto activation = static_cast<std::int8_t>(activations >> (8 * place));
                    product += octet.code(place) * activation;
                    total += activation;
                }
                products[n] += octet.step * product;
                offsets[n] += octet.depth * total;
                if (ends_term) {
                    const float scale =
                        args.heads[2 * ((columns[n] + at) >> args.activation_shift)];
                    accumulate(sums[n], octet.scale * scale * static_cast<float>(products[n]) -
                                            octet.floor * scale * static_cast<float>(offsets[n]));
                    products[n] = 0;
                    offsets[n] = 0;
                }
            }
        }
    }

    void add_lanes(const Args& args) {
        const auto* floats = static_cast<const float*>(args.columns);
        for (u32 lane = 0; lane < kLanes; ++lane) {
            std::array<float, N> lane_sums{};
            for (u32 at = lane; at < args.length; at += kLanes) {
                const float weight = args.weights.plain(row + at);
#pragma unroll
                for (int n = 0; n < N; ++n) {
                    accumulate(lane_sums[n], weight * floats[columns[n] + at]);
                }
            }
#pragma unroll
            for (int n = 0; n < N; ++n) {
                accumulate(sums[n], lane_sums[n]);
            }
        }
    }
};

// Multiplies a row by up to N of a group's entries, from its entry `from`.
template <int N>
void multiply(const Args& args, const Group& group, u32 row, u32 from) {
    Tile<N> tile{(static_cast<u64>(group.matrix) * args.rows + row) * args.length, {}};
#pragma unroll
    for (int n = 0; n < N; ++n) {
        // A short tile repeats its last entry.
        const u64 column = args.entries[group.first + sycl::min(from + n, group.count - 1)];
        tile.columns[n] = column * args.length;
    }
    if (args.weights.is_quantised()) {
        tile.add_blocks(args);
    } else {
        tile.add_lanes(args);
    }
    float* out = args.out + static_cast<u64>(group.first) * args.rows + u64{row} * group.count;
#pragma unroll
    for (int n = 0; n < N; ++n) {
        if (from + n < group.count) {
            out[from + n] = tile.sums[n];
        }
    }
}

// An empty group starts where the next does, so an entry's is the last that starts at or before it.
Group group_of(const Args& args, u32 entry) {
    u32 low = 0;
    for (u32 high = args.group_count; high - low > 1;) {
        const u32 middle = (low + high) / 2;
        if (args.groups[middle].first <= entry) {
            low = middle;
        } else {
            high = middle;
        }
    }
    return args.groups[low];
}

void per_entry(Context& context, const Args& args, void* /*results*/) {
    const u64 items = static_cast<u64>(args.entry_count) * args.rows;
    for_each_index<gguf_product_per_entry>(context, items, [=](u64 item) {
        const auto entry = static_cast<u32>(item / args.rows);
        const Group group = group_of(args, entry);
        multiply<1>(args, group, item % args.rows, entry - group.first);
    });
}

void tiled(Context& context, const Args& args, void* /*results*/) {
    constexpr int kTile = 4;
    const u64 items = static_cast<u64>(args.group_count) * args.rows;
    for_each_index<gguf_product_tiled>(context, items, [=](u64 item) {
        const Group group = args.groups[item / args.rows];
        for (u32 from = 0; from < group.count; from += kTile) {
            multiply<kTile>(args, group, item % args.rows, from);
        }
    });
}

const Pass per_entry_pass("gguf_product_per_entry", per_entry);
const Pass tiled_pass("gguf_product_tiled", tiled);

}  // namespace
}  // namespace ulpgate::gguf
