// topk. Of equal numbers the earlier comes first.
//
// A short row stays in its team's registers, and each of k rounds takes the best that is left. A long row is read once,
// for the maximum of each segment. The k best elements lie in the k best segments, so a block selects those by the
// digits of their keys. Few of their elements are as large as the least of those maxima, and it sorts just those. Where
// ties make them many, or k is too large for segments, it selects among the elements too.
#include "ops.h"
#include "reducers.h"
#include "row_part.h"
#include "selection.h"

namespace {

enum { X, VALUES, INDEX };

// An unsigned number in the order of the elements, with NaN first and the two zeros equal.
template <class Format, class Bits = typename Format::bits> DEVICE Bits key_of(Bits element) {
    constexpr Bits SIGN = Bits{1} << (8 * sizeof(Bits) - 1), LARGEST = SIGN | (SIGN - 1);
    if constexpr (std::is_integral_v<typename Format::wide>)
        return element ^ SIGN;
    auto value = Format::widen(element);
    return value != value ? LARGEST : value < 0 ? static_cast<Bits>(~element) : element | SIGN;
}

template <class Format>
DEVICE void write_entry(const row_plan &plan, const row_start &start, int64_t rank, int64_t position) {
    auto element = plan.line_at<Format>(start, X).element(position);
    plan.line_at<Format>(start, VALUES).element(rank) = element;
    plan.line_at<i64>(start, INDEX).set(rank, position);
}

template <class Part, class Format = typename Part::format>
__global__ void __launch_bounds__(BLOCK) rounds_kernel(int64_t first_item, row_plan plan, int k) {
    using bits = typename Format::bits;
    // An element's place in the order: a key that falls as it rises, and below that its position.
    using place =
        std::conditional_t<sizeof(bits) == 2, uint32_t, std::conditional_t<sizeof(bits) == 4, uint64_t, __uint128_t>>;
    constexpr place LAST = ~place{0};
    constexpr int POSITION_BITS = 4 * sizeof(place);
    constexpr place MAGNITUDE = LAST >> 1 >> POSITION_BITS << POSITION_BITS;
    Part row(plan, plan.team.number(first_item + blockIdx.x), 0);
    auto x = row.load(X);
    place places[Part::slots * Part::width], next = 0;
#pragma unroll
    for (place &each : places)
        each = LAST;
    row.each([&](int slot, int i) {
        place key = place{x.packs[slot].get(i)} << POSITION_BITS;
        if constexpr (std::is_integral_v<typename Format::wide>)
            key ^= MAGNITUDE;
        else if (!(x(slot, i) < 0))
            key = ~key & MAGNITUDE;
        places[slot * Part::width + i] = key + (static_cast<uint32_t>(row.position(slot)) + i);
    });
    for (int first = 0; first < k; first += plan.team.size) {
        int rounds = smaller(k - first, plan.team.size), own = 0;
        for (int round = 0; round < rounds; round++) {
            // The distance to a place that is taken wraps around, and so is longer than any other.
            place nearest = LAST;
#pragma unroll
            for (place each : places)
                nearest = smaller(nearest, each - next);
            next += plan.team.reduce(nearest, LAST, [](place a, place b) { return smaller(a, b); });
            own = round == plan.team.member() ? static_cast<uint16_t>(next) : own;
            next++;
        }
        if (row.is_there() && plan.team.member() < rounds)
            write_entry<Format>(plan, row.start, first + plan.team.member(), own);
    }
}

// A segment is a chunk of this plan.
template <class Part, class Format = typename Part::format>
__global__ void __launch_bounds__(BLOCK)
    segment_kernel(int64_t first_item, row_plan plan, divisor segments, typename Format::bits *keys) {
    using wide = typename Format::wide;
    int64_t segment = plan.team.number(first_item + blockIdx.x);
    division at = segments.divide(segment);
    Part row(plan, at.quotient, at.remainder);
    auto x = row.load(X, lowest<wide>());
    wide top = lowest<wide>();
    Part::every_slot([&](int slot, auto width) { top = largest(top, largest_in<Format, width>(x.packs[slot])); });
    top = plan.team.reduce(top, lowest<wide>(), [](wide a, wide b) { return largest(a, b); });
    if (row.leads())
        keys[segment] = key_of<Format>(Format::narrow(top));
}

constexpr int SHARED_ENTRIES = 1024;

template <class Key> struct selection {
    int64_t k;
    int64_t segments; // of a row, or 0 if it is not divided
    int edge_mask, log_segment, segment_bits, position_bits;
    entry<Key> *lists; // two for each block, where they do not fit into shared memory
    Key *keys;         // of the segments
};

// A block for each row.
template <class Format, class Key = typename Format::bits>
__global__ void __launch_bounds__(SELECTORS) select_kernel(row_plan plan, row_teams block, selection<Key> job) {
    entry<Key> *best =
        job.k > SHARED_ENTRIES ? job.lists + 2 * job.k * blockIdx.x : block_shared<entry<Key>[2 * SHARED_ENTRIES]>();
    int64_t room = larger<int64_t>(job.k, SHARED_ENTRIES);
    entry<Key> *best_segments = best + room;
    for (int64_t row = blockIdx.x; row < plan.rows.count; row += gridDim.x) {
        row_start start = plan.rows.locate(row);
        line<Format> x = plan.line_at<Format>(start, X);
        auto segment_at = [&](int64_t i) { return entry<Key>{job.keys[row * job.segments + i], i}; };
        // The elements of the best segments, and then those before and after the row's vectors, which are in no
        // segment.
        int head = static_cast<int>(-start.of[X] & job.edge_mask);
        int64_t tail = plan.length - ((plan.length - head) & job.edge_mask), inner = job.k << job.log_segment;
        auto element_at = [&](int64_t i) {
            int64_t end = plan.length;
            if (job.segments && i < inner) {
                i = head + (best_segments[i >> job.log_segment].position << job.log_segment) +
                    (i & ((1 << job.log_segment) - 1));
                end = tail;
            } else if (job.segments) {
                i += i - inner < head ? -inner : tail - head - inner;
            }
            return entry<Key>{key_of<Format>(x.element(i < end ? i : 0)), i < end ? i : -1};
        };
        int64_t elements = job.segments ? inner + 2 * job.edge_mask : plan.length, count = INT64_MAX;
        if (job.segments) {
            Key least = select(block, job.segments, segment_at, job.segment_bits, job.k, best_segments).key;
            count = filter(elements, element_at, least, room, best);
        }
        if (count > room) {
            select(block, elements, element_at, job.position_bits, job.k, best);
            count = job.k;
        }
        if (count <= SELECTORS) {
            int64_t rank = rank_among(best, static_cast<int>(count));
            if (rank < job.k)
                write_entry<Format>(plan, start, rank, best[threadIdx.x].position);
            continue;
        }
        sort(best, count);
        for (int64_t rank = threadIdx.x; rank < job.k; rank += SELECTORS)
            write_entry<Format>(plan, start, rank, best[rank].position);
    }
}

template <class Part> struct selection_job {
    using key = typename Part::bits;

    const assay_call *call;
    row_plan plan;
    selection<key> job;
    int64_t blocks;
    size_t list_bytes;

    selection_job(const assay_call *of_call, const row_layout &layout, int64_t k)
        : call(of_call), plan(row_plan_of<Part>(call, layout, {BLOCK})), job{k} {
        // The two selections are least work when they have as many entries.
        constexpr int SLOTS = 4, MEMBER_ELEMENTS = SLOTS * Part::width, FEWEST_MEMBERS = Part::width > 1 ? 2 : 8;
        int segment = FEWEST_MEMBERS * MEMBER_ELEMENTS;
        while (segment < BLOCK * MEMBER_ELEMENTS && plan.length / k / segment > 2 * segment)
            segment *= 2;
        set_teams(plan, row_teams_of(call, segment / MEMBER_ELEMENTS, 1), SLOTS, Part::width);
        plan.is_ragged = false;
        job.segments = plan.length / segment >= 2 * k ? plan.chunks : 0;
        job.edge_mask = Part::width - 1;
        job.log_segment = __builtin_ctz(segment);
        job.segment_bits = whole_digits_for(job.segments);
        job.position_bits = whole_digits_for(plan.length);
        blocks = std::min(plan.rows.count, resident_threads(call) / SELECTORS);
        list_bytes = k > SHARED_ENTRIES ? blocks * 2 * k * sizeof(entry<key>) : 0;
    }

    size_t workspace_bytes() const { return list_bytes + plan.rows.count * job.segments * sizeof(key); }

    void run() const {
        selection<key> placed = job;
        placed.lists = static_cast<entry<key> *>(call->workspace);
        placed.keys = reinterpret_cast<key *>(static_cast<char *>(call->workspace) + list_bytes);
        launch_items(call, segment_kernel<Part>, divide_up(plan.rows.count * job.segments, plan.team.in_block),
                     plan.team.block(), plan, divisor_of(job.segments), placed.keys);
        launch(call->stream, select_kernel<typename Part::format>, grid_of(blocks), SELECTORS, plan,
               row_teams_of(call, SELECTORS, 1), placed);
    }
};

template <class Format> void take_step(row_step step) {
    constexpr int MOST_ROUNDS = 32;
    const assay_call *call = step.call;
    if (assay_element_count(call->outputs[0]) == 0)
        return;
    row_layout layout =
        row_layout_of(assay_axis_of(call), {call->inputs[0], call->outputs[0], call->outputs[1]}, 1 << X);
    int64_t k = assay_integer_of(call, "k", 0);
    bool selects = false;
    with_part<Format, 8, row_access::vectors>(layout, [&](auto part) {
        using Part = typename decltype(part)::type;
        row_plan plan = row_plan_of<Part>(call, layout, {BLOCK});
        if (plan.chunks > 1 || (k > MOST_ROUNDS && plan.team.groups > 1))
            selects = true;
        else if (!step.prepared)
            launch_items(call, rounds_kernel<Part>, plan.blocks, plan.team.block(), plan, static_cast<int>(k));
    });
    if (selects)
        with_part<Format, 4, row_access::ragged>(
            layout, [&](auto part) { step.take(selection_job<typename decltype(part)::type>(call, layout, k)); });
}

} // namespace

assay_status prepare_topk(const assay_call *call, assay_plan *prepared, assay_error *) {
    with_number(call->dtype, [&](auto format) { take_step<decltype(format)>({call, prepared}); });
    return ASSAY_OK;
}

assay_status run_topk(const assay_call *call, assay_error *error) {
    with_number(call->dtype, [&](auto format) { take_step<decltype(format)>({call, nullptr}); });
    return launch_status(call, error);
}
