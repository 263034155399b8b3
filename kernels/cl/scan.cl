// One pass of an inclusive scan along the middle axis of [outer, length, inner].
//
// A team walks `span` elements of one line, a tile at a time. Each member folds a vector, the members
// scan their totals through local memory, and a carry joins the tiles. Teams are numbered with the
// inner index fastest, then the split of the line, then the outer index, which is also the layout of
// `totals` and `carries`.
//
// A line of several splits takes three passes (reduce, then scan). The first, with `only_totals`, stores
// each split's fold; those are scanned; the third starts each split from the total before it, in `carries`.
//
// From the prelude: what lib/fold.cl needs; OUTPUT, a dtype; RESTARTS, whether the scan is segmented by
// flags of the dtype FLAG, at which the fold begins afresh.

#include "lib/fold.cl"
#include "lib/team.cl"

typedef struct {
    shape_t shape;
    index_t length, span, jobs;
    team_t team;
    int only_totals;
    layout_t input, output;
#if RESTARTS
    layout_t restarts;
#endif
} args_t;

// The fold of a stretch of elements since its last restart, and whether it holds one.
typedef struct { value_t value; int restarted; } stretch_t;

INLINE stretch_t followed_by(stretch_t before, stretch_t after) {
    if (RESTARTS && after.restarted) return after;
    before.value = combine(before.value, after.value);
    return before;
}

KERNEL scan(const args_t args, __global const STORED(DTYPE) *input, __global STORED(OUTPUT) *output,
            __global value_t *totals, __global const value_t *carries
#if RESTARTS
            , __global const uchar *restarts, __global uchar *totals_restarted
#endif
) {
    __local stretch_t shared[2][GROUP];
    const team_t team = args.team;
    const position_t job = job_of(team);
    const int member = member_of(team);
    vector_t vector = {unravel(job, args.shape), 1};
    const index_t split = vector.coords.along[1];
    const index_t end = job < args.jobs ? LESSER(args.length, (split + 1) * args.span) : 0;

    const stretch_t nothing = {identity(), 0};
    stretch_t carry = nothing;
    if (job < args.jobs && split > 0 && !args.only_totals) carry.value = carries[job - args.shape.size[0]];

    int side = 0;
    for (index_t tile = 0; tile < args.span; tile += team.size * LANES) {
        vector.coords.along[1] = split * args.span + tile + member * LANES;
        vector.count = LESSER(end - vector.coords.along[1], LANES);
        STORED(DTYPE) loaded[LANES];
        uchar flags[LANES];
        if (vector.count > 0) {
            TYPED(load, DTYPE)(loaded, input, args.input, vector);
#if RESTARTS
            TYPED(load, FLAG)(flags, restarts, args.restarts, vector);
#endif
        }
        stretch_t running[LANES], total = nothing;
        UNROLL_FOR(lane, LANES) {
            if (lane < vector.count) {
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

        if (vector.count > 0 && !args.only_totals) {
            STORED(OUTPUT) results[LANES];
            UNROLL_FOR(lane, LANES) results[lane] = PACK(OUTPUT, followed_by(before, running[lane]).value);
            TYPED(store, OUTPUT)(results, output, args.output, vector);
        }
    }

    if (args.only_totals && job < args.jobs && member == 0) {
        totals[job] = carry.value;
#if RESTARTS
        totals_restarted[job] = carry.restarted;
#endif
    }
}
