// paged_attention, and attention of few queries, on the tensor cores of sm_80. Decoding reads each key once and does
// little with it, so all that counts is to keep bytes in flight. A block has up to 16 rows, the queries of all the
// heads that share a key head, and one split of their keys. Each of its four warps fetches its own steps of 16 keys,
// one ahead, and never waits for another. The warps' sums are merged at the end, and a second kernel merges the splits.
#include "attention.h"
#include "fragments.cuh"
#include "partials.cuh"

namespace {

constexpr int WARPS = 4, THREADS = 32 * WARPS, STEP_KEYS = 16, ROUND_KEYS = WARPS * STEP_KEYS;
constexpr int STAGES = 2, RESIDENT_BLOCKS = 3;
constexpr int FEWEST_KEYS = 256; // of a split, to repay the lookups at its start
constexpr int MERGED_TOGETHER = 16, MERGING_TEAMS = 4, MOST_SPLITS = MERGED_TOGETHER * MERGING_TEAMS;
constexpr int MOST_QUERIES = 16; // of a head, beyond which the keys are better shared by a larger tile

// Rows of 16-byte chunks, swizzled so that ldmatrix meets eight banks of them.
template <int Head> struct key_rows {
    uint4 chunks[STEP_KEYS][Head / 8];

    DEVICE uint4 *at(int row, int chunk) { return &chunks[row][chunk ^ row % 8]; }
};

template <int Head> struct stage { key_rows<Head> k, v; };

template <int Head> union shared_memory {
    stage<Head> stages[WARPS][STAGES];
    partial_row<Head> partials[WARP_ROWS][WARPS];
};

struct problem {
    attention_geometry shape;
    int rows, row_tiles, key_heads; // the rows of a key head are the queries of its first head, then of its second
    int tiles, splits;
    bool tapers; // the later splits are the shorter, so that the last blocks end together
    divisor page_size;
    float scale;
    bool only_scales; // it has no mask and no softcap
    void *partials;   // of each row, and in it of each split
};

struct tile {
    int batch, key_head, first_row, rows;
};

DEVICE tile tile_at(const problem &work, int number) {
    int head = number / work.row_tiles, first_row = number % work.row_tiles * WARP_ROWS;
    return {head / work.key_heads, head % work.key_heads, first_row, min(WARP_ROWS, work.rows - first_row)};
}

// A row past the tile's last stands for that one.
DEVICE query_place place_of(const problem &work, const tile &own, int row) {
    int queries = work.shape.queries, number = own.first_row + min(row, own.rows - 1);
    return {own.batch, own.key_head * work.shape.group + number / queries, own.key_head, number % queries};
}

DEVICE query_place with_keys(const attention_geometry &shape, const query_place &place) {
    return query_at(shape, place.batch, place.head, place.key_head, place.query);
}

template <int Head> DEVICE partial_row<Head> *partials_of(const problem &work, const tile &own, int row) {
    int64_t head = int64_t{own.batch} * work.key_heads + own.key_head;
    return static_cast<partial_row<Head> *>(work.partials) + (head * work.rows + own.first_row + row) * work.splits;
}

// Of a tile's keys, those in the splits before this one. Only the card knows a sequence's length.
DEVICE int keys_before(const problem &work, int keys, int split) {
    int splits = min(max(keys / FEWEST_KEYS, 1), work.splits), later = max(splits - split, 0);
    int rounds = (keys + ROUND_KEYS - 1) / ROUND_KEYS;
    int64_t rest = work.tapers ? int64_t{rounds} * later * later / (splits * splits) : rounds * later / splits;
    return min((rounds - int(rest)) * ROUND_KEYS, keys);
}

// The last shuffle tells the compiler that all lanes have the same result.
DEVICE int largest_of_rows(int value) {
    for (int lanes = 4; lanes < 32; lanes *= 2)
        value = max(value, shuffle_xor(value, lanes));
    return __shfl_sync(~0U, value, 0);
}

// Starts the copy of a step's rows of k or v, of which lane i names row i. Rows past the last live one may be NaN, and
// become zeros, as do the columns that a narrower head lacks.
template <int Head> DEVICE void fetch_rows(key_rows<Head> &to, const uint16_t *own_row, int live_rows, int columns) {
    int lane = threadIdx.x % 32;
#pragma unroll
    for (int row = lane / 8, turn = 0; turn < STEP_KEYS / 4; turn++, row += 4) {
        auto from = reinterpret_cast<const uint4 *>(__shfl_sync(~0U, reinterpret_cast<uintptr_t>(own_row), row));
#pragma unroll
        for (int chunk = lane % 8, line = 0; line < Head / 64; line++, chunk += 8)
            copy_async<16>(to.at(row, chunk), from + chunk, row < live_rows && 8 * chunk < columns ? 16 : 0);
    }
}

template <class Format>
DEVICE float cap_and_mask(const attention_geometry &shape, const query_place &place, int key, float score) {
    float cap = shape.softcap;
    if (cap != 0)
        score = cap * tanhf(__fdividef(score, cap));
    if (shape.mask.data && shape.mask_is_bool)
        return place.row_of<uint8_t>(shape.mask)[key * shape.mask.column] ? score : -INFINITY;
    return shape.mask.data ? score + Format::widen(place.row_of<uint16_t>(shape.mask)[key * shape.mask.column]) : score;
}

// What a lane holds of its two rows.
template <class Format, int Head> struct running_rows {
    query_place places[2];
    uint32_t q[Head / 16][4];
    float tops[2] = {-FLT_MAX, -FLT_MAX}, totals[2] = {}, sums[Head / 8][4] = {};

    DEVICE void load_queries(const attention_geometry &shape) {
#pragma unroll
        for (int half = 0; half < 2; half++) {
            auto pairs = aligned_as<const uint32_t>(places[half].template row_of<uint16_t>(shape.q)) + threadIdx.x % 4;
#pragma unroll
            for (int piece = 0; piece < Head / 8; piece++)
                q[piece / 2][piece % 2 * 2 + half] = 8 * piece < int(shape.depth) ? pairs[4 * piece] : 0;
        }
    }

    DEVICE void weigh(float (&scores)[2][4]) {
        float kept[2];
#pragma unroll
        for (int half = 0; half < 2; half++) {
            float raised = fmaxf(tops[half], largest_in_row(scores, half));
            kept[half] = __expf(tops[half] - raised);
            tops[half] = raised;
            totals[half] *= kept[half];
        }
#pragma unroll
        for (int i = 0; i < 8; i++)
            totals[i % 4 / 2] += scores[i / 4][i % 4] = __expf(scores[i / 4][i % 4] - tops[i % 4 / 2]);
        shrink_rows(sums, kept);
    }

    DEVICE void add_step(const problem &work, stage<Head> &from, int first_key) {
        int lane = threadIdx.x % 32;
        float scores[2][4] = {};
        uint32_t loaded[4], weights[1][4];
#pragma unroll
        for (int i = 0; i < Head / 16; i++) {
            load_matrices<false>(loaded, from.k.at(lane / 16 * 8 + lane % 8, 2 * i + lane / 8 % 2));
            multiply_add<Format::dtype>(scores[0], q[i], loaded[0], loaded[1]);
            multiply_add<Format::dtype>(scores[1], q[i], loaded[2], loaded[3]);
        }
        scale_rows(scores, {work.scale, work.scale});
        auto key_of = [&](int i) { return first_key + i / 4 * 8 + lane % 4 * 2 + i % 2; };
#pragma unroll
        for (int i = 0; i < 8; i++)
            if (key_of(i) < int(places[i % 4 / 2].first) || key_of(i) >= int(places[i % 4 / 2].end))
                scores[i / 4][i % 4] = -INFINITY;
        if (!work.only_scales)
#pragma unroll
            for (int i = 0; i < 8; i++)
                if (float &score = scores[i / 4][i % 4]; score != -INFINITY)
                    score = cap_and_mask<Format>(work.shape, places[i % 4 / 2], key_of(i), score);
        weigh(scores);
        narrow_pieces<Format>(scores, weights);
#pragma unroll
        for (int i = 0; i < Head / 16; i++) {
            load_matrices<true>(loaded, from.v.at(lane % 16, 2 * i + lane / 16));
            multiply_add<Format::dtype>(sums[2 * i], weights[0], loaded[0], loaded[1]);
            multiply_add<Format::dtype>(sums[2 * i + 1], weights[0], loaded[2], loaded[3]);
        }
    }

    DEVICE void save(partial_row<Head> (&partials)[WARP_ROWS][WARPS], int rows) const {
        int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
#pragma unroll
        for (int half = 0; half < 2; half++) {
            partial_row<Head> &to = partials[lane / 4 + 8 * half][warp];
            to.top = tops[half];
            to.total = quad_sum(totals[half]);
            if (lane / 4 + 8 * half >= rows)
                continue;
#pragma unroll
            for (int i = 0; i < Head / 4; i++)
                to.sums[i / 2 * 8 + lane % 4 * 2 + i % 2] = sums[i / 2][2 * half + i % 2];
        }
    }
};

// `first` and `end` are those of the warp's keys. Each step starts the copy for a later one, and looks up the pages for
// the one after that.
template <class Format, int Head>
DEVICE void add_keys(const problem &work, stage<Head> (&stages)[STAGES], running_rows<Format, Head> &rows, int first,
                     int end) {
    const attention_geometry &shape = work.shape;
    const query_place &own = rows.places[0];
    int batch = own.batch, row = 0; // of k and v, for this lane's key
    auto locate = [&](int first_key) {
        row = min(first_key + int(threadIdx.x % STEP_KEYS), end - 1);
        if (shape.pages.data) {
            division split = work.page_size.divide(row);
            batch = own.pages[split.quotient * shape.pages.column];
            row = split.remainder;
        }
    };
    locate(first);
    rows.load_queries(shape);
#pragma unroll 1
    for (int ahead = first, slot = 0; ahead < end + (STAGES - 1) * ROUND_KEYS; ahead += ROUND_KEYS) {
        if (ahead < end) {
            fetch_rows(stages[slot].k, row_at<uint16_t>(shape.k, batch, own.key_head, row), end - ahead, shape.depth);
            fetch_rows(stages[slot].v, row_at<uint16_t>(shape.v, batch, own.key_head, row), end - ahead, shape.width);
            locate(ahead + ROUND_KEYS);
        }
        commit_copies();
        slot = slot == STAGES - 1 ? 0 : slot + 1;
        if (int key = ahead - (STAGES - 1) * ROUND_KEYS; key >= first) {
            wait_for_copies<STAGES - 1>();
            __syncwarp();
            rows.add_step(work, stages[slot], key);
            __syncwarp();
        }
    }
}

template <class Format, int Head>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS) decode(const __grid_constant__ problem work) {
    extern __shared__ uint4 chunks[];
    auto &shared = *reinterpret_cast<shared_memory<Head> *>(chunks);
    const attention_geometry &shape = work.shape;
    int warp = warp_in_block(), split = blockIdx.y;
    tile own = tile_at(work, blockIdx.x);
    running_rows<Format, Head> rows;
#pragma unroll
    for (int half = 0; half < 2; half++) {
        query_place place = place_of(work, own, threadIdx.x % 32 / 4 + 8 * half);
        // The heads of a token stand at one position, so one search of the tables serves both rows.
        query_place seen = half && shape.pages.data ? rows.places[0] : with_keys(shape, place);
        rows.places[half] = {place.batch, place.head, place.key_head, place.query, seen.first, seen.end, seen.pages};
    }
    int lowest = -largest_of_rows(-min(rows.places[0].first, rows.places[1].first));
    int keys = max(largest_of_rows(max(rows.places[0].end, rows.places[1].end)) - lowest, 0);
    int first = lowest + keys_before(work, keys, split), end = lowest + keys_before(work, keys, split + 1);
    if (first < end) {
        add_keys(work, shared.stages[warp], rows, first + warp * STEP_KEYS, end);
        __syncthreads();
        rows.save(shared.partials, own.rows);
        __syncthreads();
    }
    for (int row = threadIdx.x / Head, column = threadIdx.x % Head; row < own.rows; row += THREADS / Head) {
        partial_row<1> merged = merge<WARPS>(shared.partials[row], first < end ? WARPS : 0, column);
        if (work.splits == 1)
            store_column<Format>(shape, place_of(work, own, row), column, merged);
        else
            save_column(partials_of<Head>(work, own, row)[split], column, merged);
    }
}

// A block has one row, a team of its threads some of the splits, and a thread one column.
template <class Format, int Head>
__global__ void __launch_bounds__(MERGING_TEAMS *Head) merge_splits(const __grid_constant__ problem work) {
    __shared__ partial_row<Head> of_teams[MERGING_TEAMS];
    tile own = tile_at(work, blockIdx.x);
    int row = blockIdx.y, column = threadIdx.x, first = threadIdx.y * MERGED_TOGETHER;
    if (row >= own.rows)
        return;
    save_column(of_teams[threadIdx.y], column,
                merge<MERGED_TOGETHER>(partials_of<Head>(work, own, row) + first, work.splits - first, column));
    __syncthreads();
    if (threadIdx.y == 0)
        store_column<Format>(work.shape, place_of(work, own, row), column,
                             merge<MERGING_TEAMS>(of_teams, blockDim.y, column));
}

bool has_aligned_rows(const attention_operand &operand, int64_t columns) {
    return operand.column == 1 && columns <= WIDEST_HEAD && reinterpret_cast<uintptr_t>(operand.data) % 16 == 0 &&
           (columns | operand.batch | operand.head | operand.row) % 8 == 0;
}

bool takes(const assay_call *call) {
    attention_geometry shape = attention_geometry_of(call);
    int64_t rows = shape.batches * shape.heads * shape.queries;
    // Rows and keys are counted in 32 bits.
    return (shape.page_size || shape.queries <= MOST_QUERIES) && std::min(rows, shape.keys) > 0 && shape.width > 0 &&
           std::max(rows, shape.keys) < 1 << 28 && has_aligned_rows(shape.q, shape.depth) &&
           has_aligned_rows(shape.k, shape.depth) && has_aligned_rows(shape.v, shape.width);
}

// Sequences differ in length, so there are several blocks for each place on the card, unless those would be too short.
problem problem_of(const assay_call *call) {
    int places = RESIDENT_BLOCKS * call->device->processors;
    problem work = {attention_geometry_of(call)};
    const attention_geometry &shape = work.shape;
    work.rows = shape.group * shape.queries;
    work.row_tiles = divide_up(work.rows, WARP_ROWS);
    work.key_heads = shape.heads / shape.group;
    work.tiles = shape.batches * work.key_heads * work.row_tiles;
    int64_t span = std::min(shape.keys, shape.high - shape.low + shape.queries);
    int64_t splits = std::min(divide_up(3 * places, work.tiles), span / FEWEST_KEYS);
    work.splits = std::clamp<int64_t>(splits, 1, MOST_SPLITS);
    work.tapers = work.tiles * work.splits > places;
    work.page_size = divisor_of(shape.page_size);
    work.scale = shape.scale;
    work.only_scales = !shape.mask.data && shape.softcap == 0;
    work.partials = call->workspace;
    return work;
}

struct instance {
    void (*decode)(problem), (*merge_splits)(problem);
    int head, shared_bytes, partial_bytes;
};

template <class Format, int Head>
constexpr instance INSTANCE = {decode<Format, Head>, merge_splits<Format, Head>, Head, sizeof(shared_memory<Head>),
                               sizeof(partial_row<Head>)};

instance instance_for(const assay_call *call) {
    if (has_narrow_heads(call))
        return call->dtype == ASSAY_F16 ? INSTANCE<f16, 64> : INSTANCE<bf16, 64>;
    return call->dtype == ASSAY_F16 ? INSTANCE<f16, 128> : INSTANCE<bf16, 128>;
}

} // namespace

assay_status prepare_decode(const assay_call *call, assay_plan *plan, assay_error *error) {
    if (!takes(call))
        return assay_fail(error, ASSAY_UNSUPPORTED, "it takes few queries, and heads of up to %d in aligned rows",
                          WIDEST_HEAD);
    problem work = problem_of(call);
    instance chosen = instance_for(call);
    int64_t rows = work.shape.batches * work.key_heads * work.rows;
    plan->workspace_bytes = work.splits > 1 ? rows * work.splits * chosen.partial_bytes : 0;
    return require_ampere(chosen.decode, chosen.shared_bytes, error);
}

assay_status run_decode(const assay_call *call, assay_error *error) {
    problem work = problem_of(call);
    instance chosen = instance_for(call);
    chosen.decode<<<dim3(work.tiles, work.splits), THREADS, chosen.shared_bytes,
                    static_cast<cudaStream_t>(call->stream)>>>(work);
    if (work.splits > 1)
        launch(call->stream, chosen.merge_splits, dim3(work.tiles, std::min(work.rows, WARP_ROWS)),
               dim3(chosen.head, divide_up(work.splits, MERGED_TOGETHER)), work);
    return launch_status(call, error);
}
