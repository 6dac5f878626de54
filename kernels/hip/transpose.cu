// Copies between views that are contiguous along different axes, through a tile in shared memory. A block reads 128
// rows of 128 bytes, and writes them as lines of 128 elements, both in whole vectors.
//
// Where the output's lines start off a vector boundary, each line's packs are shifted back to one, and neighbouring
// tiles have a few rows in common. Blocks follow each other along those lines, so that they fill a memory sector that
// they share while it is in the cache.
#include "sweep.h"
#include "view.h"

namespace {

constexpr int TILE_ROWS = 128, ROW_PACKS = 8, SLOTS = TILE_ROWS * ROW_PACKS / BLOCK;
constexpr int LEAST_SHARED_ROWS = 8, LEAST_EXTENT = 32;

// Element (row, column) goes from row * from_stride + column to column * to_stride + row.
struct transposition {
    device_nest<2> planes;
    int rows, columns, to_stride, from_stride;
    int shared_rows;
    bool reads_vectors;
    divisor across, down; // in tiles
    int tiles;
};

// The odd number of words in a row spreads a column over the banks.
template <class Bits> union tile {
    using word = typename pack<Bits>::word;
    static constexpr int pack_words = VECTOR_BYTES / sizeof(word), row_words = ROW_PACKS * pack_words + 1;
    word words[TILE_ROWS][row_words];
    Bits elements[TILE_ROWS][row_words * pack<Bits>::per_word];
};

// A row outside the matrix is read as the nearest one inside, so that no branch parts a thread's loads.
template <class Bits>
DEVICE void read_tile(const transposition &plan, const Bits *from, int top, int left, tile<Bits> &held) {
    constexpr int width = full_width<Bits>, ROWS_AT_ONCE = BLOCK / ROW_PACKS;
    int own_row = threadIdx.x / ROW_PACKS, own_pack = threadIdx.x % ROW_PACKS;
    int column = left + own_pack * width, count = at_most(width, plan.columns - column);
    auto read = [&](auto load) {
        pack<Bits> loaded[SLOTS];
#pragma unroll
        for (int slot = 0; slot < SLOTS; slot++) {
            int row = at_most(plan.rows - 1, top + own_row + slot * ROWS_AT_ONCE);
            loaded[slot] = load(from + (row * plan.from_stride + column));
        }
#pragma unroll
        for (int slot = 0; slot < SLOTS; slot++)
#pragma unroll
            for (int i = 0; i < tile<Bits>::pack_words; i++)
                held.words[own_row + slot * ROWS_AT_ONCE][own_pack * tile<Bits>::pack_words + i] =
                    loaded[slot].words[i];
    };
    if (plan.reads_vectors && count == width)
        read([](const Bits *first) { return *aligned_as<pack<Bits>>(first); });
    else
        read([&](const Bits *first) { return pack<Bits>::gather(first, 1, count); });
}

// Each 8 threads write 128 neighbouring bytes.
template <class Bits>
DEVICE void write_tile(const transposition &plan, Bits *to, int top, int left, const tile<Bits> &held) {
    constexpr int width = full_width<Bits>, lines = ROW_PACKS * width;
#pragma unroll
    for (int slot = 0; slot < SLOTS; slot++) {
        unsigned number = slot * BLOCK + threadIdx.x;
        int column = number / 8 % lines, start = plan.shared_rows + (number / 8 / lines * 8 + number % 8) * width;
        if (left + column >= plan.columns || start >= TILE_ROWS)
            continue;
        Bits *line = to + (left + column) * plan.to_stride;
        if (plan.shared_rows)
            start -= static_cast<int>(reinterpret_cast<uintptr_t>(line) / sizeof(Bits)) & (plan.shared_rows - 1);
        int skipped = at_most(width, -(top + start));
        start += skipped;
        pack<Bits> values = {};
#pragma unroll
        for (int i = 0; i < width; i++)
            values.put(i, held.elements[start + i][column]);
        values.store(line + (top + start), 1, at_most(width - skipped, plan.rows - top - start));
    }
}

template <class Bits>
__global__ void __launch_bounds__(BLOCK) transpose_kernel(transposition plan, Bits *to, const Bits *from) {
    auto &held = block_shared<tile<Bits>>();
    for (int number = blockIdx.x; number < plan.tiles; number += gridDim.x) {
        small_division down = divide(plan.down, number), across = divide(plan.across, down.quotient);
        small_offsets<2> plane = locate(plan.planes, across.quotient);
        int top = down.remainder * (TILE_ROWS - plan.shared_rows) - plan.shared_rows;
        int left = across.remainder * ROW_PACKS * full_width<Bits>;
        read_tile(plan, from + plane.of[1], top, left, held);
        __syncthreads();
        write_tile(plan, to + plane.of[0], top, left, held);
        __syncthreads();
    }
}

} // namespace

bool copy_transposed(void *stream, const view &to, const view &from) {
    loop_nest nest = nest_of_views(to, from);
    if (!bring_crossing_loop_inwards(&nest) || !is_small(nest))
        return false;
    int inner = nest.rank - 1, crossing = nest.rank - 2;
    if (nest.stride[0][inner] != 1 || nest.stride[1][crossing] != 1 ||
        std::min(nest.extent[inner], nest.extent[crossing]) < LEAST_EXTENT)
        return false;
    int bytes = static_cast<int>(to.element_bytes());
    transposition plan = {};
    plan.rows = static_cast<int>(nest.extent[inner]);
    plan.columns = static_cast<int>(nest.extent[crossing]);
    plan.to_stride = static_cast<int>(nest.stride[0][crossing]);
    plan.from_stride = static_cast<int>(nest.stride[1][inner]);
    int width = VECTOR_BYTES / bytes;
    plan.shared_rows =
        has_aligned_lines(nest, 0, inner, to.data, bytes, width) ? 0 : std::max(width, LEAST_SHARED_ROWS);
    plan.reads_vectors = has_aligned_lines(nest, 1, crossing, from.data, bytes, width);
    nest.rank -= 2;
    plan.planes = device_nest_of<2>(nest);
    plan.across = divisor_of(divide_up(plan.columns, ROW_PACKS * width));
    plan.down = divisor_of(divide_up(plan.rows + plan.shared_rows, TILE_ROWS - plan.shared_rows));
    plan.tiles = static_cast<int>(plan.planes.count * plan.across.value * plan.down.value);
    with_bits(bytes, [&](auto zero) {
        using bits = decltype(zero);
        launch(stream, transpose_kernel<bits>, grid_of(plan.tiles), BLOCK, plan, reinterpret_cast<bits *>(to.data),
               reinterpret_cast<const bits *>(from.data));
    });
    return true;
}
