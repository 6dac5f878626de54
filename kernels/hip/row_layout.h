// The rows of a call's tensors, and the ways of moving them that their strides and addresses allow.
#ifndef KERNELS_HIP_ROW_LAYOUT_H
#define KERNELS_HIP_ROW_LAYOUT_H

#include "nest.h"
#include "pack.h"

// How elements move between memory and registers. Each way is a kernel of its own: in one kernel, the addresses of the
// general way would take the registers that the fast ways need.
enum class row_access {
    vectors, // every row is whole, aligned vectors
    ragged,  // a row may also have a few elements before its first vector and after its last
    across,  // a vector holds one position of neighbouring rows, which one team then has together
    scalars, // any layout, an element to a slot
};

using row_operands = const DLTensor *const[NEST_OPERANDS];

// A call's rows. The first tensor decides their order.
struct row_layout {
    loop_nest rows;
    int64_t length, step[NEST_OPERANDS];
    const DLTensor *tensors[NEST_OPERANDS];
    unsigned moved;             // a bit for each tensor that moves through the slots
    const DLTensor *vectors[2]; // and so do these, with every row

    const DLTensor *moved_tensor(int operand) const { return moved >> operand & 1 ? tensors[operand] : nullptr; }
    int64_t vector_width() const { return VECTOR_BYTES / assay_element_bytes(tensors[0]); }

    bool is_interleaved() const {
        return length > 1 && std::abs(step[0]) > std::max<int64_t>(std::abs(innermost_stride(rows, 0)), 1);
    }

    // Whether the strides allow that access.
    bool allows(row_access access) const {
        int64_t width = vector_width();
        bool is_across = access == row_access::across, is_ragged = access == row_access::ragged;
        bool allowed = is_across ? is_interleaved() && innermost_extent(rows) % width == 0
                                 : length >= width && (is_ragged || length % width == 0);
        for (int i = 0; i < NEST_OPERANDS; i++) {
            if (!moved_tensor(i))
                continue;
            allowed = allowed && (is_across ? innermost_stride(rows, i) == 1 && step[i] % width == 0 : step[i] == 1);
            for (int loop = 0; loop < rows.rank - is_across; loop++)
                allowed = allowed && (rows.stride[i][loop] - (is_ragged ? rows.stride[0][loop] : 0)) % width == 0;
        }
        for (const DLTensor *vector : vectors)
            allowed = allowed && (!vector || vector->strides[0] == 1);
        return allowed;
    }

    bool is_aligned() const {
        uintptr_t addresses = 0;
        for (const DLTensor *each :
             {moved_tensor(0), moved_tensor(1), moved_tensor(2), moved_tensor(3), vectors[0], vectors[1]})
            addresses |= reinterpret_cast<uintptr_t>(data_of<void>(each));
        return addresses % VECTOR_BYTES == 0;
    }
};

inline row_layout row_layout_of(const line_geometry &geometry, row_operands &tensors, unsigned moved) {
    row_layout layout = {nest_in_memory_order(&geometry.rows, 0), geometry.length};
    for (int i = 0; i < NEST_OPERANDS; i++) {
        layout.step[i] = layout.length > 1 ? geometry.step[i] : 0;
        layout.tensors[i] = tensors[i];
    }
    layout.moved = moved;
    return layout;
}

// The first tensor has the axis. See line_geometry_of.
inline row_layout row_layout_of(int axis, row_operands &tensors, unsigned moved) {
    return row_layout_of(line_geometry_of(tensors, axis), tensors, moved);
}

#endif
