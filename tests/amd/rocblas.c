// A double of rocBLAS, which multiplies on the host and refuses what rocBLAS does, and a handle that has no stream or
// allows atomic additions. On gfx90a it flushes subnormal halves. Its faults:
//   bad-unit     the last element of each product is wrong
//   flushes      it flushes on every card
//   no-i8        it has no kernel for i8
//   other-rocm   it belongs to ROCm 7
#include "node.h"

#include <assay/element.h>
#include <math.h>

enum { SUCCESS, INVALID_HANDLE, NOT_IMPLEMENTED, INVALID_SIZE = 4, TRANSPOSED = 112 };
enum { F16 = 150, F32, F64, I8 = 160, I32 = 162, BF16 = 168 };

typedef struct handle {
    void *stream;
    int atomics;
} handle;

int hipRuntimeGetVersion(int *version) {
    *version = fault("other-rocm", 0) ? 70051831 : 60241134;
    return SUCCESS;
}

int rocblas_create_handle(handle **made) {
    static handle only;
    only = (handle){.atomics = 1};
    *made = &only;
    return SUCCESS;
}

int rocblas_destroy_handle(const handle *blas) {
    return blas ? SUCCESS : INVALID_HANDLE;
}

int rocblas_set_stream(handle *blas, void *stream) {
    blas->stream = stream;
    return SUCCESS;
}

int rocblas_set_atomics_mode(handle *blas, int mode) {
    blas->atomics = mode;
    return SUCCESS;
}

int rocblas_get_version_string(char *text, size_t capacity) {
    snprintf(text, capacity, "4.2.1.double");
    return SUCCESS;
}

const char *rocblas_status_to_string(int status) {
    return status == NOT_IMPLEMENTED ? "rocblas_status_not_implemented" : "rocblas_status_invalid_size";
}

static assay_dtype dtype_of(int type) {
    return type == F16    ? ASSAY_F16
           : type == BF16 ? ASSAY_BF16
           : type == F32  ? ASSAY_F32
           : type == F64  ? ASSAY_F64
           : type == I8   ? ASSAY_I8
                          : ASSAY_I32;
}

static double load(const void *matrix, int type, int64_t at) {
    assay_value loaded;
    assay_load(dtype_of(type), matrix, at, 1, 1, &loaded);
    double value = assay_is_float(dtype_of(type)) ? loaded.real : (double)loaded.integer;
    bool flushes = fault("flushes", 0) || strcmp(architecture(), "gfx90a") == 0;
    return flushes && type == F16 && fabs(value) < 0x1p-14 ? 0 : value;
}

static void store(void *matrix, int type, int64_t at, double value) {
    assay_value stored = type == I32 ? (assay_value){.integer = (int64_t)value} : (assay_value){.real = value};
    assay_store(dtype_of(type), matrix, at, 1, 1, &stored);
}

int rocblas_gemm_strided_batched_ex(handle *blas, int a_form, int b_form, int m, int n, int k, const void *alpha,
                                    const void *a, int a_type, int lda, int64_t a_stride, const void *b, int b_type,
                                    int ldb, int64_t b_stride, const void *beta, const void *c, int c_type, int ldc,
                                    int64_t c_stride, void *d, int d_type, int ldd, int64_t d_stride, int batch,
                                    int compute_type, int algorithm, int32_t solution, uint32_t flags) {
    if (!blas->stream || blas->atomics)
        return INVALID_HANDLE;
    if (lda < (a_form == TRANSPOSED ? k : m) || ldb < (b_form == TRANSPOSED ? n : k) || ldd < m || c != d ||
        ldc != ldd || c_stride != d_stride || a_stride < 0 || b_stride < 0 || algorithm || solution || flags)
        return INVALID_SIZE;
    int widened = a_type == I8 ? I32 : a_type == F64 ? F64 : F32;
    if (a_type != b_type || c_type != d_type || compute_type != widened || (d_type != widened && d_type != a_type) ||
        (a_type == I8 && fault("no-i8", 0)))
        return NOT_IMPLEMENTED;
    for (int64_t i = 0; i < (int64_t)batch * m * n; i++) {
        int64_t row = i % m, column = i / m % n, matrix = i / m / n, at = matrix * d_stride + row + column * ldd;
        double sum = 0;
        for (int64_t term = 0; term < k; term++) {
            sum +=
                load(a, a_type, matrix * a_stride + (a_form == TRANSPOSED ? term + row * lda : row + term * lda)) *
                load(b, b_type, matrix * b_stride + (b_form == TRANSPOSED ? column + term * ldb : term + column * ldb));
        }
        sum += row == m - 1 && column == n - 1 && fault("bad-unit", 0);
        double kept = load(beta, compute_type, 0) ? load(beta, compute_type, 0) * load(c, c_type, at) : 0;
        store(d, d_type, at, load(alpha, compute_type, 0) * sum + kept);
    }
    return SUCCESS;
}
