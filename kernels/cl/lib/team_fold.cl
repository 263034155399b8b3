// An all-reduce within a team. Included once for each fold in use, with TEAM_FOLD as the function's
// name, V as the type of the values, and COMBINE as the function of two of them.

// Every work-item of the group must get here.
INLINE V TEAM_FOLD(V value, team_t team, __local V *shared) {
#if GROUP > 1
    const int member = member_of(team);
    shared[ITEM] = value;
    FOR_ROUNDS(reach, team) {
        SYNC();
        if (member < reach) shared[ITEM] = value = COMBINE(value, shared[partner_of(team, reach)]);
    }
    SYNC();
    value = shared[ITEM - member * team.spacing];
    SYNC();
#endif
    return value;
}

#undef TEAM_FOLD
#undef COMBINE
#undef V
