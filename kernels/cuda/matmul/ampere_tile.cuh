// One operand's tile of the tensor-core matmul, on its way from global memory through shared memory to registers.
#ifndef KERNELS_CUDA_MATMUL_AMPERE_TILE_CUH
#define KERNELS_CUDA_MATMUL_AMPERE_TILE_CUH

#include "cuda/instructions.cuh"

constexpr int THREADS = 128;
constexpr int TILE_SIDE = 128; // along m or n
constexpr int TILE_DEPTH = 64; // along k
constexpr int CHUNK = 8;       // the elements in 16 bytes
constexpr int TILE_CHUNKS = TILE_SIDE * TILE_DEPTH / CHUNK;

// a as [m, k], or b as [n, k]. Its lines run along whichever axis has the shorter stride.
struct matmul_operand {
    const uint16_t *data;
    int64_t side;        // m or n
    int64_t pitch, step; // the strides between lines and within one
    bool lines_along_k;
    bool chunked; // lines are contiguous and start on 16 bytes, in every matrix of the batch
};

// Shared memory keeps the lines of global memory, so that no copy transposes.
template <bool LinesAlongK> struct operand_tile {
    static constexpr int LINES = LinesAlongK ? TILE_SIDE : TILE_DEPTH;
    static constexpr int LINE_CHUNKS = TILE_CHUNKS / LINES;
    static constexpr int LINES_PER_PASS = THREADS / LINE_CHUNKS;

    // Lines are multiples of 128 bytes. The exclusive or spreads one chunk of eight lines over all banks.
    static __device__ __forceinline__ int place(int line, int chunk) { return line * LINE_CHUNKS + (chunk ^ line % 8); }

    // Fills `tile` from the matrix at `offset`, starting at [first, first_k], with zeros past its edges.
    static __device__ __forceinline__ void fetch(uint4 *tile, const matmul_operand &operand, int64_t offset,
                                                 int64_t first, int64_t first_k, int64_t k) {
        int own_line = threadIdx.x / LINE_CHUNKS, chunk = threadIdx.x % LINE_CHUNKS;
        int64_t line = (LinesAlongK ? first : first_k) + own_line;
        int64_t element = (LinesAlongK ? first_k : first) + chunk * CHUNK;
        int64_t lines_left = (LinesAlongK ? operand.side : k) - line;
        int64_t elements_left = (LinesAlongK ? k : operand.side) - element;
        const uint16_t *from = operand.data + offset + line * operand.pitch + element * operand.step;
        bool whole_chunks = operand.chunked && elements_left >= CHUNK;

        if (whole_chunks && lines_left > LINES - LINES_PER_PASS) {
#pragma unroll
            for (int i = 0; i < LINES; i += LINES_PER_PASS, from += LINES_PER_PASS * operand.pitch)
                copy_async(tile + place(own_line, chunk) + i * LINE_CHUNKS, from);
            return;
        }
#pragma unroll 1
        for (int i = 0; i < LINES; i += LINES_PER_PASS, from += LINES_PER_PASS * operand.pitch) {
            uint4 *to = tile + place(own_line, chunk) + i * LINE_CHUNKS;
            if (i >= lines_left || elements_left <= 0)
                *to = make_uint4(0, 0, 0, 0);
            else if (whole_chunks)
                copy_async(to, from);
            else
                *to = gather_chunk(from, operand.step, elements_left);
        }
    }

    static __device__ __forceinline__ uint4 gather_chunk(const uint16_t *from, int64_t step, int64_t count) {
        uint32_t pairs[CHUNK / 2] = {};
#pragma unroll
        for (int i = 0; i < CHUNK; i++, from += step)
            if (i < count)
                pairs[i / 2] |= uint32_t{*from} << i % 2 * 16;
        return make_uint4(pairs[0], pairs[1], pairs[2], pairs[3]);
    }

    // Loads the 16x16 block at [first, first_k] of the tile as four 8x8 quarters. As an `a` of multiply_add, the second
    // quarter lies beside the first along m; as two `b`s, along k.
    template <bool IsA>
    static __device__ __forceinline__ void load(uint32_t (&to)[4], const uint4 *tile, int first, int first_k) {
        int row = threadIdx.x % 8, odd = threadIdx.x / 8 % 2, late = threadIdx.x / 16 % 2;
        int at = first + 8 * (IsA ? odd : late), at_k = first_k + 8 * (IsA ? late : odd);
        int line = LinesAlongK ? at : at_k, element = LinesAlongK ? at_k : at;
        load_matrices<!LinesAlongK>(to, tile + line * LINE_CHUNKS + place(row, element / CHUNK));
    }

    static_assert(LINES_PER_PASS % 8 == 0, "a thread's chunks must share one swizzle");
};

#endif
