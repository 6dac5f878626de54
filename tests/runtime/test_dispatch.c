// Tensors, and calls of ops by name.
#include "check.h"

TEST(zeros_and_ones_have_every_dtype) {
    enum { COUNT = 4099 };
    static assay_value raw[COUNT], values[COUNT];
    for (assay_dtype dtype = 0; dtype < ASSAY_DTYPE_COUNT; dtype++)
        for (int wanted = 1; wanted >= 0; wanted--) {
            assay_tensor *made = NULL;
            OK((wanted ? assay_tensor_ones : assay_tensor_zeros)(self->device, SHAPE(dtype, COUNT), &made, error));
            OK(assay_tensor_to_host(made, raw, error));
            assay_load(dtype, raw, 0, 1, COUNT, values);
            for (int i = 0; i < COUNT; i++)
                REQUIRE(assay_is_float(dtype) ? values[i].real == wanted : values[i].integer == wanted);
            assay_tensor_free(made); // the zeros get the memory of the ones
        }
}

TEST(a_tensor_goes_to_a_device_and_back) {
    assay_tensor *there = NULL, *back = NULL;
    OK(assay_tensor_to(vector(self->host, FLOATS(1, 2, 3, 4, 5)), self->device, &there, error));
    OK(assay_tensor_to(part_of(self->device, kept(there), 4, 3, -2), self->host, &back, error));
    REQUIRE(holds(kept(back), FLOATS(5, 3, 1)) && assay_tensor_view(back)->device.device_type == kDLCPU);
}

TEST(empty_tensors_and_scalars_are_tensors) {
    const assay_tensor *scalar = ones(self->device, &(assay_shape){.dtype = ASSAY_F32});
    const assay_tensor *empty = result_of(CALL("add", ones(self->device, SHAPE(ASSAY_F32, 0, 3)), scalar));
    REQUIRE(assay_tensor_view(empty)->shape[1] == 3 && holds(empty, 0, NULL));
    REQUIRE(holds(result_of(CALL("sum", empty)), FLOATS(0)) && holds(result_of(CALL("neg", scalar)), FLOATS(-1)));
}

TEST(a_bad_shape_makes_no_tensor) {
    assay_tensor *made = NULL;
    assay_context *device = self->device;
    REFUSED(assay_tensor_zeros(device, SHAPE(ASSAY_F32, 2, -1), &made, error), ASSAY_DIMENSION_CONSTRAINT_VIOLATED,
            "negative");
    REFUSED(assay_tensor_zeros(device, &(assay_shape){.rank = 9}, &made, error), ASSAY_DIMENSION_CONSTRAINT_VIOLATED,
            "not 9");
    REFUSED(assay_tensor_ones(device, SHAPE(99, 1), &made, error), ASSAY_DTYPE_MISMATCH, "99");
    REFUSED(assay_tensor_ones(device, SHAPE(ASSAY_F32, 1LL << 32, 1LL << 32), &made, error), ASSAY_SIZE_OVERFLOW,
            "63 bits");
    REFUSED(assay_tensor_ones(device, SHAPE(ASSAY_F32, 1LL << 48), &made, error), ASSAY_OUT_OF_MEMORY, "");
    REFUSED(assay_tensor_from_host(device, SHAPE(ASSAY_F32, 2), NULL, &made, error), ASSAY_BAD_INPUT, "NULL");
    REQUIRE(!made && holds(vector(device, FLOATS(7)), FLOATS(7)));
}

TEST(shapes_are_inferred_without_tensors) {
    assay_shape out, inputs[] = {*SHAPE(ASSAY_F16, 2, 3, 8, 8), *SHAPE(ASSAY_F16, 5, 3, 3, 3), {.rank = -1}};
    OK(assay_infer(self->runtime, "conv2d", inputs, 3, "pad=1  stride = (2, 1)", &out, error));
    REQUIRE(out.rank == 4 && !memcmp(out.extent, (int64_t[]){2, 5, 4, 8}, 32) && out.dtype == ASSAY_F16);
    OK(assay_infer(self->runtime, "argmax", inputs, 1, "axis=-1 keepdims", &out, error));
    REQUIRE(out.rank == 4 && out.extent[3] == 1 && out.dtype == ASSAY_I64);
    REFUSED(assay_infer(self->runtime, "add", inputs, 2, NULL, &out, error), ASSAY_ELEMENTWISE_MISMATCH, "a=2x3x8x8");
    REFUSED(assay_infer(self->runtime, "add", inputs, 1, NULL, &out, error), ASSAY_BAD_INPUT, "input 'b'");
    REFUSED(assay_infer(self->runtime, "neg", inputs, 2, NULL, &out, error), ASSAY_BAD_INPUT, "no more inputs");
    REFUSED(assay_infer(self->runtime, "sum", inputs, 1, "axis=1", &out, error), ASSAY_BAD_INPUT, "nearest is 'axes'");
    REFUSED(assay_infer(self->runtime, "sum", inputs, 1, "axes=0 axes=1", &out, error), ASSAY_BAD_INPUT, "twice");
    REFUSED(assay_infer(self->runtime, "cast", inputs, 1, NULL, &out, error), ASSAY_BAD_INPUT, "attribute 'to'");
}

TEST(every_backend_of_an_op_gives_its_result) {
    assay_tensor *a = vector(self->device, FLOATS(1, -2, 3, -4)), *two = vector(self->device, FLOATS(2));
    assay_request *square = CALL("reshape", a), *fused = CALL("fused", a, two, a), *cast = CALL("cast", two);
    square->attributes = "shape=(2,2)";
    fused->attributes = "expr=relu((a + b) * c)";
    cast->attributes = "to=i64";
    const assay_tensor *matrix = result_of(square), *index = result_of(cast);
    const struct {
        assay_request *request;
        int count;
        const float *values;
    } calls[] = {{CALL("matmul", matrix, matrix), FLOATS(-5, 6, -9, 10)},
                 {CALL("gather", a, index), FLOATS(3)},
                 {CALL("scatter_add", a, index, two), FLOATS(1, -2, 5, -4)},
                 {CALL("sum", a), FLOATS(-2)},
                 {fused, FLOATS(3, 0, 15, 8)}};
    for (int call = 0; call < ASSAY_COUNT(calls); call++) {
        const char *names[8];
        int count = ASSAY_COUNT(names), ran = 0;
        OK(assay_backends(self->device, calls[call].request->op, names, &count, error));
        for (int i = 0; i < count; i++) {
            assay_request request = *calls[call].request;
            request.backend = names[i];
            // Only a tuned backend for a GPU may turn such a call down.
            if (assay_dispatch(&request, error) == ASSAY_NO_KERNEL && strcmp(names[i], "cuda") == 0)
                continue;
            REQUIRE(error->category == ASSAY_OK &&
                    holds(kept(request.outputs[0]), calls[call].count, calls[call].values));
            ran++;
        }
        REQUIRE(ran >= (self->device == self->host ? 2 : 1));
    }
}

TEST(numbers_have_a_point_in_any_locale) {
    const assay_tensor *x = vector(self->device, FLOATS(8));
    assay_request *weighted = CALL("weighted_add", x, x), *fused = CALL("fused", x);
    weighted->attributes = "alpha=0.25";
    fused->attributes = "expr=a*1.5";
    printf("  the program's own half is %.1f\n", 0.5);
    REQUIRE(holds(result_of(weighted), FLOATS(6)) && holds(result_of(fused), FLOATS(12)));
}

TEST(the_fastest_class_takes_a_call) {
    const assay_tensor *square = ones(self->device, SHAPE(ASSAY_F16, 64, 64));
    const char *name = assay_context_name(self->device);
    bool is_cuda = strncmp(name, "cuda", 4) == 0, is_host = self->device == self->host;
    assay_choice choice = {.size = sizeof choice};
    OK(assay_explain(CALL("matmul", square, square), &choice, error));
    REQUIRE(strcmp(choice.backend, is_cuda   ? "cuda"
                                   : is_host ? "simd"
                                             : "hip") == 0 &&
            strstr(choice.reason, "fastest"));
    OK(assay_explain(CALL("add", square, square), &choice, error));
    REQUIRE(strcmp(choice.backend, is_host ? "simd" : "hip") == 0 && memory_of(self->device, NULL).allocations == 1);
}

TEST(each_mistake_has_an_error_of_its_own) {
    assay_tensor *a = vector(self->device, FLOATS(1, 2, 3)), *b = vector(self->device, FLOATS(1, 2));
    assay_request *unknown = CALL("neg", a), *gather = CALL("gather", ones(self->device, SHAPE(ASSAY_F32, 1)),
                                                            ones(self->device, SHAPE(ASSAY_I32, 2)));
    unknown->backend = "smid";
    REFUSED(assay_dispatch(CALL("matmull", a, a), error), ASSAY_UNKNOWN_OP, "nearest is 'matmul'");
    REFUSED(assay_dispatch(unknown, error), ASSAY_NO_KERNEL, "smid");
    REFUSED(assay_dispatch(CALL("add", a, b), error), ASSAY_ELEMENTWISE_MISMATCH, "a=3 b=2");
    REFUSED(assay_dispatch(CALL_INTO(b, "neg", a), error), ASSAY_DIMENSION_CONSTRAINT_VIOLATED, "2 is not 3");
    REFUSED(
        assay_dispatch(CALL_INTO(part_of(self->device, a, 1, 2, 1), "neg", part_of(self->device, a, 0, 2, 1)), error),
        ASSAY_OVERLAP, "4 bytes");
    REFUSED(assay_dispatch(gather, error), ASSAY_INDEX_OUT_OF_RANGE, "is 1, on an axis of 1");
    REFUSED(assay_dispatch(&(assay_request){.op = "neg", .inputs = {a}}, error), ASSAY_BAD_INPUT, "ASSAY_REQUEST");
    REFUSED(assay_explain(CALL("neg", a), &(assay_choice){0}, error), ASSAY_BAD_INPUT, "sizeof(assay_choice)");
    REQUIRE(!gather->outputs[0] && holds(a, FLOATS(1, 2, 3)) && holds(b, FLOATS(1, 2)));

    assay_runtime *second = NULL;
    assay_context *other = self->host;
    assay_tensor *foreign = NULL;
    OK(assay_open(&second, error));
    if (other == self->device)
        OK(assay_context_open(second, "cpu", &other, error));
    OK(assay_tensor_to(a, other, &foreign, error));
    REFUSED(assay_dispatch(CALL("add", a, foreign), error), ASSAY_MIXED_DEVICES, "and on cpu");
    assay_tensor_free(foreign);
    REQUIRE(assay_close(second, stderr) == 0);
}

TEST(a_name_gives_one_context_or_an_error) {
    assay_context *again = NULL;
    OK(assay_context_open(self->runtime, "CPU:0", &again, error));
    REQUIRE(again == self->host);
    REFUSED(assay_context_open(self->runtime, "cpu:1", &again, error), ASSAY_DEVICE_ABSENT, "cpu:1");
    REFUSED(assay_context_open(self->runtime, "cdua", &again, error), ASSAY_BAD_INPUT, "nearest is 'cuda'");
    REQUIRE(!again);
}

TEST(a_timing_counts_the_bytes_that_the_op_moves) {
    const assay_tensor *a = ones(self->device, SHAPE(ASSAY_F32, 1000)), *b = ones(self->device, SHAPE(ASSAY_F32, 1000));
    assay_request *add = CALL("add", a, b);
    assay_timing timing = {.size = sizeof timing};
    OK(assay_time(add, &timing, error));
    REQUIRE(holds(part_of(self->device, kept(add->outputs[0]), 999, 1, 1), FLOATS(2)));
    REQUIRE(timing.fastest > 0 && timing.fastest <= timing.seconds &&
            fabs(1e9 * timing.gbps * timing.seconds - 12000) < 1);
}

TEST(a_program_builds_a_shape_error) {
    char text[256] = "";
    FILE *stream = fmemopen(text, sizeof text, "w");
    REFUSED(assay_shape_error(error, ASSAY_RESHAPE_INVALID, "mine", SHAPE(ASSAY_F32, 2, 3), SHAPE(ASSAY_F32, 2, 4)),
            ASSAY_RESHAPE_INVALID, "");
    assay_error_print(error, stream);
    fclose(stream);
    REQUIRE(
        strcmp(
            text,
            "mine: reshape_invalid\n  expected  2x3:f32\n  got       2x4:f32\n  detail    4 is not 3, on axis 1\n") ==
        0);
    REFUSED(assay_shape_error(error, ASSAY_OK, "mine", SHAPE(ASSAY_F32, 2), SHAPE(ASSAY_F32, 3)), ASSAY_BAD_INPUT,
            "no category");
}

TEST(only_a_gpu_has_a_stream) {
    const char *name = assay_context_name(self->device);
    bool is_gpu = strncmp(name, "cuda", 4) == 0 || strncmp(name, "hip", 3) == 0;
    REQUIRE(!assay_context_stream(self->host));
    REQUIRE(!is_gpu || assay_context_stream(self->device));
}
