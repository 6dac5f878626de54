// Fuzzes the reader of golden files. Whatever it accepts must hold all the data that its call reads.
#include "cases/golden.h"
#include "input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int file = -1;
    golden golden;
    assay_error error = NO_ERROR;
    if (golden_read(&(op_set){0}, path_of_input(data, size, &file).text, &golden, &error) == ASSAY_OK)
        for (int i = 0; i < MAX_OPERANDS; i++) {
            const tensor *operand = &golden.parsed.call.operands[i];
            DLTensor view = tensor_view(&golden.tensors[i], golden.data[i]);
            if (operand->present &&
                (!tensor_same_shape(operand, view.ndim, view.shape) || first_difference(&view, &view) >= 0))
                abort();
        }
    golden_free(&golden);
    close(file);
    return 0;
}
