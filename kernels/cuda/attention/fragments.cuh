// Scores as the tensor cores leave them in registers. A warp has 16 rows, in pieces of 8 columns. Lane 4r + c holds
// columns 2c and 2c + 1 of rows r and r + 8 of each piece, so the four lanes of a quad share two rows.
#ifndef KERNELS_CUDA_ATTENTION_FRAGMENTS_CUH
#define KERNELS_CUDA_ATTENTION_FRAGMENTS_CUH

#include "cuda/instructions.cuh"
#include "hip/number.h"

constexpr int WARP_ROWS = 16;

// Unlike threadIdx, a shuffle's result is known to be the same in all lanes.
DEVICE int warp_in_block() {
    return __shfl_sync(~0U, threadIdx.x / 32, 0);
}

// Two neighbouring pieces lie just as the left factor of the next product must.
template <class Format, int Pieces>
DEVICE void narrow_pieces(const float (&pieces)[Pieces][4], uint32_t (&factors)[Pieces / 2][4]) {
#pragma unroll
    for (int i = 0; i < 2 * Pieces; i++)
        factors[i / 4][i % 4] = narrow_pair<Format::dtype>(pieces[i / 2][i % 2 * 2], pieces[i / 2][i % 2 * 2 + 1]);
}

template <int Pieces> DEVICE void scale_rows(float (&pieces)[Pieces][4], const float (&factors)[2]) {
#pragma unroll
    for (int i = 0; i < 4 * Pieces; i++)
        pieces[i / 4][i % 4] *= factors[i % 4 / 2];
}

// The same where the factors are mostly 1, as they are once each row has met its largest scores.
template <int Pieces> DEVICE void shrink_rows(float (&pieces)[Pieces][4], const float (&factors)[2]) {
    if (__any_sync(~0U, factors[0] != 1 || factors[1] != 1))
        scale_rows(pieces, factors);
}

DEVICE float quad_sum(float value) {
    value += shuffle_xor(value, 1);
    return value + shuffle_xor(value, 2);
}

// The largest element of row r + 8 * half.
template <int Pieces> DEVICE float largest_in_row(const float (&pieces)[Pieces][4], int half) {
    float even = pieces[0][2 * half], odd = pieces[0][2 * half + 1];
#pragma unroll
    for (int piece = 1; piece < Pieces; piece++) {
        even = fmaxf(even, pieces[piece][2 * half]);
        odd = fmaxf(odd, pieces[piece][2 * half + 1]);
    }
    float largest = fmaxf(even, odd);
    largest = fmaxf(largest, shuffle_xor(largest, 1));
    return fmaxf(largest, shuffle_xor(largest, 2));
}

#endif
