// `team_max` and `team_sum`, over values of DTYPE. See lib/team_fold.cl.

#include "lib/exchange.cl"

#define TEAM_FOLD team_max
#define COMBINE OF(max, DTYPE)
#define V DTYPE
#include "lib/team_fold.cl"

#define TEAM_FOLD team_sum
#define COMBINE OF(add, DTYPE)
#define V DTYPE
#include "lib/team_fold.cl"
