// wgmma, with which a group of four warps multiplies 64 rows of a by up to 256 columns of b while it runs on.
#ifndef KERNELS_CUDA_WGMMA_CUH
#define KERNELS_CUDA_WGMMA_CUH

#include "hopper.cuh"
#include <type_traits>

constexpr int GROUP_THREADS = 128, GROUP_ROWS = 64;
constexpr int TERM_BYTES = 32; // of each row and column, that one instruction takes

// A warp's 16 rows of its group's sums, as pieces of 16x8. Lane 4r + c holds columns 2c and 2c + 1 of rows r and r + 8.
template <int Columns, class Sum = float> using group_sums = Sum[Columns / 8][4];

// Unlike threadIdx, a shuffle's result is known to be the same in all lanes, as descriptors must be.
__device__ __forceinline__ int group_in_block() {
    return __shfl_sync(~0U, threadIdx.x / GROUP_THREADS, 0);
}

// Where an operand lies in shared memory, in swizzled lines of LINE_BYTES that start on a multiple of 1024 bytes.
struct descriptor {
    uint64_t bits;

    __device__ __forceinline__ descriptor after(int bytes) const {
        return {(bits & 0xffffffff00000000) | (static_cast<uint32_t>(bits) + bytes / 16)};
    }
};

// If lines run along k, there is one for each row or column, and the next instruction's terms are TERM_BYTES further.
// Otherwise, which only 16-bit elements allow, a line has one term of 64 rows or columns. The next 64 are then
// `box_bytes` further, and the next instruction's terms 16 lines.
__device__ __forceinline__ descriptor describe(const void *lines, int box_bytes = 16) {
    constexpr uint64_t EIGHT_LINES = 8 * LINE_BYTES / 16, SWIZZLE_OF_128_BYTES = 1;
    uint32_t low = (shared_address(lines) & 0x3ffff) / 16 | box_bytes / 16 << 16;
    return {low | EIGHT_LINES << 32 | SWIZZLE_OF_128_BYTES << 62};
}

template <bool LinesAlongK> constexpr int NEXT_TERMS = LinesAlongK ? TERM_BYTES : 16 * LINE_BYTES;

// Keeps the compiler from moving a use of these registers across this point, since wgmma changes them unseen.
template <class Word, int Pieces> __device__ __forceinline__ void pin(Word (&words)[Pieces][4]) {
#pragma unroll
    for (int i = 0; i < 4 * Pieces; i++)
        if constexpr (std::is_same_v<Word, float>)
            asm volatile("" : "+f"(words[i / 4][i % 4])::"memory");
        else
            asm volatile("" : "+r"(words[i / 4][i % 4])::"memory");
}

// Products start between begin_products and commit_products. The arguments are the sums, and any `a` in registers.
template <class... Registers> __device__ __forceinline__ void begin_products(Registers &...registers) {
    (pin(registers), ...);
    asm volatile(HOPPER("wgmma.fence.sync.aligned;")::: "memory");
}

__device__ __forceinline__ void commit_products() {
    asm volatile(HOPPER("wgmma.commit_group.sync.aligned;")::: "memory");
}

// Waits for all but the latest commits. The arguments are the registers of those that have then ended.
template <int Pending, class... Registers> __device__ __forceinline__ void wait_for_products(Registers &...registers) {
    asm volatile(HOPPER("wgmma.wait_group.sync.aligned %0;")::"n"(Pending) : "memory");
    (pin(registers), ...);
}

// An asm statement has to list each register and spell its number, so there is a function for each count of columns.
#define SUMS_4(as, i) as(sums[i][0]), as(sums[i][1]), as(sums[i][2]), as(sums[i][3])
#define SUMS_8(as, i) SUMS_4(as, i), SUMS_4(as, i + 1)
#define SUMS_16(as, i) SUMS_8(as, i), SUMS_8(as, i + 2)
#define SUMS_32(as, i) SUMS_16(as, i), SUMS_16(as, i + 4)
#define SUMS_48(as, i) SUMS_32(as, i), SUMS_16(as, i + 8)
#define SUMS_56(as, i) SUMS_48(as, i), SUMS_8(as, i + 12)
#define SUMS_64(as, i) SUMS_32(as, i), SUMS_32(as, i + 8)
#define SUMS_72(as, i) SUMS_64(as, i), SUMS_8(as, i + 16)
#define SUMS_80(as, i) SUMS_64(as, i), SUMS_16(as, i + 16)
#define SUMS_88(as, i) SUMS_80(as, i), SUMS_8(as, i + 20)
#define SUMS_96(as, i) SUMS_64(as, i), SUMS_32(as, i + 16)
#define SUMS_104(as, i) SUMS_96(as, i), SUMS_8(as, i + 24)
#define SUMS_112(as, i) SUMS_96(as, i), SUMS_16(as, i + 24)
#define SUMS_120(as, i) SUMS_112(as, i), SUMS_8(as, i + 28)
#define SUMS_128(as, i) SUMS_64(as, i), SUMS_64(as, i + 16)

#define NAMES_4 "%0, %1, %2, %3"
#define NAMES_8 NAMES_4 ", %4, %5, %6, %7"
#define NAMES_16 NAMES_8 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define NAMES_24 NAMES_16 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define NAMES_32 NAMES_24 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define NAMES_40 NAMES_32 ", %32, %33, %34, %35, %36, %37, %38, %39"
#define NAMES_48 NAMES_40 ", %40, %41, %42, %43, %44, %45, %46, %47"
#define NAMES_56 NAMES_48 ", %48, %49, %50, %51, %52, %53, %54, %55"
#define NAMES_64 NAMES_56 ", %56, %57, %58, %59, %60, %61, %62, %63"
#define NAMES_72 NAMES_64 ", %64, %65, %66, %67, %68, %69, %70, %71"
#define NAMES_80 NAMES_72 ", %72, %73, %74, %75, %76, %77, %78, %79"
#define NAMES_88 NAMES_80 ", %80, %81, %82, %83, %84, %85, %86, %87"
#define NAMES_96 NAMES_88 ", %88, %89, %90, %91, %92, %93, %94, %95"
#define NAMES_104 NAMES_96 ", %96, %97, %98, %99, %100, %101, %102, %103"
#define NAMES_112 NAMES_104 ", %104, %105, %106, %107, %108, %109, %110, %111"
#define NAMES_120 NAMES_112 ", %112, %113, %114, %115, %116, %117, %118, %119"
#define NAMES_128 NAMES_120 ", %120, %121, %122, %123, %124, %125, %126, %127"

// The operands after the sums are `adds`, b, and then those in `...`, of which `rest` names the ones it needs.
#define WGMMA(columns, count, adds_at, b_at, as, form, a_text, rest, ...)                                              \
    asm volatile(HOPPER("{ .reg .pred adds; setp.ne.b32 adds, %" #adds_at ", 0;"                                       \
                        "wgmma.mma_async.sync.aligned.m64n" #columns form " {" NAMES_##count "}, " a_text ", %" #b_at  \
                                                                                             ", adds" rest "; }")      \
                 : SUMS_##count(as, 0)                                                                                 \
                 : "r"(int{adds}), "l"(b.bits), __VA_ARGS__)

// sums[64, columns] = a b + (adds ? sums : 0), for TERM_BYTES of terms. The sums are f32, or i32 for i8. Lines must run
// along k for elements of 8 bits. An `a` in registers has 16 bits, and lies as that of multiply_add does.
#define DEFINE_START_PRODUCT(columns, count, n1, n2, n3, n4, n5, n6)                                                   \
    template <assay_dtype Dtype, bool AAlongK = true, bool BAlongK = true, class Sum>                                  \
    __device__ __forceinline__ void start_product(Sum(&sums)[columns / 8][4], descriptor a, descriptor b, bool adds) { \
        if constexpr (Dtype == ASSAY_F16)                                                                              \
            WGMMA(columns, count, count, n1, "+f", "k16.f32.f16.f16", "%" #n2, ", 1, 1, %" #n3 ", %" #n4, "l"(a.bits), \
                  "n"(int{!AAlongK}), "n"(int{!BAlongK}));                                                             \
        else if constexpr (Dtype == ASSAY_BF16)                                                                        \
            WGMMA(columns, count, count, n1, "+f", "k16.f32.bf16.bf16", "%" #n2, ", 1, 1, %" #n3 ", %" #n4,            \
                  "l"(a.bits), "n"(int{!AAlongK}), "n"(int{!BAlongK}));                                                \
        else if constexpr (Dtype == ASSAY_E4M3)                                                                        \
            WGMMA(columns, count, count, n1, "+f", "k32.f32.e4m3.e4m3", "%" #n2, ", 1, 1", "l"(a.bits));               \
        else                                                                                                           \
            WGMMA(columns, count, count, n1, "+r", "k32.s32.s8.s8", "%" #n2, "", "l"(a.bits));                         \
    }                                                                                                                  \
    template <assay_dtype Dtype, bool BAlongK = true>                                                                  \
    __device__ __forceinline__ void start_product(float(&sums)[columns / 8][4], const uint32_t(&a)[4], descriptor b,   \
                                                  bool adds) {                                                         \
        if constexpr (Dtype == ASSAY_F16)                                                                              \
            WGMMA(columns, count, count, n1, "+f", "k16.f32.f16.f16", "{%" #n2 ", %" #n3 ", %" #n4 ", %" #n5 "}",      \
                  ", 1, 1, %" #n6, "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "n"(int{!BAlongK}));                    \
        else                                                                                                           \
            WGMMA(columns, count, count, n1, "+f", "k16.f32.bf16.bf16", "{%" #n2 ", %" #n3 ", %" #n4 ", %" #n5 "}",    \
                  ", 1, 1, %" #n6, "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "n"(int{!BAlongK}));                    \
    }

DEFINE_START_PRODUCT(8, 4, 5, 6, 7, 8, 9, 10)
DEFINE_START_PRODUCT(16, 8, 9, 10, 11, 12, 13, 14)
DEFINE_START_PRODUCT(32, 16, 17, 18, 19, 20, 21, 22)
DEFINE_START_PRODUCT(64, 32, 33, 34, 35, 36, 37, 38)
DEFINE_START_PRODUCT(96, 48, 49, 50, 51, 52, 53, 54)
DEFINE_START_PRODUCT(112, 56, 57, 58, 59, 60, 61, 62)
DEFINE_START_PRODUCT(128, 64, 65, 66, 67, 68, 69, 70)
DEFINE_START_PRODUCT(144, 72, 73, 74, 75, 76, 77, 78)
DEFINE_START_PRODUCT(160, 80, 81, 82, 83, 84, 85, 86)
DEFINE_START_PRODUCT(176, 88, 89, 90, 91, 92, 93, 94)
DEFINE_START_PRODUCT(192, 96, 97, 98, 99, 100, 101, 102)
DEFINE_START_PRODUCT(208, 104, 105, 106, 107, 108, 109, 110)
DEFINE_START_PRODUCT(224, 112, 113, 114, 115, 116, 117, 118)
DEFINE_START_PRODUCT(240, 120, 121, 122, 123, 124, 125, 126)
DEFINE_START_PRODUCT(256, 128, 129, 130, 131, 132, 133, 134)

// Begins, starts and commits `Count` products, by default those of the terms that fill a line of LINE_BYTES.
template <assay_dtype Dtype, bool AAlongK = true, bool BAlongK = true, int Count = LINE_BYTES / TERM_BYTES, class Sums>
__device__ __forceinline__ void start_products(Sums &sums, descriptor a, descriptor b, bool adds) {
    begin_products(sums);
#pragma unroll
    for (int i = 0; i < Count; i++)
        start_product<Dtype, AAlongK, BAlongK>(sums, a.after(i * NEXT_TERMS<AAlongK>), b.after(i * NEXT_TERMS<BAlongK>),
                                               adds || i > 0);
    commit_products();
}

#endif
