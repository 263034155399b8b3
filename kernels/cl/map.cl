// Stores the roots of a fused expression, for any layouts. Each work-item computes STEPS vectors.
//
// If it `realigns`, each row has a vector to spare, and its vectors are those that are aligned in the first output.
// Rows of an odd length then move as fast as others.
//
// From the prelude: STEPS, and the expression's types and functions, which printer/mod.rs describes.

typedef struct { grid_t grid; int realigns; fused_args_t fused; } args_t;

KERNEL map(const args_t args FUSED_BUFFERS(memory)) {
    const operands_t operands = FUSED_OPERANDS(memory, args.fused);
    FOR_GRID(number, args.grid, get_global_id(0)) {
        vector_t vector = grid_vector(args.grid, number);
        if (!CPU_SHAPED && args.realigns) {
            realign(&vector, args.grid.length, address_of(vector.coords, args.fused.output_0) & (LANES - 1));
            if (vector.count <= 0) continue;
        }
        map_vector(&operands, vector, 0);
    }
}
