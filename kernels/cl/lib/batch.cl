// What the printed functions of map_batch.cl stand on.

// The work-items that a map has: those from `first_item` up to `end_item`.
typedef struct { grid_t grid; index_t first_item, end_item; } share_t;

INLINE int has_item(share_t share, position_t item) { return item >= share.first_item && item < share.end_item; }

// One with no vectors.
#define NO_SHARE {{{0}}}
