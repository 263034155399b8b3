// One step of the QR factorisation of a panel that is too tall for one work-group, in place. For GPUs.
//
// A work-group takes `span` rows, and `shape` counts the groups. Step `s` finishes the reflection of column `s - 1`
// from the partial sums that all groups left, and applies it. In the same pass it takes the partial sums for column
// `s`: its squares, and its products with the later columns. A team of GROUP / PANEL takes a column.
//
// From the prelude: what the files included need. GROUP is at least PANEL.

#include "lib/panel.cl"
#include "lib/group_fold.cl"
#include "lib/reflector.cl"
#include "lib/team_max_and_sum.cl"

#define TEAM (GROUP / PANEL)

// What a group leaves: for each column a sum over the rows below the diagonal, of the step's column times `factor`.
// After those of a matrix's groups stands one more, whose `sums` are the row on the diagonal.
typedef struct { real_t sums[PANEL], largest, factor; } partial_t;

typedef struct { shape_t shape; index_t height, span; int width, step; layout_t panels; } args_t;

KERNEL householder_tall_panel(const args_t args, __global real_t *panels, __global partial_t *partials, __global real_t *scales) {
    __local group_fold_t fold;
    __local real_t shared[GROUP], sums[PANEL];
    const team_t team = {TEAM, 1};
    const coords_t coords = unravel(get_group_id(0), args.shape);
    const matrix_t panel = column_major_in(panels, args.panels, coords.along[1]);
    const int groups = args.shape.size[0], step = args.step, is_owed = step > 0, done = step - is_owed;
    const int column = ITEM / TEAM, member = ITEM % TEAM;
    __global partial_t *const fresh = partials + (2 * coords.along[1] + step % 2) * (groups + 1);
    __global const partial_t *const old = partials + (2 * coords.along[1] + 1 - step % 2) * (groups + 1);

    const real_t head = is_owed ? old[groups].sums[done] : 0;
    real_t largest = fabs(head), sum = 0;
    FOR_SHARED(other, 0, is_owed * groups) largest = OF(max, DTYPE)(largest, old[other].largest);
    const real_t factor = normalizer(group_max(largest, &fold));
    _Pragma("unroll 4") for (int other = member; other < is_owed * groups; other += TEAM) {
        const real_t ratio = factor / old[other].factor;
        sum += old[other].sums[column] * ratio * (column == done ? ratio : 1);
    }
    sum = team_sum(sum, team, shared);
    if (member == 0) sums[column] = sum;
    SYNC();
    const reflector_t reflector = reflector_of(head, sums[done], factor);
    if (is_owed && coords.along[0] == 0 && ITEM == 0) scales[coords.along[1] * args.width + done] = reflector.scale;
    SYNC();
    // What is taken off each column, in units of the reflection's vector.
    if (member == 0 && is_owed) sums[column] = reflector.scale * (old[groups].sums[column] + reflector.stretch * sum);
    SYNC();

    const index_t start = max(coords.along[0] * args.span, (index_t)done), end = LESSER((coords.along[0] + 1) * args.span, args.height);
    const int next = LESSER(step, args.width - 1);
    largest = 0;
    FOR_ROWS(rows, start, end, ITEM, GROUP) {
        real_t cleared[ITEM_ROWS], values[ITEM_ROWS];
        load_column(cleared, panel, rows, done);
        load_column(values, panel, rows, next);
        UNROLL_FOR(i, ITEM_ROWS) if (is_inside(rows, i)) {
            const index_t row = row_of(rows, i);
            const real_t v = row == done ? 1 : cleared[i] * factor * reflector.stretch;
            if (is_owed) *at(panel, row, done) = row == done ? reflector.image : v;
            if (next > done) *at(panel, row, next) = values[i] = less_product(values[i], v, sums[next]);
            if (row > step) largest = OF(max, DTYPE)(largest, fabs(values[i]));
        }
    }
    SYNC_ALL();
    largest = group_max(largest, &fold);
    // Subnormal numbers count here, since other groups may have larger ones.
    const real_t own_factor = normalizer(OF(max, DTYPE)(largest, OF(smallest_normal, DTYPE)));

    const int updates = is_owed & (column > step);
    sum = 0;
    FOR_ROWS(rows, start, (column >= step) & (column < args.width) ? end : 0, member, TEAM) {
        real_t values[ITEM_ROWS], vector[ITEM_ROWS], line[ITEM_ROWS];
        load_column(values, panel, rows, column);
        load_column(vector, panel, rows, done);
        load_column(line, panel, rows, step);
        UNROLL_FOR(i, ITEM_ROWS) if (is_inside(rows, i)) {
            const index_t row = row_of(rows, i);
            const real_t x = line[i] * own_factor;
            if (updates) *at(panel, row, column) = values[i] = less_product(values[i], row == done ? 1 : vector[i], sums[column]);
            if (row == step) fresh[groups].sums[column] = values[i];
            if (row > step) sum = OF(multiply_add, DTYPE)(x, column == step ? x : values[i], sum);
        }
    }
    sum = team_sum(sum, team, shared);
    if (member == 0) fresh[coords.along[0]].sums[column] = sum;
    if (ITEM == 0) {
        fresh[coords.along[0]].largest = largest;
        fresh[coords.along[0]].factor = own_factor;
    }
}
