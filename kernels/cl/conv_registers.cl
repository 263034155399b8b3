// A convolution by implicit GEMM in register tiles, with no local memory and no barrier.
//
// K counts the channels of each tap in turn, and the weights are in that order. So a work-item finds its places in the
// image once for each tap, and then only steps from channel to channel.
//
// From the prelude: LHS_K_MAJOR and LHS_WIDTH, for the left reader; and what the files included need.

#include "lib/gemm/product.cl"
#include "lib/gemm/sums.cl"
#include "lib/window.cl"

#define SIDE(name) left_##name
#define OPERAND LHS
#define LINES ITEM_ROWS
#define LINE_IN_TILE row_in_tile
#define K_MAJOR LHS_K_MAJOR
#define WIDTH LHS_WIDTH
#include "lib/gemm/reader.cl"

#define RHS_K_MAJOR 0
#define RHS_WIDTH 1

// One tap of the item's columns. One that is not `present` reads its channel's first element, and takes 0 instead.
typedef struct {
    __global const STORED(RHS) *input;
    position_t addresses[ITEM_COLUMNS];
    index_t channel_stride;
    int present;
} right_reader_t;

typedef struct { STORED(RHS) at[ITEM_COLUMNS][4]; } right_block_t;

INLINE void right_read(right_reader_t *reader, right_block_t *block, const int depth) {
    UNROLL_FOR(k, depth) UNROLL_FOR(column, ITEM_COLUMNS) {
        const STORED(RHS) element = reader->input[reader->addresses[column]];
        block->at[column][k] = reader->present >> column & 1 ? element : 0;
        reader->addresses[column] += reader->channel_stride;
    }
}

#include "lib/gemm/register_loop.cl"
#include "lib/gemm/conv_args.cl"
#include "lib/gemm/store_tile.cl"

// Has `reader` start at this tap and channel.
INLINE void right_seek(right_reader_t *reader, __global const STORED(RHS) *input, const args_t *args, coords_t corner,
                       position_t tap_number, index_t channel) {
    const tap_t tap = tap_at(tap_number, args->window);
    reader->input = input;
    reader->channel_stride = args->window.channel_stride;
    reader->present = 0;
    UNROLL for (int first = 0; first < ITEM_COLUMNS; first += 4) {
        const position_t column = LESSER(corner.along[COLUMN] + column_in_tile(first), args->columns - 4);
        coords_t image = corner;
        image.along[IMAGE] = column / args->pitch;
        const index_t plane = address_of(image, args->input) + channel * args->window.channel_stride;
        coords_t output = output_at(column % args->pitch, args->window);
        UNROLL_FOR(i, 4) {
            index_t address;
            const int present = reads_element(corner_of(output, args->window), tap, args->window, &address);
            reader->addresses[first + i] = plane + (present ? address : 0);
            reader->present |= present << (first + i);
            output = next_output(output, args->window);
        }
    }
}

KERNEL conv_registers(const args_t args, __global const STORED(LHS) *restrict weight,
                      __global const STORED(RHS) *restrict input FUSED_BUFFERS(memory)) {
    const coords_t corner = tile_corner(args.shape, TILE_ROWS, TILE_COLUMNS);
    left_reader_t left;
    left_begin(&left, weight + address_of(corner, args.weight.layout), args.weight.layout.stride[ROW],
               args.weight.k_stride, args.rows - corner.along[ROW]);
#if SUBGROUP && DIALECT == INTEL
    // All items of a sub-group have the same rows. Unless it is told so, Intel's compiler keeps these for each, and spills.
    UNROLL_FOR(row, ITEM_ROWS) left.lines[row] = sub_group_broadcast(left.lines[row], 0);
#endif
    tile_t tile;
    FOR_TILE(row, column) tile.sums[row][column] = 0;

    position_t k = corner.along[SPLIT] * args.k.per_split;
    for (int rest = k_of_split(args.k, corner); rest > 0;) {
        const index_t channel = k % args.channels;
        const int length = LESSER(args.channels - channel, rest);
        right_reader_t right;
        right_seek(&right, input, &args, corner, k / args.channels, channel);
        add_product(&tile, &left, &right, length);
        k += length;
        rest -= length;
    }

    const operands_t operands = FUSED_OPERANDS(memory, args.fused);
    store_tile(&tile, corner, &args, &operands);
}
