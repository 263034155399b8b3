// Folds each run of equal `keys` into the element of `base` that it names: a segmented reduction, in a fixed order.
//
// The rows are the `args.entries` of a line, sorted by index, and the columns are lines that share their indices. An entry
// came from the row of `values` and `weights` that `positions` gives. The invocation at the start of a run walks it.
//
// So that no walk is long, earlier launches fold each aligned chunk of FAN entries that lies within one run, then each of
// FAN such chunks, and so on for `args.levels`. The rows of `partials` hold those, level after level. Such a launch has
// no `base`, and an invocation for each chunk of the next level.

const FAN_BITS = 4u;

// Where an invocation's vector stands in row 0 of each operand.
struct Lines {
    keys: u32,
    positions: u32,
    values: u32,
    weights: u32,
    partials: u32,
    count: u32,
}

// Neighbouring invocations take neighbouring rows if `args.down` is 1, and else neighbouring vectors.
fn position_of(number: u32) -> vec3<u32> {
    if args.down == 0u {
        return vector_position(number);
    }
    let vectors = divide_up(args.columns, 4u);
    let line = number / args.rows;
    let outer = line / vectors;
    return vec3(outer, select(args.rows, number - line * args.rows, outer < args.outer), (line - outer * vectors) * 4u);
}

fn key_at(lines: Lines, entry: u32) -> u32 {
    return u32(read_keys(lines.keys + entry));
}

fn term_at(lines: Lines, entry: u32) -> vec4<VALUE> {
    let position = u32(read_positions(lines.positions + entry));
    var row = position;
    if args.values < args.entries {
        row %= args.values;
    }
    var terms = read4_values(lines.values + row * row_stride_values(), stride_values(), lines.count);
    @if WEIGHTED {
        let factors = read4_weights(lines.weights + position * row_stride_weights(), stride_weights(), lines.count);
        @unroll for (var lane = 0u; lane < 4u; lane++) {
            terms[lane] = select(opaque_VALUE(terms[lane] * factors[lane]), 0.0, is_zero_VALUE(factors[lane]));
        }
    }
    return terms;
}

// The row of `partials` for the chunk of this `level`, from 1 on, that starts at `entry`.
fn partial_row(entry: u32, level: u32) -> u32 {
    var row = entry >> (FAN_BITS * level);
    for (var lower = 1u; lower < level; lower++) {
        row += args.entries >> (FAN_BITS * lower);
    }
    return row;
}

fn combine(a: vec4<VALUE>, b: vec4<VALUE>) -> vec4<VALUE> {
    return vec4(FOLD_VALUE(a.x, b.x), FOLD_VALUE(a.y, b.y), FOLD_VALUE(a.z, b.z), FOLD_VALUE(a.w, b.w));
}

// The fold of the entries from `first` on that have its `key`, and are before `end`.
fn fold_run(lines: Lines, key: u32, first: u32, end: u32) -> vec4<VALUE> {
    var total = vec4(identity_FOLD_VALUE());
    var entry = first;
    loop {
        var level = 0u;
        while level < args.levels {
            let size = 1u << (FAN_BITS * (level + 1u));
            if (entry & (size - 1u)) != 0u || size > end - entry || key_at(lines, entry + size - 1u) != key {
                break;
            }
            level++;
        }
        let next = entry + (1u << (FAN_BITS * level));
        let goes_on = (key_at(lines, min(next, end - 1u)) == key) & (next < end);
        var terms: vec4<VALUE>;
        if level == 0u {
            terms = term_at(lines, entry);
        } else {
            let place = lines.partials + partial_row(entry, level) * row_stride_partials();
            terms = read4_partials(place, stride_partials(), lines.count);
        }
        total = combine(total, terms);
        if !goes_on {
            break;
        }
        entry = next;
    }
    return total;
}

fn fold_chunk(lines: Lines, chunk: u32) {
    let size = 1u << (FAN_BITS * (args.levels + 1u));
    let first = chunk * size;
    let key = key_at(lines, first);
    if key == key_at(lines, first + size - 1u) {
        let place = lines.partials + partial_row(first, args.levels + 1u) * row_stride_partials();
        write4_partials(place, stride_partials(), lines.count, fold_run(lines, key, first, first + size));
    }
}

// Without a fold, the last entry of a run replaces the element.
fn update_base(lines: Lines, at: vec3<u32>) {
    let key = key_at(lines, at.y);
    let neighbour = select(at.y + 1u, at.y - 1u, FOLDS == 1u);
    let is_inner = (neighbour < args.entries) & (key_at(lines, min(neighbour, args.entries - 1u)) == key);
    if is_inner || key == args.extent {
        return;
    }
    let element = vec3(at.x, key, at.z);
    @if FOLDS {
        let old = load4_base(element, lines.count);
        store4_base(element, lines.count, combine(fold_run(lines, key, at.y, args.entries), old));
    } @else {
        store4_base(element, lines.count, term_at(lines, at.y));
    }
}

fn run(group: u32, item: u32) {
    let at = position_of(group * GROUP + item);
    if at.y >= args.rows {
        return;
    }
    let top = vec3(at.x, 0u, at.z);
    let lines = Lines(
        address_keys(top),
        address_positions(top),
        address_values(top),
        address_weights(top),
        address_partials(top),
        vector_length(at.z),
    );
    @if UPDATES {
        update_base(lines, at);
    } @else {
        fold_chunk(lines, at.y);
    }
}
