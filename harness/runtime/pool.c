// Device and host memory that outlasts a case.
#include "runtime/pool.h"

#include <errno.h>
#include <sys/mman.h>

// Small buffers grow by doubling, so that a run of growing cases maps few of them.
static size_t capacity_for(int64_t bytes) {
    size_t capacity = 1 << 16;
    while (capacity < (size_t)bytes && capacity < SMALL_BUFFER_BYTES)
        capacity *= 2;
    return capacity < (size_t)bytes ? (size_t)bytes : capacity;
}

static void free_block(pool *pool, assay_block *block) {
    if (block->memory)
        heap_give(&pool->heap, heap_find(&pool->heap, block->memory));
    *block = (assay_block){.size = sizeof *block};
}

static void free_host(const device *device, host_block *block) {
    if (block->pinned)
        device->driver->unpin(device->context, block->memory);
    if (block->memory)
        munmap(block->memory, block->bytes);
    *block = (host_block){0};
}

assay_status pool_device(pool *pool, int slot, int64_t bytes, assay_block *block, assay_error *error) {
    assay_block *own = &pool->blocks[slot];
    if (!own->memory || own->bytes < (size_t)bytes) {
        free_block(pool, own);
        void *memory = NULL;
        pool->heap.device = pool->device;
        TRY(heap_take(&pool->heap, "operands", (int64_t)capacity_for(bytes), &memory, error));
        *own = heap_find(&pool->heap, memory)->block;
    }
    *block = *own;
    return ASSAY_OK;
}

assay_status pool_host(pool *pool, int slot, int64_t bytes, host_use use, char **memory, assay_error *error) {
    const device *device = pool->device;
    host_block *own = &pool->hosts[slot];
    if (!own->memory || own->bytes < (size_t)bytes) {
        free_host(device, own);
        size_t capacity = capacity_for(bytes);
        char *fresh = mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (fresh == MAP_FAILED)
            return assay_fail(error, ASSAY_OUT_OF_MEMORY, "%s of host memory cannot be mapped: %s",
                              bytes_phrase((double)capacity).text, strerror(errno));
        madvise(fresh, capacity, use == HOST_SPARSE ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
        *own = (host_block){fresh, capacity, use == HOST_COPIED && device->driver->pin};
        // Pinning would fault the pages in on one thread.
#pragma omp parallel for if (capacity > SMALL_BUFFER_BYTES)
        for (size_t page = 0; page < (own->pinned ? capacity : 0); page += 4096)
            fresh[page] = 0;
        own->pinned = own->pinned && device->driver->pin(device->context, fresh, capacity);
    }
    *memory = own->memory;
    return ASSAY_OK;
}

void pool_trim(pool *pool, size_t above) {
    for (int slot = 0; slot < POOL_SLOTS; slot++) {
        if (pool->blocks[slot].bytes > above)
            free_block(pool, &pool->blocks[slot]);
        if (pool->hosts[slot].bytes > above)
            free_host(pool->device, &pool->hosts[slot]);
    }
}

void pool_close(pool *pool) {
    pool_trim(pool, 0);
    heap_close(&pool->heap);
}
