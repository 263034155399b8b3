// What the printed functions of map_reduce.cl stand on.
//
// From the prelude: ACROSS, whether each lane of a vector belongs to a row of its own.

#include "lib/exchange.cl"

// The rows that a vector belongs to. PoCL miscompiles a loop of one round that is marked for its vectoriser.
#if ACROSS
#define ROW_LANES LANES
#define FOR_ROW_LANES(lane) FOR_LANES(lane)
#else
#define ROW_LANES 1
#define FOR_ROW_LANES(lane) for (int lane = 0; lane < 1; lane++)
#endif
