// One pass of a reduction of a fused expression: a fold, an argmax or an argmin.
//
// The axes of `shape` are the reduced ones, then the kept ones from `first_kept` on. Vectors lie along
// the innermost reduced axis, and their lanes are combined at the end; or, if `across`, along the
// innermost kept axis, and each lane is another output. That axis is `length` elements long, and
// `shape` counts its vectors.
//
// A team reduces `span` of the `steps` vectors that lead to one vector of outputs. If that takes several
// `splits`, each stores its result in `[splits, outputs]`, for another pass to reduce.
//
// From the prelude: what lib/partials.cl needs, and the expression as printer/mod.rs describes it; RESUMES,
// whether input 0 holds an earlier pass's values, and `earlier` their positions. If DENSE, there is one
// reduced axis, `across` is ACROSS, and every vector is whole and dense, so the loop has no branch.

#include "lib/partials.cl"
#include "lib/exchange.cl"

typedef struct {
    shape_t shape;
    int first_kept, across;
    index_t length, steps, span, splits, jobs, outputs;
    team_t team;
    fused_args_t fused;
} args_t;

INLINE int is_across(const args_t *args) { return DENSE ? ACROSS : args->across; }
INLINE int first_kept(const args_t *args) { return DENSE ? 1 : args->first_kept; }
INLINE index_t vectors_per_line(const args_t *args) { return (args->length + LANES - 1) / LANES; }

// Takes in the vector number `step` of the outputs at `kept`.
INLINE void take_step(const args_t *args, const operands_t *operands, __global const int *earlier,
                      coords_t kept, index_t step, partials_t *partials) {
    vector_t vector = {unravel_axes(step, args->shape, 0, first_kept(args)), is_across(args) ? first_kept(args) : 0};
    index_t begins = 0;
    UNROLL_FOR(axis, RANK) {
        vector.coords.along[axis] += kept.along[axis];
        if (axis == vector.axis) begins = vector.coords.along[axis] *= LANES;
    }
    vector.count = DENSE ? LANES : LESSER(args->length - begins, LANES);
    inputs_t inputs;
    load_inputs(operands, vector, &inputs);

    int found[RESUMES ? LANES : 1];
#if RESUMES
    load_i32(found, earlier, operands->args.input_0, vector);
#endif
    const index_t line = first_kept(args) == 1 ? 0 : step / vectors_per_line(args);
    const int first_position = is_across(args) ? step : line * args->length + begins, apart = !is_across(args);
    FOR_LANES(lane) {
        const value_t term = evaluate(operands, &inputs, lane);
        const int position = RESUMES ? found[lane * RESUMES] : first_position + lane * apart;
        extend(partials, lane, lane < vector.count ? term : identity(), position);
    }
}

#if THROUGH_LOCAL_MEMORY
// Leaves member 0 with the team's results in the first `count` lanes.
INLINE void merge_team(partials_t *partials, int count, team_t team, __local value_t values[][GROUP],
                       __local int positions[][GROUP]) {
    FOR_FIRST_LANES(lane, count) {
        values[lane][ITEM] = partials->values[lane];
        if (LOCATES) positions[lane][ITEM] = partials->positions[lane];
    }
    FOR_ROUNDS(reach, team) {
        SYNC();
        const int partner = partner_of(team, reach);
        if (member_of(team) < reach) FOR_FIRST_LANES(lane, count) {
            merge(partials, lane, values[lane][partner], LOCATES ? positions[lane][partner] : 0);
            values[lane][ITEM] = partials->values[lane];
            if (LOCATES) positions[lane][ITEM] = partials->positions[lane];
        }
    }
}
#endif

KERNEL reduce(const args_t args, __global STORED(OUTPUT) *output, __global value_t *split_values,
              __global int *split_positions, __global const int *earlier FUSED_BUFFERS(memory)) {
    const operands_t operands = FUSED_OPERANDS(memory, args.fused);
    const team_t team = args.team;
    const position_t job = job_of(team), target = job % args.jobs, split = job / args.jobs;
    const coords_t kept = unravel_axes(target, args.shape, first_kept(&args), args.shape.rank);
    const int across = is_across(&args);

    partials_t partials;
    clear(&partials);
    const index_t end = split < args.splits ? LESSER(args.steps, (index_t)(split + 1) * args.span) : 0;
    index_t step = split * args.span + member_of(team);
#if DENSE && !CPU_SHAPED
    // With four steps between two checks of the end, their loads are in flight together.
#pragma unroll 1
    while (step + 3 * team.size < end) {
        UNROLL for (int i = 0; i < 4; i++, step += team.size) take_step(&args, &operands, earlier, kept, step, &partials);
    }
#pragma unroll 1
#endif
    for (; step < end; step += team.size) take_step(&args, &operands, earlier, kept, step, &partials);

    if (!across) FOR_LANE_PAIRS(lane, reach) {
        merge(&partials, lane, partials.values[lane + reach], partials.positions[lane + reach]);
    }
#if SUBGROUP
    FOR_ROUNDS(reach, team) {
        const int position = LOCATES ? shuffle_word(partials.positions[0], partner_lane(reach)) : 0;
        merge(&partials, 0, OF(shuffle, DTYPE)(partials.values[0], partner_lane(reach)), position);
    }
#elif THROUGH_LOCAL_MEMORY
    __local value_t team_values[LANES][GROUP];
    __local int team_positions[LOCATES ? LANES : 1][GROUP];
    merge_team(&partials, across ? LANES : 1, team, team_values, team_positions);
#endif

    if (split >= args.splits || member_of(team) != 0) return;
    const results_t results = {output, split_values, split_positions};
    const index_t column = across ? target % vectors_per_line(&args) * LANES : 0;
    const index_t first = across ? target / vectors_per_line(&args) * args.length + column : target;
    FOR_FIRST_LANES(lane, across ? LESSER(args.length - column, LANES) : 1) {
        store_lane(&partials, lane, results, args.splits > 1, split * args.outputs, first + lane);
    }
}
