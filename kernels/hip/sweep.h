// How the elementwise and data-moving kernels cover a loop nest. The innermost loop is a line, cut into packs. A thread
// finds its line once and takes a pack from each half of it. It starts both loads before it uses either, which keeps
// enough bytes in flight to saturate memory.
//
// A block's threads take consecutive packs, unless an input lies across the lines. Then they take a tile of 32 lines by
// 8 packs, and each 32 threads take 8 lines by 4 packs, so that reads and writes both use whole memory sectors.
#ifndef KERNELS_HIP_SWEEP_H
#define KERNELS_HIP_SWEEP_H

#include "pack.h"
#include "small_nest.h"

constexpr int TILE_LINES = 32, TILE_PACKS = BLOCK / TILE_LINES;

// Where one pack lies in each operand.
template <int operands> struct span {
    int64_t offset[operands];
    int64_t position; // of its first element among the nest's visits
    int count;
};

template <int operands, int width> struct packed_nest {
    device_nest<operands> lines;
    int64_t length, step[operands];
    divisor packs_in_line;
    int64_t packs;
    int phase, phase_mask; // where lines start off a vector boundary of operand 0, a short first pack gets there
    bool is_small;

    // Past the end of the line, or of the nest, the span is empty. It counts in the type of the offsets.
    template <class Offsets> DEVICE span<operands> at(int64_t line, const Offsets &start, int64_t pack_in_line) const {
        using Index = std::decay_t<decltype(start.of[0])>;
        Index first = Index(pack_in_line) * width - ((phase + start.of[0]) & phase_mask);
        int skipped = first < 0 ? static_cast<int>(-first) : 0;
        first += skipped;
        span<operands> found;
        found.count = Index(line) < Index(lines.count) ? at_most(width - skipped, Index(length) - first) : 0;
        found.position = line * length + first;
#pragma unroll
        for (int operand = 0; operand < operands; operand++)
            found.offset[operand] = start.of[operand] + first * Index(step[operand]);
        return found;
    }

    template <class Index = int64_t> DEVICE span<operands> find(std::common_type_t<Index> number) const {
        auto place = divide(packs_in_line, number);
        return at(place.quotient, locate(lines, place.quotient), place.remainder);
    }
};

// With `single_elements`, every loop goes to the lines, and a pack holds one element.
template <int operands, int width>
packed_nest<operands, width> packed_nest_of(loop_nest nest, bool single_elements = false) {
    packed_nest<operands, width> made = {};
    made.is_small = is_small(nest);
    made.length = 1;
    if (!single_elements && nest.rank > 0) {
        made.length = nest.extent[--nest.rank];
        for (int operand = 0; operand < operands; operand++)
            made.step[operand] = nest.stride[operand][nest.rank];
    }
    made.lines = device_nest_of<operands>(nest);
    made.packs_in_line = divisor_of(divide_up(made.length, width));
    made.packs = made.lines.count * divide_up(made.length, width);
    return made;
}

template <int operands, int width> struct sweep {
    packed_nest<operands, width> nest;
    bool tiled;
    int64_t half;   // of the packs in a line
    divisor across; // that half, in packs or in tiles
    int64_t blocks;

    // False for a thread that has none.
    template <class Index> DEVICE bool find_spans(Index block, span<operands> (&spans)[2]) const {
        int thread = threadIdx.x;
        auto [line, first_pack] = divide(across, tiled ? block : block * BLOCK + thread);
        if (tiled) {
            line = line * TILE_LINES + thread / 4 % TILE_LINES;
            first_pack = first_pack * TILE_PACKS + thread / (4 * TILE_LINES) * 4 + thread % 4;
        }
        if (line >= Index(nest.lines.count) || first_pack >= Index(half))
            return false;
        auto start = locate(nest.lines, line);
        spans[0] = nest.at(line, start, first_pack);
        spans[1] = nest.at(line, start, first_pack + half);
        return true;
    }

    // Calls `load(span)` for both of a thread's packs, then `finish(span, loaded)` for each that has elements.
    template <class Load, class Finish> DEVICE void run(Load load, Finish finish) const {
        for (int64_t block = blockIdx.x; block < blocks; block += gridDim.x) {
            span<operands> spans[2];
            if (!(nest.is_small ? find_spans(static_cast<int>(block), spans) : find_spans(block, spans)))
                continue;
            decltype(load(spans[0])) loaded[] = {load(spans[0]), load(spans[1])};
#pragma unroll
            for (int slot = 0; slot < 2; slot++)
                if (spans[slot].count > 0)
                    finish(spans[slot], loaded[slot]);
        }
    }

    template <class Bits>
    DEVICE pack<Bits, width> load(const Bits *data, int operand, const span<operands> &where) const {
        return pack<Bits, width>::load_any(data + where.offset[operand], nest.step[operand], where.count);
    }

    template <class Bits> DEVICE void store(Bits *out, const span<operands> &where, pack<Bits, width> values) const {
        values.store(out + where.offset[0], nest.step[0], where.count);
    }
};

// If an input is contiguous along an outer loop instead of the innermost, makes that loop the second innermost.
inline bool bring_crossing_loop_inwards(loop_nest *nest) {
    for (int operand = 1; operand < NEST_OPERANDS; operand++)
        for (int loop = 0; loop < nest->rank - 1; loop++)
            if (std::abs(nest->stride[operand][loop]) == 1 && std::abs(innermost_stride(*nest, operand)) > 1) {
                std::swap(nest->extent[loop], nest->extent[nest->rank - 2]);
                for (auto &strides : nest->stride)
                    std::swap(strides[loop], strides[nest->rank - 2]);
                return true;
            }
    return false;
}

template <int operands, int width>
sweep<operands, width> sweep_of(loop_nest loops, const void *out, int64_t out_bytes, bool single_elements = false) {
    bool crossed = !single_elements && bring_crossing_loop_inwards(&loops);
    sweep<operands, width> made = {packed_nest_of<operands, width>(loops, single_elements)};
    packed_nest<operands, width> &nest = made.nest;

    nest.phase = static_cast<int>(reinterpret_cast<uintptr_t>(out) / out_bytes % width);
    if (!has_aligned_lines(loops, 0, loops.rank - 1, out, out_bytes, width) && nest.step[0] == 1 &&
        nest.length >= 8 * width)
        nest.phase_mask = width - 1;

    made.half = divide_up(nest.length + nest.phase_mask, 2 * width);
    // The second half of a long line should start on a sector and a cache line, as the first does.
    if (made.half > 8 * TILE_PACKS)
        made.half = divide_up(made.half, TILE_PACKS) * TILE_PACKS;
    made.tiled = crossed && nest.lines.count >= TILE_LINES / 2 && made.half >= TILE_PACKS / 2;
    made.across = divisor_of(made.tiled ? divide_up(made.half, TILE_PACKS) : made.half);
    made.blocks = made.tiled ? made.across.value * divide_up(nest.lines.count, TILE_LINES)
                             : divide_up(made.half * nest.lines.count, BLOCK);
    return made;
}

// The sweep of an op whose inputs broadcast to its output.
template <int operands, int width> sweep<operands, width> elementwise_sweep(const assay_call *call) {
    const DLTensor *out = call->outputs[0];
    return sweep_of<operands, width>(elementwise_nest(out, call->inputs, operands - 1), out->data,
                                     assay_element_bytes(out));
}

#endif
