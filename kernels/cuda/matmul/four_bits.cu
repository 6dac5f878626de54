// scaled_matmul of f16 or bf16 by weights of i4 or u4 on Hopper. It computes the transpose, b'a': the weights are
// unpacked into the registers that wgmma takes as its 64 rows, and the tokens are its columns, which may be as few as
// 16. Unpacking is exact and costs five instructions a pair, so two blocks on a multiprocessor keep up with the memory.
// Each span of 128 terms is summed apart, and then scaled and added in f32.
#include "block_scales.cuh"
#include "factor.h"
#include "kernels.h"
#include "product.cuh"
#include <cuda_bf16.h>

namespace {

constexpr int STEP_TERMS = 2 * LINE_BYTES, TOKEN_BOXES = STEP_TERMS / BOX_SIDE, TILE_ROWS = 2 * GROUP_ROWS;

// A step's weights, in lines of 64 bytes. If they are packed along k, each span has a line for each row. Otherwise a
// line has one term of all rows.
constexpr int CODE_LINE_BYTES = 64, SPAN_BYTES = TILE_ROWS * SPAN / 2;

struct packed_factor {
    static constexpr int bytes = TILE_ROWS * LINE_BYTES;
    CUtensorMap map;
    bool along_k;

    DEVICE auto reader(const tile &, int first_row) const {
        return [=](char *to, int step, phase_barrier *done) {
#pragma unroll
            for (int i = 0; i < 2; i++) {
                int term = step * STEP_TERMS + i * SPAN;
                fetch_box(to + i * SPAN_BYTES, map,
                          along_k ? make_int3(term / 2, first_row, 0) : make_int3(first_row / 2, term, 0), done);
            }
        };
    }
};

// The scales or the zero points of a step's two spans, each for all rows.
struct span_table {
    static constexpr int MOST_BYTES = 2 * TILE_ROWS * sizeof(float);
    CUtensorMap map;
    int row_bytes, span_shift; // for all rows, or 0 if there is no table
};

// A step's terms of the tokens, in several boxes, and after them its two tables.
struct token_factor {
    static constexpr bool MAY_PAIR = false;
    CUtensorMap map;
    int bytes, box_bytes;
    span_table tables[2];

    DEVICE auto reader(const tile &at, int first_token) const {
        return [=](char *to, int step, phase_barrier *done) {
#pragma unroll
            for (int box = 0; box < TOKEN_BOXES; box++, to += box_bytes)
                fetch_box(to, map, make_int3(step * STEP_TERMS + box * BOX_SIDE, first_token, 0), done);
#pragma unroll
            for (const span_table &table : tables) {
                int first_word = at.row / TILE_ROWS * (table.row_bytes / 4);
                if (table.row_bytes)
                    fetch_box(to, table.map, make_int3(first_word, 2 * step >> table.span_shift, 0), done);
                to += span_table::MOST_BYTES;
            }
        };
    }
};

template <int Tokens, int Resident>
using token_tile = tile_shape<2, Tokens, Resident, TOKEN_BOXES * Tokens + 2 * span_table::MOST_BYTES / LINE_BYTES>;

template <assay_dtype Dtype> using two_halves = std::conditional_t<Dtype == ASSAY_F16, __half2, __nv_bfloat162>;

template <assay_dtype Dtype> DEVICE uint32_t subtract_pairs(uint32_t x, uint32_t y) {
    return same_bits<uint32_t>(
        __hsub2(reinterpret_cast<two_halves<Dtype> &>(x), reinterpret_cast<two_halves<Dtype> &>(y)));
}

// (x & mask) ^ flipped. Left to itself, the compiler makes two instructions of it.
DEVICE uint32_t mask_and_flip(uint32_t x, uint32_t mask, uint32_t flipped) {
    asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(x) : "r"(mask), "r"(flipped));
    return x;
}

// Gives bits 0 to 3 and 16 to 19 of each word the codes of two neighbouring terms, for `a` of the instructions of a
// span.
using span_words = uint32_t[SPAN / 16][4];

// A lane takes 32 terms that lie together, and pairs those that are four apart. The tokens are reordered to match.
DEVICE void load_along_k(span_words &words, const char *stage, int first_row, int span) {
#pragma unroll
    for (int half = 0; half < 2; half++) {
        uint4 codes =
            aligned_as<uint4>(stage + span * SPAN_BYTES + (first_row + 8 * half) * CODE_LINE_BYTES)[threadIdx.x % 32];
        const uint32_t eights[] = {codes.x, codes.y, codes.z, codes.w};
#pragma unroll
        for (int i = 0; i < 16; i++)
            words[i / 2][i % 2 * 2 + half] = eights[i / 4] >> i % 4 * 4;
    }
}

// Copies the tokens in the order in which the weights are unpacked, with zeros up to the end of a step.
__global__ void __launch_bounds__(BLOCK) reorder_tokens(strided_lines from, uint16_t *to, divisor pitch, bool along_k) {
    let_next_kernel_start();
    for (int64_t i = thread_in_grid(); i < from.lines * pitch.value; i += threads_in_grid()) {
        division at = pitch.divide(i);
        int place = at.remainder % SPAN, lane = place % 8 / 2, pair = place / 8;
        int64_t term = at.remainder + (along_k ? 32 * lane + pair / 4 * 8 + pair % 4 + place % 2 * 4 - place : 0);
        to[i] = term < from.terms
                    ? static_cast<const uint16_t *>(from.data)[at.quotient * from.line_stride + term * from.term_stride]
                    : 0;
    }
}

// The swizzle of lines of 64 bytes puts the 16 bytes number i of line r at i ^ r / 2 % 4.
DEVICE void load_along_rows(span_words &words, const char *stage, int first_row, int span) {
    int lane = threadIdx.x % 32, own_halves = lane < 16 ? 0x5410 : 0x7632, shift = lane / 4 % 4 * 4;
    const char *own = stage + (span * SPAN + lane % 4 * 2) * 64 + (first_row / 2 ^ lane % 4 * 16);
#pragma unroll
    for (int i = 0; i < SPAN / 8; i++) {
        uint2 first = *reinterpret_cast<const uint2 *>(own + 8 * i * 64);
        uint2 second = *reinterpret_cast<const uint2 *>(own + (8 * i + 1) * 64);
        words[i / 2][i % 2 * 2] = __byte_perm(first.x, second.x, own_halves) >> shift;
        words[i / 2][i % 2 * 2 + 1] = __byte_perm(first.y, second.y, own_halves) >> shift;
    }
}

struct packed_terms {
    using sum = float;
    static constexpr int SPARE_REGISTERS = 0;
    assay_dtype scale_dtype;
    int scale_span_bytes, zero_span_bytes; // from the first span of a step to the second, which may be 0
    bool is_f16, is_signed, along_k, has_zero_codes, has_zero_halves;

    // A code in the low bits of 1024 as an f16, or of 128 as a bf16, adds its value. Flipping the sign bit of a signed
    // code adds 8 more.
    template <assay_dtype Dtype> DEVICE void unpack(span_words &words, const char *zeros, int row) const {
        uint32_t base = (Dtype == ASSAY_F16 ? 0x64006400 : 0x43004300) | (is_signed ? 0x80008 : 0);
        uint32_t offsets[] = {base, base};
        if (has_zero_codes)
#pragma unroll
            for (int i = 0; i < 2; i++)
                offsets[i] ^= (zeros[row / 2 + 4 * i] >> row % 2 * 4 & 0xf) * 0x10001;
#pragma unroll
        for (int i = 0; i < SPAN / 4; i++)
            words[i / 4][i % 4] =
                subtract_pairs<Dtype>(mask_and_flip(words[i / 4][i % 4], 0xf000f, base), offsets[i % 2]);
        if (!has_zero_halves)
            return;
        const auto *halves = reinterpret_cast<const uint16_t *>(zeros) + row;
        uint32_t pairs[] = {halves[0] * 0x10001U, halves[8] * 0x10001U};
#pragma unroll
        for (int i = 0; i < SPAN / 4; i++)
            words[i / 4][i % 4] = subtract_pairs<Dtype>(words[i / 4][i % 4], pairs[i % 2]);
    }

    template <assay_dtype Dtype, class Sums, class Shape>
    DEVICE void add_as(Sums &sums, stage_ring<Shape> &ring, const tile &at) const {
        constexpr int TOKEN_BYTES = Shape::COLUMNS * LINE_BYTES;
        int first_row = warp_row(), row = first_row + threadIdx.x % 32 / 4;
        Sums part = {};
#pragma unroll 1
        for (int step = 0; step < at.steps; step++, ring.advance()) {
            const char *tables = ring.b() + TOKEN_BOXES * TOKEN_BYTES;
            ring.wait_until_filled();
#pragma unroll
            for (int span = 0; span < 2; span++) {
                span_words words;
                if (along_k)
                    load_along_k(words, ring.a(), first_row, span);
                else
                    load_along_rows(words, ring.a(), first_row, span);
                unpack<Dtype>(words, tables + span_table::MOST_BYTES + span * zero_span_bytes, row);
                begin_products(part, words);
#pragma unroll
                for (int i = 0; i < SPAN / 16; i++)
                    start_product<Dtype>(
                        part, words[i], describe(ring.b()).after((2 * span + i / 4) * TOKEN_BYTES + i % 4 * TERM_BYTES),
                        i > 0);
                commit_products();
                line_values scales = {tables + span * scale_span_bytes, 1, scale_dtype};
                float factors[] = {scales.at(row, 1), scales.at(row + 8, 1)};
                wait_for_products<0>(part, words);
#pragma unroll
                for (int i = 0; i < Shape::COLUMNS / 2; i++)
                    sums[i / 4][i % 4] = fmaf(part[i / 4][i % 4], factors[i % 4 / 2], sums[i / 4][i % 4]);
            }
            finish_shared_loads();
            __syncwarp();
            ring.release(ring.at);
        }
    }

    template <class Sums, class Ring> DEVICE void add_steps(Sums &sums, Ring &ring, const tile &at) const {
        if (is_f16)
            add_as<ASSAY_F16>(sums, ring, at);
        else
            add_as<ASSAY_BF16>(sums, ring, at);
    }
};

// A table needs a contiguous row of whole words for each block of terms.
bool map_table(span_table *table, const assay_call *call, int input) {
    const DLTensor *values = call->inputs[input];
    block_scales blocks;
    if (!values)
        return true;
    int bits = values->dtype.bits;
    if (!find_block_scales(&blocks, call, SCALED_B, input) || blocks.line_stride != 1 || blocks.line_shift != 0 ||
        values->shape[1] * bits % 32 != 0 || blocks.span_stride * int64_t{bits} % 32 != 0)
        return false;
    table->row_bytes = TILE_ROWS * bits / 8;
    table->span_shift = blocks.span_shift;
    return map_tensor(&table->map, values->data, 4,
                      {{values->shape[1] * bits / 32, 1, table->row_bytes / 4},
                       {blocks.span_stride ? values->shape[0] : 1, blocks.span_stride * int64_t{bits} / 32, 2},
                       {1, 0, 1}},
                      CU_TENSOR_MAP_SWIZZLE_NONE);
}

bool find_terms(packed_terms *terms, span_table (&tables)[2], const assay_call *call) {
    const DLTensor *b = call->inputs[SCALED_B], *scales = call->inputs[B_SCALE], *zeros = call->inputs[B_ZERO];
    assay_dtype codes = assay_dtype_of(b);
    if ((codes != ASSAY_I4 && codes != ASSAY_U4) || !scales || call->inputs[A_SCALE] || call->inputs[TENSOR_SCALE] ||
        !map_table(&tables[0], call, B_SCALE) || !map_table(&tables[1], call, B_ZERO))
        return false;
    *terms = {.scale_dtype = assay_dtype_of(scales),
              .scale_span_bytes = tables[0].span_shift ? 0 : tables[0].row_bytes,
              .zero_span_bytes = tables[1].span_shift ? 0 : tables[1].row_bytes,
              .is_f16 = call->dtype == ASSAY_F16,
              .is_signed = codes == ASSAY_I4,
              .along_k = b->strides[0] == 1,
              .has_zero_codes = zeros && assay_dtype_of(zeros) == codes,
              .has_zero_halves = zeros && assay_dtype_of(zeros) == call->dtype};
    return ASSAY_ONLY(terms->scale_dtype) & (ASSAY_HALVES | ASSAY_ONLY(ASSAY_F32)) &&
           (!zeros || terms->has_zero_codes || terms->has_zero_halves);
}

bool map_weights(packed_factor *factor, const DLTensor *b, bool along_k) {
    int inner = along_k ? 0 : 1, outer = 1 - inner;
    factor->along_k = along_k;
    return b->strides[outer] % 2 == 0 &&
           map_tensor(&factor->map, b->data, 1,
                      {{divide_up(b->shape[inner], 2), b->strides[inner], CODE_LINE_BYTES},
                       {b->shape[outer], b->strides[outer] / 2, along_k ? TILE_ROWS : SPAN},
                       {1, 0, 1}},
                      along_k ? CU_TENSOR_MAP_SWIZZLE_NONE : CU_TENSOR_MAP_SWIZZLE_64B) &&
           b->strides[inner] == 1;
}

} // namespace

assay_status matmul_of_4_bit_weights(const assay_call *call, assay_plan *plan, assay_error *error) {
    const DLTensor *weights = call->inputs[SCALED_B], *out = call->outputs[0];
    strided_lines tokens = rows_of(call->inputs[SCALED_A]);
    product<packed_factor, token_factor, packed_terms> work = {};
    if (!find_terms(&work.terms, work.b.tables, call))
        return assay_fail(error, ASSAY_UNSUPPORTED,
                          "it takes weights of i4 or u4, with a row of scales for 128 terms or more");
    if (!set_extents(&work.size, weights->shape[1], tokens.lines, divide_up(tokens.terms, STEP_TERMS)))
        return assay_fail(error, ASSAY_UNSUPPORTED, "it takes no empty or vast product");
    work.follows_repack = work.only_b_is_repacked = true;
    int64_t pitch = int64_t{work.size.steps} * STEP_TERMS;
    if (plan)
        plan->workspace_bytes = 2 * tokens.lines * pitch;
    else
        launch(call->stream, reorder_tokens, grid_of(divide_up(tokens.lines * pitch, BLOCK)), BLOCK, tokens,
               static_cast<uint16_t *>(call->workspace), divisor_of(pitch), work.terms.along_k);
    return multiply<token_tile<16, 2>, token_tile<64, 1>>(call, work, !plan, error, [&] {
        // Lines past the last token are left as they are, since their sums are not stored.
        int lines = std::min<int64_t>(work.cut.columns, tokens.lines);
        if (!map_weights(&work.a, weights, work.terms.along_k) ||
            (!plan && !map_tensor(&work.b.map, call->workspace, 2,
                                  {{pitch, 1, BOX_SIDE}, {tokens.lines, pitch, lines}, {1, 0, 1}})))
            return false;
        work.b.bytes = TOKEN_BOXES * lines * LINE_BYTES + 2 * (work.b.tables[0].row_bytes + work.b.tables[1].row_bytes);
        work.b.box_bytes = work.cut.columns * LINE_BYTES;
        work.out = tile_output_of(out, work.size, work.cut, out->strides[1], out->strides[0]);
        work.out.row_bias = line_values_of(call->inputs[SCALED_BIAS]);
        return true;
    });
}
