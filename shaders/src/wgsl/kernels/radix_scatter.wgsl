// Moves a tile's keys and their `old_positions` to where a stable sort by one digit puts them in `keys` and `positions`.
// `ends` is the running sum of what radix_counts.wgsl found. Without old positions, an element's is its column.
//
// A team takes a stretch of the tile, one key for each member at a time, and ranks them with a word for each digit. The
// upper half of that counts the team's earlier keys of the digit. In the lower half, each member that has one now sets its
// bit. The tile is then put in order in workgroup memory, so that neighbouring invocations write neighbouring elements.

const TEAM = 16u;
const TEAMS = GROUP / TEAM;
// The digits whose counts an invocation sums.
const OWN_DIGITS = DIGITS / GROUP;

// First the teams' words, then the keys in order, and then the positions.
var<workgroup> words: array<atomic<u32>, TILE>;
var<workgroup> totals: array<u32, GROUP>;
// From a slot of the ordered tile to its column, for each digit.
var<workgroup> offsets: array<u32, DIGITS>;

// How many keys of its digit come before this one in its team's stretch.
fn rank_in_team(word: u32, member: u32) -> u32 {
    let bit = 1u << member;
    atomicAdd(&words[word], bit);
    workgroupBarrier();
    let seen = atomicLoad(&words[word]);
    workgroupBarrier();
    atomicAdd(&words[word], (1u << TEAM) - bit);
    return (seen >> TEAM) + countOneBits(seen & (bit - 1u));
}

// The sum of what the earlier invocations pass.
fn sum_before(own: u32, item: u32) -> u32 {
    var total = own;
    for (var distance = 1u; distance < GROUP; distance *= 2u) {
        totals[item] = total;
        workgroupBarrier();
        total += select(0u, totals[(item - distance) % GROUP], item >= distance);
        workgroupBarrier();
    }
    return total - own;
}

// Turns each team's count of a digit into the slot of its first such key, and fills `offsets`.
fn place_digits(start: vec3<u32>, item: u32) {
    var count = 0u;
    for (var digit = item * OWN_DIGITS; digit < (item + 1u) * OWN_DIGITS; digit++) {
        let column = count_column(start, digit);
        offsets[digit] = select(load_ends(vec3(start.xy, max(column, 1u) - 1u)), 0u, column == 0u);
        for (var team = 0u; team < TEAMS; team++) {
            count += atomicLoad(&words[team * DIGITS + digit]) >> TEAM;
        }
    }
    var slot = sum_before(count, item);
    for (var digit = item * OWN_DIGITS; digit < (item + 1u) * OWN_DIGITS; digit++) {
        offsets[digit] -= slot;
        for (var team = 0u; team < TEAMS; team++) {
            slot += atomicExchange(&words[team * DIGITS + digit], slot) >> TEAM;
        }
    }
}

fn run(group: u32, item: u32) {
    let start = tile_start(group);
    let length = args.columns - start.z;
    let first = item / TEAM * TEAM * EACH + item % TEAM;
    let own_words = item / TEAM * DIGITS;

    // Padding has the highest digit, and so stays last.
    var keys: array<i32, EACH>;
    @unroll for (var i = 0u; i < EACH; i++) {
        keys[i] = select(i32(~args.sign), key_at(element_of(start, first + i * TEAM)), first + i * TEAM < length);
    }
    for (var word = item; word < TEAMS * DIGITS; word += GROUP) {
        atomicStore(&words[word], 0u);
    }
    workgroupBarrier();
    var slots: array<u32, EACH>;
    @unroll for (var i = 0u; i < EACH; i++) {
        slots[i] = rank_in_team(own_words + digit_of(keys[i]), item % TEAM);
    }
    workgroupBarrier();
    place_digits(start, item);
    workgroupBarrier();
    @unroll for (var i = 0u; i < EACH; i++) {
        slots[i] += atomicLoad(&words[own_words + digit_of(keys[i])]);
    }
    workgroupBarrier();

    var positions: array<i32, EACH>;
    @unroll for (var i = 0u; i < EACH; i++) {
        atomicStore(&words[slots[i]], u32(keys[i]));
        let at = element_of(start, first + i * TEAM);
        positions[i] = select(i32(at.z), load_old_positions(at), HAS_old_positions);
    }
    workgroupBarrier();
    var columns: array<u32, EACH>;
    @unroll for (var i = 0u; i < EACH; i++) {
        let slot = i * GROUP + item;
        let key = i32(atomicLoad(&words[slot]));
        columns[i] = slot + offsets[digit_of(key)];
        if slot < length {
            store_keys(vec3(start.xy, columns[i]), key);
        }
    }
    workgroupBarrier();
    @unroll for (var i = 0u; i < EACH; i++) {
        atomicStore(&words[slots[i]], u32(positions[i]));
    }
    workgroupBarrier();
    @unroll for (var i = 0u; i < EACH; i++) {
        let slot = i * GROUP + item;
        if slot < length {
            store_positions(vec3(start.xy, columns[i]), i32(atomicLoad(&words[slot])));
        }
    }
}
