// Maps the factors of Hopper's product, and copies those whose layout does not suit it.
#include "factor.h"

#include "cuda/tensor_map.h"

namespace {

constexpr int CHUNK_BYTES = 16;

// Runs of elements become contiguous, each on a multiple of LINE_BYTES.
struct repacking {
    const void *from;
    uint4 *to;
    int64_t length, step, run_stride, matrix_strides[2];
    divisor chunks, runs, inner_matrices;
    int64_t pitch, count; // in chunks
    bool runs_are_inner;  // so that neighbouring threads read neighbours
};

template <class Element> __global__ void __launch_bounds__(BLOCK) repack(const repacking plan) {
    constexpr int ELEMENTS = CHUNK_BYTES / sizeof(Element), IN_WORD = ELEMENTS / 4;
    let_next_kernel_start();
    for (int64_t i = thread_in_grid(); i < plan.count; i += threads_in_grid()) {
        division inner = (plan.runs_are_inner ? plan.runs : plan.chunks).divide(i);
        division outer = (plan.runs_are_inner ? plan.chunks : plan.runs).divide(inner.quotient);
        division matrix = plan.inner_matrices.divide(outer.quotient);
        int64_t run = (plan.runs_are_inner ? inner : outer).remainder;
        int64_t chunk = (plan.runs_are_inner ? outer : inner).remainder;
        const Element *from = static_cast<const Element *>(plan.from) + matrix.remainder * plan.matrix_strides[0] +
                              matrix.quotient * plan.matrix_strides[1] + run * plan.run_stride +
                              chunk * ELEMENTS * plan.step;
        int present = at_most(ELEMENTS, plan.length - chunk * ELEMENTS);
        uint32_t words[4] = {};
#pragma unroll
        for (int j = 0; j < ELEMENTS; j++)
            if (j < present)
                words[j / IN_WORD] |= uint32_t{from[j * plan.step]} << j % IN_WORD * 8 * sizeof(Element);
        plan.to[(outer.quotient * plan.runs.value + run) * plan.pitch + chunk] = {words[0], words[1], words[2],
                                                                                  words[3]};
    }
}

// A factor as it lies in memory, in runs along k or along its side.
struct run_layout {
    const void *data;
    mapped_axis along, across, matrices[2];
};

repacking repacking_of(const run_layout &from, int element_bytes, void *to) {
    int64_t bytes = from.along.extent * element_bytes, chunks = divide_up(bytes, CHUNK_BYTES);
    return {from.data,
            static_cast<uint4 *>(to),
            from.along.extent,
            from.along.stride,
            from.across.stride,
            {from.matrices[0].stride, from.matrices[1].stride},
            divisor_of(chunks),
            divisor_of(from.across.extent),
            divisor_of(from.matrices[0].extent),
            divide_up(bytes, LINE_BYTES) * (LINE_BYTES / CHUNK_BYTES),
            chunks * from.across.extent * from.matrices[0].extent * from.matrices[1].extent,
            std::abs(from.across.stride) < std::abs(from.along.stride)};
}

} // namespace

bool factor_mapper::map(mapped_factor *factor, const strided_lines &from, int side, int pair) {
    int bytes = from.element_bytes;
    bool along_k = is_read_along_k(from);
    // Lines past the last are left as they are, since their sums are not stored.
    int unit = along_k ? 1 : BOX_SIDE, box_lines = along_k ? side / pair : BOX_SIDE;
    int edge_lines = along_k && !from.in_groups ? from.lines % box_lines : 0;
    *factor = {.edge_line = edge_lines ? int(from.lines) - edge_lines : -1,
               .end_line = from.in_groups ? INT32_MAX : int(from.lines),
               .along_k = along_k,
               .pair = pair,
               .box_lines = box_lines,
               .step_terms = LINE_BYTES / bytes,
               .bytes = int(divide_up(side, unit)) * unit * LINE_BYTES};
    mapped_axis lines = {from.lines, from.line_stride, box_lines};
    mapped_axis terms = {from.terms, from.term_stride, factor->step_terms};
    run_layout layout = {from.data, along_k ? terms : lines, along_k ? lines : terms};
    for (int axis = 0; axis < 2; axis++) {
        factor->has_matrices[axis] = from.matrix_strides[axis] != 0;
        layout.matrices[axis] = {factor->has_matrices[axis] ? from.matrices[axis] : 1, from.matrix_strides[axis], 1};
    }
    auto map_boxes = [&](CUtensorMap *map, int across) {
        mapped_axis runs = {layout.across.extent, layout.across.stride, across};
        return map_tensor(map, layout.data, bytes, {layout.along, runs, layout.matrices[0], layout.matrices[1]});
    };
    auto map_layout = [&] {
        return map_boxes(&factor->map, layout.across.box) && (!edge_lines || map_boxes(&factor->edge, edge_lines));
    };
    if (map_layout())
        return true;
    // The copy of a broadcast factor could be vastly larger than the factor.
    if ((lines.extent > 1 && lines.stride == 0) || (terms.extent > 1 && terms.stride == 0))
        return false;

    char *copy = plan ? nullptr : static_cast<char *>(call->workspace) + workspace_bytes;
    repacking copying = repacking_of(layout, bytes, copy);
    int64_t pitch = copying.pitch * CHUNK_BYTES / bytes, matrix = pitch * layout.across.extent;
    workspace_bytes += matrix * layout.matrices[0].extent * layout.matrices[1].extent * bytes;
    if (plan)
        return std::max(lines.extent, terms.extent) <= 1 << 30 && matrix * layout.matrices[0].extent < int64_t{1} << 38;
    launch(call->stream, bytes == 1 ? repack<uint8_t> : repack<uint16_t>, grid_of(divide_up(copying.count, BLOCK)),
           BLOCK, copying);
    layout.data = copy;
    layout.along.stride = 1;
    layout.across.stride = pitch;
    layout.matrices[0].stride = matrix;
    layout.matrices[1].stride = matrix * layout.matrices[0].extent;
    return map_layout();
}
