// What the GEMMs on `wgmma` share, in f16, bf16 or TF32.
//
// Each warpgroup computes 64 rows of the tile. The operands arrive by `cp.async` in K tiles of 128 bytes, two stages
// ahead of the products. With a fourth stage, one step's products are still running as the next ones are issued. With
// three, a compute unit has room for other work-groups, which fill that gap and the epilogue's.
//
// From the prelude: TILE_ROWS and TILE_COLUMNS; STAGES; LHS_K_MAJOR and RHS_K_MAJOR; TF32; LANES; and what
// lib/nvidia/ptx.cl needs. Before it: the kernel's `args_t` and `output_vector`, as for lib/gemm/store_tile.cl.

#include "lib/nvidia/ptx.cl"
#include "lib/nvidia/wgmma.cl"

#define AHEAD 2
#define BAND 16
#define STAGE_BYTES ((TILE_ROWS + TILE_COLUMNS) * 128)
#define ELEMENT_BYTES (TF32 ? 4 : 2)
#define TILE_K (128 / ELEMENT_BYTES)
#define CHUNK (16 / ELEMENT_BYTES)

// A work-item copies one chunk of every so many rows of a K tile.
#define COPIED_ROW (ITEM / 8)
#define COPIED_ALONG (ITEM % 8 * CHUNK)
#define FOR_COPIES(row, rows) UNROLL for (int row = 0; row < (rows); row += GROUP / 8)

#if TF32
#define FORM "m64n" TEXT(TILE_COLUMNS) "k8.f32.tf32.tf32"
#define TRANSPOSE_FLAGS ""
#else
#define FORM "m64n" TEXT(TILE_COLUMNS) "k16.f32." HALF "." HALF
#define TRANSPOSE_FLAGS ", 1 - " TEXT(LHS_K_MAJOR) ", 1 - " TEXT(RHS_K_MAJOR)
#endif
#if TILE_COLUMNS == 256
#define TILE_SUMS SUMS_128
#define TILE_OPERANDS REGISTERS_128 ", %128, %129"
#else
#define TILE_SUMS SUMS_64
#define TILE_OPERANDS REGISTERS_64 ", %64, %65"
#endif

typedef struct { float sums[TILE_COLUMNS / 2]; } tile_t;

// What a work-group reads of a matrix whose rows in memory start at multiples of 16 bytes.
typedef struct {
    __global const STORED(LHS) *corner;
    index_t line_stride, k_stride;
    int lines;
} source_t;

// Starts copying the K tile of `width` lines that begins at `done`, and has `k_left` before its end. Nothing is checked
// if it `is_whole`.
INLINE void start_k_tile(uint target, int width, int k_major, source_t source, int done, int k_left, int is_whole) {
    __global const STORED(LHS) *first = source.corner + done * (k_major ? 1 : source.k_stride);
    first += COPIED_ROW * (k_major ? source.line_stride : source.k_stride) + COPIED_ALONG;
    FOR_COPIES(row, width) {
        const int line = k_major ? row : row / 64 * 64, k = k_major ? 0 : row % 64;
        const int present = k_major ? line + COPIED_ROW < source.lines : k + COPIED_ROW < k_left;
        const int room = (k_major ? k_left : source.lines - line) - COPIED_ALONG;
        const index_t further = k_major ? line * source.line_stride : line + k * source.k_stride;
        start_copy(target + swizzled(COPIED_ROW, ITEM) + row * 128, first + further,
                   is_whole ? 16 : present ? clamp(room, 0, CHUNK) * ELEMENT_BYTES : 0);
    }
}

// Work-groups go down bands of rows, so that those which run together share operands in the cache.
INLINE coords_t banded_corner(shape_t shape) {
    coords_t corner = unravel(get_group_id(0), shape);
    const index_t top = corner.along[ROW] & -BAND;
    const position_t height = LESSER(shape.size[ROW] - top, BAND), within = (corner.along[ROW] - top) * shape.size[COLUMN] + corner.along[COLUMN];
    corner.along[ROW] = (top + within % height) * TILE_ROWS;
    corner.along[COLUMN] = within / height * TILE_COLUMNS;
    return corner;
}

INLINE uint stage_of(__local uint4 *shared, int step) { return LOCAL_ADDRESS(shared) + (uint)step % STAGES * STAGE_BYTES; }

// Waits for a stage and starts its products. The stage of AHEAD steps later is then free.
INLINE void begin_step(tile_t *tile, uint stage) {
    AWAIT_COPIES(AHEAD - 1);
    publish_copies();
    SYNC();
    begin_products();
    UNROLL_FOR(quarter, 4) {
        asm volatile(WGMMA(1, FORM, TILE_OPERANDS ", adds, 1, 1" TRANSPOSE_FLAGS)
                     : TILE_SUMS("+f", tile->sums)
                     : "l"(descriptor(stage + WARP / 4 * 8192, LHS_K_MAJOR, quarter)),
                       "l"(descriptor(stage + TILE_ROWS * 128, RHS_K_MAJOR, quarter)));
    }
    commit_products();
}

INLINE void end_step(void) { AWAIT_PRODUCTS(STAGES - AHEAD - 1); }

// The tile passes through local memory, so that the epilogue is a short loop over whole rows of vectors. Each vector's
// inputs are on their way while the one before it is computed.
INLINE void store_tile(tile_t *tile, __local float *shared, coords_t corner, const args_t *args, const operands_t *operands) {
    const int pitch = TILE_COLUMNS + 8, across = TILE_COLUMNS / LANES, down = GROUP / across;
    AWAIT_PRODUCTS(0);
    UNROLL_FOR(part, TILE_COLUMNS / 64) pin_sums(tile->sums + 32 * part);
    SYNC();
    UNROLL for (int i = 0; i < TILE_COLUMNS / 2; i += 2) {
        const int row = WARP * 16 + WARP_ROW + i % 4 * 4, column = i / 4 * 8 + WARP_COLUMN;
        *(__local float2 *)(shared + row * pitch + column) = (float2)(tile->sums[i], tile->sums[i + 1]);
    }
    SYNC();

    const index_t end = LESSER(args->rows, corner.along[ROW] + TILE_ROWS);
    corner.along[COLUMN] += ITEM % across * LANES;
    corner.along[ROW] += ITEM / across;
    shared += ITEM / across * pitch + ITEM % across * LANES;
    vector_t vector = output_vector(args, corner);
    if (vector.count <= 0 || vector.coords.along[ROW] >= end) return;
    inputs_t inputs, next_inputs;
    load_inputs(operands, vector, &inputs);
#pragma unroll 1
    for (; vector.coords.along[ROW] < end; shared += down * pitch) {
        vector_t next = vector;
        next.coords.along[ROW] += down;
        if (next.coords.along[ROW] < end) load_inputs(operands, next, &next_inputs);
        union { VECTOR(f32) whole; float part[LANES]; } sums;
        sums.whole = *(__local const VECTOR(f32) *)shared;
        store_roots(operands, &inputs, sums.part, vector);
        vector = next;
        inputs = next_inputs;
    }
}
