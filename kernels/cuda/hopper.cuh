// The instructions of sm_90a that the tensor-core kernels use. For other cards they compile to a trap.
#ifndef KERNELS_CUDA_HOPPER_CUH
#define KERNELS_CUDA_HOPPER_CUH

#include "instructions.cuh"
#include <cuda.h>

#if defined(__CUDA_ARCH__) && !defined(__CUDA_ARCH_FEAT_SM90_ALL)
#define HOPPER(instruction) "trap;"
#else
#define HOPPER(instruction) instruction
#endif

// sums[16, 8] += a[16, 8] b[8, 8], over a warp. Lane 4r + c holds terms c and c + 4 of rows r and r + 8 of a, in the
// order of a's columns, and the same terms of column r of b. The sums lie as those of the halves do.
__device__ __forceinline__ void multiply_add(double (&sums)[4], const double (&a)[4], const double (&b)[2]) {
    asm(HOPPER("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};")
        : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
        : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
}

// Waits for every thread of the cluster.
__device__ __forceinline__ void sync_cluster() {
    asm volatile(HOPPER("barrier.cluster.arrive; barrier.cluster.wait;")::: "memory");
}

// Makes this thread's stores to shared memory visible to the copy engine and to wgmma.
__device__ __forceinline__ void publish_shared() {
    asm volatile(HOPPER("fence.proxy.async.shared::cta;")::: "memory");
}

// A barrier in shared memory. A phase ends when all arrivals and all announced bytes have come.
struct phase_barrier {
    uint64_t state;

    __device__ __forceinline__ void start(int arrivals) {
        asm volatile(HOPPER("mbarrier.init.shared::cta.b64 [%0], %1; fence.mbarrier_init.release.cluster;")::"r"(
                         shared_address(this)),
                     "r"(arrivals)
                     : "memory");
    }

    __device__ __forceinline__ void arrive_and_announce(int bytes) {
        asm volatile(HOPPER("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;")::"r"(shared_address(this)),
                     "r"(bytes)
                     : "memory");
    }

    // Arrives at this barrier's twin in one of the cluster's blocks.
    __device__ __forceinline__ void arrive_in(int block) {
        asm volatile(HOPPER("{ .reg .b32 twin; mapa.shared::cluster.u32 twin, %0, %1;"
                            "mbarrier.arrive.shared::cluster.b64 _, [twin]; }")::"r"(shared_address(this)),
                     "r"(block)
                     : "memory");
    }

    // Waits for the end of a phase with that parity. A new barrier counts as having ended an odd one.
    __device__ __forceinline__ void wait(int parity) {
        int ended = 0;
        while (!ended)
            asm volatile(HOPPER("{ .reg .pred ended; mbarrier.try_wait.parity.shared::cta.b64 ended, [%1], %2;"
                                "selp.b32 %0, 1, 0, ended; }")
                         : "=r"(ended)
                         : "r"(shared_address(this)), "r"(parity)
                         : "memory");
    }
};

// Starts the copy of a box of a tensor to shared memory. Places outside the tensor get zeros.
__device__ __forceinline__ void fetch_box(void *to, const CUtensorMap &map, int3 corner, phase_barrier *done) {
    asm volatile(HOPPER("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
                        "[%0], [%1, {%2, %3, %4}], [%5];")::"r"(shared_address(to)),
                 "l"(&map), "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(shared_address(done))
                 : "memory");
}

// The same to both blocks of a cluster of two.
__device__ __forceinline__ void fetch_box_for_pair(void *to, const CUtensorMap &map, int3 corner, phase_barrier *done) {
    asm volatile(
        HOPPER("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
               "[%0], [%1, {%2, %3, %4}], [%5], %6;")::"r"(shared_address(to)),
        "l"(&map), "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(shared_address(done)), "h"(uint16_t{3})
        : "memory");
}

// Starts the copy of a box from shared memory, as far as the tensor reaches.
__device__ __forceinline__ void store_box(const CUtensorMap &map, int3 corner, const void *from) {
    asm volatile(HOPPER("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];"
                        "cp.async.bulk.commit_group;")::"l"(&map),
                 "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(shared_address(from))
                 : "memory");
}

// Waits until all but this thread's latest stores have read their boxes.
template <int Pending> __device__ __forceinline__ void wait_for_stores() {
    asm volatile(HOPPER("cp.async.bulk.wait_group.read %0;")::"n"(Pending) : "memory");
}

// A warp's 16 rows of the 64x256 sums of a group of four warps, as pieces of 16x8 that lie as those of mma do.
using group_sums = float[32][4];

#define FOUR_SUMS(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
#define SIXTEEN_SUMS(i) FOUR_SUMS(i), FOUR_SUMS(i + 1), FOUR_SUMS(i + 2), FOUR_SUMS(i + 3)
#define HALF_OF_SUMS(i) SIXTEEN_SUMS(i), SIXTEEN_SUMS(i + 4), SIXTEEN_SUMS(i + 8), SIXTEEN_SUMS(i + 12)
#define WITH_SUMS(instruction, ...)                                                                                    \
    asm volatile(HOPPER(instruction) : HALF_OF_SUMS(0), HALF_OF_SUMS(16) : __VA_ARGS__ : "memory")
#define TEN_NAMES(tens)                                                                                                \
    "%" #tens "0, %" #tens "1, %" #tens "2, %" #tens "3, %" #tens "4, %" #tens "5, %" #tens "6, %" #tens "7, %" #tens  \
    "8, %" #tens "9, "
#define FORTY_NAMES(a, b, c, d) TEN_NAMES(a) TEN_NAMES(b) TEN_NAMES(c) TEN_NAMES(d)
#define LAST_NAMES "%120, %121, %122, %123, %124, %125, %126, %127"
#define NAMES_OF_SUMS FORTY_NAMES(, 1, 2, 3) FORTY_NAMES(4, 5, 6, 7) FORTY_NAMES(8, 9, 10, 11) LAST_NAMES

constexpr int BOX_SIDE = 64, BOX_BYTES = 2 * BOX_SIDE * BOX_SIDE;

// How wgmma finds an operand in boxes of 64x64 halves that follow each other, each of lines of 128 swizzled bytes. In
// units of 16 bytes: the address, the distance between boxes (unused where lines run along k), and that between groups
// of eight lines. `first_k` is a multiple of 16.
template <bool LinesAlongK> __device__ __forceinline__ uint64_t describe_boxes(const void *boxes, int first_k) {
    uint32_t address = shared_address(boxes) + 2 * first_k * (LinesAlongK ? 1 : BOX_SIDE);
    return (address & 0x3ffff) / 16 | uint64_t{LinesAlongK ? 1 : BOX_BYTES / 16} << 16 | uint64_t{1024 / 16} << 32 |
           uint64_t{1} << 62;
}

// Starts sums[64, 256] = a[64, 64] b[64, 256] + (adds ? sums : 0), over a group of four warps. a is one box, b four.
template <assay_dtype Dtype, bool AAlongK, bool BAlongK>
__device__ __forceinline__ void start_products(group_sums &sums, const void *a, const void *b, bool adds) {
#define GROUP_MULTIPLY_ADD(type)                                                                                       \
    WITH_SUMS("{ .reg .pred adds; setp.ne.b32 adds, %130, 0; wgmma.mma_async.sync.aligned.m64n256k16.f32." type        \
              "." type " {" NAMES_OF_SUMS "}, %128, %129, adds, 1, 1, %131, %132; }",                                  \
              "l"(describe_boxes<AAlongK>(a, first_k)), "l"(describe_boxes<BAlongK>(b, first_k)),                      \
              "r"(int{adds || first_k > 0}), "n"(int{!AAlongK}), "n"(int{!BAlongK}))
    WITH_SUMS("wgmma.fence.sync.aligned;", );
#pragma unroll
    for (int first_k = 0; first_k < BOX_SIDE; first_k += 16)
        if constexpr (Dtype == ASSAY_F16)
            GROUP_MULTIPLY_ADD("f16");
        else
            GROUP_MULTIPLY_ADD("bf16");
    WITH_SUMS("wgmma.commit_group.sync.aligned;", );
#undef GROUP_MULTIPLY_ADD
}

// Waits for all but the latest products that were started.
template <int Pending> __device__ __forceinline__ void wait_for_products(group_sums &sums) {
    WITH_SUMS("wgmma.wait_group.sync.aligned %128;", "n"(Pending));
}

#endif
