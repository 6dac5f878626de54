// scaled_matmul of f16 or bf16 by weights of i4 or u4 on Hopper. It computes the transpose, b'a': the weights are
// unpacked into the registers that wgmma takes as its 64 rows, and the tokens are its columns, which may be as few as
// 16. Unpacking is exact and costs five instructions a pair, so two blocks on a multiprocessor keep up with the memory.
// Each span of 128 terms is summed apart, and then scaled and added in f32.
#include "block_scales.cuh"
#include "factor.h"
#include "kernels.h"
#include "product.cuh"

namespace {

constexpr int STEP_TERMS = 2 * LINE_BYTES, TOKEN_BOXES = STEP_TERMS / BOX_SIDE, TILE_ROWS = 2 * GROUP_ROWS;

// A step's weights. If they are packed along k, a line of 128 bytes has the terms of one row. Otherwise a line of 64
// bytes has one term of all rows.
struct packed_factor {
    static constexpr int bytes = TILE_ROWS * LINE_BYTES;
    CUtensorMap map;
    bool along_k;

    DEVICE auto reader(const tile &, int first_row) const {
        return [=](char *to, int step, phase_barrier *done) {
            fetch_box(to, map,
                      along_k ? make_int3(step * LINE_BYTES, first_row, 0)
                              : make_int3(first_row / 2, step * STEP_TERMS, 0),
                      done);
        };
    }
};

// A step's terms of the tokens, in several boxes.
struct token_factor {
    static constexpr bool MAY_PAIR = false;
    CUtensorMap map;
    int bytes, box_bytes;

    DEVICE auto reader(const tile &, int first_token) const {
        return [=](char *to, int step, phase_barrier *done) {
#pragma unroll
            for (int box = 0; box < TOKEN_BOXES; box++)
                fetch_box(to + box * box_bytes, map, make_int4(step * STEP_TERMS + box * BOX_SIDE, first_token, 0, 0),
                          done);
        };
    }
};

template <assay_dtype Dtype> using two_halves = std::conditional_t<Dtype == ASSAY_F16, __half2, __nv_bfloat162>;

template <assay_dtype Dtype> DEVICE uint32_t subtract_pairs(uint32_t x, uint32_t y) {
    return same_bits<uint32_t>(
        __hsub2(reinterpret_cast<two_halves<Dtype> &>(x), reinterpret_cast<two_halves<Dtype> &>(y)));
}

// Gives bits 0 to 3 and 16 to 19 of each word the codes of two neighbouring terms, for `a` of the instructions of a
// span.
using span_words = uint32_t[SPAN / 16][4];

DEVICE void load_along_k(span_words &words, const char *stage, int span) {
    int lane = threadIdx.x % 32, own_byte = 0x4440 + lane % 4;
#pragma unroll
    for (int i = 0; i < SPAN / 16; i++) {
        int row = warp_row() + lane / 4 + i % 2 * 8, chunk = span * 4 + i / 2;
        uint4 codes = *reinterpret_cast<const uint4 *>(stage + row * LINE_BYTES + (chunk ^ lane / 4) * 16);
        const uint32_t eights[] = {codes.x, codes.y, codes.z, codes.w};
#pragma unroll
        for (int j = 0; j < 4; j++)
            words[i / 2 * 2 + j / 2][j % 2 * 2 + i % 2] = __byte_perm(eights[j], 0, own_byte) * 0x1001;
    }
}

// The swizzle of lines of 64 bytes puts the 16 bytes number i of line r at i ^ r / 2 % 4.
DEVICE void load_along_rows(span_words &words, const char *stage, int span) {
    int lane = threadIdx.x % 32, own_halves = lane < 16 ? 0x5410 : 0x7632, shift = lane / 4 % 4 * 4;
    const char *own = stage + (span * SPAN + lane % 4 * 2) * 64 + (warp_row() / 2 ^ lane % 4 * 16);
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
    block_scales scales, zeros;
    bool is_f16, is_signed, along_k;

    // Nothing uses the bits until a step later, so that the load has time.
    static DEVICE uint32_t load_bits(const block_scales &from, int row, int span) {
        int offset = from.offset(row, span);
        if (!from.data)
            return 0;
        if (from.dtype == ASSAY_F32)
            return __ldg(static_cast<const uint32_t *>(from.data) + offset);
        if (from.dtype == ASSAY_F16 || from.dtype == ASSAY_BF16)
            return __ldg(static_cast<const uint16_t *>(from.data) + offset);
        return __ldg(static_cast<const uint8_t *>(from.data) + (offset >> 1));
    }

    // A code in the low bits of 1024 as an f16, or of 128 as a bf16, adds its value. Flipping the sign bit of a signed
    // code adds 8 more.
    template <assay_dtype Dtype>
    DEVICE void unpack(span_words &words, const uint32_t (&zero_bits)[2], int row, int span) const {
        uint32_t base = (Dtype == ASSAY_F16 ? 0x64006400 : 0x43004300) | (is_signed ? 0x80008 : 0);
        uint32_t offsets[] = {base, base};
        if (zeros.data && zeros.dtype != Dtype)
#pragma unroll
            for (int i = 0; i < 2; i++)
                offsets[i] ^= (zero_bits[i] >> (zeros.offset(row + 8 * i, span) & 1) * 4 & 0xf) * 0x10001;
#pragma unroll
        for (int i = 0; i < SPAN / 4; i++)
            words[i / 4][i % 4] = subtract_pairs<Dtype>((words[i / 4][i % 4] & 0xf000f) ^ base, offsets[i % 2]);
        if (zeros.dtype == Dtype)
#pragma unroll
            for (int i = 0; i < SPAN / 4; i++)
                words[i / 4][i % 4] = subtract_pairs<Dtype>(words[i / 4][i % 4], zero_bits[i % 2] * 0x10001);
    }

    template <assay_dtype Dtype, class Sums, class Shape>
    DEVICE void add_as(Sums &sums, stage_ring<Shape> &ring, const tile &at) const {
        struct span_bits {
            uint32_t scales[2], zeros[2];
        };
        int row = at.row + warp_row() + threadIdx.x % 32 / 4;
        auto load_span = [&](int span) {
            return span_bits{{load_bits(scales, row, span), load_bits(scales, row + 8, span)},
                             {load_bits(zeros, row, span), load_bits(zeros, row + 8, span)}};
        };
        span_bits ahead[] = {load_span(2 * at.first_step), load_span(2 * at.first_step + 1)};
        Sums part = {};
#pragma unroll 1
        for (int step = at.first_step; step < at.first_step + at.steps; step++, ring.advance()) {
            ring.wait_until_filled();
#pragma unroll
            for (int span = 0; span < 2; span++) {
                span_words words;
                if (along_k)
                    load_along_k(words, ring.a(), span);
                else
                    load_along_rows(words, ring.a(), span);
                unpack<Dtype>(words, ahead[span].zeros, row, 2 * step + span);
                begin_products(part, words);
#pragma unroll
                for (int i = 0; i < SPAN / 16; i++) {
                    int box = 2 * span + i / 4;
                    start_product<Dtype>(
                        part, words[i],
                        describe(ring.b()).after(box * Shape::COLUMNS * LINE_BYTES + i % 4 * TERM_BYTES), i > 0);
                }
                commit_products();
                float factors[] = {value_of_bits(ahead[span].scales[0], scales.dtype),
                                   value_of_bits(ahead[span].scales[1], scales.dtype)};
                ahead[span] = load_span(2 * step + span + 2);
                wait_for_products<0>(part, words);
                if (span == 1)
                    ring.release(ring.at);
#pragma unroll
                for (int i = 0; i < Shape::COLUMNS / 2; i++)
                    sums[i / 4][i % 4] = fmaf(part[i / 4][i % 4], factors[i % 4 / 2], sums[i / 4][i % 4]);
            }
        }
    }

    template <class Sums, class Ring> DEVICE void add_steps(Sums &sums, Ring &ring, const tile &at) const {
        if (is_f16)
            add_as<ASSAY_F16>(sums, ring, at);
        else
            add_as<ASSAY_BF16>(sums, ring, at);
    }
};

bool find_terms(packed_terms *terms, const assay_call *call) {
    const DLTensor *b = call->inputs[SCALED_B];
    assay_dtype codes = assay_dtype_of(b);
    *terms = {.is_f16 = call->dtype == ASSAY_F16, .is_signed = codes == ASSAY_I4, .along_k = b->strides[0] == 1};
    return (codes == ASSAY_I4 || codes == ASSAY_U4) && !call->inputs[A_SCALE] && !call->inputs[TENSOR_SCALE] &&
           find_block_scales(&terms->scales, call, SCALED_B, B_SCALE) && terms->scales.data &&
           ASSAY_ONLY(terms->scales.dtype) & (ASSAY_HALVES | ASSAY_ONLY(ASSAY_F32)) &&
           find_block_scales(&terms->zeros, call, SCALED_B, B_ZERO) &&
           (!terms->zeros.data || terms->zeros.dtype == codes || terms->zeros.dtype == call->dtype);
}

bool map_weights(packed_factor *factor, const DLTensor *b, bool along_k) {
    int inner = along_k ? 0 : 1, outer = 1 - inner;
    factor->along_k = along_k;
    return b->strides[outer] % 2 == 0 &&
           map_tensor(&factor->map, b->data, 1,
                      {{divide_up(b->shape[inner], 2), b->strides[inner], along_k ? LINE_BYTES : TILE_ROWS / 2},
                       {b->shape[outer], b->strides[outer] / 2, along_k ? TILE_ROWS : STEP_TERMS},
                       {1, 0, 1}},
                      along_k ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_64B) &&
           b->strides[inner] == 1;
}

} // namespace

assay_status matmul_of_4_bit_weights(const assay_call *call, assay_plan *plan, assay_error *error) {
    const DLTensor *weights = call->inputs[SCALED_B], *out = call->outputs[0];
    strided_lines tokens = rows_of(call->inputs[SCALED_A]);
    product<packed_factor, token_factor, packed_terms> work = {};
    if (!find_terms(&work.terms, call))
        return assay_fail(error, ASSAY_UNSUPPORTED, "it takes weights of i4 or u4, with a scale for 128 terms or more");
    if (!set_extents(&work.size, weights->shape[1], tokens.lines, divide_up(tokens.terms, STEP_TERMS)))
        return assay_fail(error, ASSAY_UNSUPPORTED, "it takes no empty or vast product");
    factor_mapper mapper = {call, plan};
    return multiply<tile_shape<2, 16, 2, TOKEN_BOXES>, tile_shape<2, 64, 1, TOKEN_BOXES>>(
        call, work, !plan, error, [&] {
            mapped_factor mapped;
            if (!map_weights(&work.a, weights, work.terms.along_k) || !mapper.map(&mapped, tokens, work.cut.columns) ||
                !mapped.along_k)
                return false;
            work.b = {mapped.map, TOKEN_BOXES * mapped.bytes, work.cut.columns * LINE_BYTES};
            work.follows_repack = mapper.finish();
            work.out = tile_output_of(out, work.size, work.cut, out->strides[1], out->strides[0]);
            work.out.row_bias = line_values_of(call->inputs[SCALED_BIAS]);
            return true;
        });
}
