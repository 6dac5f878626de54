// The smallest plugin: one kernel for the CPU.
//     cc -O2 -shared -fPIC $(pkg-config --cflags assay) relu.c -o relu.so
//     assay check --plugin relu.so --filter 'relu *'
#include <assay/plugin.h>

static assay_status relu(const assay_call *call, assay_error *error) {
    (void)error;
    const float *x = (const float *)call->inputs[0]->data;
    float *out = (float *)call->outputs[0]->data;
    int64_t count = assay_element_count(call->outputs[0]);
    for (int64_t i = 0; i < count; i++)
        out[i] = x[i] < 0 ? 0 : x[i]; // a NaN stays
    return ASSAY_OK;
}

static const assay_kernel kernels[] = {
    {ASSAY_KERNEL("relu", ASSAY_ONLY(ASSAY_F32), relu), .contiguous = true},
};

ASSAY_BACKEND_PLUGIN("mine", "cpu", kernels)
