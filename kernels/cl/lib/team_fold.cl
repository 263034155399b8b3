// Folds what the members of a team have gathered, and gives each of them the result.
//
// Included once for each fold in use, with TEAM_FOLD as the function's name, V as the type of the
// values, and COMBINE as the function of two of them. It stands on lib/rows.cl.

// The results replace the first ROW_LANES of `lanes`. Every work-item of the group must get here.
INLINE void TEAM_FOLD(V lanes[LANES], team_t team, __local ulong exchange[GROUP]) {
    if (ROW_LANES == 1) FOR_LANE_PAIRS lanes[lane] = COMBINE(lanes[lane], lanes[lane + reach]);
#if GROUP > 1
    __local V *shared = (__local V *)exchange;
    const int member = member_of(team);
    UNROLL for (int lane = 0; lane < ROW_LANES; lane++) {
        V value = shared[ITEM] = lanes[lane];
        for (int reach = team.size / 2; reach > 0; reach /= 2) {
            SYNC();
            if (member < reach) shared[ITEM] = value = COMBINE(value, shared[ITEM + reach * team.spacing]);
        }
        SYNC();
        lanes[lane] = shared[ITEM - member * team.spacing];
        SYNC();
    }
#endif
}
