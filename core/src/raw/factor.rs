//! Factorisations of `[batch, rows, columns]` in f32 or f64, which may be empty. [`Method`] says what
//! each takes and gives.

use super::RawTensor;
use super::bindings::Bindings;
use super::reduce::countable;
use crate::op::{Factor, Method, Op, Operand};
use crate::{DType, Result};

impl RawTensor {
    /// The packed factors and the order of the rows.
    pub fn lu(&self) -> Result<(Self, Self)> {
        let shape = &self.shape()[..2];
        countable(shape[1])?;
        let order = match self.is_empty() {
            true => Self::positions(&shape[1..], &self.device)?.broadcast(shape)?,
            false => Self::allocate(shape, DType::I32, &self.device)?,
        };
        Ok((self.factor(|bindings| bindings.operand(&order).map(Method::Lu))?, order))
    }

    /// The Cholesky factor, with anything above its diagonal.
    pub fn cholesky(&self) -> Result<Self> {
        self.factor(|_| Ok(Method::Cholesky))
    }

    /// The packed reflections of a panel, and their scales.
    pub fn householder(&self) -> Result<(Self, Self)> {
        self.reflect(self.shape()[2], Method::Householder)
    }

    /// The tridiagonal form of symmetric matrices with the packed reflections, and their scales.
    pub fn tridiagonal(&self) -> Result<(Self, Self)> {
        self.reflect(self.shape()[2], Method::Tridiagonal)
    }

    /// The bidiagonal form of square matrices with the packed reflections, and their scales.
    pub fn bidiagonal(&self) -> Result<(Self, Self)> {
        self.reflect((2 * self.shape()[2]).saturating_sub(1), Method::Bidiagonal)
    }

    /// The right singular vectors of small squares, in any order.
    pub fn jacobi(&self) -> Result<Self> {
        self.factor(|_| Ok(Method::Jacobi))
    }

    /// The solutions for these right-hand sides, by the lower triangle of `triangle`.
    pub fn substitute(&self, triangle: &Self, unit: bool) -> Result<Self> {
        self.factor(|bindings| Ok(Method::Solve(bindings.operand(triangle)?, unit)))
    }

    fn reflect(&self, count: usize, method: fn(Operand) -> Method) -> Result<(Self, Self)> {
        let scales = Self::allocate(&[self.shape()[0], count], self.dtype, &self.device)?;
        Ok((self.factor(|bindings| bindings.operand(&scales).map(method))?, scales))
    }

    fn factor(&self, method: impl FnOnce(&mut Bindings) -> Result<Method>) -> Result<Self> {
        self.status()?;
        let [batch, rows, columns] = std::array::from_fn(|axis| self.shape()[axis]);
        countable(rows)?;
        let transposed = Self::allocate(&[batch, columns, rows], self.dtype, &self.device)?;
        if !self.is_empty() {
            let mut bindings = Bindings::default();
            let op = Factor {
                input: bindings.operand(self)?,
                output: bindings.operand(&transposed)?,
                method: method(&mut bindings)?,
            };
            self.device.execute(&Op::Factor(op), &bindings.0)?;
        }
        Ok(transposed.view(transposed.layout.transpose(1, 2)))
    }
}
