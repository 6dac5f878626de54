// Registers an op with two kernels for the host, and shows the dispatcher's choices and errors.
//     cc custom_ops.c $(pkg-config --cflags --libs assay) -o custom_ops
#include "example.h"

#include <assay/element.h>

// Takes any layout.
static assay_status cube_plainly(const assay_call *call, assay_error *error) {
    (void)error;
    const DLTensor *x = call->inputs[0], *out = call->outputs[0];
    for (int64_t i = 0; i < assay_element_count(x); i++) {
        float value = ((const float *)x->data)[assay_offset(x, i)];
        ((float *)out->data)[assay_offset(out, i)] = value * value * value;
    }
    return ASSAY_OK;
}

static assay_status cube_by_fours(const assay_call *call, assay_error *error) {
    (void)error;
    const float *x = call->inputs[0]->data;
    float *out = call->outputs[0]->data;
    for (int64_t first = 0; first < assay_element_count(call->inputs[0]); first += 4)
        for (int64_t i = first; i < first + 4; i++)
            out[i] = x[i] * x[i] * x[i];
    return ASSAY_OK;
}

static void explain(const assay_request *request, const char *what) {
    assay_error error;
    assay_choice choice = {.size = sizeof choice};
    CHECK(assay_explain(request, &choice, &error));
    printf("%s: %s\n", what, choice.reason);
}

static void cube_on_host(assay_context *device, assay_context *host, int length) {
    assay_error error;
    assay_tensor *far = NULL, *near = NULL;
    float values[] = {-2, 3, 0.5F, 10}, cubes[4];
    CHECK(assay_tensor_from_host(device, &(assay_shape){1, {length}, .dtype = ASSAY_F32}, values, &far, &error));
    if (device != host)
        EXPECT(ASSAY_NO_KERNEL, assay_dispatch(&(assay_request){ASSAY_REQUEST("cube"), .inputs = {far}}, &error));
    CHECK(assay_tensor_to(far, host, &near, &error));
    assay_request cube = {ASSAY_REQUEST("cube"), .inputs = {near}};
    explain(&cube, length == 4 ? "cube of 4" : "cube of 3");
    CHECK(assay_dispatch(&cube, &error));
    CHECK(assay_tensor_to_host(cube.outputs[0], cubes, &error));
    verify(cubes[0] == -8 && cubes[1] == 27 && cubes[2] == 0.125F, "cubes");
    assay_tensor_free(far);
    assay_tensor_free(near);
    assay_tensor_free(cube.outputs[0]);
}

static void show_shapes(assay_runtime *runtime, assay_context *device) {
    assay_error error;
    assay_shape out, wide = {2, {64, 128}, .dtype = ASSAY_F16}, square = {2, {128, 128}, .dtype = ASSAY_F16};
    CHECK(assay_infer(runtime, "matmul", (assay_shape[]){wide, square}, 2, NULL, &out, &error));
    verify(out.extent[0] == 64 && out.extent[1] == 128, "64x128 by 128x128 is 64x128");
    EXPECT(ASSAY_MATMUL_INCOMPATIBLE,
           assay_infer(runtime, "matmul", (assay_shape[]){square, wide}, 2, NULL, &out, &error));
    EXPECT(ASSAY_DTYPE_MISMATCH, assay_infer(runtime, "cube", &wide, 1, NULL, &out, &error));
    EXPECT(ASSAY_RESHAPE_INVALID, assay_shape_error(&error, ASSAY_RESHAPE_INVALID, "my_layer", &square, &wide));

    assay_tensor *ones = NULL;
    CHECK(assay_tensor_ones(device, &square, &ones, &error));
    explain(&(assay_request){ASSAY_REQUEST("matmul"), .inputs = {ones, ones}}, "matmul");
    assay_tensor_free(ones);
}

int main(int count, char **words) {
    static const assay_op cube = {.size = sizeof cube,
                                  .name = "cube",
                                  .family = "elementwise",
                                  .inputs = {{.name = "x"}},
                                  .outputs = {{.name = "out"}},
                                  .dtypes = ASSAY_ONLY(ASSAY_F32),
                                  .ranks = ASSAY_ONLY(1) | ASSAY_ONLY(2)};
    static const assay_kernel plain = {ASSAY_KERNEL("cube", 0, cube_plainly)};
    static const assay_kernel fast = {ASSAY_KERNEL("cube", 0, cube_by_fours), .contiguous = true, .multiple = 4};
    assay_error error;
    assay_runtime *runtime = NULL;
    assay_context *device = open_device(count, words, &runtime), *host = NULL;
    CHECK(assay_context_open(runtime, "cpu", &host, &error));
    CHECK(assay_register_op(runtime, &cube, &error));
    CHECK(assay_register_kernel(runtime, "cpu", "reference", &plain, &error));
    CHECK(assay_register_kernel(runtime, "cpu", "simd", &fast, &error));
    EXPECT(ASSAY_DUPLICATE, assay_register_op(runtime, &cube, &error));

    const char *names[4];
    int found = ASSAY_COUNT(names);
    CHECK(assay_backends(host, "cube", names, &found, &error));
    for (int i = 0; i < found; i++)
        printf("backend %d of cube: %s\n", i + 1, names[i]);
    cube_on_host(device, host, 4);
    cube_on_host(device, host, 3);
    show_shapes(runtime, device);
    return assay_close(runtime, stderr) != 0;
}
