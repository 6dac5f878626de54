// A pack is a few neighbouring elements in one thread's registers. It moves in one access where its address and stride
// allow that, and element by element elsewhere, so one kernel serves every layout and reads nothing beside its
// elements.
#ifndef KERNELS_HIP_PACK_H
#define KERNELS_HIP_PACK_H

#include "number.h"

constexpr int VECTOR_BYTES = 16;
template <class Bits> constexpr int full_width = VECTOR_BYTES / sizeof(Bits);

// Narrow elements stay in whole words until they are used: unpacking them at once would wait for the load.
template <class Bits, int width = full_width<Bits>>
struct alignas(width < full_width<Bits> ? width * sizeof(Bits) : VECTOR_BYTES) pack {
    using word = std::conditional_t<sizeof(Bits) == 8, uint64_t,
                                    std::conditional_t<width * sizeof(Bits) >= 4, uint32_t, uint16_t>>;
    static constexpr int per_word = sizeof(word) / sizeof(Bits);
    word words[width / per_word];

    DEVICE Bits get(int i) const { return static_cast<Bits>(words[i / per_word] >> i % per_word * 8 * sizeof(Bits)); }

    // The place must still be zero.
    DEVICE void put(int i, Bits element) { words[i / per_word] |= word{element} << i % per_word * 8 * sizeof(Bits); }

    // The same for elements i and i + 1 of one word.
    DEVICE void put_pair(int i, uint32_t pair) { words[i / per_word] |= pair << i % per_word * 8 * sizeof(Bits); }

    static DEVICE bool is_vector(const Bits *first, int64_t step, int count) {
        return count == width && step == 1 && reinterpret_cast<uintptr_t>(first) % alignof(pack) == 0;
    }

    // The elements from `count` on are `filler`.
    static DEVICE pack load(const Bits *first, int64_t step, int count, Bits filler = 0) {
        if (is_vector(first, step, count))
            return *aligned_as<pack>(first);
        return gather(first, step, count, filler);
    }

    // The same, with short ways for a broadcast element and for neighbours off a boundary. It may leave other values
    // than 0 from `count` on.
    static DEVICE pack load_any(const Bits *first, int64_t step, int count) {
        if (is_vector(first, step, count))
            return *aligned_as<pack>(first);
        if (step == 0 && count > 0)
            return gather(first, 0, width);
        return step == 1 && count == width ? gather(first, 1, width) : gather(first, step, count);
    }

    static DEVICE pack gather(const Bits *first, int64_t step, int count, Bits filler = 0) {
        pack loaded = {};
#pragma unroll
        for (int i = 0; i < width; i++)
            loaded.put(i, i < count ? first[i * step] : filler);
        return loaded;
    }

    // These two store to global memory, and the first to an address that is aligned.
    DEVICE void store_whole(Bits *first) const {
        if constexpr (sizeof words < VECTOR_BYTES) {
            *aligned_as<pack>(first) = *this;
        } else {
#pragma unroll
            for (int i = 0; i < width; i += full_width<Bits>)
                store_vector(first + i, words + i / per_word);
        }
    }

    DEVICE void store(Bits *first, int64_t step, int count) const {
        if (is_vector(first, step, count))
            return store_whole(first);
#pragma unroll
        for (int i = 0; i < width; i++)
            if (i < count)
                first[i * step] = get(i);
    }
};

// The pack whose element i is `element(i)`, rounded.
template <class Format, int width = full_width<typename Format::bits>, class Element>
DEVICE pack<typename Format::bits, width> pack_of(Element element) {
    pack<typename Format::bits, width> made = {};
    if constexpr (narrows_pairs<Format> && width % 2 == 0) {
#pragma unroll
        for (int i = 0; i < width; i += 2) {
            auto low = element(i), high = element(i + 1);
            made.put_pair(i, Format::narrow_pair(low, high));
        }
    } else {
#pragma unroll
        for (int i = 0; i < width; i++)
            made.put(i, Format::narrow(element(i)));
    }
    return made;
}

template <class Format, int width>
DEVICE lanes<typename Format::wide, width> lanes_of(const pack<typename Format::bits, width> &stored) {
    lanes<typename Format::wide, width> values;
    if constexpr (narrows_pairs<Format> && sizeof(typename Format::bits) == 1) {
#pragma unroll
        for (int i = 0; i < width; i += 2) {
            lanes<float, 2> pair = Format::widen_pair(stored.words[i / 4] >> i % 4 * 8);
            values.of[i] = pair.of[0];
            values.of[i + 1] = pair.of[1];
        }
    } else {
#pragma unroll
        for (int i = 0; i < width; i++)
            values.of[i] = Format::widen(stored.get(i));
    }
    return values;
}

// These two are for the dtypes of with_float_of_size.
template <class Bits, int width>
DEVICE lanes<float, width> widen_pack(assay_dtype dtype, const pack<Bits, width> &stored) {
    return with_float_of_size<Bits>(dtype, [&](auto format) { return lanes_of<decltype(format)>(stored); });
}

template <class Bits, int width>
DEVICE pack<Bits, width> narrow_lanes(assay_dtype dtype, const lanes<float, width> &values) {
    return with_float_of_size<Bits>(
        dtype, [&](auto format) { return pack_of<decltype(format), width>([&](int i) { return values.of[i]; }); });
}

template <class Element> Element *data_of(const DLTensor *tensor) {
    return tensor ? static_cast<Element *>(tensor->data) : nullptr;
}

#endif
