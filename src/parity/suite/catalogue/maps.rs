//! The kernel behind every elementwise op: its sizes, layouts, scalars, outputs and windows.

use super::prelude::*;

pub fn records() -> Vec<Record> {
    vec![fusion(), casts(), promotion(), scalars(), several_outputs()]
        .into_iter()
        .chain(writes())
        .collect()
}

fn fusion() -> Record {
    let fused = |x: &[usize], y: &[usize]| sample!(x = grid(x), y = grid(y) => &x * y + x);
    let rank_8 = [2, 3, 2, 2, 3, 2, 2, 5];
    let samples = [
        fused(&[5, 67], &[5, 67]),
        fused(&[3, 1, 33], &[4, 1]),
        fused(&rank_8, &[3, 1, 2, 1, 2, 1, 5]),
        fused(&[], &[]).briefly(),
        fused(&[300_001], &[300_001]).edge(),
        fused(&[257, 129], &[257, 129]).edge(),
        fused(&[70_001, 2], &[2]).edge(),
        // A product that is not rounded before it is added gives other bits.
        sample!(x = real([999]), y = real([999]), z = real([999]) => x * y + z).briefly(),
    ];
    op("fusion", &[F32, F16, U8], Exact, samples)
        .and(LENGTHS.map(|length| fused(&[length], &[length]).briefly()))
        .and(LENGTHS.map(|length| fused(&[3, length], &[length]).edge()))
}

fn casts() -> Record {
    let to_all = |x: Tensor| -> Vec<_> {
        let both = DType::ALL.iter().filter(|&&dtype| !matches!(dtype, I64 | F64));
        both.map(|&dtype| x.to_dtype(dtype)).collect()
    };
    let samples = [
        sample!(x = any([9, 45]) => to_all(x)).briefly(),
        sample!(x = any([9, 45]) => [x.to_dtype(I64), x.to_dtype(F64)]).briefly().only(&[F64, I64]),
    ];
    let from = [F32, BF16, I32, U32, I8];
    let wide = |to: &'static [DType]| {
        let [a, b, c, d, e] = from.map(|dtype| any([9, 45]).of(dtype));
        sample!(a = a, b = b, c = c, d = d, e = e => [a, b, c, d, e].map(|x| x.to_dtype(to[0])))
            .briefly()
            .only(to)
    };
    op("to_dtype", DType::ALL, Exact, samples).and([wide(&[I64]), wide(&[F64])])
}

fn promotion() -> Record {
    let with = |other| sample!(x = any(PAIRS), y = any(PAIRS).of(other) => x + y).briefly();
    let samples =
        [with(I8).only(&[F32, F16, I32, U8]), with(BF16).only(&[F16]), with(U32).only(&[I64])];
    op("promotion", &[F32], Exact, samples)
}

fn scalars() -> Record {
    let special = |scalar: f64| sample!(x = any([5, 67]) => x * scalar; scalar).once();
    let samples = [
        sample!(x = any([5, 67]) => (7 - x) * 3).briefly(),
        sample!(x = any([5, 67]) => x * 0.1 + 1e-3).briefly().only(FLOATS),
        sample!(x = any([67]) => x + (i64::MIN + 5)).once().only(&[I64]),
        sample!(x = any([3]) => x + 256).refused("does not fit").only(&[U8]),
    ];
    op("scalars", NUMBERS, Exact, samples).and([0.0, f64::NAN, f64::NEG_INFINITY].map(special))
}

fn several_outputs() -> Record {
    let sample = |shape: &[usize]| {
        sample!(x = grid(shape), y = grid(shape) => {
            let shared = x * &y;
            let outputs = [&shared + y, shared.gt(0), shared.to_dtype(BF16), shared.to_dtype(I8), shared];
            Tensor::realize_all(&outputs.each_ref()).map(|()| outputs)
        })
    };
    op("realize_all", &[F32], Exact, [sample(&[5, 67])])
        .and(LENGTHS.map(|length| sample(&[length]).edge()))
}

fn writes() -> Vec<Record> {
    // In the narrow dtypes, these windows begin and end inside a word and share words with
    // elements that must stay.
    let windows = [
        s![.., ..],
        s![1..4, 1..-1],
        s![.., 2..3],
        s![..;2, 1..;3],
        s![..;-1, 40..5;-2],
        s![2..3, 5..7],
        s![1..-1, ..],
    ];
    let copy = |window: [_; 2]| {
        sample!(x = any([5, 67]), y = grid([5, 67]) => {
            x.assign(window, y.slice(window)?).map(|()| x)
        }; window)
    };
    let set = |window: [_; 2]| sample!(x = any([5, 67]) => x.assign(window, 1).map(|()| x); window);
    let in_place = |name, dtypes, tolerance, write: fn(&mut Tensor, Tensor) -> Result<()>| {
        let sample = sample!(x = grid([5, 67]), y = grid([67]) => write(&mut x, y).map(|()| x));
        let wider = sample!(x = grid([3]), y = grid([2, 3]) => write(&mut x, y).map(|()| x));
        op(name, dtypes, tolerance, [sample, wider.refused("does not broadcast")])
    };
    let cat = |axis: i32, shapes: [[usize; 2]; 3]| {
        let [x, y, z] = shapes.map(any);
        sample!(x = x, y = y, z = z => Tensor::cat(&[x, y, z], axis); axis)
    };
    vec![
        op("assign", &[F32, F16, BF16, U8, Bool, I64], Exact, windows.map(copy))
            .and(windows.map(|window| set(window).once().only(&[F32, F16, U8]))),
        op("fill", &[F32, F16, U8], Exact, [sample!(x = any([5, 67]) => x.fill(3).map(|()| x))]),
        in_place("try_add_assign", &[F32, F16, U8], Exact, |x, y| x.try_add_assign(y)),
        in_place("try_sub_assign", &[F32], Exact, |x, y| x.try_sub_assign(y)),
        in_place("try_mul_assign", &[F32], Exact, |x, y| x.try_mul_assign(y)),
        in_place("try_div_assign", &[F32], Ulps(3), |x, y| x.try_div_assign(y)),
        op(
            "cat",
            WIDTHS,
            Exact,
            [
                cat(0, [[1, 67], [0, 67], [5, 67]]),
                cat(1, [[5, 1], [5, 66], [5, 3]]),
                cat(1, [[5, 1], [4, 1], [5, 1]]).refused("differ along an axis"),
                sample!(x = any([3, 41]) => {
                    let columns = (0..41).rev().map(|column| x.narrow(1, column, 1));
                    Tensor::cat(&columns.collect::<Result<Vec<_>>>()?, 1)
                }),
            ],
        ),
    ]
}
