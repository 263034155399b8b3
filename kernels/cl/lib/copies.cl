// Copies: the elements along an axis that share their indices or their windows, such as an image's channels.
//
// A work-item takes up to COPIES of them, so it finds each address once, and has that many loads in flight. Its own are
// spread evenly over the axis, and its neighbours' stand beside them. From the prelude: COPIES.

// A work-item for each element of `shape`, which counts only first copies. There are so many `items`. The layout `number`
// gives the number of a work-item's first copy, the others follow `apart`, and the axis has `count` in all.
typedef struct { shape_t shape; layout_t number; index_t apart, count, items; } copies_t;

// A layout, and the `step` from one of a work-item's copies to the next.
typedef struct { layout_t layout; index_t step; } copied_t;

// How many copies the work-item at `coords` has, at least 1.
INLINE int own_copies(copies_t copies, coords_t coords) {
    const index_t left = copies.count - address_of(coords, copies.number);
    int own = 1;
    UNROLL_FOR(copy, COPIES - 1) own += (copy + 1) * copies.apart < left;
    return own;
}

// A work-item with fewer than COPIES reads its first again for the others, so that loads need no branch.
INLINE index_t copy_offset(copied_t copied, int copy, int own) { return copy < own ? copy * copied.step : 0; }
