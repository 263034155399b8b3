//! Max pooling.

use super::RawTensor;
use super::bindings::Bindings;
use crate::op::{MaxPool, Op, PoolWindow};
use crate::{DType, Layout, Result};

impl RawTensor {
    /// A [`MaxPool`] over the last one to three axes, each with its windows and their number. If it `locates`, it also
    /// gives the positions.
    pub fn max_pool(
        &self,
        axes: &[(PoolWindow, usize)],
        locates: bool,
    ) -> Result<(Self, Option<Self>)> {
        self.status()?;
        let (leading, sizes) = self.shape().split_at(self.layout.rank() - axes.len());
        let counts = Vec::from_iter(axes.iter().map(|&(_, count)| count));
        let new = |dtype| Self::allocate(&[leading, &counts].concat(), dtype, &self.device);
        let (maxima, positions) = (new(self.dtype)?, locates.then(|| new(DType::I32)).transpose()?);
        if maxima.is_empty() {
            return Ok((maxima, positions));
        }

        let unused = 3 - axes.len();
        let planes = |sizes| [&[leading.iter().product()], &[1; 3][..unused], sizes].concat();
        let mut bindings = Bindings::default();
        let input = bindings.operand(&self.reshape(&planes(sizes))?)?;
        let mut bind = |it: &Self| bindings.operand(&it.view(Layout::contiguous(&planes(&counts))));
        let window =
            |axis: usize| axis.checked_sub(unused).map_or(PoolWindow::PLAIN, |it| axes[it].0);
        let op = MaxPool {
            windows: std::array::from_fn(window),
            input,
            output: bind(&maxima)?,
            positions: positions.as_ref().map(bind).transpose()?,
        };
        self.device.execute(&Op::MaxPool(op), &bindings.0)?;
        Ok((maxima, positions))
    }
}
