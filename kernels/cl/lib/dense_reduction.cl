// What the reductions of dense lines on a CPU share. The arguments mean what they do in reduce.cl.
//
// Lines are at least a vector long, and the last vector of each is moved back to end with it. So all are whole.
//
// From the prelude: what lib/partials.cl needs, and the expression as printer/mod.rs describes it.

#include "lib/partials.cl"

typedef struct {
    shape_t shape;
    int first_kept;
    index_t length, steps, span, splits, jobs, outputs, jobs_per_item;
    fused_args_t fused;
} args_t;

// Takes in the lanes of `vector` from `first_lane` on. Lane 0 stands at `position`, and the others so far `apart`.
INLINE void take_vector(partials_t *partials, const operands_t *operands, vector_t vector, int first_lane, int position, int apart) {
    inputs_t inputs;
    load_inputs(operands, vector, &inputs);
    FOR_LANES(lane) {
        const value_t term = evaluate(operands, &inputs, lane);
        extend(partials, lane, lane >= first_lane ? term : identity(), position + lane * apart);
    }
}
