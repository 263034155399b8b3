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

// The place that the first tap reads for the output at `position`.
INLINE tap_t corner_at(position_t position, window_t window) {
    tap_t corner = {{0, 0, 0}, 0};
    UNROLL_FOR(axis, SPATIAL_AXES) {
        const geometry_t geometry = window.geometry[axis];
        corner.place[axis] = (index_t)(position % geometry.outputs) * geometry.stride - geometry.padding;
        if (!DILATED) corner.address += corner.place[axis] * geometry.memory_stride;
        position /= geometry.outputs;
    }
    return corner;
}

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

// Whether the place holds an element of the input, and if so its address.
INLINE int reads_element(tap_t corner, tap_t tap, window_t window, index_t *address) {
    int present = 1;
    *address = corner.address + tap.address;
    UNROLL_FOR(axis, SPATIAL_AXES) {
        const geometry_t geometry = window.geometry[axis];
        // A place before the input wraps to one far beyond it.
        const uint place = corner.place[axis] + tap.place[axis];
#if DILATED
        const uint element = place / (uint)geometry.input_dilation;
        present &= (element * (uint)geometry.input_dilation == place) & (element < (uint)geometry.inputs);
        *address += element * geometry.memory_stride;
#else
        present &= place < (uint)geometry.inputs;
#endif
    }
    return present;
}
