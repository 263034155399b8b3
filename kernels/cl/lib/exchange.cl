// How the members of a team pass values to each other: through local memory, between barriers; by shuffles, if the
// team lies within a sub-group; or not at all, if each team is one work-item.
//
// From the prelude: THROUGH_LOCAL_MEMORY; SUBGROUP.

#include "lib/team.cl"

// Declares `name`, which has room for a `type` of each work-item if the teams need that.
#if THROUGH_LOCAL_MEMORY
#define TEAM_MEMORY(type, name) __local type name[GROUP]
#else
#define TEAM_MEMORY(type, name) __local type *const name = 0
#endif

#if SUBGROUP
// The lane of the partner in a round of a tree reduction, and that of member 0.
INLINE int partner_lane(int reach) { return subgroup_lane() ^ reach; }
INLINE int leader_lane(team_t team) { return subgroup_lane() & -team.size; }
#endif
