// What the backends make of a call of `fused`: a program for a machine with an accumulator and a short stack, and the
// loops over all its operands.
#ifndef KERNELS_FUSION_H
#define KERNELS_FUSION_H

#include "geometry.h"

#include <assay/expression.h>

// The deeper argument goes first, so a tree that needs one more place has 95 nodes at least.
#define FUSION_STACK 4

// Where an instruction's operand comes from: these, or an input by its place in the program's list.
enum { FROM_CONSTANT = ASSAY_MAX_INPUTS, FROM_STACK };

// ASSAY_OP_INPUT pushes the accumulator if `pushes`, and loads the operand. An operation of one argument changes the
// accumulator. One of two combines it with the operand, which is its first argument if `swaps`.
typedef struct instruction {
    uint8_t operation, source;
    bool pushes, swaps;
} instruction;

typedef struct fusion_program {
    int length, places; // that it uses of the stack
    instruction instructions[ASSAY_MAX_NODES];
    double constants[ASSAY_MAX_NODES]; // by instruction
} fusion_program;

// Operand 0 is the output, and the inputs that are present follow with no gaps. Loops are in the output's memory order.
typedef struct fusion_layout {
    int input_count, rank;
    const DLTensor *operands[1 + ASSAY_MAX_INPUTS];
    int64_t extent[ASSAY_MAX_RANK], stride[1 + ASSAY_MAX_INPUTS][ASSAY_MAX_RANK];
} fusion_layout;

// `needs` has the places that each node takes, the accumulator among them, or 0 for a leaf.
static inline void emit_node(fusion_program *program, const assay_expression *tree, const int *needs, int index,
                             bool pushes) {
    const assay_node *node = &tree->nodes[index], *operand = node;
    int arity = assay_arity(node->operation);
    instruction made = {(uint8_t)(arity ? node->operation : ASSAY_OP_INPUT), FROM_STACK, pushes && !arity, false};
    if (arity) {
        made.swaps = needs[node->arguments[1]] > needs[node->arguments[0]];
        int other = node->arguments[!made.swaps];
        emit_node(program, tree, needs, node->arguments[made.swaps], pushes);
        operand = arity == 2 ? &tree->nodes[other] : node;
        if (arity == 2 && needs[other]) {
            emit_node(program, tree, needs, other, true);
            made.swaps = !made.swaps;
        }
    }
    made.swaps = made.swaps && node->operation != ASSAY_OP_ADD && node->operation != ASSAY_OP_MUL;
    if (operand->operation == ASSAY_OP_CONSTANT)
        made.source = FROM_CONSTANT;
    if (operand->operation == ASSAY_OP_INPUT)
        made.source = (uint8_t)__builtin_popcount(tree->inputs & ((1U << operand->arguments[0]) - 1));
    program->constants[program->length] = operand->constant;
    program->instructions[program->length++] = made;
}

static inline void fusion_program_of(const assay_call *call, fusion_program *program) {
    assay_expression tree;
    int needs[ASSAY_MAX_NODES] = {0};
    assay_expression_read(call, &tree);
    for (int i = 0; i < tree.count; i++) {
        int arity = assay_arity(tree.nodes[i].operation);
        int a = arity ? needs[tree.nodes[i].arguments[0]] : 0, b = arity == 2 ? needs[tree.nodes[i].arguments[1]] : 0;
        needs[i] = !arity ? 0 : a == b ? a + 1 : a > b ? a : b;
    }
    program->length = 0;
    program->places = needs[tree.count - 1] - (tree.count > 1);
    emit_node(program, &tree, needs, tree.count - 1, false);
}

// The axis of more than one element that has the widest stride among those not taken, or -1.
static inline int widest_axis(const DLTensor *tensor, unsigned taken) {
    int widest = -1;
    for (int axis = 0; axis < tensor->ndim; axis++)
        if (!(taken >> axis & 1) && tensor->shape[axis] != 1 &&
            (widest < 0 || llabs(tensor->strides[axis]) > llabs(tensor->strides[widest])))
            widest = axis;
    return widest;
}

// There is one loop at least.
static inline void fusion_layout_of(const assay_call *call, fusion_layout *layout) {
    const DLTensor *out = call->outputs[0];
    memset(layout, 0, sizeof *layout);
    layout->operands[0] = out;
    for (int input = 0; input < call->input_count; input++)
        if (call->inputs[input])
            layout->operands[++layout->input_count] = call->inputs[input];
    unsigned taken = 0;
    for (int axis = 0; (axis = widest_axis(out, taken)) >= 0; taken |= 1U << axis) {
        bool merges = layout->rank > 0;
        for (int i = 0; merges && i <= layout->input_count; i++)
            merges = layout->stride[i][layout->rank - 1] ==
                     broadcast_stride(layout->operands[i], out->ndim - axis) * out->shape[axis];
        if (!merges)
            layout->extent[layout->rank++] = 1;
        layout->extent[layout->rank - 1] *= out->shape[axis];
        for (int i = 0; i <= layout->input_count; i++)
            layout->stride[i][layout->rank - 1] = broadcast_stride(layout->operands[i], out->ndim - axis);
    }
    if (!layout->rank)
        layout->extent[layout->rank++] = 1;
}

#endif
