// Copies one operand of a product into panels for matmul_panels.cl: [batch, panel, K, LANES], in the
// type that it is computed in. The last panel is padded to its full width.
//
// `layout` is over the lines (rows on the left, columns on the right), K and the batch axes. A work-item
// copies `span` along K of one panel; `shape` counts those along the same axes.
//
// From the prelude: OPERAND, a dtype.

typedef struct { shape_t shape; index_t lines, k, span; layout_t layout; } args_t;

KERNEL pack_panels(const args_t args, __global const STORED(OPERAND) *restrict operand,
                   __global VALUE(OPERAND) *restrict panels) {
    const layout_t layout = args.layout;
    coords_t coords = unravel(get_global_id(0), args.shape);
    const size_t batch = get_global_id(0) / args.shape.size[0] / args.shape.size[1];
    const size_t panel = batch * args.shape.size[0] + coords.along[0];
    coords.along[0] *= LANES;
    coords.along[1] *= args.span;
    const int count = LESSER(args.lines - coords.along[0], LANES), end = LESSER(args.k - coords.along[1], args.span);
    operand += address_of(coords, layout);
    panels += (panel * args.k + coords.along[1]) * LANES;

    if (layout.stride[0] == 1 && count == LANES) {
        for (int k = 0; k < end; k++, operand += layout.stride[1], panels += LANES) {
            FOR_LANES(lane) panels[lane] = UNPACK(OPERAND, operand[lane]);
        }
    } else {
        index_t starts[LANES];
        UNROLL_FOR(lane, LANES) starts[lane] = LESSER(lane, count - 1) * layout.stride[0];
        for (int k = 0; k < end; k++, operand += layout.stride[1], panels += LANES) {
            UNROLL_FOR(lane, LANES) panels[lane] = UNPACK(OPERAND, operand[starts[lane]]);
        }
    }
}
