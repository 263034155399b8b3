//! Maps of different shapes that share a launch: concatenations, and an optimiser's updates in place.

use twinsor::optim::{AdamW, Optimizer, Sgd};
use twinsor::{DType, Device, Error, Gradients, Param, Result, RotaryPairs, Tensor, s};

use crate::common::{on_each_device, targets};
use crate::{bits, counting, integers, launches, wavy};

#[test]
fn parts_of_any_length_layout_and_expression_are_joined_in_one_launch() {
    on_each_device(|device| {
        let x = counting(&[2, 6], device)?;
        let (transposed, range) =
            (counting(&[3, 2], device)?, Tensor::arange(0, 2, 1, DType::I32, device)?);
        let parts = [
            x.slice(s![.., 1..])?,
            -transposed.transpose(0, 1)?,
            range.unsqueeze(1)? + 20,
            x.flip(1)?,
        ];
        assert_eq!(launches(device, || Tensor::cat(&parts, 1)?.realize())?, 1);
        assert_eq!(
            integers(&Tensor::cat(&parts, 1)?)?,
            [
                [1, 2, 3, 4, 5, 0, -2, -4, 20, 5, 4, 3, 2, 1, 0],
                [7, 8, 9, 10, 11, -1, -3, -5, 21, 11, 10, 9, 8, 7, 6]
            ]
            .concat()
        );
        Ok(())
    });
}

/// Neighbours in a word of memory then come from different maps.
#[test]
fn narrow_elements_are_stacked_along_the_last_axis() {
    on_each_device(|device| {
        for dtype in [DType::U8, DType::F16] {
            let part = |i: i32| Ok((counting(&[35], device)? * 3 + i).to_dtype(dtype));
            let parts = (0..3).map(part).collect::<Result<Vec<_>>>()?;
            assert_eq!(launches(device, || Tensor::stack(&parts, 1)?.realize())?, 1);
            let stacked = Tensor::stack(&parts, 1)?.to_dtype(DType::I32);
            assert!(integers(&stacked)?.into_iter().eq(0..105), "{dtype}");
        }
        Ok(())
    });
}

#[test]
fn a_long_list_takes_few_launches_and_fewer_kernels() {
    on_each_device(|device| {
        let part = |i: usize| Tensor::new(&vec![i as i32; 1 + i % 3][..], device);
        let parts = (0..100).map(part).collect::<Result<Vec<_>>>()?;
        let joined = integers(&Tensor::cat(&parts, 0)?)?;
        assert!(joined.into_iter().eq((0..100).flat_map(|i| vec![i; 1 + i as usize % 3])));
        // Every device binds at least seven inputs beside the result.
        let stats = device.stats();
        assert!(stats.launches <= 15 && stats.compiles <= 2, "{stats:?}");
        Ok(())
    });
}

#[test]
fn a_rotary_embedding_of_some_features_is_one_launch() {
    on_each_device(|device| {
        let turn = |device: &Device, pairs| {
            let heads = wavy(&[2, 5, 24], 0.0, device)?.reshape([2, 5, 3, 8])?.transpose(1, 2)?;
            heads.rotary_embedding(
                &wavy(&[5, 2], 1.0, device)?,
                &wavy(&[5, 2], 2.0, device)?,
                pairs,
            )
        };
        let unfused = targets()[0].builder().fusion(false).build()?;
        for pairs in [RotaryPairs::Interleaved, RotaryPairs::HalfSplit] {
            assert_eq!(launches(device, || turn(device, pairs)?.realize())?, 1, "{pairs:?}");
            assert_eq!(bits(&turn(device, pairs)?)?, bits(&turn(&unfused, pairs)?)?);
        }
        Ok(())
    });
}

#[test]
fn a_bad_index_in_one_part_leaves_the_others() {
    on_each_device(|device| {
        let x = counting(&[3], device)?;
        let pick = |index: i32| x.index_select(0, &Tensor::new([index], device)?);
        let joined = Tensor::cat(&[pick(2)?, pick(7)? + 1, x.clone()], 0)?;
        assert!(matches!(integers(&joined), Err(Error::Index(_))));
        assert_eq!(integers(&joined.slice(s![..1])?)?, [2]);
        assert_eq!(integers(&joined.slice(s![2..])?)?, [0, 1, 2]);
        Ok(())
    });
}

fn trainable(lengths: &[usize], device: &Device) -> Result<Vec<Param>> {
    let param = |&length: &usize| {
        Param::new(wavy(&[length], length as f32, device)?).inspect(|it| it.set_trainable(true))
    };
    lengths.iter().map(param).collect()
}

fn gradients_of_squares(params: &[Param]) -> Result<Gradients> {
    let sums = params.iter().map(|it| it.get().square().sum(..)).collect::<Result<Vec<_>>>()?;
    Tensor::stack(&sums, 0)?.sum(..)?.backward()
}

#[test]
fn small_parameters_share_launches_and_get_the_values_that_they_would_alone() {
    let lengths = [1, 3, 4, 33, 64, 257, 1000, 5000];
    on_each_device(|device| {
        let train = |lengths: &[usize]| {
            let params = trainable(lengths, device)?;
            let (mut optimizer, mut last) = (Optimizer::new(params.clone(), AdamW::new(0.1))?, 0);
            for _ in 0..3 {
                let gradients = gradients_of_squares(&params)?;
                last = launches(device, || optimizer.step(&gradients))?;
            }
            Result::Ok((params.iter().map(|it| bits(&it.get())).collect::<Result<Vec<_>>>()?, last))
        };
        let (together, count) = train(&lengths)?;
        // Beside those of one parameter's step, which is mostly the check of its gradient.
        let more = count - train(&[64])?.1;
        assert!(more <= 3, "{more} more launches");
        for (length, together) in lengths.into_iter().zip(together) {
            assert_eq!(train(&[length])?.0, [together], "{length} elements");
        }
        Ok(())
    });
}

#[test]
fn a_step_takes_no_memory() {
    on_each_device(|device| {
        let params = trainable(&[1 << 19, 1 << 12], device)?;
        let mut optimizer = Optimizer::new(params.clone(), AdamW::new(0.1))?;
        let gradients = gradients_of_squares(&params)?;
        optimizer.step(&gradients)?;
        // The parameters, their gradients and both moments.
        let most = 4 * 4 * ((1 << 19) + (1 << 12)) + (1 << 16);
        assert!(device.stats().peak_bytes_in_use < most, "{:?}", device.stats());
        Ok(())
    });
}

#[test]
fn a_step_changes_no_value_that_was_taken_before_it() {
    on_each_device(|device| {
        let param = |value: f32| {
            Param::new(Tensor::new([value; 4], device)?).inspect(|it| it.set_trainable(true))
        };
        let params = [param(2.0)?, param(3.0)?, param(5.0)?, param(7.0)?];
        let [a, b, c, d] = &params;
        let mut optimizer = Optimizer::new(params.clone(), Sgd::new(1.0))?;
        // The gradient of `a` is the value of `b`, and the other way round.
        let gradients = (a.get() * b.get() + c.get() + d.get()).sum(..)?.backward()?;
        let (view, pending) = (c.get().detach().slice(s![1..])?, d.get().detach() * 2.0);
        optimizer.step(&gradients)?;
        let first = |tensor: &Tensor| tensor.to_vec::<f32>().unwrap()[0];
        assert_eq!(params.each_ref().map(|it| first(&it.get())), [-1.0, 1.0, 4.0, 6.0]);
        assert_eq!([first(&view), first(&pending)], [5.0, 14.0]);
        assert_eq!([a, b].map(|it| first(gradients.get(it).unwrap())), [3.0, 2.0]);
        Ok(())
    });
}

#[test]
fn a_roll_along_several_axes_is_one_launch() {
    on_each_device(|device| {
        let x = counting(&[2, 3], device)?;
        let roll = |x: &Tensor| x.roll([1, 4, -2], [0, 1, 1]);
        assert_eq!(launches(device, || roll(&x)?.realize())?, 1);
        assert_eq!(integers(&roll(&x)?)?, [4, 5, 3, 1, 2, 0]);

        let zeros = Tensor::zeros([2, 3], DType::F32, device)?.requires_grad();
        let gradients = (roll(&zeros)? * &x).sum(..)?.backward()?;
        assert_eq!(gradients.get(&zeros).unwrap().to_vec::<f32>()?, [5.0, 3.0, 4.0, 2.0, 0.0, 1.0]);
        Ok(())
    });
}
