// Hestenes's one-sided Jacobi method, on squares of at most SIZE lines in local memory.
//
// A team of TEAM takes a matrix, with the product of its rotations below it. In a round, the columns whose numbers
// have the same sum, modulo the size, are paired, and a work-item makes a pair orthogonal. The work-group stops after
// a sweep that rotates nothing. A matrix that is done is left alone, so it does not depend on its neighbours.
//
// From the prelude: SIZE, a multiple of 4; TEAM; MOST_SWEEPS; and what lib/dense.cl needs.

#include "lib/dense.cl"

#define epsilon_f32 FLT_EPSILON
#define epsilon_f64 DBL_EPSILON
#define EPSILON OF(epsilon, DTYPE)
#define QUADS (SIZE / 4)

typedef JOIN(STORED(DTYPE), 4) real4_t;

// A column of the matrix, and then that of the rotations. The padding spreads the columns over the banks.
typedef real4_t column_t[2 * QUADS + 1];

INLINE real_t total(real4_t parts) { return (parts.x + parts.y) + (parts.z + parts.w); }

// Makes two columns orthogonal, and says whether they were not.
INLINE int rotate_pair(__local real4_t *first, __local real4_t *second) {
    real4_t firsts = 0, seconds = 0, products = 0;
    _Pragma("unroll 2") for (int i = 0; i < QUADS; i++) {
        firsts += first[i] * first[i];
        seconds += second[i] * second[i];
        products += first[i] * second[i];
    }
    const real_t a = total(firsts), b = total(seconds), dot = total(products);
    if (!(LESSER(a, b) > EPSILON * EPSILON / 16 && fabs(dot) > 2 * EPSILON * sqrt(a * b))) return 0;

    const real_t cotangent = (b - a) / (2 * dot);
    const real_t tangent = (cotangent < 0 ? -1 : 1) / (fabs(cotangent) + sqrt(1 + cotangent * cotangent));
    const real_t secant = sqrt(1 + tangent * tangent), sine = tangent / secant, half_tangent = tangent / (1 + secant);
    // Rutishauser's form: a cosine that was rounded to 1 would lengthen the columns every time.
    _Pragma("unroll 2") for (int i = 0; i < 2 * QUADS; i++) {
        const real4_t x = first[i], y = second[i];
        first[i] = x - sine * (y + half_tangent * x);
        second[i] = y + sine * (x - half_tangent * y);
    }
    return 1;
}

typedef struct { index_t count; int size; layout_t inputs, results; } args_t;

KERNEL jacobi(const args_t args, __global real_t *inputs, __global real_t *results) {
    __local column_t matrices[GROUP / TEAM][SIZE];
    __local int last_busy_sweep;
    __local column_t *const columns = matrices[ITEM / TEAM];
    const int member = ITEM % TEAM, size = args.size;
    const index_t number = (index_t)get_group_id(0) * (GROUP / TEAM) + ITEM / TEAM;
    const matrix_t input = matrix_in(inputs, args.inputs, LESSER(number, args.count - 1));

    for (int column = member; column < size; column += TEAM) {
        __local real_t *const elements = (__local real_t *)columns[column];
        _Pragma("unroll 4") for (int row = 0; row < SIZE; row++) {
            const real_t value = *at(input, LESSER(row, size - 1), column);
            elements[row] = row < size ? value : 0;
            elements[SIZE + row] = row == column;
        }
    }
    if (ITEM == 0) last_busy_sweep = -1;
    SYNC();

    for (int sweep = 0, is_busy = 1; is_busy && sweep < MOST_SWEEPS; sweep++) {
        for (int sum = 0; sum < size; sum++) {
            for (int pair = member; pair < size / 2; pair += TEAM) {
                const int up = sum / 2 + 1 + pair, down = sum - up;
                const int first = up < size ? up : up - size, second = down < 0 ? down + size : down;
                if (first != second && rotate_pair(columns[first], columns[second])) last_busy_sweep = sweep;
            }
            SYNC();
        }
        is_busy = last_busy_sweep == sweep;
        SYNC();
    }

    if (number >= args.count) return;
    const matrix_t result = column_major_in(results, args.results, number);
    for (int column = 0; column < size; column++) {
        for (int row = member; row < size; row += TEAM) *at(result, row, column) = ((__local real_t *)columns[column])[SIZE + row];
    }
}
