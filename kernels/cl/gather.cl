// Reads the elements that indices pick. See lib/indexed.cl.

#include "lib/indexed.cl"

KERNEL gather(INDEXED_PARAMETERS, __global STORED(ELEMENT) *restrict output, const layout_t output_layout) {
    FOR_INDEXED_RUNS(
        STORED(ELEMENT) elements[LANES];
        if (index_layout.stride[0] == 0 && IN_RANGE(0)) {
            // One index for the whole run, as in a row of an embedding table.
            LOAD_RUN(ELEMENT, elements, base, PICKED(0), base_layout.stride[0], count)
        } else {
            int faulty = 0;
            FOR_EACH(count) {
                elements[lane] = IN_RANGE(lane) ? base[PICKED(lane)] : 0;
                faulty |= !IN_RANGE(lane);
            }
            if (faulty) REPORT_FAULT();
        }
        STORE_RUN(ELEMENT, elements, output, address_of(place, output_layout), output_layout.stride[0], count)
    )
}
