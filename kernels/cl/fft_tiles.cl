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
#define IN_REGISTERS 21
// With gaps after each 16 points, and an odd pitch, strided accesses fall on different banks.
#define TILE (GROUP * (SHARE + 3))

// With a SIZE, loops unroll and their offsets are constants.
#if SIZE
#define UNROLL_IF_SIZED UNROLL
#else
#define UNROLL_IF_SIZED
#endif

// A work-item's part in a job.
typedef struct {
    int team_size, member;
    position_t job;
    __local point_t *points;
} role_t;

INLINE role_t role_in(__local point_t *tile, uint team_size, bool across) {
    const uint jobs = GROUP / team_size, job = across ? ITEM & (jobs - 1) : ITEM / team_size;
    const role_t role = {
        team_size,
        (across ? ITEM * team_size / GROUP : ITEM) & (team_size - 1),
        (position_t)get_group_id(0) * jobs + job,
        tile + job * ((team_size * (SHARE + 1) + 1) | 1),
    };
    return role;
}

INLINE int padded(int point) { return point + (point >> 4); }

// The point number `first + offset`. With a SIZE, the two terms have no bit in common, so each can be
// padded alone.
INLINE __local point_t *point_at(role_t role, int first, int offset) {
    return role.points + (SIZE ? padded(first) + padded(offset) : padded(first + offset));
}

// `number % span`. Both are small, so a product with the reciprocal finds the quotient.
INLINE int phase_in(int number, int span) {
    return SIZE ? number & (span - 1) : number - (int)((number + 0.5f) * (1.0f / span)) * span;
}

// The first half of a pass: this member's share of `count` butterflies, into its registers.
INLINE void combine(const int radix, point_t *registers, role_t role, int count, int span) {
    UNROLL_FOR(turn, (SHARE + radix - 1) / radix) if (role.member + turn * role.team_size < count) {
        const int number = role.member + turn * role.team_size;
        point_t *z = registers + turn * radix;
        UNROLL_FOR(point, radix) z[point] = *point_at(role, number, point * count);
        if (span > 1) {
            complex_t powers[LARGEST_RADIX];
            powers_of_root(radix, powers, phase_in(number, span), span * radix);
            UNROLL_FOR(point, radix) if (point > 0) z[point] = twiddled(z[point], powers[point]);
        }
        butterfly(radix, z);
    }
}

// The second half, which puts the results back.
INLINE void spread(const int radix, const point_t *registers, role_t role, int count, int span) {
    UNROLL_FOR(turn, (SHARE + radix - 1) / radix) if (role.member + turn * role.team_size < count) {
        const int number = role.member + turn * role.team_size, phase = phase_in(number, span);
        UNROLL_FOR(point, radix) {
            *point_at(role, (number - phase) * radix + phase, point * span) = registers[turn * radix + point];
        }
    }
}

INLINE void mirror_all(role_t role, int size, bool before) {
    const complex_t first = root(role.member, 2 * size);
    UNROLL_IF_SIZED for (int turn = 0; turn <= SHARE / 2; turn++) {
        const int offset = turn * role.team_size, k = role.member + offset;
        if (2 * k <= size) {
            const complex_t w = SIZE ? times(first, root(offset, 2 * size)) : root(k, 2 * size);
            mirror(point_at(role, role.member, offset), point_at(role, size - k, 0), k, w, before);
        }
    }
}

KERNEL fft_tiles(const args_t args, __global const real_t *restrict real_input,
                 __global const real_t *restrict imaginary_input, __global real_t *real_output,
                 __global real_t *imaginary_output) {
    const stage_t stage = args.stage;
    __local point_t tile[TILE];
    const int size = SIZE ? SIZE : stage.size, team_size = SIZE ? SIZE / SHARE : args.team_size;
    point_t registers[IN_REGISTERS];

    // There is one turn more, for the last point of a real signal's spectrum.
    role_t role = role_in(tile, team_size, args.loads_across);
    route_t real = source(role.job, stage, args.real_input), imag = source(role.job, stage, args.imaginary_input);
    UNROLL_FOR(turn, SHARE + 1) {
        const int point = role.member + turn * team_size;
        registers[turn] = (point_t)(fetch(real_input, real, point), fetch(imaginary_input, imag, point));
    }
    UNROLL_FOR(turn, SHARE + 1) if (role.member + turn * team_size <= size) {
        *point_at(role, role.member, turn * team_size) = (point_t)(registers[turn].lo, registers[turn].hi * args.input_sign);
    }
    if (stage.span > 1) {
        const int phase = phase_of(job_at(role.job, stage), stage);
        for (int point = role.member; point < size; point += team_size) {
            __local point_t *z = point_at(role, point, 0);
            *z = twiddled(*z, root(phase * point, stage.span * size));
        }
    }
    SYNC();

    role = role_in(tile, team_size, false);
    if (stage.mirror_before) mirror_all(role, size, true);
    int span = 1, rest = size;
#if SIZE
    // A compiler unrolls this only if it sees beforehand that most radices never occur.
    const int full_passes = SIZE > 256 ? 2 : SIZE > 16 ? 1 : 0;
    UNROLL_FOR(pass, full_passes + 1) {
        const int chosen = pass < full_passes ? 16 : SIZE >> 4 * full_passes;
#else
    while (rest > 1) {
        const int chosen = radix_for(rest);
#endif
        WITH_CONSTANT(radix, chosen, rest /= radix)
        SYNC();
        WITH_CONSTANT(radix, chosen, combine(radix, registers, role, rest * span, span))
        SYNC();
        WITH_CONSTANT(radix, chosen, spread(radix, registers, role, rest * span, span))
        span *= chosen;
    }
    SYNC();
    if (stage.mirror_after) mirror_all(role, size, false);
    SYNC();

    role = role_in(tile, team_size, args.stores_across);
    real = destination(role.job, stage, args.real_output);
    imag = destination(role.job, stage, args.imaginary_output);
    UNROLL_FOR(turn, SHARE + 1) {
        const int point = role.member + turn * team_size;
        if (point <= size) {
            const point_t z = *point_at(role, role.member, turn * team_size);
            put(real_output, real, point, z.lo * args.real_scale);
            put(imaginary_output, imag, point, z.hi * args.imaginary_scale);
        }
    }
}
