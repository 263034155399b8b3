// All-reduces over a whole work-group, for kernels whose every step waits for one. They merge up to 16 values
// between two barriers, where a tree merges two. Every work-item must get to each call.
//
// Before it: lib/dense.cl.

#define PARTS (GROUP >= 64 ? 16 : GROUP >= 16 ? 4 : 1)

typedef struct { real_t items[GROUP], parts[PARTS]; } group_fold_t;

INLINE real_t merged(real_t a, real_t b, int sums) { return sums ? a + b : OF(max, DTYPE)(a, b); }

// The sum or the largest of `count` values that are `apart`.
INLINE real_t serial_fold(__local const real_t *values, int count, int apart, int sums) {
    real_t total = values[0];
    UNROLL for (int i = 1; i < count; i++) total = merged(total, values[i * apart], sums);
    return total;
}

INLINE real_t group_fold(real_t value, int sums, __local group_fold_t *shared) {
    shared->items[ITEM] = value;
    SYNC();
    if (ITEM < PARTS) shared->parts[ITEM] = serial_fold(shared->items + ITEM, GROUP / PARTS, PARTS, sums);
    SYNC();
    return serial_fold(shared->parts, PARTS, 1, sums);
}

INLINE real_t group_sum(real_t value, __local group_fold_t *shared) { return group_fold(value, 1, shared); }
INLINE real_t group_max(real_t value, __local group_fold_t *shared) { return group_fold(value, 0, shared); }
