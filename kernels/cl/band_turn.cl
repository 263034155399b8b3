// One turn of Householder's reduction to tridiagonal form if SYMMETRIC, and to bidiagonal form if not. For GPUs.
//
// `rests` is what is left of the matrices; for the bidiagonal form it is transposed at every turn. It still owes
// the update of the turn before: less `w v^T`, and if SYMMETRIC less `v w^T`, too. A turn finds the reflector of
// the first column, and then in one pass updates the other columns and multiplies them by it. So it reads and
// writes them once, and takes one launch.
//
// Each work-group works the reflector out for itself, and a matrix's first stores it. A team then takes a column,
// and `shape` counts the teams. `vectors` holds each matrix's `v` and product, of this turn and the one before.
//
// From the prelude: SYMMETRIC, and what the files included need.

#include "lib/panel.cl"
#include "lib/group_fold.cl"
#include "lib/reflector.cl"
#include "lib/team_max_and_sum.cl"

// The row that the first column is cleared below.
#define HEAD SYMMETRIC

// The update that is owed: `w` is `product` less `overlap` times `v`.
typedef struct { __global const real_t *v, *product; real_t overlap; int exists; } update_t;

// The elements of its two vectors on one line.
typedef struct { real_t v, w; } factors_t;

INLINE factors_t factors_at(update_t update, index_t line) {
    const real_t v = update.v[line], product = update.product[line];
    const real_t w = SYMMETRIC ? less_product(product, update.overlap, v) : product;
    const factors_t factors = {update.exists ? v : 0, update.exists ? w : 0};
    return factors;
}

// The two products are rounded alike, which keeps a symmetric matrix so.
INLINE real_t updated(real_t value, factors_t row, factors_t column) {
    return SYMMETRIC ? value - (row.w * column.v + row.v * column.w) : less_product(value, row.w, column.v);
}

INLINE real_t in_first_column(matrix_t rest, update_t update, index_t row) {
    return updated(*at(rest, row, 0), factors_at(update, row), factors_at(update, 0));
}

INLINE real_t overlap_of(update_t update, index_t height, real_t scale, __local group_fold_t *fold) {
    real_t dot = 0;
    FOR_ROWS(rows, 0, height, ITEM, GROUP) UNROLL_FOR(i, ITEM_ROWS) {
        const real_t term = update.v[safe_row(rows, i)] * update.product[safe_row(rows, i)];
        dot += is_inside(rows, i) ? term : 0;
    }
    return group_sum(dot, fold) * scale / 2;
}

INLINE real_t largest_of(matrix_t rest, update_t update, index_t height, __local group_fold_t *fold) {
    real_t largest = 0;
    FOR_ROWS(rows, HEAD, height, ITEM, GROUP) UNROLL_FOR(i, ITEM_ROWS) {
        largest = OF(max, DTYPE)(largest, fabs(in_first_column(rest, update, safe_row(rows, i))));
    }
    return group_max(largest, fold);
}

INLINE real_t squares_of(matrix_t rest, update_t update, index_t height, real_t factor, __local group_fold_t *fold) {
    real_t squares = 0;
    FOR_ROWS(rows, HEAD + 1, height, ITEM, GROUP) UNROLL_FOR(i, ITEM_ROWS) {
        const real_t value = in_first_column(rest, update, safe_row(rows, i)) * factor;
        squares += is_inside(rows, i) ? value * value : 0;
    }
    return group_sum(squares, fold);
}

typedef struct { shape_t shape; index_t size, turn, turns, height, width; team_t team; layout_t rests, results; } args_t;

KERNEL band_turn(const args_t args, __global real_t *rests, __global real_t *results, __global real_t *vectors,
                 __global real_t *scales) {
    __local group_fold_t fold;
    __local real_t shared[GROUP];
    const coords_t coords = unravel(job_of(args.team), args.shape);
    const index_t number = coords.along[1], column = 1 + coords.along[0], height = args.height;
    const matrix_t rest = matrix_in(rests, args.rests, number), result = matrix_in(results, args.results, number);
    __global real_t *const fresh = vectors + (4 * number + args.turn % 2 * 2) * args.size;
    __global real_t *const old = vectors + (4 * number + 2 - args.turn % 2 * 2) * args.size;
    scales += number * args.turns + args.turn;

    update_t update = {old, old + args.size, 0, args.turn > 0};
#if SYMMETRIC
    update.overlap = overlap_of(update, height, update.exists ? scales[-1] : 0, &fold);
#endif
    const real_t factor = normalizer(largest_of(rest, update, height, &fold));
    const real_t squares = squares_of(rest, update, height, factor, &fold);
    const reflector_t reflector = reflector_of(in_first_column(rest, update, LESSER(HEAD, height - 1)), squares, factor);

    const factors_t own = factors_at(update, LESSER(column, args.width - 1)), first = factors_at(update, 0);
    const int member = member_of(args.team);
    real_t dot = 0;
    FOR_ROWS(rows, HEAD, column < args.width ? height : 0, member, args.team.size) {
        real_t values[ITEM_ROWS];
        load_column(values, rest, rows, column);
        UNROLL_FOR(i, ITEM_ROWS) {
            const index_t row = safe_row(rows, i);
            const factors_t factors = factors_at(update, row);
            const real_t v = updated(*at(rest, row, 0), factors, first) * factor * reflector.stretch;
            values[i] = updated(values[i], factors, own);
            dot = OF(multiply_add, DTYPE)(is_inside(rows, i) ? values[i] : 0, row == HEAD ? 1 : v, dot);
        }
        UNROLL_FOR(i, ITEM_ROWS) if (is_inside(rows, i)) *at(rest, row_of(rows, i), column) = values[i];
    }
    dot = team_sum(dot, args.team, shared);
    if (member == 0 && column < args.width) fresh[args.size + column - 1] = dot * reflector.scale;

    if (coords.along[0] >= GROUP / args.team.size) return;
    if (ITEM == 0) *scales = reflector.scale;
    FOR_ROWS(rows, 0, height, ITEM, GROUP) {
        real_t values[ITEM_ROWS];
        UNROLL_FOR(i, ITEM_ROWS) values[i] = in_first_column(rest, update, safe_row(rows, i));
        UNROLL_FOR(i, ITEM_ROWS) if (is_inside(rows, i)) {
            const index_t row = row_of(rows, i);
            const real_t v = values[i] * factor * reflector.stretch;
            *at(result, row, 0) = row > HEAD ? v : row == HEAD ? reflector.image : values[i];
            if (row >= HEAD) fresh[row - HEAD] = row > HEAD ? v : 1;
        }
    }
}
