// The op `fused`. A thread starts the loads of all its packs, and then interprets the program on them. The program is a
// kernel parameter and every branch on it is uniform. Nothing is indexed by a run-time number, so the inputs, the
// accumulator and the stack all stay in registers.
//
// Most expressions fit a small machine, which spends the registers that it saves on a second pack of each input: that
// keeps more bytes in flight, and halves the cost of decoding. A chain of arithmetic has a smaller one still, without
// the stack and the functions, whose registers would cost a resident block.
#include "fused.h"
#include "ops.h"

namespace {

constexpr int FEW_INPUTS = 4;

// The innermost loop is a line, cut into packs. Operand 0 is the output.
template <class Bits, int inputs> struct fused_operands {
    static constexpr int width = full_width<Bits>;
    Bits *data[1 + inputs];
    int input_count, outer_loops;
    int64_t packs, length;
    int64_t plain_packs; // the first ones, which are whole, aligned and at one offset in all operands but scalars
    divisor packs_in_line, extent[ASSAY_MAX_RANK - 1]; // innermost first
    int64_t step[1 + inputs], stride[ASSAY_MAX_RANK - 1][1 + inputs];
    bool is_small;

    template <class Index, int operands> DEVICE int locate_as(Index number, int64_t (&found)[operands]) const {
        auto place = divide(packs_in_line, smaller(number, Index(packs) - 1));
        Index first = place.remainder * width, offset[operands];
#pragma unroll
        for (int i = 0; i < operands; i++)
            offset[i] = first * Index(step[i]);
#pragma unroll 1
        for (int loop = 0; loop < outer_loops; loop++) {
            place = divide(extent[loop], place.quotient);
#pragma unroll
            for (int i = 0; i < operands; i++)
                offset[i] += place.remainder * Index(stride[loop][i]);
        }
#pragma unroll
        for (int i = 0; i < operands; i++)
            found[i] = offset[i];
        return number < Index(packs) ? at_most(width, Index(length) - first) : 0;
    }

    // Finds a pack in the first few operands, and returns how many elements it has.
    template <int operands> DEVICE int locate(int64_t number, int64_t (&offset)[operands]) const {
        return is_small ? locate_as(static_cast<int>(number), offset) : locate_as(number, offset);
    }

    DEVICE void load_plain(int64_t number, pack<Bits> (&loaded)[inputs]) const {
#pragma unroll
        for (int i = 0; i < inputs; i++)
            if (i < input_count)
                loaded[i] = step[1 + i] ? aligned_as<pack<Bits>>(data[1 + i])[number]
                                        : pack<Bits>::gather(data[1 + i], 0, width);
    }

    DEVICE void load(int64_t number, pack<Bits> (&loaded)[inputs]) const {
        int64_t offset[1 + inputs];
        int count = locate(number, offset);
#pragma unroll
        for (int i = 0; i < inputs; i++)
            if (i < input_count)
                loaded[i] = pack<Bits>::load_any(data[1 + i] + offset[1 + i], step[1 + i], count);
    }

    DEVICE void store(int64_t number, pack<Bits> values) const {
        if (number < plain_packs) {
            aligned_as<pack<Bits>>(data[0])[number] = values;
            return;
        }
        int64_t offset[1];
        int count = locate(number, offset);
        values.store(data[0] + offset[0], step[0], count);
    }
};

// With no stack it has no functions either.
template <class Stored, int most_inputs, int stack_places> struct machine {
    using format = Stored;
    using bits = typename format::bits;
    using wide = typename format::wide;
    static constexpr int inputs = most_inputs, places = stack_places, width = full_width<bits>;
    static constexpr int slots = inputs <= FEW_INPUTS && (width <= 4 || !places) ? 2 : 1;
    using values = lanes<wide, slots * width>;

    pack<bits> loaded[slots][inputs];
    values own, stack[places ? places : 1];

    // Keeps a branch a branch. Made into selections, the moves of every branch would run for each instruction.
    static DEVICE void stay_apart() { asm volatile(""); }

    template <int input = 0> DEVICE void fetch(int source, values &other) const {
        if constexpr (input + 1 < inputs)
            if (source != input)
                return fetch<input + 1>(source, other);
#pragma unroll
        for (int i = 0; i < slots * width; i++)
            other.of[i] = format::widen(loaded[i / width][input].get(i % width));
        stay_apart();
    }

    DEVICE void execute(instruction next, const wide &constant) {
        auto operation = static_cast<assay_operation>(next.operation);
        values other = {};
        if (next.source < FROM_CONSTANT) {
            fetch(next.source, other);
        } else if (next.source == FROM_CONSTANT) {
            stay_apart();
#pragma unroll
            for (int i = 0; i < slots * width; i++)
                other.of[i] = constant;
        } else if (places && operation < ASSAY_OP_NEG) {
            stay_apart();
            other = stack[0];
#pragma unroll
            for (int i = 1; i < places; i++)
                stack[i - 1] = stack[i];
        }
        if (operation == ASSAY_OP_INPUT) {
            if (places && next.pushes) {
                stay_apart();
#pragma unroll
                for (int i = places - 1; i > 0; i--)
                    stack[i] = stack[i - 1];
                stack[0] = own;
            }
            own = other;
            return;
        }
        if (next.swaps) {
            stay_apart();
            values first = other;
            other = own;
            own = first;
        }
        places ? operate(operation, own, other) : operate_arithmetic(operation, own, other);
    }
};

template <class Machine>
__global__ void __launch_bounds__(BLOCK)
    fused_kernel(const fused_operands<typename Machine::bits, Machine::inputs> operands,
                 const device_program<typename Machine::wide> program) {
    constexpr int slots = Machine::slots;
    for (int64_t first = int64_t{blockIdx.x} * slots * BLOCK + threadIdx.x; first < operands.packs;
         first += slots * threads_in_grid()) {
        Machine state = {};
        if (first + (slots - 1) * BLOCK < operands.plain_packs) {
#pragma unroll
            for (int slot = 0; slot < slots; slot++)
                operands.load_plain(first + slot * BLOCK, state.loaded[slot]);
        } else {
#pragma unroll
            for (int slot = 0; slot < slots; slot++)
                operands.load(first + slot * BLOCK, state.loaded[slot]);
        }
#pragma unroll 1
        for (int at = 0; at < program.length; at++)
            state.execute(program.instructions[at], program.constants[at]);
#pragma unroll
        for (int slot = 0; slot < slots; slot++)
            operands.store(first + slot * BLOCK, pack_of<typename Machine::format>(
                                                     [&](int i) { return state.own.of[slot * Machine::width + i]; }));
    }
}

template <class Bits, int inputs> fused_operands<Bits, inputs> operands_of(const fusion_layout &layout) {
    fused_operands<Bits, inputs> made = {{}, layout.input_count, layout.rank - 1};
    made.length = layout.extent[made.outer_loops];
    made.packs = divide_up(made.length, made.width);
    made.packs_in_line = divisor_of(made.packs);
    for (int loop = 0; loop < made.outer_loops; loop++) {
        made.extent[loop] = divisor_of(layout.extent[made.outer_loops - 1 - loop]);
        made.packs *= layout.extent[loop];
    }
    bool plain = layout.rank == 1;
    made.is_small = true;
    for (int i = 0; i <= layout.input_count; i++) {
        made.data[i] = data_of<Bits>(layout.operands[i]);
        made.step[i] = layout.stride[i][made.outer_loops];
        for (int loop = 0; loop < made.outer_loops; loop++)
            made.stride[loop][i] = layout.stride[i][made.outer_loops - 1 - loop];
        made.is_small = made.is_small && is_small(nest_of_axes(layout.operands[i]));
        bool has_vectors = made.step[i] == 1 && reinterpret_cast<uintptr_t>(made.data[i]) % VECTOR_BYTES == 0;
        plain = plain && (has_vectors || made.step[i] == 0);
    }
    made.plain_packs = plain ? made.length / made.width : 0;
    return made;
}

template <class Machine>
void launch_fused(const assay_call *call, const fusion_layout &layout, const fusion_program &program) {
    auto operands = operands_of<typename Machine::bits, Machine::inputs>(layout);
    launch(call->stream, fused_kernel<Machine>, grid_of(divide_up(operands.packs, Machine::slots * BLOCK)), BLOCK,
           operands, device_program_of<typename Machine::wide>(program));
}

bool has_functions(const fusion_program &program) {
    return std::any_of(program.instructions, program.instructions + program.length, [](instruction next) {
        return next.operation != ASSAY_OP_INPUT && !is_arithmetic(static_cast<assay_operation>(next.operation));
    });
}

} // namespace

assay_status run_fused(const assay_call *call, assay_error *error) {
    fusion_layout layout;
    fusion_program program;
    fusion_layout_of(call, &layout);
    fusion_program_of(call, &program);
    if (launch_fused_rows(call, layout, program))
        return launch_status(call, error);
    with_float(call->dtype, [&](auto format) {
        using stored = decltype(format);
        if (layout.input_count > FEW_INPUTS || program.places > 1)
            launch_fused<machine<stored, ASSAY_MAX_INPUTS, FUSION_STACK>>(call, layout, program);
        else if (program.places || has_functions(program))
            launch_fused<machine<stored, FEW_INPUTS, 1>>(call, layout, program);
        else
            launch_fused<machine<stored, FEW_INPUTS, 0>>(call, layout, program);
    });
    return launch_status(call, error);
}
