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

// The rounds of a tree reduction. In each, after a barrier, the members below `reach` take in the value
// of their partners. Member 0 ends up with the result.
#define FOR_ROUNDS(reach, team) for (int reach = (team).size / 2; GROUP > 1 && reach > 0; reach /= 2)

INLINE int partner_of(team_t team, int reach) { return ITEM + reach * team.spacing; }
