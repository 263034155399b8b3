// One launch of a Fourier transform, and its way to and from memory.
//
// A launch is a step of Stockham's algorithm whose radix, `size`, is large: it does `pieces` transforms
// of that size in each signal. Earlier launches have done transforms of `span`. Each piece is a job, and
// is itself done in Stockham's passes, in local memory. A short signal is one piece.
//
// A real signal of even length passes for a complex one of half that length, whose parts alternate. Its
// spectrum is then made from that signal's, or the other way round, by `mirror`.

#include "lib/fourier/butterfly.cl"

typedef struct { index_t jobs, inner, pieces, size, span, mirror_before, mirror_after; } stage_t;

// One part of complex numbers in memory. Only the first `count` of each signal are there.
typedef struct { index_t offset, outer, step, inner, count; } part_t;

typedef struct {
    stage_t stage;
    part_t real_input, imaginary_input, real_output, imaginary_output;
    real_t input_sign, real_scale, imaginary_scale;
    // Those of fft_tiles.cl.
    int team_size, loads_across, stores_across;
} args_t;

typedef struct { index_t outer, piece, inner; } job_t;

INLINE job_t job_at(position_t number, stage_t stage) {
    const position_t row = number / (position_t)stage.inner, outer = row / (position_t)stage.pieces;
    const job_t job = {outer, row - outer * stage.pieces, number - row * stage.inner};
    return job;
}

// Where the points of a job stand in one part: the first of them, and how many are there.
typedef struct { index_t start, step; int count; } route_t;

INLINE route_t route(job_t job, part_t part, int first, int step, int most) {
    const int there = first < part.count ? (step == 1 ? part.count - first : (uint)(part.count - first - 1) / step + 1) : 0;
    const route_t route = {
        part.offset + job.outer * part.outer + job.inner * part.inner + (there ? first : 0) * part.step,
        (there > 1 ? step : 0) * part.step,
        min(there, most),
    };
    return route;
}

// The job's place among the transforms that earlier launches have done.
INLINE int phase_of(job_t job, stage_t stage) { return stage.span == 1 ? 0 : (uint)job.piece % (uint)stage.span; }

// A job past the last has no points.
INLINE route_t source(position_t number, stage_t stage, part_t part) {
    const job_t job = job_at(LESSER(number, stage.jobs - 1), stage);
    return route(job, part, job.piece, stage.pieces, number < stage.jobs ? stage.size + 1 : 0);
}

INLINE route_t destination(position_t number, stage_t stage, part_t part) {
    const job_t job = job_at(LESSER(number, stage.jobs - 1), stage);
    const int phase = phase_of(job, stage), most = stage.size + stage.mirror_after;
    return route(job, part, (job.piece - phase) * stage.size + phase, stage.span, number < stage.jobs ? most : 0);
}

INLINE real_t fetch(__global const real_t *memory, route_t route, int point) {
    return point < route.count ? memory[route.start + point * route.step] : 0;
}

INLINE void put(__global real_t *memory, route_t route, int point, real_t value) {
    if (point < route.count) memory[route.start + point * route.step] = value;
}

// Rewrites the points `k` and `size - k`, where 2k <= size and `w` is root(k, 2 * size). The point
// `size` exists only on the side of the real signal's spectrum.
INLINE void mirror(__local point_t *low, __local point_t *high, int k, complex_t w, bool before) {
    point_t a = *low, b = k > 0 || before ? conjugate(*high) : conjugate(a);
    if (k == 0 && before) {
        a += conjugate(a);
        b += conjugate(b);
    }
    const point_t even = (a + b) * REAL(0.5);
    const point_t odd = twiddled(times_minus_i(a - b), w * (before ? REAL(-0.5) : REAL(0.5)));
    *high = conjugate(even - odd);
    *low = even + odd;
}
