// Writes the elements that indices pick, where a mask allows. See lib/indexed.cl.

#include "lib/indexed.cl"

KERNEL scatter(INDEXED_PARAMETERS, __global const STORED(ELEMENT) *restrict values, const layout_t values_layout,
               __global const uchar *restrict mask, const layout_t mask_layout) {
    FOR_INDEXED_RUNS(
        STORED(ELEMENT) elements[LANES];
        uchar wanted[LANES];
        LOAD_RUN(ELEMENT, elements, values, address_of(place, values_layout), values_layout.stride[0], count)
        LOAD_RUN(boolean, wanted, mask, address_of(place, mask_layout), mask_layout.stride[0], count)
        FOR_EACH(count) {
            if (wanted[lane] && IN_RANGE(lane)) base[PICKED(lane)] = elements[lane];
            if (wanted[lane] && !IN_RANGE(lane)) REPORT_FAULT();
        }
    )
}
