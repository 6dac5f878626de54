// A copy whose stores pass the cache by. An ordinary store first reads its line, which is traffic for nothing when the
// destination is too large to stay in the cache.
#ifndef KERNELS_CPU_STREAMING_H
#define KERNELS_CPU_STREAMING_H

#include <stdint.h>
#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define CACHE_LINE 64

// `to` is the start of a line.
static inline void stream_line(char *to, const char *from) {
#ifdef __SSE2__
#pragma GCC unroll 4
    for (int part = 0; part < 4; part++)
        _mm_stream_si128((__m128i *)to + part, _mm_loadu_si128((const __m128i *)from + part));
#else
    memcpy(to, from, CACHE_LINE);
#endif
}

static inline void stream_bytes(char *to, const char *from, size_t bytes) {
    size_t done = -(uintptr_t)to % CACHE_LINE < bytes ? -(uintptr_t)to % CACHE_LINE : bytes;
    if (done)
        memcpy(to, from, done);
    for (; done + CACHE_LINE <= bytes; done += CACHE_LINE)
        stream_line(to + done, from + done);
    if (done < bytes)
        memcpy(to + done, from + done, bytes - done);
}

// Other threads may miss what this one has streamed until it calls this.
static inline void finish_streaming(void) {
#ifdef __SSE2__
    _mm_sfence();
#endif
}

#endif
