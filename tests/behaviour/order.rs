//! The ops that pick leading elements agree with a whole sort.

use twinsor::{DType, Device, Keep, NmsOptions, Order, Result, Tensor, s};

use crate::common::on_each_device;
use crate::{bits, integers};

/// A length that no block size divides.
const LONG: usize = 20_011;

/// Rows that have many ties, NaN in every block, nearly only NaN, and their best at the very end.
fn awkward(device: &Device) -> Result<Tensor> {
    let rows: [fn(usize) -> f32; 4] = [
        |i| (i * 7919 % 3001) as f32,
        |i| if i % 5 == 0 { f32::NAN } else { (i * 7919 % 3001) as f32 },
        |i| if i % 9001 == 9000 { f32::INFINITY } else { f32::NAN },
        |i| if i % 2 == 0 { i as f32 } else { -(i as f32) },
    ];
    let elements: Vec<_> = rows.into_iter().flat_map(|row| (0..LONG).map(row)).collect();
    Tensor::from_slice(&elements, [4, LONG], device)
}

fn few_lead_as_in_a_sort(x: &Tensor, axis: usize, count: usize) -> Result<()> {
    for (order, (values, indices)) in
        [(Order::Descending, x.topk(count, axis)?), (Order::Ascending, x.bottomk(count, axis)?)]
    {
        let (sorted, ranking) = x.to_device(&Device::cpu())?.sort(axis, order)?;
        assert_eq!(integers(&indices)?, integers(&ranking.narrow(axis, 0, count)?)?);
        assert_eq!(bits(&values)?, bits(&sorted.narrow(axis, 0, count)?)?);
    }
    Ok(())
}

#[test]
fn a_few_of_a_long_axis() {
    on_each_device(|device| few_lead_as_in_a_sort(&awkward(device)?, 1, 7));
}

#[test]
fn a_few_of_any_long_axis_and_dtype() -> Result<()> {
    let x = awkward(&Device::cpu())?;
    few_lead_as_in_a_sort(&x.t()?, 0, 1)?;
    few_lead_as_in_a_sort(&x.slice(s![..0])?, 1, 3)?;
    few_lead_as_in_a_sort(&x.slice(s![0, ..1 << 14])?, 0, 256)?;
    for dtype in [DType::Bool, DType::U8, DType::I64, DType::F16] {
        few_lead_as_in_a_sort(&x.to_dtype(dtype).reshape((2, 2, ..))?.transpose(1, 2)?, 1, 50)?;
    }
    Ok(())
}

#[test]
fn max_and_min_give_what_their_two_halves_do() -> Result<()> {
    let x = awkward(&Device::cpu())?.slice(s![.., 1..13])?.reshape([4, 3, 4])?;
    for axes in [vec![], vec![1], vec![2, 0], vec![0, 1, 2]] {
        for ((values, indices), extremes, places) in [
            (x.max(&axes)?, x.amax(&axes)?, x.argmax(&axes)?),
            (x.min(Keep(&axes))?, x.amin(Keep(&axes))?, x.argmin(Keep(&axes))?),
        ] {
            assert_eq!(values.to_string(), extremes.to_string());
            assert!(indices.equal(&places)?);
        }
    }
    assert_eq!(Tensor::new(5, x.device())?.slice(s![])?.max(0)?.0.to_string(), "5");
    Ok(())
}

#[test]
fn a_long_sort_keeps_the_bits_of_zeros_and_of_nan() {
    let kinds = [0.0, -0.0, f32::from_bits(0x7FC0_0001), f32::from_bits(0xFFC0_0002), -1.5, 2.5];
    let elements = Vec::from_iter((0..2 * LONG).map(|i| kinds[i * i % 7 % 6]));
    on_each_device(|device| {
        let x = Tensor::from_slice(&elements, elements.len(), device)?;
        let (sorted, indices) = x.sort(0, Order::Descending)?;
        let picked = integers(&indices)?.into_iter().map(|i| elements[i as usize].to_bits());
        let found = sorted.to_vec::<f32>()?.into_iter().map(f32::to_bits);
        assert!(found.eq(picked));
        Ok(())
    });
}

/// Unit squares at 700 places, so each suppresses the later ones of its group at its own.
#[test]
fn suppression_reaches_across_blocks_but_not_across_groups() {
    let (place, group) = (|i: i32| 2 * (i * 7919 % 700), |i: i32| i32::from(i % 101 == 0));
    let ranks = Vec::from_iter(0..2100);
    let is_first = |&i: &i32| (0..i).all(|j| (place(j), group(j)) != (place(i), group(i)));
    let expected = Vec::from_iter(ranks.iter().copied().filter(is_first));
    let corners = Vec::from_iter(ranks.iter().flat_map(|&i| [place(i), 0, place(i) + 1, 1]));
    let groups = Vec::from_iter(ranks.iter().copied().map(group));
    on_each_device(|device| {
        let boxes = Tensor::from_slice(&corners, [ranks.len(), 4], device)?;
        let [ranks, groups] = [&ranks, &groups].map(|it| Tensor::from_slice(it, it.len(), device));
        let kept = boxes.nms(&-ranks?, NmsOptions::default().groups(&groups?))?;
        assert_eq!(integers(&kept)?, expected);
        Ok(())
    });
}
