//! Elementwise ops.

use super::*;

fn map(dtype: DType, shape: &[usize], rules: &[(NodeRule, DType)]) -> Map {
    let result = rules.last().map_or(dtype, |rule| rule.1);
    Map { values: fused(&dense(0, dtype, shape), rules), outputs: vec![dense(1, result, shape)] }
}

#[test]
fn every_function_is_valid_in_every_type() {
    use Binary::*;
    use Unary::*;
    let real = [
        Floor, Ceil, Round, Trunc, Sqrt, Rsqrt, Exp, Exp2, Expm1, Log, Log2, Log10, Log1p, Sin,
        Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh, Erf,
    ];
    for &dtype in DType::ALL {
        let (unary, binary): (&[_], &[_]) = if dtype.is_float() {
            (&real, &[Div, Atan2])
        } else {
            (&[Not], &[And, Or, Xor, Shl, Shr])
        };
        let mut rules = vec![(NodeRule::Scalar(0), widened(dtype))];
        rules.extend([Neg, Abs].iter().chain(unary).map(|&f| (NodeRule::Unary(f, 0), dtype)));
        let binary = [Add, Sub, Mul, FloorDiv, Rem, Fmod, Pow, Max, Min].iter().chain(binary);
        rules.extend(binary.map(|&f| (NodeRule::Binary(f, [0, 1]), dtype)));
        let narrow = DType::ALL.iter().filter(|to| to.bits() < 64 || dtype == DType::F64);
        rules.extend(narrow.map(|&to| (NodeRule::Cast(0), to)));
        rules.extend([Eq, Ne, Lt, Le].map(|f| (NodeRule::Binary(f, [0, 1]), DType::Bool)));
        rules.push((NodeRule::Select([rules.len() as u8, 0, 1]), dtype));
        rules.push((NodeRule::Cast(0), DType::U32));
        rules.push((NodeRule::Philox([rules.len() as u8; 6]), DType::U32));
        check(dtype, |target| vec![plan::map(&map(dtype, &[100], &rules), target)]);
    }
}

#[test]
fn a_batch_binds_the_windows_of_one_buffer_once() {
    for dtype in [DType::U8, DType::F16, DType::F32, DType::F64] {
        let whole = dense(0, dtype, &[5, 16 * 3]);
        let part = |number: usize| {
            let values = fused(&dense(1 + number, dtype, &[5, 3]), &[]);
            let window = Operand { layout: whole.layout.narrow(1, 3 * number, 3), ..whole };
            Map { values: Fused { scalars: Vec::new(), ..values }, outputs: vec![window] }
        };
        let batch = |count| MapBatch { maps: (0..count).map(part).collect() };
        check(dtype, |target| {
            vec![plan::map_batch(&batch(target.storage_buffers - 1), target).map(Option::unwrap)]
        });
        assert!(plan::map_batch(&batch(8), &Target::BASELINE).unwrap().is_none());
    }
}

#[test]
fn a_map_has_one_shader_and_one_launch_whatever_its_layout() {
    let launch = |shape: &[usize], view: fn(&Layout) -> Layout| {
        let mut op = map(DType::F32, shape, &[]);
        op.values.inputs[0].layout = view(&op.values.inputs[0].layout);
        let [launch] = plan::map(&op, &LARGE_GPU).unwrap().launches.try_into().unwrap();
        launch
    };
    let wide = launch(&[1 << 27], Layout::clone);
    assert_eq!(wide.grid, [43_691, 3]);
    assert_eq!(launch(&[33, 33], |layout| layout.transpose(0, 1)).shader, wide.shader);
    assert_eq!(launch(&[2, 3, 5], |layout| layout.flip(2)).shader, wide.shader);
}

#[test]
fn a_shader_has_only_the_functions_that_it_uses() {
    let op = map(DType::F32, &[5], &[(NodeRule::Unary(Unary::Exp, 0), DType::F32)]);
    let source = plan::map(&op, &LARGE_GPU).unwrap().launches[0].shader.source();
    assert!(source.contains("fn exp_f32") && !source.contains("log") && !source.contains("f64"));
}
