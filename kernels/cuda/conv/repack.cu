// Moves the channels last. A block takes 64 channels of 64 pixels. Its lanes read along the axis with the shorter
// stride, and write whole lines of channels out of shared memory.
#include "repack.h"

#include "cuda/hopper.cuh"
#include "hip/pack.h"

namespace {

using vector = pack<uint16_t>;
constexpr int VECTOR = full_width<uint16_t>, PIXELS = 64, SLAB = 8; // a slab counts vectors
constexpr int UNIT = 16, TURNS = PIXELS * SLAB / BLOCK;

DEVICE vector gather(const repacking &copy, int pixel, int number) {
    short_division x = copy.width.divide(pixel), y = copy.height.divide(x.quotient);
    short_division group = copy.group_vectors.divide(number);
    int channel = group.remainder * VECTOR;
    int offset =
        copy.strides.offset(y.quotient, group.quotient * copy.group_channels + channel, y.remainder, x.remainder);
    bool exists = pixel < copy.pixels && number < copy.vectors;
    return vector::gather(copy.from + offset, copy.strides.channel, exists ? copy.group_channels - channel : 0);
}

__global__ void __launch_bounds__(BLOCK)
    repack(const __grid_constant__ repacking first, const __grid_constant__ repacking second) {
    __shared__ vector staged[PIXELS][SLAB + 1];
    let_next_kernel_start();
    bool is_first = int(blockIdx.x) < first.blocks;
    const repacking &copy = is_first ? first : second;
    short_division slab = copy.slabs.divide(blockIdx.x - (is_first ? 0 : first.blocks));
    int first_pixel = slab.quotient * PIXELS, first_vector = slab.remainder * SLAB;
    bool along_channels = abs(copy.strides.channel) == 1;
#pragma unroll
    for (int turn = 0; turn < TURNS; turn++) {
        int i = turn * BLOCK + threadIdx.x;
        int pixel = along_channels ? i / SLAB : i % PIXELS, number = along_channels ? i % SLAB : i / PIXELS;
        staged[pixel][number] = gather(copy, first_pixel + pixel, first_vector + number);
    }
    __syncthreads();
#pragma unroll
    for (int turn = 0; turn < TURNS; turn++) {
        int i = turn * BLOCK + threadIdx.x, pixel = first_pixel + i / SLAB, number = first_vector + i % SLAB;
        if (pixel < copy.pixels && number < copy.vectors)
            *aligned_as<vector>(copy.to + pixel * copy.vectors + number) = staged[i / SLAB][i % SLAB];
    }
}

} // namespace

bool repacker::replace(image_tensor *tensor, int64_t groups) {
    int64_t group_channels = tensor->channels / groups, channels = groups * UNIT * divide_up(group_channels, UNIT);
    int64_t pixels = tensor->images * tensor->height * tensor->width, slabs = divide_up(channels, SLAB * VECTOR);
    if (static_cast<double>(pixels) * channels >= SHORT_LIMIT)
        return false;
    char *copy = workspace ? workspace + bytes : nullptr;
    bytes += divide_up(pixels * channels * sizeof(uint16_t), LINE_BYTES) * LINE_BYTES;
    copies[count++] = {static_cast<const uint16_t *>(tensor->data),
                       reinterpret_cast<uint4 *>(copy),
                       tensor->strides,
                       int(pixels),
                       int(group_channels),
                       int(channels / VECTOR),
                       int(slabs * divide_up(pixels, PIXELS)),
                       short_divisor_of(tensor->width),
                       short_divisor_of(tensor->height),
                       short_divisor_of(channels / groups / VECTOR),
                       short_divisor_of(slabs)};
    tensor->data = copy;
    tensor->channels = channels;
    int row = channels * tensor->width;
    tensor->strides = {int(row * tensor->height), 1, row, int(channels)};
    return true;
}

void repacker::launch_copies(void *stream) const {
    if (count > 0)
        launch(stream, repack, copies[0].blocks + copies[1].blocks, BLOCK, copies[0], copies[1]);
}
