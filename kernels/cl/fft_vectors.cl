// One launch of a Fourier transform, for a CPU. See lib/fourier/stage.cl.
//
// A work-item takes as many jobs as a vector has elements, so that no butterfly needs a shuffle. Its
// passes go to and fro between two arrays.
//
// From the prelude: LONGEST, the largest size; and what lib/fourier/butterfly.cl needs.

#include "lib/fourier/stage.cl"

#define JOBS (WAVE / 2)
#define FOR_JOBS for (int job = 0; job < JOBS; job++)
// Points are moved a few cache lines of each job at a time.
#define BLOCK 64
#define FOR_BLOCKS for (int block = 0; block <= size; block += BLOCK)
#define FOR_BLOCK for (int point = block; point < min(block + BLOCK, size + 1); point++)
#define PART(points, point, part) ((__local real_t *)((points) + (point)))[(part) * JOBS + job]

INLINE void pass(const int radix, __local const wave_t *from, __local wave_t *to, int size, int span) {
    const int count = size / radix;
    for (int phase = 0; phase < span; phase++) {
        complex_t powers[LARGEST_RADIX];
        powers_of_root(radix, powers, phase, span * radix);
        for (int number = phase; number < count; number += span) {
            wave_t z[LARGEST_RADIX];
            FOR_POINTS z[point] = from[number + point * count];
            if (span > 1) FOR_POINTS if (point > 0) z[point] = turned(z[point], powers[point]);
            butterfly(radix, z);
            FOR_POINTS to[(number - phase) * radix + phase + point * span] = z[point];
        }
    }
}

INLINE void mirror_all(__local wave_t *points, int size, bool before) {
    for (int k = 0; 2 * k <= size; k++) mirror(points + k, points + size - k, k, root(k, 2 * size), before);
}

KERNEL fft_vectors(STAGE_PARAMETERS) {
    __local wave_t tiles[2][LONGEST + 1];
    __local wave_t *points = tiles[0], *spare = tiles[1];
    const position_t first = (position_t)get_global_id(0) * JOBS;
    const int size = stage.size;

    route_t real[JOBS], imag[JOBS];
    int phases[JOBS];
    FOR_JOBS {
        real[job] = source(first + job, stage, real_from);
        imag[job] = source(first + job, stage, imaginary_from);
        phases[job] = phase_of(job_at(first + job, stage), stage);
    }
    FOR_BLOCKS FOR_JOBS FOR_BLOCK {
        complex_t z = (complex_t)(FETCH(real_input, real[job], point), FETCH(imaginary_input, imag[job], point) * input_sign);
        if (stage.span > 1) z = times(z, root(phases[job] * point, stage.span * size));
        PART(points, point, 0) = z.lo;
        PART(points, point, 1) = z.hi;
    }

    if (stage.mirror_before) mirror_all(points, size, true);
    for (int span = 1; span < size;) {
        const int chosen = radix_for(size / span);
        SWITCH_RADIX(chosen, pass(radix, points, spare, size, span))
        __local wave_t *const done = spare;
        spare = points;
        points = done;
        span *= chosen;
    }
    if (stage.mirror_after) mirror_all(points, size, false);

    FOR_JOBS {
        real[job] = destination(first + job, stage, real_to);
        imag[job] = destination(first + job, stage, imaginary_to);
    }
    FOR_BLOCKS FOR_JOBS FOR_BLOCK {
        PUT(real_output, real[job], point, PART(points, point, 0) * real_scale);
        PUT(imaginary_output, imag[job], point, PART(points, point, 1) * imaginary_scale);
    }
}
