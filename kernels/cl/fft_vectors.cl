// One launch of a Fourier transform, for a CPU. See lib/fourier/stage.cl.
//
// A work-item takes as many jobs as a vector has elements, so that no butterfly needs a shuffle. Its
// passes go to and fro between two arrays.
//
// From the prelude: LONGEST, the largest size; and what lib/fourier/butterfly.cl needs.

#include "lib/fourier/stage.cl"

#define JOBS (POINT_REALS / 2)
// Points are moved a few cache lines of each job at a time.
#define BLOCK 64
#define FOR_POINTS_OF_JOBS(block, job, point, size) \
    for (int block = 0; block <= (size); block += BLOCK) \
        for (int job = 0; job < JOBS; job++) \
            for (int point = block; point < min(block + BLOCK, (size) + 1); point++)

// The real parts of all jobs, and then their imaginary parts.
INLINE __local real_t *parts_of(__local point_t *point) { return (__local real_t *)point; }

INLINE void pass(const int radix, __local const point_t *from, __local point_t *to, int size, int span) {
    const int count = size / radix;
    for (int phase = 0; phase < span; phase++) {
        complex_t powers[LARGEST_RADIX];
        powers_of_root(radix, powers, phase, span * radix);
        for (int number = phase; number < count; number += span) {
            point_t z[LARGEST_RADIX];
            UNROLL_FOR(point, radix) z[point] = from[number + point * count];
            if (span > 1) UNROLL_FOR(point, radix) if (point > 0) z[point] = twiddled(z[point], powers[point]);
            butterfly(radix, z);
            UNROLL_FOR(point, radix) to[(number - phase) * radix + phase + point * span] = z[point];
        }
    }
}

INLINE void mirror_all(__local point_t *points, int size, bool before) {
    for (int k = 0; 2 * k <= size; k++) mirror(points + k, points + size - k, k, root(k, 2 * size), before);
}

KERNEL fft_vectors(const args_t args, __global const real_t *restrict real_input,
                   __global const real_t *restrict imaginary_input, __global real_t *real_output,
                   __global real_t *imaginary_output) {
    const stage_t stage = args.stage;
    __local point_t tiles[2][LONGEST + 1];
    __local point_t *points = tiles[0], *spare = tiles[1];
    const position_t first = (position_t)get_global_id(0) * JOBS;
    const int size = stage.size;

    route_t real[JOBS], imag[JOBS];
    int phases[JOBS];
    for (int job = 0; job < JOBS; job++) {
        real[job] = source(first + job, stage, args.real_input);
        imag[job] = source(first + job, stage, args.imaginary_input);
        phases[job] = phase_of(job_at(first + job, stage), stage);
    }
    FOR_POINTS_OF_JOBS(block, job, point, size) {
        complex_t z = (complex_t)(fetch(real_input, real[job], point), fetch(imaginary_input, imag[job], point) * args.input_sign);
        if (stage.span > 1) z = times(z, root(phases[job] * point, stage.span * size));
        parts_of(points + point)[job] = z.lo;
        parts_of(points + point)[JOBS + job] = z.hi;
    }

    if (stage.mirror_before) mirror_all(points, size, true);
    for (int span = 1; span < size;) {
        const int chosen = radix_for(size / span);
        WITH_CONSTANT(radix, chosen, pass(radix, points, spare, size, span))
        __local point_t *const done = spare;
        spare = points;
        points = done;
        span *= chosen;
    }
    if (stage.mirror_after) mirror_all(points, size, false);

    for (int job = 0; job < JOBS; job++) {
        real[job] = destination(first + job, stage, args.real_output);
        imag[job] = destination(first + job, stage, args.imaginary_output);
    }
    FOR_POINTS_OF_JOBS(block, job, point, size) {
        put(real_output, real[job], point, parts_of(points + point)[job] * args.real_scale);
        put(imaginary_output, imag[job], point, parts_of(points + point)[JOBS + job] * args.imaginary_scale);
    }
}
