// Reductions over the same rows, fused with the maps around them: reduce, map, reduce, map.
//
// The axes of `shape` are the reduced ones, then the kept ones from `first_kept` on. Vectors lie along
// the innermost reduced axis; or, if ACROSS, along the innermost kept axis, and each lane then belongs
// to another row. That axis is `length` elements long, and `shape` counts its vectors.
//
// A team takes one row, or LANES neighbouring ones, of `steps` vectors. It goes over them once for each
// of the FOLDING passes, and once more if it STORES_ELEMENTS. Each member loads BATCH vectors at a time.
// If IN_REGISTERS, those are all that it has, and stay there from pass to pass.
//
// A split reduction has an outermost axis for the splits, with `jobs_per_split` teams in each, which
// take `span` of the steps.
//
// If it REALIGNS, a row is cut into the vectors that are aligned in the layout `leader`.
//
// From the prelude: the constants above; ONE_AXIS, if just one is reduced; WHOLE, if no vector is cut
// short; and the types and functions of the expression, which printer/passes.rs describes.

typedef struct {
    shape_t shape;
    int first_kept;
    index_t length, steps, span, jobs, jobs_per_split;
    team_t team;
#if REALIGNS
    layout_t leader;
#endif
    fused_args_t fused;
} args_t;

// A member's way along its row.
typedef struct {
    shape_t shape;
    int first_kept;
    index_t length;
    // Where the row begins.
    coords_t row;
    // This member's first step, how far apart its steps are, and the end of the team's.
    index_t first, advance, end;
    // How far the row's first element is past an aligned address.
    int skew;
} walk_t;

INLINE vector_t vector_at(const walk_t *walk, index_t step) {
    vector_t vector = {unravel_axes(step, walk->shape, 0, walk->first_kept), ACROSS ? walk->first_kept : 0, LANES};
    UNROLL_FOR(axis, RANK) {
        vector.coords.along[axis] += walk->row.along[axis];
        if (axis == vector.axis) {
            vector.coords.along[axis] *= LANES;
            if (!WHOLE) vector.count = LESSER(walk->length - vector.coords.along[axis], LANES);
        }
    }
    if (REALIGNS) realign(&vector, walk->length, walk->skew);
    return vector;
}

// Pass number FOLDING stores elements, and the earlier ones add them to `partials`.
INLINE void run_pass(int pass, const walk_t *walk, const operands_t *operands, const row_t *row,
                     inputs_t inputs[BATCH], partials_t *partials) {
    index_t first = walk->first;
    do {
        // A step past the end reads the last one again. With no branch, the loads are in flight together.
        vector_t vectors[BATCH];
        UNROLL_FOR(i, BATCH) {
            vectors[i] = vector_at(walk, LESSER(first + i * walk->advance, walk->end - 1));
            load_inputs(operands, pass, vectors[i], &inputs[i]);
        }
        UNROLL_FOR(i, BATCH) {
            const int is_inside = GROUP * BATCH == 1 || first + i * walk->advance < walk->end;
            if (pass < FOLDING) {
                accumulate(operands, pass, &inputs[i], row, is_inside ? vectors[i].count : 0, partials);
            } else if (is_inside) {
                store_elements(operands, vectors[i], &inputs[i], row);
            }
        }
        first += BATCH * walk->advance;
    } while (!IN_REGISTERS && first < walk->end);
}

KERNEL map_reduce(const args_t args FUSED_BUFFERS(memory)) {
    TEAM_MEMORY(ulong, exchange);
    const operands_t operands = FUSED_OPERANDS(memory, args.fused);
    const team_t team = args.team;

    // A team that is left over repeats the last job, for the sake of the barriers, and stores nothing.
    const int is_spare = job_of(team) >= args.jobs;
    const position_t job = is_spare ? args.jobs - 1 : job_of(team);
    const index_t start = job / args.jobs_per_split * args.span;
    walk_t walk = {args.shape, ONE_AXIS ? 1 : args.first_kept, args.length};
    walk.row = unravel_axes(job, args.shape, walk.first_kept, args.shape.rank);
    walk.first = start + member_of(team);
    walk.advance = GROUP == 1 ? 1 : team.size;
    walk.end = LESSER(args.steps, start + args.span);
#if REALIGNS
    walk.skew = address_of(walk.row, args.leader) & (LANES - 1);
    walk.end = (args.length + walk.skew + LANES - 1) / LANES;
#endif
    vector_t head = vector_at(&walk, 0);

    row_t row;
    partials_t partials;
    inputs_t inputs[BATCH];
    begin_row(&operands, head, &row, &partials);
    UNROLL_FOR(pass, FOLDING) {
        run_pass(pass, &walk, &operands, &row, inputs, &partials);
        end_pass(&operands, pass, team, exchange, &partials, &row);
    }
    if (is_spare) return;
    if (STORES_ELEMENTS) run_pass(FOLDING, &walk, &operands, &row, inputs, &partials);
    if (!ACROSS) head.count = 1;
    if (member_of(team) == 0) store_row(&operands, head, &row);
}
