// The LU factorisation of a panel of at most PANEL columns, with partial pivoting, by a group for each matrix.
//
// It is left-looking: a step brings one column of `work` up to date, and divides the one before by its pivot on the
// way. The chosen row is then finished, and goes to `output`. The rows that are never chosen stay in `work`. Rows
// trade places in `order` too, and `swaps` tells lu_rows.wgsl to do the same for the other columns.
//
// The columns of `work` are whole, aligned vectors, and an invocation keeps to its own of those. Rows pass between
// invocations through workgroup memory, since a barrier for storage takes longer than a step. A group is FAN
// squared, and finds its pivot in two rounds.

// The rows of U so far.
var<workgroup> upper: array<array<VALUE, PANEL>, PANEL>;
// The row on the diagonal, and the one that is chosen to take its place.
var<workgroup> traded: array<array<VALUE, PANEL>, 2>;

struct Candidate {
    size: VALUE,
    row: u32,
}

var<workgroup> candidates: array<Candidate, GROUP + FAN>;

// The larger, or the earlier of equal ones.
fn better(a: Candidate, b: Candidate) -> Candidate {
    let wins = (b.size > a.size) | ((b.size == a.size) & (b.row < a.row));
    return Candidate(select(a.size, b.size, wins), select(a.row, b.row, wins));
}

fn best_of_fan(first: u32, spacing: u32) -> Candidate {
    var best = candidates[first];
    @unroll for (var i = 0u; i < FAN; i++) {
        best = better(best, candidates[first + i * spacing]);
    }
    return best;
}

// Where a column's vector of rows stands.
fn vector_at(matrix: u32, vector: u32, column: u32) -> u32 {
    return address_work(vec3(matrix, 0u, 0u)) / 4u + vector + column * (stride_work() / 4u);
}

fn less_products(values: vec4<VALUE>, lower: vec4<VALUE>, above: VALUE) -> vec4<VALUE> {
    var less: vec4<VALUE>;
    @unroll for (var i = 0u; i < 4u; i++) {
        less[i] = less_product(values[i], lower[i], above);
    }
    return less;
}

// Finishes column `step - 1`, and updates column `step` if there is one. The loads of eight earlier columns are in
// flight together. Rows that are finished or lie past the end take part, to no effect.
fn sweep(matrix: u32, step: u32, item: u32) -> Candidate {
    var best = Candidate(VALUE(-1), step);
    let column = min(step, args.columns - 1u);
    let previous = max(step, 1u) - 1u;
    for (var vector = item; 4u * vector < args.rows; vector += GROUP) {
        var values = read_vector_work(vector_at(matrix, vector, column));
        var shares = read_vector_work(vector_at(matrix, vector, previous));
        for (var done = 0u; done < previous; done += 8u) {
            var earlier: array<vec4<VALUE>, 8>;
            @unroll for (var k = 0u; k < 8u; k++) {
                earlier[k] = read_vector_work(vector_at(matrix, vector, min(done + k, previous)));
            }
            @unroll for (var k = 0u; k < 8u; k++) {
                values = select(values, less_products(values, earlier[k], upper[done + k][column]), done + k < previous);
            }
        }
        if step > 0u {
            let pivot = select(upper[previous][previous], VALUE(1), is_zero_VALUE(upper[previous][previous]));
            @unroll for (var i = 0u; i < 4u; i++) {
                shares[i] = div_VALUE(shares[i], pivot);
            }
            write_vector_work(vector_at(matrix, vector, previous), shares);
            values = less_products(values, shares, upper[previous][column]);
        }
        if step < args.columns {
            write_vector_work(vector_at(matrix, vector, step), values);
        }
        @unroll for (var i = 0u; i < 4u; i++) {
            let row = 4u * vector + i;
            let size = select(abs(values[i]), infinity_VALUE(), is_nan_VALUE(values[i]));
            best = better(best, Candidate(select(VALUE(-2), size, (row >= step) & (row < args.rows)), row));
        }
    }
    return best;
}

fn owner_of(row: u32) -> u32 {
    return row / 4u % GROUP;
}

fn hand_over(matrix: u32, row: u32, which: u32) {
    var values: array<VALUE, PANEL>;
    @unroll for (var column = 0u; column < PANEL; column++) {
        values[column] = load_work(vec3(matrix, row, min(column, args.columns - 1u)));
    }
    @unroll for (var column = 0u; column < PANEL; column++) {
        traded[which][column] = values[column];
    }
}

fn run(matrix: u32, item: u32) {
    for (var step = 0u; step <= args.columns; step++) {
        candidates[item] = sweep(matrix, step, item);
        if step == args.columns {
            break;
        }
        workgroupBarrier();
        if item == owner_of(step) {
            hand_over(matrix, step, 0u);
        }
        if item >= GROUP - FAN {
            candidates[item + FAN] = best_of_fan(item % FAN, FAN);
        }
        workgroupBarrier();
        let chosen = best_of_fan(GROUP, 1u).row;
        if item == owner_of(chosen) {
            hand_over(matrix, chosen, 1u);
            for (var column = 0u; column < args.columns; column++) {
                store_work(vec3(matrix, chosen, column), traded[0][column]);
            }
        }
        if item == GROUP - 1u {
            let sinking = load_order(vec3(matrix, step, 0u));
            store_order(vec3(matrix, step, 0u), load_order(vec3(matrix, chosen, 0u)));
            store_order(vec3(matrix, chosen, 0u), sinking);
            store_swaps(vec3(matrix, step, 0u), chosen);
        }
        workgroupBarrier();
        if item < args.columns {
            var value = traded[1][item];
            @unroll for (var k = 0u; k < PANEL; k++) {
                value = select(value, less_product(value, traded[1][k], upper[k][item]), (k < step) & (item > step));
            }
            upper[step][item] = value;
            store_output(vec3(matrix, step, item), value);
        }
        workgroupBarrier();
    }
}
