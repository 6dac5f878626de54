// The soak's exact matmuls. The first product of a batch is held against the host's checksum, and the others against
// the first.
#include "qualify/load.h"
#include "qualify/product.h"

typedef struct exact_product {
    load load;
    product product;
} exact_product;

static uint64_t bits_of(assay_dtype dtype, double real) {
    union {
        double real;
        uint64_t bits;
    } wide = {real};
    union {
        float real;
        uint32_t bits;
    } narrow = {(float)real};
    return dtype == ASSAY_F64 ? wide.bits : narrow.bits;
}

// Finds the first wrong element of the batch's first product, which is still on the device.
static assay_status describe_first(const product *product, batch *batch, assay_error *error) {
    stage_context *stage = product->stage;
    const tensor *shape = product_operand(product, 2);
    char *host = NULL;
    TRY(pool_host(&stage->session->pool, 0, tensor_dense_bytes(shape), HOST_DENSE, &host, error));
    TRY(device_copy(stage->device, host, product->first, tensor_dense_bytes(shape), ASSAY_TO_HOST, error));
    TRY(stage_wait(stage, error));
    stage_on_host(stage);
    DLTensor view = tensor_view(shape, host);
    double truth = 0;
    int64_t element = numbers_find_wrong(&product->factors[0], &product->factors[1], &view, &truth);
    int64_t width = tensor_element_bytes(shape);
    uint64_t got = 0;
    if (element < 0) {
        batch->damage = phrase_of("a product was right, but the device's checksum of it was wrong");
        return ASSAY_OK;
    }
    memcpy(&got, host + element * width, (size_t)width);
    batch->damage = element_phrase(shape, element, bits_of(shape->dtype, truth), got);
    return ASSAY_OK;
}

static assay_status run_products(load *load, uint64_t seed, batch *batch, assay_error *error) {
    product *product = &((exact_product *)load)->product;
    const stage_context *stage = load->stage;
    const tensor *shape = product_operand(product, 2);
    int64_t bytes = tensor_dense_bytes(shape);
    TRY(product_draw(product, seed, error));
    for (int repeat = 0; repeat < load->repeats; repeat++) {
        TRY(product_run(product, error));
        TRY(product_collect(product, error));
        if (repeat == 0)
            TRY(device_copy(stage->device, product->first, product->out, bytes, ASSAY_WITHIN_DEVICE, error));
        TRY(repeat && stage->probes.compare ? stage_compare(stage, product->out, product->first, bytes, error)
                                            : product_checksum(product, error));
    }
    assay_mismatches found;
    audit audit;
    TRY(load_mark_end(load, error));
    TRY(product_audit(product, &audit, error));
    TRY(load_take_mismatches(load, &found, batch, error));
    batch->elements = (double)load->repeats * (double)tensor_count(shape);
    batch->damage = difference_phrase(shape, &found);
    if (!audit.wrong)
        return ASSAY_OK;
    batch->is_wrong = true;
    batch->signature = audit.signature;
    if (stage->probes.compare)
        return describe_first(product, batch, error);
    batch->damage = phrase_of("%" PRId64 " of %d products were wrong", audit.wrong, load->repeats);
    return ASSAY_OK;
}

static void close_product(load *load) {
    product_close(&((exact_product *)load)->product);
}

assay_status load_exact_product(stage_context *stage, assay_dtype dtype, int64_t side, const backend *backend,
                                load **made, assay_error *error) {
    phrase name = phrase_of("%s matmul on %s", dtype_name(dtype), backend->name);
    TRY(load_new((load){name, stage, .run = run_products, .close = close_product}, sizeof(exact_product), made, error));
    product *product = &((exact_product *)*made)->product;
    TRY(product_open(product, stage, dtype, side, error));
    return product_use_exact(product, backend, error);
}
