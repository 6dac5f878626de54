// NVIDIA's cards from Hopper on can start a few blocks together, as a cluster, whose blocks may write into each other's
// shared memory. Elsewhere `launch_clusters` declines, and its caller goes through the workspace instead.
#ifndef KERNELS_HIP_CLUSTER_H
#define KERNELS_HIP_CLUSTER_H

#include "row_teams.h"

constexpr int LARGEST_CLUSTER = 16;

// The stores that report their own arrival came with CUDA 12.1.
#if defined(__CUDACC__) && !defined(__HIP__) && CUDART_VERSION >= 12010
#define GPU_LAUNCHES_CLUSTERS
#endif

// A value from each team of each block. They arrive at a barrier in shared memory that counts their bytes. That needs
// no fence, which would wait behind all the processor's stores.
template <class Value> struct cluster_list {
    static constexpr int CAPACITY = 4 * LARGEST_CLUSTER;
    Value of_teams[CAPACITY];
    uint64_t barrier;

    static bool holds(const row_teams &team, int64_t blocks) {
        return blocks <= LARGEST_CLUSTER && blocks * team.in_block <= CAPACITY;
    }
};

#if defined(GPU_LAUNCHES_CLUSTERS) && __CUDA_ARCH__ >= 900
constexpr bool HAS_CLUSTERS = true;

DEVICE uint32_t shared_address(const void *object) {
    return static_cast<uint32_t>(__cvta_generic_to_shared(object));
}

DEVICE uint32_t address_in_block(const void *object, int rank) {
    uint32_t address;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(object)), "r"(rank));
    return address;
}

// All the cluster's threads must call this, and later `share_in_cluster`, once.
template <class Value> DEVICE void join_cluster(const row_teams &team, int blocks) {
    uint32_t barrier = shared_address(&block_shared<cluster_list<Value>>().barrier);
    if (threadIdx.x == 0 && threadIdx.y == 0)
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;"
                     "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                     "fence.mbarrier_init.release.cluster;" ::"r"(barrier),
                     "r"(blocks * team.in_block * int{sizeof(Value)})
                     : "memory");
    asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}

// Gives the values of the teams at this place in each block, `in_block` apart.
template <class Value> DEVICE const Value *share_in_cluster(const row_teams &team, Value own, int rank, int blocks) {
    auto &list = block_shared<cluster_list<Value>>();
    auto sent = same_bits<lanes<uint32_t, sizeof(Value) / sizeof(uint32_t)>>(own);
    asm volatile("barrier.cluster.wait;" ::: "memory");
#pragma unroll 1
    for (int other = team.member(); other < blocks; other += team.size) {
        uint32_t to = address_in_block(&list.of_teams[rank * team.in_block + team.place()], other);
        uint32_t barrier = address_in_block(&list.barrier, other);
#pragma unroll
        for (uint32_t word : sent.of) {
            asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [%0], %1, [%2];" ::"r"(to),
                         "r"(word), "r"(barrier)
                         : "memory");
            to += sizeof word;
        }
    }
    for (uint32_t arrived = 0; !arrived;)
        asm volatile(
            "{ .reg .pred done; mbarrier.try_wait.parity.shared::cta.b64 done, [%1], 0; selp.u32 %0, 1, 0, done; }"
            : "=r"(arrived)
            : "r"(shared_address(&list.barrier))
            : "memory");
    return list.of_teams + team.place();
}
#else
constexpr bool HAS_CLUSTERS = false;

template <class Value> __device__ void join_cluster(const row_teams &team, int blocks);
template <class Value> __device__ const Value *share_in_cluster(const row_teams &team, Value own, int rank, int blocks);
#endif

// Starts a block for each item, in one grid. False, with nothing started, if the card or the code for it cannot.
#ifdef GPU_LAUNCHES_CLUSTERS
template <class... Parameters, class... Arguments>
bool launch_clusters(const assay_call *call, void (*kernel)(Parameters...), int64_t items, int64_t cluster, dim3 block,
                     const Arguments &...arguments) {
    cudaLaunchAttribute size = {cudaLaunchAttributeClusterDimension};
    size.val.clusterDim = {static_cast<unsigned>(cluster), 1, 1};
    cudaLaunchConfig_t config = {grid_of(items), block, 0, static_cast<cudaStream_t>(call->stream), &size, 1};
    cudaFuncAttributes code;
    int resident = 0;
    if (config.gridDim.x == items && cudaFuncGetAttributes(&code, kernel) == cudaSuccess && code.ptxVersion >= 90 &&
        cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1) == cudaSuccess &&
        cudaOccupancyMaxActiveClusters(&resident, kernel, &config) != cudaSuccess)
        (void)cudaGetLastError();
    if (resident == 0)
        return false;
    (void)cudaLaunchKernelEx(&config, kernel, int64_t{0}, arguments...);
    return true;
}
#else
template <class... Arguments> bool launch_clusters(const Arguments &...) {
    return false;
}
#endif

#endif
