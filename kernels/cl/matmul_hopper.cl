// A matrix product on the tensor cores of NVIDIA's compute capability 9.0, in f16, bf16 or TF32.
//
// Two warpgroups compute a tile of 128 by 256, and `shape` counts the tiles. The factors arrive by
// asynchronous copies in slabs of 128 bytes of depth, two slabs ahead of the products, which are
// asynchronous too and read local memory themselves. A slab is rows of 128 bytes in the hardware's
// swizzle: one for each line, or if the factor is dense across its lines, one for each depth of each 64
// lines. A factor's rows start at multiples of 16 bytes, and TF32 factors are dense along the depth.
//
// This leans on two things that NVIDIA does not document. It takes 144 KiB of local memory, where the
// device reports 48. And `wgmma` needs the PTX target sm_90a, where the driver compiles for sm_90, so
// those instructions are written as PTX comments: the host takes the built program's PTX, removes the
// markers, sets the target and builds that.
//
// From the prelude: LHS_ALONG_DEPTH and RHS_ALONG_DEPTH; TF32; and what lib/product.cl and
// lib/nvidia/ptx.cl need.

#include "lib/product.cl"
#include "lib/tiled.cl"
#include "lib/nvidia/ptx.cl"

#define SM90A "//sm_90a "
#define TILE_ROWS 128
#define TILE_COLUMNS 256
#define STAGES 3
#define STAGE_BYTES ((TILE_ROWS + TILE_COLUMNS) * 128)
#define ELEMENT_BYTES (TF32 ? 4 : 2)
#define DEPTH (128 / ELEMENT_BYTES)
#define CHUNK (16 / ELEMENT_BYTES)

#define TEXT_EXPANDED(x) #x
#define TEXT(x) TEXT_EXPANDED(x)
#if TF32
#define FORM "m64n256k8.f32.tf32.tf32 "
#define TURNS ""
#else
#define FORM "m64n256k16.f32." HALF "." HALF " "
#define TURNS ", 1 - " TEXT(LHS_ALONG_DEPTH) ", 1 - " TEXT(RHS_ALONG_DEPTH)
#endif

#define SUMS_4(i) "+f"(tile[i]), "+f"(tile[i + 1]), "+f"(tile[i + 2]), "+f"(tile[i + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12)
#define SUMS_64(i) SUMS_16(i), SUMS_16(i + 16), SUMS_16(i + 32), SUMS_16(i + 48)
#define TEN(t) "%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9,"
#define SUM_REGISTERS "{" TEN() TEN(1) TEN(2) TEN(3) TEN(4) TEN(5) TEN(6) TEN(7) TEN(8) TEN(9) TEN(10) TEN(11) \
    "%120,%121,%122,%123,%124,%125,%126,%127}"

// How the hardware finds quarter `k` of a slab's depth: 1,024 bytes from each 8 rows to the next, and
// 8,192 from each 64 lines to the next where those lie across the rows.
INLINE ulong descriptor(uint slab, int along_depth, int k) {
    const uint address = slab + k * (along_depth ? 32 : 2048);
    return (address & 0x3FFFF) >> 4 | (along_depth ? 1UL : 512UL) << 16 | 64UL << 32 | 1UL << 62;
}

// Starts copying the slab of `width` lines at `corner`, where `lines` and `depth` of the factor remain.
INLINE void start_slab(uint slab, int width, int along_depth, __global const STORED(LHS) *corner,
                       index_t line_stride, index_t depth_stride, int lines, int depth) {
    const int first_row = ITEM / 8, along = ITEM % 8 * CHUNK;
    slab += first_row * 128 + ((ITEM ^ first_row) % 8) * 16;
    corner += first_row * (along_depth ? line_stride : depth_stride) + along;
    UNROLL for (int row = 0; row < width; row += GROUP / 8) {
        const int line = along_depth ? row : row / 64 * 64, k = along_depth ? 0 : row % 64;
        const int present = along_depth ? line + first_row < lines : k + first_row < depth;
        const int room = along_depth ? depth - along : lines - line - along;
        const index_t further = along_depth ? line * line_stride : line + k * depth_stride;
        start_copy(slab + row * 128, corner + further, present ? clamp(room, 0, CHUNK) * ELEMENT_BYTES : 0);
    }
}

#define START_STAGE(step) { \
    const uint stage = stages + (step) % STAGES * STAGE_BYTES; \
    const int done = (step) * DEPTH; \
    if (done < part_depth) { \
        start_slab(stage, TILE_ROWS, LHS_ALONG_DEPTH, lhs + done * lhs_step, lhs_layout.stride[ROW], lhs_step, \
                   height, part_depth - done); \
        start_slab(stage + TILE_ROWS * 128, TILE_COLUMNS, RHS_ALONG_DEPTH, rhs + done * rhs_step, \
                   rhs_layout.stride[COLUMN], rhs_step, width, part_depth - done); \
    } \
    COMMIT_COPIES(); \
}

KERNEL matmul_hopper(const shape_t shape, const index_t rows, const index_t columns, const index_t depth,
                     const index_t span, FACTOR_PARAMETERS FUSED_PARAMETERS) {
    __local uint4 memory[STAGES * STAGE_BYTES / 16] __attribute__((aligned(1024)));
    const uint stages = LOCAL_ADDRESS(memory);
    place_t corner = place_at(get_group_id(0), shape);
    corner.along[ROW] *= TILE_ROWS;
    corner.along[COLUMN] *= TILE_COLUMNS;
    const int part_depth = LESSER(depth - corner.along[PART] * span, span);
    const int height = LESSER(rows - corner.along[ROW], TILE_ROWS);
    const int width = LESSER(columns - corner.along[COLUMN], TILE_COLUMNS);
    lhs += address_of(corner, lhs_layout);
    rhs += address_of(corner, rhs_layout);

    float tile[128] = {0};
    UNROLL for (int step = 0; step < STAGES - 1; step++) START_STAGE(step)
    for (int step = 0; step * DEPTH < part_depth; step++) {
        AWAIT_COPIES(STAGES - 2);
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
        SYNC();
        const uint left = stages + step % STAGES * STAGE_BYTES, right = left + TILE_ROWS * 128;
        asm volatile(SM90A "wgmma.fence.sync.aligned;" ::: "memory");
        UNROLL for (int k = 0; k < 4; k++) {
            asm volatile(SM90A "{.reg .pred add; setp.eq.u32 add, 0, 0; wgmma.mma_async.sync.aligned." FORM
                         SUM_REGISTERS ", %128, %129, add, 1, 1" TURNS ";}"
                         : SUMS_64(0), SUMS_64(64)
                         : "l"(descriptor(left + WARP / 4 * 8192, LHS_ALONG_DEPTH, k)),
                           "l"(descriptor(right, RHS_ALONG_DEPTH, k)));
        }
        asm volatile(SM90A "wgmma.commit_group.sync.aligned;" ::: "memory");
        // Everyone has passed the barrier, so the last step's products have left their stage.
        START_STAGE(step + STAGES - 1)
        asm volatile(SM90A "wgmma.wait_group.sync.aligned 0;" : SUMS_64(0), SUMS_64(64) :: "memory");
    }

    FOR_BLOCK_RUNS(8, WARP * 16, block * 32, FINISH_TILE_RUN)
}
