// Teams: the work-items that share one job, such as a row to sum. A work-group holds several teams
// if the jobs are small, so one kernel serves short rows and long ones.

// Both are powers of two. Members are `spacing` work-items apart: 1 if they read neighbouring
// memory, or the number of teams if the teams do.
typedef struct { int size, spacing; } team_t;

INLINE int member_of(team_t team) { return GROUP == 1 ? 0 : ITEM / team.spacing & (team.size - 1); }

// The number of this work-item's team, counted through all groups.
INLINE position_t job_of(team_t team) {
    if (GROUP == 1) return get_group_id(0);
    const int within = team.spacing == 1 ? ITEM / team.size : ITEM & (team.spacing - 1);
    return (position_t)get_group_id(0) * (GROUP / team.size) + within;
}

// Runs `merge` in rounds, in a fixed order, until member 0 has merged in every other member's value.
// In it, `partner` is the work-item to merge in. Every work-item of the group must get here.
#define MERGE_TEAM(team, merge) \
    for (int reach = (team).size / 2; GROUP > 1 && reach > 0; reach /= 2) { \
        SYNC(); \
        const int partner = ITEM + reach * (team).spacing; \
        if (member_of(team) < reach) { merge; } \
    }

// Runs the statement that follows while `step` is below `end`, moving it on by `advance` for each
// member. Where the statement has no branch (DENSE), a GPU takes four steps between two checks of the
// end, and so has their loads in flight together.
#if DENSE && !CPU_SHAPED
#define FOR_STEPS_OF(team, step, advance, end) \
    UNROLL for (int batch = 4; batch > 0; batch /= 4) \
        _Pragma("unroll 1") while (step + (batch - 1) * (advance) * (team).size < (end)) \
            UNROLL for (int taken = 0; taken < batch; taken++, step += (advance) * (team).size)
#else
#define FOR_STEPS_OF(team, step, advance, end) for (; step < (end); step += (advance) * (team).size)
#endif
