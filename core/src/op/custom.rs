//! A user's own kernel as an op. [`custom`](crate::custom) has its parts.

use super::Described;
use super::validate::Checked;
use crate::custom::{Argument, Custom};

operands!(Custom { arguments, program: _, items: _, group: _, flops: _ } => |list| {
    arguments.into_iter().fold(list, |list, argument| match argument {
        Argument::Input(operand) => list.reads([operand]),
        Argument::Output(operand) => list.updates("output", [operand]),
        Argument::Value { .. } | Argument::Local(_) | Argument::Absent => list,
    })
});

impl Described for Custom {
    fn family(&self) -> &str {
        &self.program.name
    }

    fn name(&self) -> String {
        format!("kernel `{}`", self.program.name)
    }

    fn flops(&self) -> u64 {
        self.flops
    }

    fn validate(&self) -> Checked {
        Err("it is a user's own kernel".into())
    }
}
