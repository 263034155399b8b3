// One pass of a running fold along the middle axis of [outer, length, inner].
//
// A team walks `span` elements of one lane, a tile at a time. Each member folds a run, the members
// scan their totals through local memory, and a carry joins the tiles. Teams are numbered with the
// inner index fastest, then the part of the lane, then the outer index, which is also the layout of
// `totals` and `carries`.
//
// A lane of several parts takes three passes. The first, with `only_totals`, stores each part's
// fold; those are scanned; the third starts each part from the scanned total before it, in `carries`.
//
// From the prelude: what lib/run.cl and lib/fold.cl need; OUTPUT, a dtype; RESTARTS, whether there
// are flags at which the fold begins afresh.

#include "lib/run.cl"
#include "lib/fold.cl"
#include "lib/team.cl"

// The fold of a stretch of elements since its last restart, and whether it holds one.
typedef struct { value_t value; int restarted; } stretch_t;

INLINE stretch_t followed_by(stretch_t before, stretch_t after) {
    if (RESTARTS && after.restarted) return after;
    before.value = COMBINE(before.value, after.value);
    return before;
}

#define IN_TURN UNROLL for (int lane = 0; lane < LANES; lane++)

KERNEL scan(const shape_t shape, const index_t length, const index_t span, const index_t jobs,
            const team_t team, const int only_totals,
            __global const STORED(DTYPE) *input, const layout_t input_layout,
#if RESTARTS
            __global const uchar *restarts, const layout_t restarts_layout, __global uchar *totals_restarted,
#endif
            __global STORED(OUTPUT) *output, const layout_t output_layout,
            __global value_t *totals, __global const value_t *carries) {
    __local stretch_t shared[2][GROUP];
    const position_t job = job_of(team);
    const int member = member_of(team);
    place_t place = place_at(job, shape);
    const index_t part = place.along[1], end = job < jobs ? LESSER(length, (part + 1) * span) : 0;

    const stretch_t nothing = {IDENTITY, 0};
    stretch_t carry = nothing;
    if (job < jobs && part > 0 && !only_totals) carry.value = carries[job - shape.size[0]];

    int side = 0;
    for (index_t tile = 0; tile < span; tile += team.size * LANES) {
        place.along[1] = part * span + tile + member * LANES;
        const int count = LESSER(end - place.along[1], LANES);
        STORED(DTYPE) loaded[LANES];
        uchar flags[LANES];
        if (count > 0) {
            LOAD_RUN(DTYPE, loaded, input, address_of(place, input_layout), input_layout.stride[1], count)
#if RESTARTS
            LOAD_RUN(boolean, flags, restarts, address_of(place, restarts_layout), restarts_layout.stride[1], count)
#endif
        }
        stretch_t running[LANES], total = nothing;
        IN_TURN {
            if (lane < count) {
                const stretch_t next = {UNPACK(DTYPE, loaded[lane]), RESTARTS && flags[lane]};
                total = followed_by(total, next);
            }
            running[lane] = total;
        }

        stretch_t before = carry;
#if GROUP > 1
        // The two sides of `shared` take turns, so one barrier serves each round.
        for (int reach = 1;; reach *= 2) {
            side ^= 1;
            shared[side][ITEM] = total;
            SYNC();
            if (reach >= team.size) break;
            if (member >= reach) total = followed_by(shared[side][ITEM - reach], total);
        }
        if (member > 0) before = followed_by(carry, shared[side][ITEM - 1]);
        total = shared[side][ITEM - member + team.size - 1];
#endif
        carry = followed_by(carry, total);

        if (count > 0 && !only_totals) {
            STORED(OUTPUT) results[LANES];
            IN_TURN results[lane] = PACK(OUTPUT, followed_by(before, running[lane]).value);
            STORE_RUN(OUTPUT, results, output, address_of(place, output_layout), output_layout.stride[1], count)
        }
    }

    if (only_totals && job < jobs && member == 0) {
        totals[job] = carry.value;
#if RESTARTS
        totals_restarted[job] = carry.restarted;
#endif
    }
}
