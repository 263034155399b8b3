// The right singular vectors of squares of at most SIZE lines, by one-sided Jacobi rotations in workgroup memory.
//
// SIZE / 2 invocations take a matrix, and each a pair of its columns. The pairs are those of a round-robin tournament,
// in which the last column stays while the others circle. The first scalar is the machine's epsilon.

const TEAM = SIZE / 2u;
const QUADS = SIZE / 4u;

// Each column of each matrix, then that of its rotations, and padding against bank conflicts.
var<workgroup> columns: array<array<vec4<VALUE>, 2u * QUADS + 1u>, 2u * GROUP>;
var<workgroup> rotating_sweeps: atomic<u32>;
var<workgroup> verdict: u32;

// Returns whether the columns had to be rotated to be orthogonal.
fn orthogonalise(p: u32, q: u32) -> bool {
    var gram = vec3<VALUE>();
    for (var i = 0u; i < QUADS; i++) {
        let x = columns[p][i];
        let y = columns[q][i];
        gram += vec3(dot(x, x), dot(y, y), dot(x, y));
    }
    let epsilon = scalar_0();
    if min(gram.x, gram.y) <= epsilon * epsilon / 16 || abs(gram.z) <= 2 * epsilon * sqrt_VALUE(gram.x * gram.y) {
        return false;
    }
    let gap = gram.y - gram.x;
    let radius = sqrt_VALUE(gap * gap + 4 * gram.z * gram.z);
    let tangent = div_VALUE(2 * gram.z, gap + select(radius, -radius, gap < 0));
    let secant = sqrt_VALUE(1 + tangent * tangent);
    // Three shears keep the columns' area whatever is rounded.
    let sine = div_VALUE(tangent, secant);
    let shear = div_VALUE(tangent, 1 + secant);
    for (var i = 0u; i < 2u * QUADS; i++) {
        let x = columns[p][i] - shear * columns[q][i];
        let y = columns[q][i] + sine * x;
        columns[p][i] = x - shear * y;
        columns[q][i] = y;
    }
    return true;
}

fn run(group: u32, item: u32) {
    let matrix = group * (GROUP / TEAM) + item / TEAM;
    let member = item % TEAM;
    let first = item / TEAM * SIZE;
    for (var column = member; column < SIZE; column += TEAM) {
        for (var i = 0u; i < QUADS; i++) {
            var elements = vec4<VALUE>();
            @unroll for (var j = 0u; j < 4u; j++) {
                if matrix < args.matrices && max(4u * i + j, column) < args.rows {
                    elements[j] = load_input(vec3(matrix, 4u * i + j, column));
                }
            }
            columns[first + column][i] = elements;
            columns[first + column][QUADS + i] = vec4<VALUE>(4u * i + vec4(0u, 1u, 2u, 3u) == vec4(column));
        }
    }
    if item == 0u {
        atomicStore(&rotating_sweeps, 0u);
    }
    workgroupBarrier();

    // A matrix of odd size has a column of zeros to make up the pairs.
    let circle = (args.rows - 1u) | 1u;
    for (var sweep = 1u; sweep <= MOST_SWEEPS; sweep++) {
        for (var turn = 0u; turn < circle; turn++) {
            let partner = select((turn + circle - member) % circle, circle, member == 0u);
            if 2u * member < circle && orthogonalise(first + (turn + member) % circle, first + partner) {
                atomicStore(&rotating_sweeps, sweep);
            }
            workgroupBarrier();
        }
        if item == 0u {
            verdict = atomicLoad(&rotating_sweeps);
        }
        if workgroupUniformLoad(&verdict) < sweep {
            break;
        }
    }

    for (var row = member; row < args.rows && matrix < args.matrices; row += TEAM) {
        for (var column = 0u; column < args.rows; column++) {
            store_output(vec3(matrix, row, column), columns[first + column][QUADS + row / 4u][row % 4u]);
        }
    }
}
