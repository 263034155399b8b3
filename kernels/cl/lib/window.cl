// Which input element each tap of a convolution reads, for each position of the output.
//
// From the prelude: VOLUME, whether the first of the three spatial axes is in use; DILATED, whether the
// input has zeros between its elements.

// One spatial axis: the sizes of the input, the kernel and the output, the input's stride in memory,
// and the fields of the core's `ConvGeometry`.
typedef struct { index_t inputs, taps, outputs, memory_stride, stride, dilation, input_dilation, padding; } geometry_t;

// The spatial axes stand innermost first.
typedef struct { geometry_t geometry[3]; index_t channel_stride; } window_t;

#define SPATIAL_AXES (2 + VOLUME)

// A share of a place along each spatial axis, and of the address that goes with it. An output
// position gives one, a channel and a tap give another, and their sum is what is read.
typedef struct __attribute__((aligned(16))) { int place[3]; index_t address; } tap_t;

// The coordinates of the output at `position`, along the spatial axes.
INLINE coords_t output_at(position_t position, window_t window) {
    coords_t output = {{0}};
    UNROLL_FOR(axis, SPATIAL_AXES) {
        output.along[axis] = position % window.geometry[axis].outputs;
        position /= window.geometry[axis].outputs;
    }
    return output;
}

// Those of the next position, without a division. The first follows the last.
INLINE coords_t next_output(coords_t output, window_t window) {
    int carry = 1;
    UNROLL_FOR(axis, SPATIAL_AXES) {
        output.along[axis] += carry;
        carry = output.along[axis] == window.geometry[axis].outputs;
        output.along[axis] = carry ? 0 : output.along[axis];
    }
    return output;
}

// The place that the first tap reads for `output`.
INLINE tap_t corner_of(coords_t output, window_t window) {
    tap_t corner = {{0, 0, 0}, 0};
    UNROLL_FOR(axis, SPATIAL_AXES) {
        const geometry_t geometry = window.geometry[axis];
        corner.place[axis] = output.along[axis] * geometry.stride - geometry.padding;
        if (!DILATED) corner.address += corner.place[axis] * geometry.memory_stride;
    }
    return corner;
}

INLINE tap_t corner_at(position_t position, window_t window) { return corner_of(output_at(position, window), window); }

// The tap at `k`, which counts the taps of each channel in turn.
INLINE tap_t tap_at(position_t k, window_t window) {
    tap_t tap = {{0, 0, 0}, 0};
    UNROLL_FOR(axis, SPATIAL_AXES) {
        const geometry_t geometry = window.geometry[axis];
        tap.place[axis] = k % geometry.taps * geometry.dilation;
        if (!DILATED) tap.address += tap.place[axis] * geometry.memory_stride;
        k /= geometry.taps;
    }
    tap.address += k * window.channel_stride;
    return tap;
}

// Whether a place along one axis holds an element of the input, and if so which. A place before the input has wrapped
// to one far beyond it.
INLINE int holds_element(uint place, geometry_t geometry, uint *element) {
    *element = DILATED ? place / (uint)geometry.input_dilation : place;
    return (!DILATED || *element * (uint)geometry.input_dilation == place) & (*element < (uint)geometry.inputs);
}

// The same along all axes, with the element's address.
INLINE int reads_element(tap_t corner, tap_t tap, window_t window, index_t *address) {
    int present = 1;
    *address = corner.address + tap.address;
    UNROLL_FOR(axis, SPATIAL_AXES) {
        uint element;
        present &= holds_element(corner.place[axis] + tap.place[axis], window.geometry[axis], &element);
        if (DILATED) *address += element * window.geometry[axis].memory_stride;
    }
    return present;
}
