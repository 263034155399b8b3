// Stores the roots of a fused expression, for any layouts. Each work-item computes STEPS vectors.
//
// From the prelude: STEPS, and the expression's types and functions, which printer/mod.rs describes.

typedef struct { grid_t grid; fused_args_t fused; } args_t;

KERNEL map(const args_t args FUSED_BUFFERS(memory)) {
    const operands_t operands = FUSED_OPERANDS(memory, args.fused);
    FOR_GRID(number, args.grid, get_global_id(0)) map_vector(&operands, grid_vector(args.grid, number), 0);
}
