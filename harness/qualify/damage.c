// Describes wrong results: where they lie, and in which bits they differ.
#include "qualify/damage.h"

phrase bits_phrase(uint64_t bits) {
    phrase made = phrase_of("bit%s", bits & (bits - 1) ? "s" : "");
    for (; bits; bits &= bits - 1)
        APPEND(made.text, " %d", __builtin_ctzll(bits));
    return made;
}

phrase mismatch_phrase(const assay_mismatch *mismatch) {
    return phrase_of("at address 0x%" PRIx64 " (byte %" PRId64 " of those tested), 0x%016" PRIx64
                     " was written and 0x%016" PRIx64 " read: %s",
                     mismatch->address, 8 * mismatch->index, mismatch->expected, mismatch->got,
                     bits_phrase(mismatch->expected ^ mismatch->got).text);
}

phrase element_phrase(const tensor *dense, int64_t element, uint64_t expected, uint64_t got) {
    DLTensor view = tensor_view(dense, NULL);
    int digits = 2 * (int)tensor_element_bytes(dense);
    return phrase_of("out%s is 0x%0*" PRIx64 " and not 0x%0*" PRIx64 ": %s", index_phrase(&view, element).text, digits,
                     got, digits, expected, bits_phrase(expected ^ got).text);
}

phrase difference_phrase(const tensor *dense, const assay_mismatches *found) {
    if (!found->count)
        return (phrase){""};
    const assay_mismatch *first = found->kept;
    for (unsigned i = 1; i < found->count && i < ASSAY_KEPT_MISMATCHES; i++)
        first = found->kept[i].index < first->index ? &found->kept[i] : first;
    int width = 8 * (int)tensor_element_bytes(dense);
    // A card that is at fault may garble even its record of a mismatch.
    int place = first->expected == first->got ? 0 : __builtin_ctzll(first->expected ^ first->got) / width;
    uint64_t mask = UINT64_MAX >> (64 - width);
    phrase made = element_phrase(dense, first->index * (64 / width) + place, first->expected >> place * width & mask,
                                 first->got >> place * width & mask);
    if (found->count > 1)
        APPEND(made.text, ", among %llu wrong words", found->count);
    return made;
}
