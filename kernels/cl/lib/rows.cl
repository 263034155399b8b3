// What the printed functions of map_reduce.cl stand on.
//
// From the prelude: ACROSS, whether each lane of a vector belongs to a row of its own; and what
// lib/fused.cl needs.

#include "lib/fused.cl"
#include "lib/team.cl"

// The rows that a vector belongs to.
#if ACROSS
#define ROW_LANES LANES
#define FOR_ROW_LANES FOR_LANES
#else
#define ROW_LANES 1
#define FOR_ROW_LANES for (int lane = 0; lane < 1; lane++)
#endif
