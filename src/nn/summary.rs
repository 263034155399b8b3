//! A module's parameters, counted and listed.

use std::fmt;

use crate::Param;

/// The sizes of a module's parameters, from [`Module::summary`](super::Module::summary). It prints as a table, in
/// which tied parameters stand once.
///
/// ```
/// # use twinsor::nn::{Init, Linear, Module};
/// # use twinsor::{DType, Device};
/// let layer = Linear::new(100, 25, &Init::new(DType::F32, &Device::cpu(), 0))?;
/// layer.weight.set_trainable(false);
/// let table = "\
/// weight  [25, 100]  f32  2,500  frozen
/// bias    [25]       f32     25
/// 25 of 2,525 parameters are trainable (0.99%)";
/// assert_eq!(layer.summary().to_string(), table);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The elements of all parameters.
    pub total: usize,
    /// Those of the [trainable](super::Module::trainable_parameters) ones.
    pub trainable: usize,
    rows: Vec<[String; 5]>,
}

/// Whether training mode would have `param` learn.
pub(super) fn can_learn(param: &Param) -> bool {
    !param.is_frozen() && param.dtype().is_float()
}

impl Summary {
    pub(super) fn of(parameters: Vec<(String, Param)>) -> Self {
        let mut summary = Self { total: 0, trainable: 0, rows: Vec::new() };
        for (name, param) in parameters {
            let (shape, learns) = (param.shape(), can_learn(&param));
            let count = shape.iter().product();
            summary.total += count;
            summary.trainable += if learns { count } else { 0 };
            let kind =
                param.quantized().map_or(param.dtype().to_string(), |it| it.format().to_string());
            let status = if learns { "" } else { "  frozen" };
            summary.rows.push([name, format!("{shape:?}"), kind, grouped(count), status.into()]);
        }
        summary
    }

    /// The last line of the table.
    pub fn totals(&self) -> String {
        let share = 100.0 * self.trainable as f64 / self.total.max(1) as f64;
        let [trainable, total] = [self.trainable, self.total].map(grouped);
        format!("{trainable} of {total} parameters are trainable ({share:.2}%)")
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |column: usize| self.rows.iter().map(|row| row[column].chars().count()).max();
        // The formatter takes no wider column.
        let [a, b, c, d] =
            [0, 1, 2, 3].map(|column| width(column).unwrap_or(0).min(u16::MAX.into()));
        for [name, shape, kind, count, status] in &self.rows {
            writeln!(f, "{name:a$}  {shape:b$}  {kind:c$}  {count:>d$}{status}")?;
        }
        f.write_str(&self.totals())
    }
}

fn grouped(count: usize) -> String {
    match count / 1000 {
        0 => count.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), count % 1000),
    }
}
