// The QR factorisation of a panel that a work-group can hold in registers, a strip of columns at a time.
// For GPUs, where each step of householder_panel.cl waits for global memory many times.
//
// A work-item holds ITEM_ROWS rows of STRIP columns, and touches no other rows, so only sums pass between
// work-items. A strip first catches up with the reflections before it, and then finds its own.
//
// From the prelude: ITEM_ROWS, STRIP, and what lib/dense.cl needs. There are at most ITEM_ROWS * GROUP rows.

#include "lib/dense.cl"
#include "lib/group_fold.cl"
#include "lib/reflector.cl"

typedef struct { real_t values[ITEM_ROWS][STRIP]; } strip_t;

// A sum over the work-group for each column of a strip. The padding spreads the columns over the banks.
typedef struct { real_t items[STRIP][GROUP + PARTS], parts[STRIP][PARTS + 1], totals[STRIP]; } strip_sums_t;

INLINE int own_row(int i) { return i * GROUP + ITEM; }

// Reflects every column by `vector`, and moves it `shift` places towards the first.
INLINE void reflect(strip_t *strip, const real_t vector[ITEM_ROWS], real_t scale, int shift, __local strip_sums_t *sums) {
    UNROLL for (int column = shift; column < STRIP; column++) {
        real_t dot = 0;
        UNROLL_FOR(i, ITEM_ROWS) dot = OF(multiply_add, DTYPE)(vector[i], strip->values[i][column], dot);
        sums->items[column][ITEM] = dot;
    }
    SYNC();
    FOR_SHARED(piece, shift * PARTS, STRIP * PARTS) {
        const int column = piece / PARTS, part = piece % PARTS;
        sums->parts[column][part] = serial_fold(sums->items[column] + part, GROUP / PARTS, PARTS, 1);
    }
    SYNC();
    FOR_SHARED(column, shift, STRIP) sums->totals[column] = serial_fold(sums->parts[column], PARTS, 1, 1) * scale;
    SYNC();
    UNROLL for (int column = shift; column < STRIP; column++) {
        const real_t weight = sums->totals[column];
        UNROLL_FOR(i, ITEM_ROWS) strip->values[i][column - shift] = less_product(strip->values[i][column], vector[i], weight);
    }
}

typedef struct { int height, width; layout_t inputs, panels; } args_t;

KERNEL householder_register_panel(const args_t args, __global real_t *inputs, __global real_t *panels, __global real_t *scales) {
    __local strip_sums_t sums;
    __local group_fold_t fold;
    __local real_t own_scales[PANEL], head;
    const matrix_t input = matrix_in(inputs, args.inputs, get_group_id(0));
    const matrix_t panel = column_major_in(panels, args.panels, get_group_id(0));

    for (int first = 0; first < args.width; first += STRIP) {
        strip_t strip;
        real_t vector[ITEM_ROWS];
        UNROLL_FOR(i, ITEM_ROWS) UNROLL_FOR(column, STRIP) {
            const real_t value = *at(input, LESSER(own_row(i), args.height - 1), LESSER(first + column, args.width - 1));
            strip.values[i][column] = own_row(i) < args.height ? value : 0;
        }

        _Pragma("unroll 1") for (int step = 0; step < first; step++) {
            UNROLL_FOR(i, ITEM_ROWS) {
                const real_t stored = own_row(i) < args.height ? *at(panel, own_row(i), step) : 0;
                vector[i] = own_row(i) > step ? stored : own_row(i) == step;
            }
            reflect(&strip, vector, own_scales[step], 0, &sums);
        }

        // The columns move up through the first one, because an index that varied would put the strip in memory.
        _Pragma("unroll 1") for (int step = first; step < LESSER(first + STRIP, args.width); step++) {
            real_t largest = 0, squares = 0;
            UNROLL_FOR(i, ITEM_ROWS) {
                largest = OF(max, DTYPE)(largest, own_row(i) >= step ? fabs(strip.values[i][0]) : 0);
                if (own_row(i) == step) head = strip.values[i][0];
            }
            const real_t factor = normalizer(group_max(largest, &fold));
            UNROLL_FOR(i, ITEM_ROWS) {
                vector[i] = own_row(i) > step ? strip.values[i][0] * factor : 0;
                squares = OF(multiply_add, DTYPE)(vector[i], vector[i], squares);
            }
            squares = group_sum(squares, &fold);
            const reflector_t reflector = reflector_of(head, squares, factor);
            UNROLL_FOR(i, ITEM_ROWS) {
                const int row = own_row(i);
                vector[i] = row > step ? vector[i] * reflector.stretch : row == step;
                const real_t found = row > step ? vector[i] : row == step ? reflector.image : strip.values[i][0];
                if (row < args.height) *at(panel, row, step) = found;
            }
            if (ITEM == 0) own_scales[step] = scales[(size_t)get_group_id(0) * args.width + step] = reflector.scale;
            reflect(&strip, vector, reflector.scale, 1, &sums);
        }
    }
}
