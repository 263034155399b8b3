// The operands of a tiled product in local memory, where they arrive in K tiles.
//
// From the prelude: TILE_ROWS, TILE_COLUMNS and TILE_K; LANES, which is 4; SUM. Before it: `sum_t`.

// What a loader needs to know: a K tile holds values k by k, however memory runs.
typedef sum_t shared_t;
typedef union { VECTOR(SUM) whole; shared_t part[4]; } shared4_t;
#define TO_SHARED UNPACK
#define TRANSPOSES(k_major) (k_major)
// The padding keeps vectors aligned, and spreads a transposing loader's stores over the banks.
#define PITCH(lines) ((lines) + 4)

INLINE int shared_address(int lines, int k_major, int line, int k) { return k * PITCH(lines) + line; }

typedef struct {
    VECTOR(SUM) left[TILE_K * PITCH(TILE_ROWS) / 4], right[TILE_K * PITCH(TILE_COLUMNS) / 4];
} k_tiles_t;
