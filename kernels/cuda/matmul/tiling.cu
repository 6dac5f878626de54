// Chooses the shape of tile, the pairs and the split of the terms that a model of the card's time likes best. The
// choice depends only on the extents and the card, so a call gives the same bits in every run.
#include "tiling.h"

#include "cuda/kernels.h"
#include <array>

namespace {

// A multiprocessor has 228 KiB of shared memory, of which the driver keeps 1 KiB for each block.
constexpr int SHARED_BYTES = 228 << 10, KEPT_BYTES = 1 << 10;
constexpr int MOST_STAGES = 16, LARGEST_CLUSTER = 8;
constexpr int PAIRED_COLUMNS = 128; // pairs of smaller tiles gain nothing

int stages_that_fit(const tile_kernel &kernel, int resident) {
    int room = SHARED_BYTES / resident - KEPT_BYTES - kernel.result_bytes;
    return std::min<int>(room / (kernel.stage_bytes + sizeof(stage_barriers)), MOST_STAGES);
}

struct cluster_launch {
    cudaLaunchAttribute attributes[2];
    cudaLaunchConfig_t config;

    cluster_launch(const tile_kernel &kernel, int blocks, unsigned in_cluster, int stages) {
        size_t bytes = kernel.result_bytes + stages * (kernel.stage_bytes + sizeof(stage_barriers));
        config = {dim3(blocks), dim3(kernel.threads), bytes, nullptr, attributes, 0};
        if (in_cluster > 1)
            add(cudaLaunchAttributeClusterDimension).clusterDim = {in_cluster, 1, 1};
    }

    cudaLaunchAttributeValue &add(cudaLaunchAttributeID id) {
        attributes[config.numAttrs] = {id};
        return attributes[config.numAttrs++].val;
    }
};

// A cluster lies within one section of the card, and those differ in size, so large clusters leave some
// multiprocessors out.
int clusters_at_once(const assay_call *call, const tile_kernel &kernel, int in_cluster) {
    static const auto counts = [&] {
        std::array<int, LARGEST_CLUSTER + 1> found = {};
        for (int size = 2; size <= LARGEST_CLUSTER; size++) {
            cluster_launch launch(kernel, size, size, stages_that_fit(kernel, 1));
            cudaOccupancyMaxActiveClusters(&found[size], kernel.function, &launch.config);
        }
        return found;
    }();
    return in_cluster == 1 ? call->device->processors : counts[in_cluster];
}

// The turns of a cluster. Of groups, only the mean is known here, and each is taken to end halfway through a tile.
int64_t count_turns(const product_extents &size, const tiling &cut) {
    int height = cut.rows * cut.pair;
    int64_t down = size.starts ? std::min<int64_t>(size.rows / height + (size.matrices + 1) / 2, size.rows)
                               : divide_up(size.rows, height) * size.matrices;
    if (size.starts)
        down = std::max<int64_t>(down, std::min(size.rows, size.matrices));
    return down * divide_up(size.columns, cut.columns);
}

tiling completed(tiling cut, const product_extents &size) {
    constexpr int BAND_ROWS = 2048;
    cut.split_steps = divide_up(size.steps, cut.splits);
    cut.down = divide_up(size.rows, cut.rows * cut.pair);
    cut.across = divide_up(size.columns, cut.columns);
    cut.band = BAND_ROWS / (cut.rows * cut.pair);
    cut.in_band = divisor_of(int64_t{cut.band} * cut.across);
    cut.in_matrix = divisor_of(int64_t{cut.down} * cut.across);
    cut.inner_matrices = divisor_of(size.inner_matrices);
    return cut;
}

// Times are roughly in cycles. The constants lose the least time against the best choice on an H200, where every choice
// was timed for 327 products and convolutions.
double estimate_step(const tile_kernel &kernel, const product_extents &size, const tiling &cut, int resident,
                     double busy_share) {
    int groups = kernel.rows / GROUP_ROWS, b_lines = kernel.stage_bytes / LINE_BYTES - kernel.rows;
    bool has_line_for_column = b_lines < kernel.columns + BOX_SIDE;
    double a_fetched = std::min(kernel.rows, size.rows);
    double b_fetched = has_line_for_column ? std::min(kernel.columns, size.columns) : b_lines;
    if (size.b_is_across_k)
        b_fetched = divide_up(b_fetched, BOX_SIDE) * BOX_SIDE;
    // A step's lines are written once, and each group reads its own of a and all of b.
    double shared_memory =
        0.6 * (a_fetched + b_fetched) + 0.76 * groups * (GROUP_ROWS + (has_line_for_column ? kernel.columns : b_lines));
    double straddling = size.b_is_across_k && kernel.columns % BOX_SIDE ? 1.33 : 1; // the lines of the cache
    double cache = (a_fetched + straddling * b_fetched / cut.pair) * (1.06 + 0.45 * busy_share);
    double step = std::max(shared_memory, cache) * (cut.pair == 2 ? 0.99 : 1);
    // No other group's products fill the gaps of one that is alone on its multiprocessor.
    return groups * resident == 1 ? 1.19 * step : step;
}

double estimate_time(const tile_kernel &kernel, const product_extents &size, const tiling &cut, int clusters,
                     int resident) {
    int64_t all_turns = count_turns(size, cut), turns = divide_up(all_turns, clusters);
    double step = estimate_step(kernel, size, cut, resident, std::min(1.0, double(all_turns) / clusters));
    double results = std::min(kernel.rows, size.rows) * kernel.columns;
    double ending = resident == 1 ? 480 + 0.15 * results : 340 + 0.078 * results;
    ending += 20 * (kernel.columns % BOX_SIDE); // which the copy engine does not store
    double adding = cut.splits > 1 ? 190 + 29 * kernel.columns + 120 * cut.splits : 0;
    double start = cut.pair * cut.splits > 1 ? 300 : 0;
    // After an odd number of turns, one of two resident blocks ends alone.
    double alone = resident == 2 && turns % 2 ? 0.5 : 0;
    return start + (turns + alone) * (divide_up(size.steps, cut.splits) * step + ending + adding);
}

} // namespace

bool set_extents(product_extents *size, int64_t rows, int64_t columns, int64_t steps, int64_t inner_matrices,
                 int64_t outer_matrices) {
    double tiles = (rows / 64.0 + 32) * (columns / 16.0 + 1) * inner_matrices * outer_matrices;
    if (std::min({rows, columns, steps, inner_matrices, outer_matrices}) < 1 || std::max(rows, columns) > 1 << 30 ||
        steps > 1 << 22 || tiles > 1 << 30)
        return false;
    *size = {int(rows), int(columns), int(steps), int(inner_matrices * outer_matrices), int(inner_matrices)};
    return true;
}

assay_status require_tile_kernels(const std::vector<tile_kernel> &kernels, assay_error *error) {
    for (const tile_kernel &kernel : kernels)
        if (assay_status status = require_hopper(kernel.function, SHARED_BYTES - KEPT_BYTES, error))
            return status;
    return ASSAY_OK;
}

tile_launch choose_tiling(const assay_call *call, const std::vector<tile_kernel> &kernels, const product_extents &size,
                          bool may_pair) {
    tile_launch best = {};
    double least = INFINITY;
    auto consider = [&](const tile_kernel &kernel, int pair, int splits) {
        tiling cut = {kernel.rows, kernel.columns, pair, splits};
        int clusters = clusters_at_once(call, kernels[0], pair * splits);
        if (clusters == 0)
            return;
        int64_t turns = count_turns(size, cut);
        for (int resident = 1; resident <= (turns > clusters ? kernel.resident : 1); resident++) {
            cut.stages = stages_that_fit(kernel, resident);
            double time = estimate_time(kernel, size, cut, clusters, resident);
            if (time >= least)
                continue;
            least = time;
            int64_t launched = size.starts ? clusters * resident : std::min<int64_t>(turns, clusters * resident);
            best = {&kernel, completed(cut, size), static_cast<int>(splits > 1 ? turns : launched) * pair * splits};
        }
    };
    for (const tile_kernel &kernel : kernels) {
        // Across k, such a tile is slower than the next wider one.
        if (size.b_is_across_k && kernel.columns % 32 != 0)
            continue;
        consider(kernel, 1, 1);
        if (size.starts)
            continue;
        if (may_pair && size.rows > kernel.rows && kernel.rows > GROUP_ROWS && kernel.columns >= PAIRED_COLUMNS)
            consider(kernel, 2, 1);
        bool has_few_tiles = count_turns(size, {kernel.rows, kernel.columns, 1}) < 2 * call->device->processors;
        for (int splits = 2; has_few_tiles && splits <= std::min(size.steps, LARGEST_CLUSTER); splits++)
            if ((splits - 1) * divide_up(size.steps, splits) < size.steps)
                consider(kernel, 1, splits);
    }
    return best;
}

assay_status launch_tiles(const assay_call *call, const tile_launch &chosen, void *work, bool overlaps,
                          assay_error *error) {
    const tiling &cut = chosen.cut;
    cluster_launch launch(*chosen.kernel, chosen.blocks, cut.pair * cut.splits, cut.stages);
    launch.config.stream = static_cast<cudaStream_t>(call->stream);
    if (overlaps)
        launch.add(cudaLaunchAttributeProgrammaticStreamSerialization).programmaticStreamSerializationAllowed = 1;
    return gpu_status(cudaLaunchKernelExC(&launch.config, chosen.kernel->function, &work), call->op, error);
}
