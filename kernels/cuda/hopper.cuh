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

// The copy engine and wgmma swizzle lines of this length: the 16 bytes number i of line r lie at i ^ r % 8.
constexpr int LINE_BYTES = 128;

// Gives up registers, or takes those that others have given up. All four warps of a group call it. The kernel needs
// __launch_bounds__(threads, 1), and each group's whole role must be one branch of an `if`.
template <int Count> __device__ __forceinline__ void lower_registers() {
    asm volatile(HOPPER("setmaxnreg.dec.sync.aligned.u32 %0;")::"n"(Count));
}
template <int Count> __device__ __forceinline__ void raise_registers() {
    asm volatile(HOPPER("setmaxnreg.inc.sync.aligned.u32 %0;")::"n"(Count));
}

// The barriers 1 to 15, for some of a block's warps. `threads` counts those that wait and those that only arrive.
__device__ __forceinline__ void sync_named(int barrier, int threads) {
    asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}
__device__ __forceinline__ void arrive_named(int barrier, int threads) {
    asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

// Stores four 8x8 matrices of halves, as load_matrices loads them.
template <bool Transposed> __device__ __forceinline__ void store_matrices(void *row, const uint32_t (&from)[4]) {
#define STORE_MATRICES(form)                                                                                           \
    asm volatile(                                                                                                      \
        HOPPER("stmatrix.sync.aligned.m8n8.x4" form ".shared.b16 [%0], {%1, %2, %3, %4};")::"r"(shared_address(row)),  \
        "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3])                                                         \
        : "memory")
    if constexpr (Transposed)
        STORE_MATRICES(".trans");
    else
        STORE_MATRICES("");
#undef STORE_MATRICES
}

// sums[16, 8] += a[16, 8] b[8, 8], over a warp. Lane 4r + c holds terms c and c + 4 of rows r and r + 8 of a, in the
// order of a's columns, and the same terms of column r of b. The sums lie as those of the halves do.
__device__ __forceinline__ void multiply_add(double (&sums)[4], const double (&a)[4], const double (&b)[2]) {
    asm(HOPPER("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};")
        : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
        : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
}

__device__ __forceinline__ int rank_in_cluster() {
    int rank = 0;
    asm(HOPPER("mov.u32 %0, %%cluster_ctarank;") : "=r"(rank));
    return rank;
}

// This block's cluster, and the count of them.
__device__ __forceinline__ int2 cluster_in_grid() {
    int2 place = {};
    asm(HOPPER("mov.u32 %0, %%clusterid.x; mov.u32 %1, %%nclusterid.x;") : "=r"(place.x), "=r"(place.y));
    return place;
}

// The twin of something in shared memory, in one of the cluster's blocks.
template <class T> __device__ __forceinline__ T *in_block(T *own, int block) {
    asm(HOPPER("mapa.u64 %0, %0, %1;") : "+l"(own) : "r"(block));
    return own;
}

// Waits for every thread of the cluster that has not ended.
__device__ __forceinline__ void sync_cluster() {
    asm volatile(HOPPER("barrier.cluster.arrive; barrier.cluster.wait;")::: "memory");
}

// The same, but it does not wait for this thread's stores to be seen.
__device__ __forceinline__ void meet_cluster() {
    asm volatile(HOPPER("barrier.cluster.arrive.relaxed; barrier.cluster.wait;")::: "memory");
}

// True in one lane of the warp, and always the same. Unlike a test of the lane's number, it lets the compiler give
// that lane's copies their operands without a loop.
__device__ __forceinline__ bool is_elected() {
    int elected = 0;
    asm volatile(HOPPER("{ .reg .pred one; elect.sync _|one, ~0; selp.b32 %0, 1, 0, one; }") : "=r"(elected));
    return elected;
}

// A kernel that is launched to overlap the one before it starts once that has allowed it, and must wait for its
// results.
__device__ __forceinline__ void let_next_kernel_start() {
    asm volatile(HOPPER("griddepcontrol.launch_dependents;"));
}
__device__ __forceinline__ void wait_for_kernel_before() {
    asm volatile(HOPPER("griddepcontrol.wait;")::: "memory");
}

// Makes this thread's stores to shared memory visible to the copy engine and to wgmma.
__device__ __forceinline__ void publish_shared() {
    asm volatile(HOPPER("fence.proxy.async.shared::cta;")::: "memory");
}

// Orders loads from shared memory before the copy engine's next writes to it. A barrier alone does not: an arrival can
// overtake the loads before it. The threads that loaded call it. If they have already used the values, the thread that
// fetches may call it for them.
__device__ __forceinline__ void finish_shared_loads() {
    publish_shared();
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

    __device__ __forceinline__ void arrive() {
        asm volatile(HOPPER("mbarrier.arrive.shared::cta.b64 _, [%0];")::"r"(shared_address(this)) : "memory");
    }

    // Arrives at this barrier's twin in one of the cluster's blocks.
    __device__ __forceinline__ void arrive_in(int block) {
        asm volatile(HOPPER("{ .reg .b32 twin; mapa.shared::cluster.u32 twin, %0, %1;"
                            "mbarrier.arrive.shared::cluster.b64 _, [twin]; }")::"r"(shared_address(this)),
                     "r"(block)
                     : "memory");
    }

    // Waits for the end of a phase with that parity. A new barrier counts as having ended an odd one.
    // All lanes that take part must wait for the same barrier. With a loop in C++, the compiler would take the warp to
    // diverge here, and no longer keep wgmma's descriptors in uniform registers.
    __device__ __forceinline__ void wait(int parity) {
        asm volatile(HOPPER("{ .reg .pred ended; again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;"
                            "@ended bra.uni done; bra.uni again; done: }")::"r"(shared_address(this)),
                     "r"(parity)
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

__device__ __forceinline__ void fetch_box(void *to, const CUtensorMap &map, int4 corner, phase_barrier *done) {
    asm volatile(HOPPER("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
                        "[%0], [%1, {%2, %3, %4, %5}], [%6];")::"r"(shared_address(to)),
                 "l"(&map), "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(corner.w), "r"(shared_address(done))
                 : "memory");
}

// Starts the copy of a multiple of 16 aligned bytes to shared memory.
__device__ __forceinline__ void fetch_bytes(void *to, const void *from, int bytes, phase_barrier *done) {
    asm volatile(HOPPER("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];")::"r"(
                     shared_address(to)),
                 "l"(from), "r"(bytes), "r"(shared_address(done))
                 : "memory");
}

// Fetches a map itself ahead of its first use.
__device__ __forceinline__ void prefetch_map(const CUtensorMap &map) {
    asm volatile(HOPPER("prefetch.tensormap [%0];")::"l"(&map) : "memory");
}

// Starts the copy of a box to both blocks of a cluster of two.
__device__ __forceinline__ void fetch_box_for_pair(void *to, const CUtensorMap &map, int4 corner, phase_barrier *done) {
    asm volatile(
        HOPPER("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
               "[%0], [%1, {%2, %3, %4, %5}], [%6], %7;")::"r"(shared_address(to)),
        "l"(&map), "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(corner.w), "r"(shared_address(done)),
        "h"(uint16_t{3})
        : "memory");
}

// Starts the copy of a box from shared memory, as far as the tensor reaches.
__device__ __forceinline__ void store_box(const CUtensorMap &map, int3 corner, const void *from) {
    asm volatile(HOPPER("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];"
                        "cp.async.bulk.commit_group;")::"l"(&map),
                 "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(shared_address(from))
                 : "memory");
}

__device__ __forceinline__ void store_box(const CUtensorMap &map, int4 corner, const void *from) {
    asm volatile(HOPPER("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%1, %2, %3, %4}], [%5];"
                        "cp.async.bulk.commit_group;")::"l"(&map),
                 "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(corner.w), "r"(shared_address(from))
                 : "memory");
}

// Waits until all but this thread's latest stores have read their boxes.
template <int Pending> __device__ __forceinline__ void wait_for_stores() {
    asm volatile(HOPPER("cp.async.bulk.wait_group.read %0;")::"n"(Pending) : "memory");
}

#endif
