// Products of f16 matrices on the device's matrix units, summed in f32.
//
// A group computes a tile of PATCHES_DOWN x 2 patches of 32 x 64, and each subgroup one fragment of each
// patch. The operands pass through workgroup memory in K tiles of K_STEPS fragments: see packed_k_tile.wgsl.

const NEEDS_SUBGROUP_ORDER = true;

const TILE_K = K_STEPS * FRAGMENT;
const PATCH = vec2(32u, 64u);
const LINES_lhs = PATCHES_DOWN * PATCH.x;
const LINES_rhs = 2u * PATCH.y;

// A patch on its way to the epilogue, fragment by fragment.
var<workgroup> finished: array<vec4<f32>, PATCH.x * PATCH.y / 4u>;

const FRAGMENTS_ACROSS = PATCH.y / FRAGMENT;
const FRAGMENT_VECTORS = FRAGMENT * FRAGMENT / 4u;

fn left_fragment(stage: u32, k: u32, row: u32) -> Left {
    @if K_MAJOR_lhs {
        return coopLoadT<Left>(&k_tiles_lhs[slot_lhs(stage, k, row)], PITCH_lhs);
    } @else {
        return coopLoad<Left>(&k_tiles_lhs[slot_lhs(stage, k, row)], PITCH_lhs);
    }
}

fn right_fragment(stage: u32, k: u32, column: u32) -> Right {
    @if K_MAJOR_rhs {
        return coopLoad<Right>(&k_tiles_rhs[slot_rhs(stage, k, column)], PITCH_rhs);
    } @else {
        return coopLoadT<Right>(&k_tiles_rhs[slot_rhs(stage, k, column)], PITCH_rhs);
    }
}

// One of the two vectors of a patch that an invocation takes through the epilogue.
struct Pending {
    at: vec3<u32>,
    is_inside: bool,
    inputs: Inputs,
}

// Its row and column in the patch.
fn within_patch(item: u32, half: u32) -> vec2<u32> {
    return vec2(half * 16u + item / 16u, item % 16u * 4u);
}

// Starts to load the epilogue's inputs. Outside the product, those are the last vector's.
fn begin_epilogue(corner: vec3<u32>, number: u32, item: u32) -> array<Pending, 2> {
    var pending: array<Pending, 2>;
    let size = product_shape().yz;
    @unroll for (var half = 0u; half < 2u; half++) {
        let place = corner.yz + vec2(number / 2u, number % 2u) * PATCH + within_patch(item, half);
        let at = result_position(vec3(corner.x, min(place, (size - 1u) & vec2(~0u, ~3u))));
        pending[half] = Pending(at, all(place < size), load_inputs(at, vector_length(at.z)));
    }
    return pending;
}

fn finish_patch(pending: array<Pending, 2>, item: u32) {
    @unroll for (var half = 0u; half < 2u; half++) {
        let place = within_patch(item, half);
        let fragment = dot(place / FRAGMENT, vec2(FRAGMENTS_ACROSS, 1u));
        let sums = finished[fragment * FRAGMENT_VECTORS + dot(place % FRAGMENT, vec2(FRAGMENT, 1u)) / 4u];
        if pending[half].is_inside {
            let at = pending[half].at;
            store_results(at, vector_length(at.z), evaluate(pending[half].inputs, sums));
        }
    }
}

fn run(group: u32, item: u32) {
    let corner = tile_corner(group, vec2(LINES_lhs, LINES_rhs));
    let subgroup = item / SUBGROUP;
    let own = vec2(subgroup / FRAGMENTS_ACROSS, subgroup % FRAGMENTS_ACROSS) * FRAGMENT;
    let range = k_range(corner.x);
    var sums: array<array<Sums, 2>, PATCHES_DOWN>;

    var left_reader = begin_lhs(item, corner.xy, range.x);
    var right_reader = begin_rhs(item, corner.xz, range.x);
    var next_left = fetch_k_tile_lhs(&left_reader, item, corner.y, range);
    var next_right = fetch_k_tile_rhs(&right_reader, item, corner.z, range);
    var stage = 0u;
    for (var done = range.x + TILE_K; done < range.y + TILE_K; done += TILE_K) {
        store_tile_lhs(next_left, item, stage);
        store_tile_rhs(next_right, item, stage);
        workgroupBarrier();
        next_left = fetch_k_tile_lhs(&left_reader, item, corner.y, vec2(done, range.y));
        next_right = fetch_k_tile_rhs(&right_reader, item, corner.z, vec2(done, range.y));

        @unroll for (var k = 0u; k < K_STEPS; k++) {
            let first = right_fragment(stage, k * FRAGMENT, own.y);
            let second = right_fragment(stage, k * FRAGMENT, own.y + PATCH.y);
            @unroll for (var i = 0u; i < PATCHES_DOWN; i++) {
                let left = left_fragment(stage, k * FRAGMENT, own.x + i * PATCH.x);
                sums[i][0] = coopMultiplyAdd(left, first, sums[i][0]);
                sums[i][1] = coopMultiplyAdd(left, second, sums[i][1]);
            }
        }
        if STAGES == 1u {
            workgroupBarrier();
        }
        stage ^= STAGES - 1u;
    }

    // The loop has one copy of the epilogue, and no index that would keep the sums out of registers.
    var next = begin_epilogue(corner, 0u, item);
    for (var number = 0u; number < 2u * PATCHES_DOWN; number++) {
        workgroupBarrier();
        @unroll for (var i = 0u; i < PATCHES_DOWN; i++) {
            @unroll for (var j = 0u; j < 2u; j++) {
                if number == 2u * i + j {
                    coopStoreT(sums[i][j], &finished[subgroup * FRAGMENT_VECTORS], FRAGMENT / 4u);
                }
            }
        }
        workgroupBarrier();
        let pending = next;
        next = begin_epilogue(corner, min(number + 1u, 2u * PATCHES_DOWN - 1u), item);
        finish_patch(pending, item);
    }
}
