// Fused expressions that take one operand through a chain of steps, whose other operands are the same for each of its
// rows, as in a batch norm. A thread takes the same columns of several rows. So it loads those operands only once, and
// only once works out a part that depends on them alone, such as sqrt(variance + eps).
//
// In the program, such a side chain runs from an instruction that pushes to the one that takes from the stack.
#include "fused.h"

namespace {

constexpr int ROWS = 8; // of a thread
enum { OUT, FIRST_INPUT };

__host__ DEVICE bool takes_from_stack(instruction next) {
    return next.source == FROM_STACK && next.operation < ASSAY_OP_NEG;
}

// A row is a few lines of whole packs.
template <class Bits> struct chain_operands {
    Bits *data[1 + ASSAY_MAX_INPUTS];
    int row_stride[1 + ASSAY_MAX_INPUTS], line_stride[1 + ASSAY_MAX_INPUTS], step[1 + ASSAY_MAX_INPUTS];
    divisor packs_in_line, lines;
    int rows, rows_apart, threads;
};

// Divides each row by the same divisors, with a reciprocal for each and a correction by the exact remainder. That
// rounds correctly unless a step overflows or underflows. It is false, and does nothing, if one might.
template <int width> DEVICE bool divide_rows(lanes<float, ROWS * width> &rows, const lanes<float, width> &divisors) {
    constexpr float LEAST = 0x1p-60F, MOST = 0x1p60F;
    auto size_with_zero_last = [](float value) { return 2 * same_bits<uint32_t>(value) - 1; };
    uint32_t least = UINT32_MAX;
    float most = 0;
#pragma unroll
    for (float dividend : rows.of) {
        least = smaller(least, size_with_zero_last(dividend));
        most = fmaxf(most, fabsf(dividend));
    }
    bool is_moderate = least >= size_with_zero_last(LEAST) && most <= MOST;
#pragma unroll
    for (float divisor : divisors.of)
        is_moderate &= divisor >= LEAST && divisor <= MOST;
    if (!is_moderate)
        return false;
#pragma unroll
    for (int i = 0; i < ROWS * width; i++) {
        float divisor = divisors.of[i % width], rough = quick_reciprocal(divisor);
        float reciprocal = fmaf(rough, fmaf(rough, -divisor, 1), rough), quotient = rows.of[i] * reciprocal;
        rows.of[i] = fmaf(-fmaf(quotient, divisor, -rows.of[i]), reciprocal, quotient);
    }
    return true;
}

template <class Format> struct chain_thread {
    using bits = typename Format::bits;
    using wide = typename Format::wide;
    static constexpr int width = full_width<bits>;
    using row_values = lanes<wide, width>;

    const chain_operands<bits> &operands;
    const device_program<wide> &program;
    int first_row, line, column;

    DEVICE bits *start_of(int operand, int row = 0) const {
        return operands.data[operand] + (row * operands.row_stride[operand] + line * operands.line_stride[operand] +
                                         column * operands.step[operand]);
    }

    DEVICE assay_operation operation_at(int at) const {
        return static_cast<assay_operation>(program.instructions[at].operation);
    }

    // The constant or the input that an instruction names, if any.
    DEVICE row_values operand_of(int at) const {
        int source = program.instructions[at].source, input = FIRST_INPUT + source;
        if (source < FROM_CONSTANT)
            return lanes_of<Format>(pack<bits>::load_any(start_of(input), operands.step[input], width));
        row_values same;
#pragma unroll
        for (int i = 0; i < width; i++)
            same.of[i] = program.constants[at];
        return same;
    }

    DEVICE void run() const {
        pack<bits> loaded[ROWS];
#pragma unroll
        for (int i = 0; i < ROWS; i++) {
            int row = first_row + i * operands.rows_apart;
            loaded[i] = *aligned_as<pack<bits>>(
                start_of(FIRST_INPUT + program.instructions[0].source, row < operands.rows ? row : first_row));
        }
        lanes<wide, ROWS * width> own, spread;
#pragma unroll
        for (int i = 0; i < ROWS * width; i++)
            own.of[i] = Format::widen(loaded[i / width].get(i % width));
#pragma unroll 1
        for (int at = 1; at < program.length; at++) {
            row_values other = operand_of(at);
            if (program.instructions[at].pushes)
                for (at++; !takes_from_stack(program.instructions[at]); at++)
                    operate(operation_at(at), other, operand_of(at));
#pragma unroll
            for (int i = 0; i < ROWS * width; i++)
                spread.of[i] = other.of[i % width];
            if (operation_at(at) != ASSAY_OP_DIV || !divide_rows(own, other))
                operate(operation_at(at), own, spread);
        }
#pragma unroll
        for (int i = 0; i < ROWS; i++)
            if (int row = first_row + i * operands.rows_apart; row < operands.rows)
                pack_of<Format>([&](int lane) { return own.of[i * width + lane]; }).store_whole(start_of(OUT, row));
    }
};

template <class Format>
__global__ void LAUNCH_BOUNDS(BLOCK, 2) chain_kernel(const chain_operands<typename Format::bits> operands,
                                                     const device_program<typename Format::wide> program) {
    for (int number = thread_in_grid(); number < operands.threads; number += threads_in_grid()) {
        small_division in_line = divide(operands.packs_in_line, number),
                       in_row = divide(operands.lines, in_line.quotient);
        int column = in_line.remainder * chain_thread<Format>::width;
        chain_thread<Format>{operands, program, in_row.quotient, in_row.remainder, column}.run();
    }
}

// Whether only the first instruction reads an input that differs from row to row, and what it has read stays the
// first argument of every step.
bool is_chain(const fusion_layout &layout, const fusion_program &program) {
    for (int at = 1; at < program.length; at++) {
        instruction next = program.instructions[at];
        bool commutes = next.operation == ASSAY_OP_ADD || next.operation == ASSAY_OP_MUL;
        if (!commutes && next.swaps != takes_from_stack(next))
            return false;
        if (next.source < FROM_CONSTANT && layout.stride[FIRST_INPUT + next.source][0] != 0)
            return false;
    }
    return program.places <= 1 && program.instructions[0].source < FROM_CONSTANT;
}

// Makes a row of each pack of a single loop.
void cut_into_rows(fusion_layout *layout, int width) {
    layout->rank = 2;
    layout->extent[0] /= width;
    layout->extent[1] = width;
    for (auto &strides : layout->stride) {
        strides[1] = strides[0];
        strides[0] *= width;
    }
}

template <class Bits> bool find_operands(chain_operands<Bits> *found, fusion_layout layout, int streamed) {
    constexpr int width = full_width<Bits>;
    auto is_small_tensor = [](const DLTensor *tensor) { return is_small(nest_of_axes(tensor)); };
    if (layout.rank > 3 || layout.extent[layout.rank - 1] % width != 0 ||
        !std::all_of(layout.operands, layout.operands + 1 + layout.input_count, is_small_tensor))
        return false;
    if (layout.rank == 1)
        cut_into_rows(&layout, width);
    int64_t length = layout.extent[layout.rank - 1], lines = layout.rank == 3 ? layout.extent[1] : 1;
    for (int i = 0; i <= layout.input_count; i++) {
        found->data[i] = data_of<Bits>(layout.operands[i]);
        found->row_stride[i] = layout.stride[i][0];
        found->line_stride[i] = layout.rank == 3 ? layout.stride[i][1] : 0;
        found->step[i] = layout.stride[i][layout.rank - 1];
    }
    found->packs_in_line = divisor_of(length / width);
    found->lines = divisor_of(lines);
    found->rows = layout.extent[0];
    found->rows_apart = divide_up(found->rows, ROWS);
    found->threads = found->rows_apart * lines * (length / width);
    auto has_vectors = [&](int i) {
        return found->step[i] == 1 && found->row_stride[i] % width == 0 && found->line_stride[i] % width == 0 &&
               reinterpret_cast<uintptr_t>(found->data[i]) % VECTOR_BYTES == 0;
    };
    return found->rows >= ROWS && has_vectors(OUT) && has_vectors(streamed);
}

} // namespace

bool launch_fused_rows(const assay_call *call, const fusion_layout &layout, const fusion_program &program) {
    if (!is_chain(layout, program))
        return false;
    bool launched = false;
    with_format<f32, f16, bf16>(call->dtype, [&](auto format) {
        using Format = decltype(format);
        chain_operands<typename Format::bits> operands = {};
        launched = find_operands(&operands, layout, FIRST_INPUT + program.instructions[0].source) &&
                   operands.threads >= call->device->processors * BLOCK;
        if (launched)
            launch(call->stream, chain_kernel<Format>, grid_of(divide_up(operands.threads, BLOCK)), BLOCK, operands,
                   device_program_of<typename Format::wide>(program));
    });
    return launched;
}
