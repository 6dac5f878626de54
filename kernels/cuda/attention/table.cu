// The kernels of attention.
#include "cuda/kernels.h"

kernel_list attention_kernels() {
    return {};
}
