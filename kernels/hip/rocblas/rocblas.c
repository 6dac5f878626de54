// matmul, and scaled_matmul of plain i8, through rocBLAS, which reaches the matrix units of AMD's cards. What is needed
// of its header is stated here, for ROCm 5 and later.
#include <common/blas.h>
#include <dlfcn.h>
#include <stdlib.h>

enum { SUCCESS, NOT_IMPLEMENTED = 2, NO_MEMORY = 5, SLOWER_FOR_LACK_OF_MEMORY = 7, NOT_BUILT = 14, NOT_FOR_CARD = 15 };
enum { TYPE_F16 = 150, TYPE_F32 = 151, TYPE_F64 = 152, TYPE_I8 = 160, TYPE_I32 = 162, TYPE_BF16 = 168 };
enum { ATOMICS_NOT_ALLOWED = 0, MOST_LAUNCHES = 256 };

typedef struct rocblas {
    void *library, *handle;
    int (*create_handle)(void **handle);
    int (*destroy_handle)(void *handle);
    int (*set_stream)(void *handle, void *stream);
    int (*set_atomics_mode)(void *handle, int mode);
    int (*get_version_string)(char *text, size_t capacity);
    const char *(*status_to_string)(int status);
    // d = alpha op(a) op(b) + beta c, in columns. Each matrix has its type, leading dimension and stride in the batch.
    int (*gemm)(void *handle, int a_form, int b_form, int m, int n, int k, const void *alpha, const void *a, int, int,
                int64_t, const void *b, int, int, int64_t, const void *beta, const void *c, int, int, int64_t, void *d,
                int, int, int64_t, int batch, int compute_type, int algorithm, int32_t solution, uint32_t flags);
} rocblas;

static assay_status status_of(const rocblas *blas, int result, assay_error *error) {
    if (result == SUCCESS || result == SLOWER_FOR_LACK_OF_MEMORY)
        return ASSAY_OK;
    bool lacks_kernel = result == NOT_IMPLEMENTED || result == NOT_BUILT || result == NOT_FOR_CARD;
    assay_status status = lacks_kernel          ? ASSAY_UNSUPPORTED
                          : result == NO_MEMORY ? ASSAY_OUT_OF_MEMORY
                                                : ASSAY_DEVICE_FAULT;
    return assay_fail(error, status, "rocBLAS: %s", blas->status_to_string(result));
}

static int type_of(const DLTensor *tensor) {
    switch (assay_dtype_of(tensor)) {
    case ASSAY_F64:
        return TYPE_F64;
    case ASSAY_F32:
        return TYPE_F32;
    case ASSAY_F16:
        return TYPE_F16;
    case ASSAY_BF16:
        return TYPE_BF16;
    case ASSAY_I8:
        return TYPE_I8;
    default:
        return TYPE_I32;
    }
}

// The library takes the innermost loop of the batch if that ascends, and the host runs the others.
static int take_batch(loop_nest *batch, int64_t strides[3]) {
    int last = batch->rank - 1;
    if (last < 0 || batch->extent[last] > INT_MAX)
        return 1;
    for (int operand = 0; operand < 3; operand++)
        if (batch->stride[operand][last] < 0)
            return 1;
    for (int operand = 0; operand < 3; operand++)
        strides[operand] = batch->stride[operand][last];
    batch->rank = last;
    return (int)batch->extent[last];
}

static assay_status supports(const assay_call *call, assay_error *error) {
    assay_dtype out = assay_dtype_of(call->outputs[0]);
    if (call->dtype == ASSAY_I8 && (assay_dtype_of(call->inputs[1]) != ASSAY_I8 || out != ASSAY_I32))
        return assay_fail(error, ASSAY_UNSUPPORTED, "rocBLAS multiplies i8 only by i8, with no scales");
    matmul_geometry shape = matmul_geometry_of(call);
    if (assay_element_count(call->outputs[0]) == 0 || shape.k == 0)
        return assay_fail(error, ASSAY_UNSUPPORTED, "an empty operand gives rocBLAS nothing to multiply");
    take_batch(&shape.batch, (int64_t[3]){0});
    if (nest_count(&shape.batch) > MOST_LAUNCHES)
        return assay_fail(error, ASSAY_UNSUPPORTED,
                          "rocBLAS takes one ascending batch axis, and this batch needs too many calls");
    return blas_supports(call, error);
}

static assay_status supports_on_mi200(const assay_call *call, assay_error *error) {
    if (strcmp(call->device->architecture, "gfx90a") == 0)
        return supports(call, error);
    return assay_fail(error, ASSAY_UNSUPPORTED, "the card is no MI200");
}

static const void *factor(int compute_type, bool one) {
    static const double doubles[] = {0, 1};
    static const float floats[] = {0, 1};
    static const int32_t integers[] = {0, 1};
    if (compute_type == TYPE_I32)
        return &integers[one];
    return compute_type == TYPE_F64 ? (const void *)&doubles[one] : &floats[one];
}

static assay_status run(const assay_call *call, assay_error *error) {
    const rocblas *blas = call->context;
    matmul_geometry shape = matmul_geometry_of(call);
    int64_t strides[3] = {0};
    int batch = take_batch(&shape.batch, strides);
    const DLTensor *tensors[] = {call->outputs[0], call->inputs[0], call->inputs[1]};
    blas_matrix matrices[] = {blas_matrix_of(shape.m, shape.n, shape.out), blas_matrix_of(shape.m, shape.k, shape.a),
                              blas_matrix_of(shape.k, shape.n, shape.b)};
    // An output in rows is b'a' in columns.
    bool in_rows = matrices[0].row_major;
    int left = in_rows ? 2 : 1, right = in_rows ? 1 : 2;
    int rows = (int)(in_rows ? shape.n : shape.m), columns = (int)(in_rows ? shape.m : shape.n);
    int in = type_of(tensors[1]), out = type_of(tensors[0]);
    int compute = in == TYPE_I8 ? TYPE_I32 : in == TYPE_F64 ? TYPE_F64 : TYPE_F32;

    assay_status status = status_of(blas, blas->set_stream(blas->handle, call->stream), error);
    for (int64_t visit = 0; status == ASSAY_OK && visit < nest_count(&shape.batch); visit++) {
        void *at[3];
        for (int operand = 0; operand < 3; operand++)
            at[operand] = blas_matrix_at(tensors[operand], &shape.batch, operand, visit);
        int result =
            blas->gemm(blas->handle, matrices[left].row_major == in_rows ? AS_IT_IS : TRANSPOSED,
                       matrices[right].row_major == in_rows ? AS_IT_IS : TRANSPOSED, rows, columns, (int)shape.k,
                       factor(compute, true), at[left], in, matrices[left].leading, strides[left], at[right], in,
                       matrices[right].leading, strides[right], factor(compute, false), at[0], out, matrices[0].leading,
                       strides[0], at[0], out, matrices[0].leading, strides[0], batch, compute, 0, 0, 0);
        status = status_of(blas, result, error);
    }
    return status;
}

// A second runtime in the process would not know the device's stream.
static bool shares_runtime(void *library, const assay_device_facts *device) {
    int (*get_version)(int *) = NULL, version = 0;
    *(void **)&get_version = dlsym(library, "hipRuntimeGetVersion");
    char major[32];
    return get_version && get_version(&version) == 0 &&
           strncmp(device->runtime, major, (size_t)snprintf(major, sizeof major, "HIP %d.", version / 10000000)) == 0;
}

static assay_status load(rocblas *blas, const assay_device_facts *device, assay_error *error) {
    static const char *const files[] = {"librocblas.so",   "librocblas.so.5", "librocblas.so.4",
                                        "librocblas.so.3", "librocblas.so.0", "/opt/rocm/lib/librocblas.so"};
    for (int i = 0; i < ASSAY_COUNT(files) && !blas->library; i++) {
        void *library = dlopen(files[i], RTLD_NOW | RTLD_LOCAL);
        if (library && shares_runtime(library, device))
            blas->library = library;
        else if (library)
            assay_fail(error, ASSAY_DEVICE_ABSENT, "%s is for another version of ROCm than this build's %s", files[i],
                       device->runtime);
        else if (i == 0)
            assay_fail(error, ASSAY_DEVICE_ABSENT, "%s; install rocBLAS, or put it on LD_LIBRARY_PATH", dlerror());
    }
    if (!blas->library)
        return ASSAY_DEVICE_ABSENT;
    const struct {
        void *function;
        const char *name;
    } needed[] = {{&blas->create_handle, "rocblas_create_handle"},
                  {&blas->destroy_handle, "rocblas_destroy_handle"},
                  {&blas->set_stream, "rocblas_set_stream"},
                  {&blas->set_atomics_mode, "rocblas_set_atomics_mode"},
                  {&blas->get_version_string, "rocblas_get_version_string"},
                  {&blas->status_to_string, "rocblas_status_to_string"},
                  {&blas->gemm, "rocblas_gemm_strided_batched_ex"}};
    for (int i = 0; i < ASSAY_COUNT(needed); i++)
        if (!(*(void **)needed[i].function = dlsym(blas->library, needed[i].name)))
            return assay_fail(error, ASSAY_DEVICE_ABSENT, "rocBLAS is too old: it lacks %s", needed[i].name);
    return ASSAY_OK;
}

// The library stays loaded, since it has registered its kernels with the runtime.
static void close_library(void *context) {
    rocblas *blas = context;
    if (blas->handle)
        blas->destroy_handle(blas->handle);
    free(blas);
}

static assay_status open_library(const assay_device_facts *device, void **context, assay_error *error) {
    rocblas *blas = calloc(1, sizeof *blas);
    if (!blas)
        return assay_fail(error, ASSAY_OUT_OF_MEMORY, "there is no memory to open rocBLAS");
    assay_status status = load(blas, device, error);
    if (status == ASSAY_OK)
        status = status_of(blas, blas->create_handle(&blas->handle), error);
    // With atomic additions, which were the default before ROCm 7, two runs may give different bits.
    if (status == ASSAY_OK)
        status = status_of(blas, blas->set_atomics_mode(blas->handle, ATOMICS_NOT_ALLOWED), error);
    if (status == ASSAY_OK)
        *context = blas;
    else
        close_library(blas);
    return status;
}

static void version(void *context, char *text, size_t capacity) {
    char number[128] = "";
    ((const rocblas *)context)->get_version_string(number, sizeof number);
    snprintf(text, capacity, "rocBLAS %s", number);
}

const assay_plugin *assay_plugin_entry(void) {
    // As AMD documents for the matrix units of the MI200 alone.
    static const assay_contract flushes = {.size = sizeof flushes, .flushes_subnormals = true};
    static const assay_kernel kernels[] = {
        {sizeof(assay_kernel), "matmul", ASSAY_ONLY(ASSAY_F16) | ASSAY_ONLY(ASSAY_BF16), run,
         .supports = supports_on_mi200, .contract = &flushes},
        {sizeof(assay_kernel), "matmul", ASSAY_FLOATS, run, .supports = supports},
        {sizeof(assay_kernel), "scaled_matmul", ASSAY_ONLY(ASSAY_I8), run, .supports = supports}};
    static const assay_backend backend = {.size = sizeof backend,
                                          .name = "rocblas",
                                          .device = "hip",
                                          .kernels = kernels,
                                          .kernel_count = ASSAY_COUNT(kernels),
                                          .open = open_library,
                                          .close = close_library,
                                          .version = version};
    static const assay_plugin plugin = {
        .size = sizeof plugin, .abi_version = ASSAY_ABI_VERSION, .backends = &backend, .backend_count = 1};
    return &plugin;
}
