// matmul through OpenBLAS. Operands are passed where they lie, so a layout that BLAS cannot name is unsupported.
#include <common/geometry.h>
#include <limits.h>
#include <omp.h>

// Declared here so that the run-time library is enough to build with. libopenblas.so.0 has 32-bit integers.
enum { ROW_MAJOR = 101, COLUMN_MAJOR = 102, AS_IT_IS = 111, TRANSPOSED = 112 };
void cblas_sgemm(int order, int a_form, int b_form, int m, int n, int k, float alpha, const float *a, int a_leading,
                 const float *b, int b_leading, float beta, float *c, int c_leading);
void cblas_dgemm(int order, int a_form, int b_form, int m, int n, int k, double alpha, const double *a, int a_leading,
                 const double *b, int b_leading, double beta, double *c, int c_leading);
char *openblas_get_config(void);
char *openblas_get_corename(void);
int openblas_get_num_threads(void);
void openblas_set_num_threads(int threads);

typedef struct blas_matrix {
    bool row_major;
    int leading; // 0 if BLAS cannot express the layout
} blas_matrix;

// The leading dimension of `lines` lines of `length` adjacent elements, or 0. A stride that is never taken is ignored.
static int leading_dimension(int64_t lines, int64_t line_stride, int64_t length, int64_t stride) {
    if (lines <= 1 || length == 0)
        line_stride = length > 1 ? length : 1;
    bool adjacent = stride == 1 || length <= 1 || lines == 0;
    return adjacent && line_stride >= length && line_stride <= INT_MAX ? (int)line_stride : 0;
}

static blas_matrix blas_matrix_of(int64_t rows, int64_t columns, matrix_strides strides) {
    int leading = leading_dimension(rows, strides.row, columns, strides.column);
    if (leading)
        return (blas_matrix){true, leading};
    return (blas_matrix){false, leading_dimension(columns, strides.column, rows, strides.row)};
}

static assay_status check_layout(const char *name, int64_t rows, int64_t columns, matrix_strides strides,
                                 assay_error *error) {
    if (rows > INT_MAX || columns > INT_MAX)
        return assay_fail(error, ASSAY_UNSUPPORTED, "BLAS takes extents below 2^31, and %s has a larger one", name);
    if (!blas_matrix_of(rows, columns, strides).leading)
        return assay_fail(
            error, ASSAY_UNSUPPORTED,
            "BLAS needs one stride of %s to be 1, and the other to pass a whole row or column and be below 2^31", name);
    return ASSAY_OK;
}

static assay_status supports(const assay_call *call, assay_error *error) {
    if (assay_element_count(call->outputs[0]) == 0)
        return ASSAY_OK;
    matmul_geometry shape = matmul_geometry_of(call);
    assay_status status = check_layout("a", shape.m, shape.k, shape.a, error);
    if (status == ASSAY_OK)
        status = check_layout("b", shape.k, shape.n, shape.b, error);
    return status == ASSAY_OK ? check_layout("out", shape.m, shape.n, shape.out, error) : status;
}

static void *matrix_at(const DLTensor *tensor, const loop_nest *batch, int operand, int64_t visit) {
    return (char *)tensor->data + nest_offset(batch, operand, visit) * assay_element_bytes(tensor);
}

static assay_status run(const assay_call *call, assay_error *error) {
    (void)error;
    if (assay_element_count(call->outputs[0]) == 0)
        return ASSAY_OK;
    if (openblas_get_num_threads() != omp_get_max_threads())
        openblas_set_num_threads(omp_get_max_threads());
    matmul_geometry shape = matmul_geometry_of(call);
    int m = (int)shape.m, n = (int)shape.n, k = (int)shape.k;
    blas_matrix a = blas_matrix_of(m, k, shape.a), b = blas_matrix_of(k, n, shape.b),
                out = blas_matrix_of(m, n, shape.out);
    int order = out.row_major ? ROW_MAJOR : COLUMN_MAJOR;
    int a_form = a.row_major == out.row_major ? AS_IT_IS : TRANSPOSED;
    int b_form = b.row_major == out.row_major ? AS_IT_IS : TRANSPOSED;
    for (int64_t visit = 0; visit < nest_count(&shape.batch); visit++) {
        void *to = matrix_at(call->outputs[0], &shape.batch, 0, visit);
        const void *left = matrix_at(call->inputs[0], &shape.batch, 1, visit);
        const void *right = matrix_at(call->inputs[1], &shape.batch, 2, visit);
        if (call->dtype == ASSAY_F32)
            cblas_sgemm(order, a_form, b_form, m, n, k, 1, left, a.leading, right, b.leading, 0, to, out.leading);
        else
            cblas_dgemm(order, a_form, b_form, m, n, k, 1, left, a.leading, right, b.leading, 0, to, out.leading);
    }
    return ASSAY_OK;
}

static void version(void *context, char *text, size_t capacity) {
    (void)context;
    snprintf(text, capacity, "%s, core %s", openblas_get_config(), openblas_get_corename());
}

const assay_plugin *assay_plugin_entry(void) {
    static const assay_kernel matmul = {
        .size = sizeof matmul,
        .op = "matmul",
        .dtypes = ASSAY_ONLY(ASSAY_F32) | ASSAY_ONLY(ASSAY_F64),
        .run = run,
        .supports = supports,
    };
    static const assay_backend backend = {.size = sizeof backend,
                                          .name = "openblas",
                                          .device = "cpu",
                                          .kernels = &matmul,
                                          .kernel_count = 1,
                                          .version = version};
    static const assay_plugin plugin = {
        .size = sizeof plugin, .abi_version = ASSAY_ABI_VERSION, .backends = &backend, .backend_count = 1};
    return &plugin;
}
