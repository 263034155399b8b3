// A fused expression's parameters, and its evaluation over one run.
//
// From the prelude:
//   INPUTS(X), SCALARS(X), OUTPUTS(X)   X(number, dtype) for each; inputs also say where they come
//                                       from, MEMORY or POSITION
//   EXPRESSION                          statements that define `result_N` for each root, from
//                                       INPUT(N), `scalar_N` and PRODUCT

#include "lib/run.cl"

// Outputs may be inputs too, so no pointer here is `restrict`.
#define INPUT_PARAMETER(n, d, from) JOIN(from, _PARAMETER)(n, d), const layout_t input_layout_##n
#define MEMORY_PARAMETER(n, d) , __global const STORED(d) *input_##n
#define POSITION_PARAMETER(n, d)
#define SCALAR_PARAMETER(n, d) , const VALUE(d) scalar_##n
#define OUTPUT_PARAMETER(n, d) , __global STORED(d) *output_##n, const layout_t output_layout_##n
#define FUSED_PARAMETERS INPUTS(INPUT_PARAMETER) SCALARS(SCALAR_PARAMETER) OUTPUTS(OUTPUT_PARAMETER)

#define INPUT_FIELD(n, d, from) __global const STORED(d) *input_##n; layout_t input_layout_##n;
#define SCALAR_FIELD(n, d) VALUE(d) scalar_##n;
#define OUTPUT_FIELD(n, d) __global STORED(d) *output_##n; layout_t output_layout_##n;
typedef struct { char never_empty; INPUTS(INPUT_FIELD) SCALARS(SCALAR_FIELD) OUTPUTS(OUTPUT_FIELD) } operands_t;
#define INPUT_OPERAND(n, d, from) , JOIN(from, _OPERAND)(n), input_layout_##n
#define MEMORY_OPERAND(n) input_##n
#define POSITION_OPERAND(n) 0
#define SCALAR_OPERAND(n, d) , scalar_##n
#define OUTPUT_OPERAND(n, d) , output_##n, output_layout_##n
#define FUSED_OPERANDS {0 INPUTS(INPUT_OPERAND) SCALARS(SCALAR_OPERAND) OUTPUTS(OUTPUT_OPERAND)}

#define INPUT(n, d) UNPACK(d, in_##n[lane])

// Declares and fills `in_N` with the `count` elements from `place` on, RUN_STRIDE(layout) apart.
#define LOAD_INPUT(n, d, from) \
    STORED(d) in_##n[LANES]; \
    JOIN(from, _RUN)(d, in_##n, input_##n, address_of(place, input_layout_##n), RUN_STRIDE(input_layout_##n), count)
#define MEMORY_RUN LOAD_RUN
#define POSITION_RUN(d, lanes, memory, address, stride, count) \
    { const index_t start = (address); FOR_LANES lanes[lane] = start + lane * (stride); }

#ifndef RUN_STRIDE
#define RUN_STRIDE(layout) (layout).stride[0]
#endif

#define DECLARE_OUTPUT(n, d) STORED(d) out_##n[LANES];
#define SET_OUTPUT(n, d) out_##n[lane] = PACK(d, result_##n);
#define STORE_OUTPUT(n, d) \
    STORE_RUN(d, out_##n, output_##n, address_of(place, output_layout_##n), output_layout_##n.stride[0], count)

// Evaluates the expression on inputs that have been loaded, and stores its roots.
#define FINISH_RUN() { \
    OUTPUTS(DECLARE_OUTPUT) \
    FOR_LANES { EXPRESSION OUTPUTS(SET_OUTPUT) } \
    OUTPUTS(STORE_OUTPUT) \
}

// Computes and stores the run of `count` elements that begins at `place`.
#define MAP_RUN() { INPUTS(LOAD_INPUT) FINISH_RUN() }
