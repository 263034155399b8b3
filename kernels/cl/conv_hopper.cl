// A convolution by implicit GEMM on the tensor cores of NVIDIA's compute capability 9.0.
//
// Both operands are channels-last, with the channels padded to whole chunks of 16 bytes, and K counts those of each
// tap in turn. So a chunk of a K tile is one copy from one pixel. The padding is never read.
//
// From the prelude: what the files included need.

#include "lib/gemm/product.cl"
#include "lib/window.cl"
#include "lib/gemm/conv_args.cl"
#include "lib/nvidia/hopper.cl"

#define PIXELS (TILE_COLUMNS / (GROUP / 8))

// The columns that a work-item copies. Each corner's address includes its image's.
typedef struct { __global const STORED(RHS) *memory; tap_t corners[PIXELS]; } patches_t;

// The K tile of `step`, in the split that `begins` there.
INLINE void start_stage(__local uint4 *shared, int step, const args_t *args, source_t weights, const patches_t *patches,
                        index_t begins, int length) {
    const uint stage = stage_of(shared, step);
    const int done = step * TILE_K;
    if (done < length) {
        const position_t k = begins + done + COPIED_ALONG, padded = (args->channels + CHUNK - 1) & -CHUNK;
        const index_t channel = k % padded;
        const int room = done + COPIED_ALONG < length ? LESSER(args->channels - channel, CHUNK) : 0;
        start_k_tile(stage, TILE_ROWS, true, weights, done, COPIED_ALONG + room, false);

        const tap_t tap = tap_at(k / padded, args->window);
        UNROLL_FOR(i, PIXELS) {
            index_t address;
            const int present = reads_element(patches->corners[i], tap, args->window, &address);
            start_copy(stage + swizzled(COPIED_ROW, ITEM) + (TILE_ROWS + i * (GROUP / 8)) * 128,
                       patches->memory + (address + channel), present ? room * ELEMENT_BYTES : 0);
        }
    }
    commit_copies();
}

KERNEL conv_hopper(const args_t args, __global const STORED(LHS) *restrict weight,
                   __global const STORED(RHS) *restrict input FUSED_BUFFERS(memory)) {
    __local uint4 shared[STAGES * STAGE_BYTES / 16] __attribute__((aligned(1024)));
    const coords_t corner = banded_corner(args.shape);
    const index_t begins = corner.along[SPLIT] * args.k.per_split;
    const int length = k_of_split(args.k, corner);
    const source_t weights = {weight + address_of(corner, args.weight.layout), args.weight.layout.stride[ROW], 1,
                              LESSER(args.rows - corner.along[ROW], TILE_ROWS)};
    patches_t patches;
    patches.memory = input;
    UNROLL_FOR(i, PIXELS) {
        const position_t column = LESSER(corner.along[COLUMN] + COPIED_ROW + i * (GROUP / 8), args.columns - 1);
        coords_t image = corner;
        image.along[IMAGE] = column / args.pitch;
        patches.corners[i] = corner_at(column % args.pitch, args.window);
        patches.corners[i].address += address_of(image, args.input);
    }

    tile_t tile = {{0}};
    UNROLL_FOR(step, AHEAD) start_stage(shared, step, &args, weights, &patches, begins, length);
#pragma unroll 1
    for (int step = 0; step * TILE_K < length; step++) {
        begin_step(&tile, stage_of(shared, step));
        start_stage(shared, step + AHEAD, &args, weights, &patches, begins, length);
        end_step();
    }
    const operands_t operands = FUSED_OPERANDS(memory, args.fused);
    store_tile(&tile, (__local float *)shared, corner, &args, &operands);
}
