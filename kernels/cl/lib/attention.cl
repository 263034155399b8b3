// What the attention kernels share. They walk the keys a block at a time, keeping each query's largest
// score, its total weight and its weighted values, rescaled whenever the largest score grows. So no
// matrix of scores is ever stored.
//
// Layouts are over a matrix's columns and rows, the heads that share a key head, the key heads and the
// batch. `shape` counts the work-groups along the output's axes.
//
// From the prelude: DTYPE; MASKED, whether there is a mask; and if so MASK, its dtype, and MASK_HIDES,
// whether that is bool. A query sees the keys up to its own number plus `diagonal`.

#if MASKED
#define MASK_PARAMETERS , __global const STORED(MASK) *restrict mask, const layout_t mask_layout
#define MASK_AT(q, k) mask[mask_start + LESSER(q, queries - 1) * mask_layout.stride[1] \
                                      + LESSER(k, keys - 1) * mask_layout.stride[0]]
#define FIND_MASK const index_t mask_start = address_of(head, mask_layout);
#if MASK_HIDES
#define WITH_MASK(score, q, k) (MASK_AT(q, k) ? (score) : -INFINITY)
#else
#define WITH_MASK(score, q, k) ((score) + UNPACK(MASK, MASK_AT(q, k)))
#endif
#else
#define MASK_PARAMETERS
#define FIND_MASK
#define WITH_MASK(score, q, k) (score)
#endif

#define ATTENTION_PARAMETERS \
    const shape_t shape, const index_t queries, const index_t keys, const index_t depth, const index_t width, \
    const index_t diagonal, const float scale, \
    __global const STORED(DTYPE) *restrict query, const layout_t query_layout, \
    __global const STORED(DTYPE) *restrict key, const layout_t key_layout, \
    __global const STORED(DTYPE) *restrict value, const layout_t value_layout, \
    __global STORED(DTYPE) *restrict output, const layout_t output_layout MASK_PARAMETERS

// Moves the inputs' pointers to this group's head, and declares the corner of its block of the output and the
// end of the keys that it sees. Late queries see the most keys, so they go first.
#define BEGIN_ATTENTION(block_rows, block_columns) \
    place_t head = place_at(get_group_id(0), shape); \
    const index_t first_query = (shape.size[1] - 1 - head.along[1]) * (block_rows); \
    const index_t first_column = head.along[0] * (block_columns); \
    const index_t keys_end = LESSER(keys, first_query + (block_rows) + diagonal); \
    head.along[0] = head.along[1] = 0; \
    query += address_of(head, query_layout); \
    key += address_of(head, key_layout); \
    value += address_of(head, value_layout); \
    const index_t output_start = address_of(head, output_layout); \
    FIND_MASK

// Whether any key before `end` is hidden from any of the group's queries, or is no key at all.
#define SOME_HIDDEN(end) ((end) > keys || (end) - 1 > first_query + diagonal)
#define IS_HIDDEN(q, k) (((k) >= keys) | ((k) > (q) + diagonal))

// What to take off the scores. While every key so far is hidden, any finite number will do.
#define SHIFT(largest) ((largest) == -INFINITY ? 0.0f : (largest))
#define INVERSE(total) ((total) == 0 ? 0.0f : 1 / (total))
