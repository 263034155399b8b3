// What the kernels of flash attention share. They walk the keys a block at a time, with an online softmax:
// each query keeps its largest score, its total weight and its weighted values, which are rescaled whenever
// the largest score grows.
//
// Layouts are over a matrix's columns and rows, the heads that share a key head, the key heads and the
// batch. `shape` counts the work-groups along the output's axes.
//
// The backward pass is two such walks, so that no two work-groups add to one sum. The first is over the keys, finds the
// gradient of the queries, and saves each query's `statistics_t`. The second is over the queries, for the keys and the
// values. There `output` is the layout of the output's gradient.
//
// From the prelude: DTYPE; MASKED, whether there is a mask; MASK, its dtype; MASK_HIDES, whether that
// is bool; DROPS, whether there are seeds for dropout; and BACKWARD.

#include "lib/team.cl"

typedef STORED(DTYPE) element_t;
typedef STORED(MASK) mask_t;

typedef struct {
    shape_t shape;
    index_t queries, keys, head_dim, value_dim, threshold;
    // A query sees the keys up to its own number plus this.
    index_t diagonal;
    float scale;
    layout_t query, key, value, output, mask, seeds;
    // Those of attention_decode.cl.
    team_t team;
#if BACKWARD
    // The heads that share a key head.
    index_t sharing;
    // The first result is the gradient of the queries or of the keys, and the second that of the values.
    layout_t mean, statistics, results[2];
#endif
} args_t;

// What to take off a query's scores, what then turns their exponentials into weights, its element of the op's `mean`, and
// the bits of its seed.
typedef float4 statistics_t;
#define SHIFT x
#define INVERSE y
#define MEAN z
#define SEED w

#define SPLIT_AXIS 5

// The block of the output that a work-group computes.
typedef struct {
    // Those of its head, with 0 for the row and the column.
    coords_t head;
    index_t first_query, first_column;
    // The end of the keys that it sees.
    index_t keys_end;
} block_t;

// Late queries see the most keys, so they go first.
INLINE block_t block_of_group(const args_t *args, int rows, int columns) {
    block_t block = {unravel(get_group_id(0), args->shape)};
    block.first_query = (args->shape.size[1] - 1 - block.head.along[1]) * rows;
    block.first_column = block.head.along[0] * columns;
    block.keys_end = LESSER(args->keys, block.first_query + rows + args->diagonal);
    block.head.along[0] = block.head.along[1] = 0;
    return block;
}

// The same in the walk over the queries. `first_query` is the first that sees any of the block's keys.
typedef struct { coords_t head; index_t first_key, first_column, first_query; } key_block_t;

INLINE key_block_t key_block_of_group(const args_t *args, int rows, int columns) {
    key_block_t block = {unravel(get_group_id(0), args->shape)};
    block.first_key = block.head.along[1] * rows;
    block.first_column = block.head.along[0] * columns;
    block.first_query = clamp(block.first_key - args->diagonal, (index_t)0, args->queries);
    block.head.along[0] = block.head.along[1] = 0;
    return block;
}

// The scaled dot product of a query and a key with the mask, where either may lie past the end. `mask` points at
// that of the head.
INLINE float masked(float score, const args_t *args, __global const mask_t *mask, index_t query, index_t key) {
    if (!MASKED) return score;
    const mask_t entry = mask[LESSER(query, args->queries - 1) * args->mask.stride[1]
                              + LESSER(key, args->keys - 1) * args->mask.stride[0]];
    return !MASK_HIDES ? score + UNPACK(MASK, entry) : entry != 0 ? score : -INFINITY;
}

// `seeds` points at those of the head, and the query may lie past the end.
INLINE uint seed_of(const args_t *args, __global const uint *seeds, index_t query) {
    return DROPS ? seeds[LESSER(query, args->queries - 1) * args->seeds.stride[1]] : 0;
}

// What dropout leaves of a number that belongs to a query with this `seed` and a key. See `Attention::draw`.
INLINE float kept(float number, const args_t *args, uint seed, index_t key) {
    uint bits = seed + 0x9e3779b9u * (uint)key;
    bits = (bits ^ bits >> 16) * 0x85ebca6bu;
    bits = (bits ^ bits >> 13) * 0xc2b2ae35u;
    return DROPS && bits >> 8 < (uint)args->threshold ? 0.0f : number;
}

// Whether the key is no key at all, or stands after those that the query sees.
INLINE int is_hidden(const args_t *args, index_t query, index_t key) {
    return (key >= args->keys) | (key > query + args->diagonal);
}

// The same so many queries and keys further on. With those as constants, no register is kept for each query or key.
INLINE int is_hidden_beyond(const args_t *args, index_t query, index_t key, int queries, int keys) {
    return (keys >= args->keys - key) | (keys - queries > query + args->diagonal - key);
}

// The same in the walk over the queries, which may be no queries at all.
INLINE int is_unseen_beyond(const args_t *args, index_t query, index_t key, int queries, int keys) {
    return (queries >= args->queries - query) | (keys - queries > query + args->diagonal - key);
}

// What to take off the scores. While every key so far is hidden, any finite number will do.
INLINE float shift_for(float largest) { return largest == -INFINITY ? 0.0f : largest; }

INLINE float inverse_of(float total) { return total == 0 ? 0.0f : 1 / total; }
