// A GEMM on the tensor cores of NVIDIA's compute capability 9.0, in f16, bf16 or TF32.
//
// Two warpgroups compute a tile of 128 by 256. The operands arrive by `cp.async` in K tiles of 128 bytes,
// two stages ahead of the `wgmma`s, which are asynchronous too and read local memory themselves. A K tile
// is rows of 128 bytes in the hardware's swizzle: one for each line of a K-major operand, and otherwise one
// for each k of each 64 lines. An operand's rows start at multiples of 16 bytes, and TF32 ones are K-major.
//
// This leans on two things that NVIDIA does not document. It takes 144 KiB of local memory, where the
// device reports 48. And `wgmma` needs the PTX target sm_90a, where the driver compiles for sm_90, so
// those instructions are written as PTX comments: the host takes the built program's PTX, removes the
// markers, sets the target and builds that.
//
// From the prelude: LHS_K_MAJOR and RHS_K_MAJOR; TF32; and what the files included need.

#include "lib/gemm/product.cl"
#include "lib/nvidia/ptx.cl"

#define SM90A "//sm_90a "
#define TILE_ROWS 128
#define TILE_COLUMNS 256
#define STAGES 3
#define STAGE_BYTES ((TILE_ROWS + TILE_COLUMNS) * 128)
#define ELEMENT_BYTES (TF32 ? 4 : 2)
#define TILE_K (128 / ELEMENT_BYTES)
#define CHUNK (16 / ELEMENT_BYTES)
#define STRIPS 8

INLINE int2 strip_corner(int strip) { return (int2)(strip * 32, WARP * 16); }

#include "lib/nvidia/accumulators.cl"
#include "lib/gemm/matmul_args.cl"
#include "lib/gemm/store_tile.cl"

#define TEXT_EXPANDED(x) #x
#define TEXT(x) TEXT_EXPANDED(x)
#if TF32
#define FORM "m64n256k8.f32.tf32.tf32 "
#define TRANSPOSE_FLAGS ""
#else
#define FORM "m64n256k16.f32." HALF "." HALF " "
#define TRANSPOSE_FLAGS ", 1 - " TEXT(LHS_K_MAJOR) ", 1 - " TEXT(RHS_K_MAJOR)
#endif

// The 128 accumulators, as the operands of an `asm` and as its text.
#define SUMS_4(sums) "+f"((sums)[0]), "+f"((sums)[1]), "+f"((sums)[2]), "+f"((sums)[3])
#define SUMS_16(sums) SUMS_4(sums), SUMS_4(sums + 4), SUMS_4(sums + 8), SUMS_4(sums + 12)
#define SUMS_64(sums) SUMS_16(sums), SUMS_16(sums + 16), SUMS_16(sums + 32), SUMS_16(sums + 48)
#define SUMS_128(sums) SUMS_64(sums), SUMS_64(sums + 64)
#define TEN(t) "%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9,"
#define SUM_REGISTERS "{" TEN() TEN(1) TEN(2) TEN(3) TEN(4) TEN(5) TEN(6) TEN(7) TEN(8) TEN(9) TEN(10) TEN(11) \
    "%120,%121,%122,%123,%124,%125,%126,%127}"

// What a work-group reads of one operand.
typedef struct {
    __global const STORED(LHS) *corner;
    index_t line_stride, k_stride;
    int lines;
} source_t;

// How the hardware finds a `quarter` of a K tile: 1,024 bytes from each 8 rows to the next, and 8,192 from
// each 64 lines to the next where those lie across the rows.
INLINE ulong descriptor(uint k_tile, int k_major, int quarter) {
    const uint address = k_tile + quarter * (k_major ? 32 : 2048);
    return (address & 0x3FFFF) >> 4 | (k_major ? 1UL : 512UL) << 16 | 64UL << 32 | 1UL << 62;
}

// Starts copying the K tile of `width` lines that begins at `done` of the split's `length`.
INLINE void start_k_tile(uint target, int width, int k_major, source_t source, int done, int length) {
    const int first_row = ITEM / 8, along = ITEM % 8 * CHUNK, k_left = length - done;
    __global const STORED(LHS) *first = source.corner + done * source.k_stride;
    target += first_row * 128 + ((ITEM ^ first_row) % 8) * 16;
    first += first_row * (k_major ? source.line_stride : source.k_stride) + along;
    UNROLL for (int row = 0; row < width; row += GROUP / 8) {
        const int line = k_major ? row : row / 64 * 64, k = k_major ? 0 : row % 64;
        const int present = k_major ? line + first_row < source.lines : k + first_row < k_left;
        const int room = k_major ? k_left - along : source.lines - line - along;
        const index_t further = k_major ? line * source.line_stride : line + k * source.k_stride;
        start_copy(target + row * 128, first + further, present ? clamp(room, 0, CHUNK) * ELEMENT_BYTES : 0);
    }
}

INLINE void start_stage(uint stages, int step, source_t left, source_t right, int length) {
    const uint stage = stages + step % STAGES * STAGE_BYTES;
    if (step * TILE_K < length) {
        start_k_tile(stage, TILE_ROWS, LHS_K_MAJOR, left, step * TILE_K, length);
        start_k_tile(stage + TILE_ROWS * 128, TILE_COLUMNS, RHS_K_MAJOR, right, step * TILE_K, length);
    }
    commit_copies();
}

KERNEL matmul_hopper(const args_t args, __global const STORED(LHS) *restrict lhs,
                     __global const STORED(RHS) *restrict rhs FUSED_BUFFERS(memory)) {
    __local uint4 shared[STAGES * STAGE_BYTES / 16] __attribute__((aligned(1024)));
    const uint stages = LOCAL_ADDRESS(shared);
    const coords_t corner = tile_corner(&args);
    const int length = k_of_split(args.k, corner);
    const source_t left = {lhs + address_of(corner, args.lhs.layout), args.lhs.layout.stride[ROW],
                           args.lhs.k_stride, LESSER(args.rows - corner.along[ROW], TILE_ROWS)};
    const source_t right = {rhs + address_of(corner, args.rhs.layout), args.rhs.layout.stride[COLUMN],
                            args.rhs.k_stride, LESSER(args.columns - corner.along[COLUMN], TILE_COLUMNS)};

    tile_t tile = {{0}};
    UNROLL_FOR(step, STAGES - 1) start_stage(stages, step, left, right, length);
    for (int step = 0; step * TILE_K < length; step++) {
        AWAIT_COPIES(STAGES - 2);
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
        SYNC();
        const uint left_tile = stages + step % STAGES * STAGE_BYTES, right_tile = left_tile + TILE_ROWS * 128;
        asm volatile(SM90A "wgmma.fence.sync.aligned;" ::: "memory");
        UNROLL_FOR(quarter, 4) {
            asm volatile(SM90A "{.reg .pred add; setp.eq.u32 add, 0, 0; wgmma.mma_async.sync.aligned." FORM
                         SUM_REGISTERS ", %128, %129, add, 1, 1" TRANSPOSE_FLAGS ";}"
                         : SUMS_128(tile.sums)
                         : "l"(descriptor(left_tile + WARP / 4 * 8192, LHS_K_MAJOR, quarter)),
                           "l"(descriptor(right_tile, RHS_K_MAJOR, quarter)));
        }
        asm volatile(SM90A "wgmma.commit_group.sync.aligned;" ::: "memory");
        // Everyone has passed the barrier, so the last step's products have left their stage.
        start_stage(stages, step + STAGES - 1, left, right, length);
        asm volatile(SM90A "wgmma.wait_group.sync.aligned 0;" : SUMS_128(tile.sums) :: "memory");
    }

    const operands_t operands = FUSED_OPERANDS(memory, args.fused);
    store_tile(&tile, corner, &args, &operands);
}
