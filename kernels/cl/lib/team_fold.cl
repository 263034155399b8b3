// An all-reduce within a team. Included once for each fold in use, with TEAM_FOLD as the function's
// name, V as the dtype of the values, and COMBINE as the function of two of them. Before it: lib/exchange.cl.

// Every work-item of the group must get here.
INLINE VALUE(V) TEAM_FOLD(VALUE(V) value, team_t team, __local VALUE(V) *shared) {
#if SUBGROUP
    FOR_ROUNDS(reach, team) value = COMBINE(value, OF(shuffle, V)(value, partner_lane(reach)));
    value = OF(shuffle, V)(value, leader_lane(team));
#elif THROUGH_LOCAL_MEMORY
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
