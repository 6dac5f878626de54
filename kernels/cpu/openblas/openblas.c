// matmul through OpenBLAS.
#include <common/blas.h>
#include <omp.h>

// Declared here so that the run-time library is enough to build with. libopenblas.so.0 has 32-bit integers.
enum { ROW_MAJOR = 101, COLUMN_MAJOR = 102 };
void cblas_sgemm(int order, int a_form, int b_form, int m, int n, int k, float alpha, const float *a, int a_leading,
                 const float *b, int b_leading, float beta, float *c, int c_leading);
void cblas_dgemm(int order, int a_form, int b_form, int m, int n, int k, double alpha, const double *a, int a_leading,
                 const double *b, int b_leading, double beta, double *c, int c_leading);
char *openblas_get_config(void);
char *openblas_get_corename(void);
int openblas_get_num_threads(void);
void openblas_set_num_threads(int threads);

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
        void *to = blas_matrix_at(call->outputs[0], &shape.batch, 0, visit);
        const void *left = blas_matrix_at(call->inputs[0], &shape.batch, 1, visit);
        const void *right = blas_matrix_at(call->inputs[1], &shape.batch, 2, visit);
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
        .supports = blas_supports,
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
