// One launch of a Fourier transform, for a GPU. See lib/fourier/stage.cl.
//
// A team of work-items takes a job, and holds all its points in registers between two barriers, so
// that each pass works in place. Where neighbouring jobs have neighbouring memory, the teams are
// interleaved (`across`) for loading or for storing.
//
// From the prelude: SIZE, which is 0, or the stage's size if that is a power of two that the program
// is built for; and what lib/fourier/butterfly.cl needs.

#include "lib/fourier/stage.cl"

// The points of a member. Whole butterflies of an odd radix come to more.
#define SHARE 16
#define HELD 21
#define FOR_BUTTERFLIES \
    UNROLL for (int turn = 0; turn < (SHARE + radix - 1) / radix; turn++) \
        if (seat.member + turn * seat.team < count)
// With one more, for the last point of a real lane's spectrum.
#define FOR_SHARE UNROLL for (int turn = 0; turn <= SHARE; turn++)

// Gaps after each 16 points, and an odd pitch, keep strided accesses on different banks.
#define TILE (GROUP * (SHARE + 3))
#define SKEWED(point) ((point) + ((point) >> 4))
#define AT(point) seat.points[SKEWED(point)]

// With a SIZE, the passes unroll and their offsets are constants. The two terms of a point's number
// then have no bit in common, so each can be skewed alone.
#if SIZE
#define FOR_PASSES UNROLL for (int pass = 0; pass < (SIZE > 256 ? 3 : SIZE > 16 ? 2 : 1); pass++)
#define UNROLL_IF_SIZED UNROLL
#define PAST(first, offset) seat.points[SKEWED(first) + SKEWED(offset)]
#else
#define FOR_PASSES while (rest > 1)
#define UNROLL_IF_SIZED
#define PAST(first, offset) AT((first) + (offset))
#endif

typedef struct {
    int team, member;
    position_t job;
    __local wave_t *points;
} seat_t;

INLINE seat_t take_seat(__local wave_t *tile, uint team, bool across) {
    const uint jobs = GROUP / team, job = across ? ITEM & (jobs - 1) : ITEM / team;
    const seat_t seat = {
        team,
        (across ? ITEM * team / GROUP : ITEM) & (team - 1),
        (position_t)get_group_id(0) * jobs + job,
        tile + job * ((team * (SHARE + 1) + 1) | 1),
    };
    return seat;
}

// `number % span`. Both are small, so a product with the reciprocal finds the quotient.
INLINE int phase_in(int number, int span) {
    return SIZE ? number & (span - 1) : number - (int)((number + 0.5f) * (1.0f / span)) * span;
}

// The first half of a pass, with `count` butterflies.
INLINE void combine(const int radix, wave_t *held, seat_t seat, int count, int span) {
    FOR_BUTTERFLIES {
        const int number = seat.member + turn * seat.team;
        wave_t *z = held + turn * radix;
        FOR_POINTS z[point] = PAST(number, point * count);
        if (span > 1) {
            complex_t powers[LARGEST_RADIX];
            powers_of_root(radix, powers, phase_in(number, span), span * radix);
            FOR_POINTS if (point > 0) z[point] = turned(z[point], powers[point]);
        }
        butterfly(radix, z);
    }
}

INLINE void spread(const int radix, const wave_t *held, seat_t seat, int count, int span) {
    FOR_BUTTERFLIES {
        const int number = seat.member + turn * seat.team, phase = phase_in(number, span);
        FOR_POINTS PAST((number - phase) * radix + phase, point * span) = held[turn * radix + point];
    }
}

INLINE void mirror_all(seat_t seat, int size, bool before) {
    const complex_t first = root(seat.member, 2 * size);
    UNROLL_IF_SIZED for (int turn = 0; turn <= SHARE / 2; turn++) {
        const int offset = turn * seat.team, k = seat.member + offset;
        if (2 * k <= size) {
            const complex_t w = SIZE ? times(first, root(offset, 2 * size)) : root(k, 2 * size);
            mirror(&PAST(seat.member, offset), &AT(size - k), k, w, before);
        }
    }
}

KERNEL fft_tiles(STAGE_PARAMETERS, const int team_size, const int loads_across, const int stores_across) {
    __local wave_t tile[TILE];
    const int size = SIZE ? SIZE : stage.size, team = SIZE ? SIZE / SHARE : team_size;
    wave_t held[HELD];

    seat_t seat = take_seat(tile, team, loads_across);
    route_t real = source(seat.job, stage, real_from), imag = source(seat.job, stage, imaginary_from);
    FOR_SHARE {
        const int point = seat.member + turn * seat.team;
        held[turn] = (wave_t)(FETCH(real_input, real, point), FETCH(imaginary_input, imag, point));
    }
    FOR_SHARE {
        const int point = seat.member + turn * seat.team;
        if (point <= size) PAST(seat.member, turn * team) = (wave_t)(held[turn].lo, held[turn].hi * input_sign);
    }
    if (stage.span > 1) {
        const int phase = phase_of(job_at(seat.job, stage), stage);
        for (int point = seat.member; point < size; point += seat.team) {
            AT(point) = turned(AT(point), root(phase * point, stage.span * size));
        }
    }
    SYNC();

    seat = take_seat(tile, team, false);
    if (stage.mirror_before) mirror_all(seat, size, true);
    int span = 1, rest = size;
    FOR_PASSES {
        const int chosen = radix_for(rest);
        SWITCH_RADIX(chosen, rest /= radix)
        SYNC();
        SWITCH_RADIX(chosen, combine(radix, held, seat, rest * span, span))
        SYNC();
        SWITCH_RADIX(chosen, spread(radix, held, seat, rest * span, span))
        span *= chosen;
    }
    SYNC();
    if (stage.mirror_after) mirror_all(seat, size, false);
    SYNC();

    seat = take_seat(tile, team, stores_across);
    real = destination(seat.job, stage, real_to);
    imag = destination(seat.job, stage, imaginary_to);
    FOR_SHARE {
        const int point = seat.member + turn * seat.team;
        if (point <= size) {
            const wave_t z = PAST(seat.member, turn * team);
            PUT(real_output, real, point, z.lo * real_scale);
            PUT(imaginary_output, imag, point, z.hi * imaginary_scale);
        }
    }
}
