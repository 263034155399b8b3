// A map in which some input is dense along axis 1 while the outputs are dense along axis 0.
//
// Each work-item computes a square of LANES by LANES elements. It loads such an input by columns and
// transposes it in registers, so that both sides move as vectors, with no local memory. A work-group
// covers a tile of squares, ACROSS wide, and `shape` counts tiles along its first two axes.
//
// From the prelude: ACROSS, and the expression's types and functions, which printer/mod.rs describes.

typedef struct { shape_t shape; index_t width, height; fused_args_t fused; } args_t;

KERNEL map_transposed(const args_t args FUSED_BUFFERS(memory)) {
    const operands_t operands = FUSED_OPERANDS(memory, args.fused);
    coords_t corner = unravel(get_group_id(0), args.shape);
    corner.along[0] = (corner.along[0] * ACROSS + ITEM % ACROSS) * LANES;
    corner.along[1] = (corner.along[1] * (GROUP / ACROSS) + ITEM / ACROSS) * LANES;
    if (corner.along[0] >= args.width || corner.along[1] >= args.height) return;
    vector_t vector = {corner, 0, LESSER(args.width - corner.along[0], LANES)};
    const int rows = LESSER(args.height - corner.along[1], LANES);

    squares_t squares;
    load_squares(&operands, vector, rows, &squares);
    UNROLL_FOR(row, LANES) if (row < rows) {
        inputs_t inputs;
        take_row(&operands, &squares, row, vector, &inputs);
        store_roots(&operands, &inputs, 0, vector);
        vector.coords.along[1]++;
    }
}
