// A square matmul that stays on the device, for one backend after another.
#include "qualify/product.h"

// Inputs of f32 keep to the 11 digits of TF32.
enum { NARROW_DIGITS = 11 };

int64_t product_side(const stage_context *stage) {
    int64_t side = stage->emulated ? 128 : stage->device->is_host ? 1024 : WIDEST_ROW;
    // Four matrices of f64 take at most half of the memory.
    while (side > 128 && side * side > stage_room(stage, INT64_MAX / 2, 64))
        side /= 2;
    return side;
}

const tensor *product_operand(const product *product, int number) {
    return &product->parsed.call.operands[number];
}

static int64_t bytes_of(const product *product, int number) {
    return dtype_bytes(product_operand(product, number)->dtype, product->side * product->side);
}

assay_status product_open(product *product, stage_context *stage, assay_dtype dtype, int64_t side, assay_error *error) {
    *product = (struct product){.stage = stage, .side = side, .heap = heap_on(stage->device, 0)};
    phrase shape = shape_phrase(2, (int64_t[]){side, side});
    phrase line = phrase_of("matmul %s a=%s b=%s out=:%s", dtype_name(dtype), shape.text, shape.text,
                            dtype == ASSAY_F64 ? "f64" : "f32");
    TRY(case_parse(&stage->session->registry.ops, line.text, &product->parsed, error));
    for (int i = 0; i < ASSAY_COUNT(stage->matrices); i++)
        if (!stage->matrices[i])
            TRY(stage_allocate(stage, side * side * (int64_t)sizeof(double), (void *)&stage->matrices[i], error));
    product->a = stage->matrices[0];
    product->b = stage->matrices[1];
    product->out = stage->matrices[2];
    product->first = stage->matrices[3];
    // A kernel's set-up may try itself out on the operands.
    return product_draw(product, (uint64_t)stage->options.seed, error);
}

assay_status product_use(product *product, const backend *backend, assay_error *error) {
    stage_context *stage = product->stage;
    char *origins[MAX_OPERANDS] = {product->a, product->b, product->out};
    TRY(stage_wait(stage, error));
    product_close(product);
    TRY(stage_prepare(stage, &product->prepared, backend, &product->parsed.call, origins, &product->heap, error));
    return device_set(stage->device, product->out, 0xff, bytes_of(product, 2), error);
}

assay_status product_use_exact(product *product, const backend *backend, assay_error *error) {
    TRY(product_use(product, backend, error));
    const assay_contract *contract = product->prepared.kernel->contract;
    int needed = product->parsed.call.dtype == ASSAY_F64 ? 53 : NARROW_DIGITS;
    if (contract && (contract->accumulator_bits || (contract->input_bits && contract->input_bits < needed)))
        return assay_fail(error, ASSAY_UNSUPPORTED, "its contract allows results that are not exact");
    return ASSAY_OK;
}

void product_close(product *product) {
    prepared_kernel_close(&product->prepared);
    heap_close(&product->heap);
}

// A term is below 4, so every partial sum fits the accumulator if the factors have this many bits between them. The
// seed decides their shares, so that in time each uses as much of its significand as it can.
assay_status product_draw(product *product, uint64_t seed, assay_error *error) {
    assay_dtype dtype = product->parsed.call.dtype;
    int64_t each = (dtype == ASSAY_F32 ? NARROW_DIGITS : assay_format_of(dtype)->digits) - 1;
    int64_t both =
        assay_format_of(product_operand(product, 2)->dtype)->digits - 2 - __builtin_ctzll((uint64_t)product->side);
    both = smaller(both, 2 * each);
    int64_t fewest = larger(both - each, 0), bits = fewest + (int64_t)(assay_mix(seed, 2) % (both - 2 * fewest + 1));
    product->factors[0] = numbers_of(dtype, (int)bits, assay_mix(seed, 0));
    product->factors[1] = numbers_of(dtype, (int)(both - bits), assay_mix(seed, 1));
    TRY(stage_fill(product->stage, product->a, bytes_of(product, 0), product->factors[0].pattern, error));
    return stage_fill(product->stage, product->b, bytes_of(product, 1), product->factors[1].pattern, error);
}

assay_status product_run(void *context, assay_error *error) {
    const product *product = context;
    stage_doing(product->stage, "running a matmul");
    return product->prepared.kernel->run(&product->prepared.bound.abi, error);
}

assay_status product_collect(const product *product, assay_error *error) {
    const prepared_kernel *prepared = &product->prepared;
    return prepared->kernel->collect ? prepared->kernel->collect(&prepared->bound.abi, error) : ASSAY_OK;
}

assay_status product_check(void *context, assay_error *error) {
    TRY(product_collect(context, error));
    return product_checksum(context, error);
}

assay_status product_checksum(const product *product, assay_error *error) {
    return stage_checksum(product->stage,
                          (assay_checksum){.dtype = product_operand(product, 2)->dtype,
                                           .matrix = product->out,
                                           .rows = product->side,
                                           .columns = product->side,
                                           .scale = ldexp(1, product->factors[0].bits + product->factors[1].bits)},
                          error);
}

assay_status product_audit(product *product, audit *audit, assay_error *error) {
    stage_on_host(product->stage);
    uint64_t truth = numbers_product_checksum(&product->factors[0], &product->factors[1], product->side);
    return stage_audit(product->stage, truth, audit, error);
}
