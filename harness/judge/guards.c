// Finds the bytes that a kernel changed and should not have.
#include "judge/guards.h"

enum { CHUNK = 16384 };

void find_damage(const char *now, const char *before, int poison, byte_range range, damage *damage) {
    char poisoned[CHUNK];
    if (!before)
        memset(poisoned, poison, (size_t)smaller(CHUNK, range.high - range.low));
    int64_t bytes = damage->bytes, first = bytes ? damage->first : INT64_MAX, last = bytes ? damage->last : INT64_MIN;
#pragma omp parallel for if (range.high - range.low > 64 * CHUNK) reduction(+ : bytes) reduction(min : first) reduction(max : last)
    for (int64_t low = range.low; low < range.high; low += CHUNK) {
        const char *right = before ? before + low : poisoned;
        int64_t count = smaller(CHUNK, range.high - low);
        if (memcmp(now + low, right, (size_t)count) == 0)
            continue;
        for (int64_t i = 0; i < count; i++)
            if (now[low + i] != right[i]) {
                bytes++;
                first = smaller(first, low + i);
                last = larger(last, low + i);
            }
    }
    *damage = (struct damage){bytes, first, last};
}

void describe_damage(const damage *damage, const char *name, bool is_input, byte_range span, int64_t element_bytes,
                     finding *finding) {
    // Some bytes of a stray element may equal those that it replaced, so distances are in whole elements.
    int64_t after = divide_up(damage->last + 1 - span.high, element_bytes) * element_bytes;
    int64_t before = divide_up(span.low - damage->first, element_bytes) * element_bytes;
    if (after > 0 || before > 0) {
        finding_set(finding, "guard", "wrote outside %s: %" PRId64 " bytes changed, up to %" PRId64 " bytes %s", name,
                    damage->bytes, after > 0 ? after : before, after > 0 ? "past its end" : "before its start");
        APPEND(finding->cause, "a write out of bounds by %" PRId64 " bytes", after > 0 ? after : before);
        return;
    }
    finding_set(finding, is_input ? "input" : "guard",
                "%s %s: %" PRId64 " bytes, from element offset %" PRId64 " to %" PRId64 " in its memory",
                is_input ? "changed the input" : "wrote to memory that it had to leave alone in", name, damage->bytes,
                (damage->first - span.low) / element_bytes, (damage->last - span.low) / element_bytes);
    if (!is_input)
        APPEND(finding->cause, "a write into the gaps between elements: a stride is ignored, or a row runs too long");
}
