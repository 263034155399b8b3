//! An op as JSON, and back. Reading checks the form alone.
//!
//! The names below are the file format's, and files outlive releases: if the core renames or adds a
//! field, this module has to go on reading the old form.

use serde_json::{Value, json};
use smallvec::{Array, SmallVec};
use twinsor_core::expr::{Binary, Expr, Node, Rule, Unary};
use twinsor_core::layout::AxisVec;
use twinsor_core::op::{
    Attention, Conv, Fold, Fused, Gather, Indexed, Input, Map, Matmul, Normalize, Op, Operand,
    Reduce, Reduction, Scan, Scatter, Slide, Softmax, Sort,
};
use twinsor_core::{Layout, Number};

use crate::{DType, KernelFamily};

/// An error names the field, and what it should have been.
pub trait Json: Sized {
    fn write(&self) -> Value;
    fn read(value: &Value) -> Result<Self, String>;
}

/// The field `name` of an object. One that is absent reads as null.
pub fn field<T: Json>(object: &Value, name: &str) -> Result<T, String> {
    T::read(&object[name]).map_err(|cause| format!("`{name}`: {cause}"))
}

macro_rules! primitives {
    ($($type:ty),*) => {$(
        impl Json for $type {
            fn write(&self) -> Value {
                json!(self)
            }

            fn read(value: &Value) -> Result<Self, String> {
                let wrong = |_| concat!("expected a value of the type ", stringify!($type)).into();
                serde_json::from_value(value.clone()).map_err(wrong)
            }
        }
    )*};
}

primitives!(bool, u8, i32, u32, i64, usize, isize, String, [u8; 2], [u8; 3], [u8; 6]);

/// Structs, as objects.
macro_rules! records {
    ($($type:ident { $($field:ident),* })*) => {$(
        const _: () = {
            use serde_json::{Value, json};
            use $crate::parity::twin::replay::json::{Json, field};

            impl Json for $type {
                fn write(&self) -> Value {
                    json!({ $(stringify!($field): self.$field.write()),* })
                }

                fn read(value: &Value) -> std::result::Result<Self, String> {
                    Ok(Self { $($field: field(value, stringify!($field))?),* })
                }
            }
        };
    )*};
}
pub(crate) use records;

records! {
    Layout { shape, strides, offset }
    Operand { slot, dtype, layout }
    Input { slot, dtype, layout }
    Node { rule, dtype }
    Indexed { base, index, step, extent, fault }
    Slide { stride, dilation, input_dilation, padding }
    Map { values, outputs }
    Reduce { reduction, values, shape, output }
    Scan { fold, input, restarts, output }
    Sort { descending, input, values, indices }
    Gather { source, output }
    Scatter { target, values, mask }
    Matmul { lhs, rhs, epilogue, output }
    Softmax { log, input, output }
    Normalize { centre, eps, input, weight, bias, output }
    Conv { input, weight, slides, epilogue, output }
    Attention { query, key, value, mask, diagonal, scale, output }
}

/// Enums, as a variant's name in lower case, or an array of that and its fields.
macro_rules! choices {
    ($($type:ident { $($variant:ident $(($($part:ident),*))?),* })*) => {$(
        const _: () = {
            use serde_json::{Value, json};
            use $crate::parity::twin::replay::json::Json;

            impl Json for $type {
                fn write(&self) -> Value {
                    let mut parts = match self {
                        $(Self::$variant $(($($part),*))? => {
                            vec![json!(stringify!($variant).to_lowercase()) $($(, $part.write())*)?]
                        })*
                        #[allow(unreachable_patterns, reason = "some have variants that no file holds")]
                        _ => vec![Value::Null],
                    };
                    if parts.len() == 1 { parts.remove(0) } else { parts.into() }
                }

                fn read(value: &Value) -> std::result::Result<Self, String> {
                    let parts = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                    $(if let [name $($(, $part)*)?] = parts
                        && *name == stringify!($variant).to_lowercase()
                    {
                        return Ok(Self::$variant $(($(Json::read($part)?),*))?);
                    })*
                    Err(concat!("expected a known kind of ", stringify!($type)).to_lowercase())
                }
            }
        };
    )*};
}
pub(crate) use choices;

choices! {
    Op {
        Map(op), Reduce(op), Scan(op), Sort(op), Gather(op), Scatter(op), Matmul(op), Softmax(op),
        Normalize(op), Conv(op), Attention(op), Fft(op), SparseProduct(op), Factor(op)
    }
    Rule {
        Input(input), Scalar(scalar), Product, Cast(operand), Unary(function, operand),
        Binary(function, operands), Select(operands), Philox(operands)
    }
    Unary {
        Neg, Abs, Not, IsNan, Floor, Ceil, Round, Trunc, Sqrt, Rsqrt, Exp, Exp2, Expm1, Log, Log2,
        Log10, Log1p, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh, Erf
    }
    Binary {
        Add, Sub, Mul, Div, FloorDiv, Rem, Fmod, Pow, Atan2, Max, Min, And, Or, Xor, Shl, Shr, Eq,
        Ne, Lt, Le
    }
    Reduction { Fold(fold), ArgMax, ArgMin }
    Fold { Sum, Prod, Max, Min }
    Number { I32(value), U32(value), I64(value), F32(value), F64(value) }
    DType { Bool, U8, I8, I32, U32, I64, F16, BF16, F32, F64 }
    KernelFamily { Auto, Portable, Gpu }
}

/// Floats are text, since JSON's numbers have no NaN and no infinity.
macro_rules! floats {
    ($($type:ty),*) => {$(
        impl Json for $type {
            fn write(&self) -> Value {
                format!("{self:?}").into()
            }

            fn read(value: &Value) -> Result<Self, String> {
                String::read(value)?.parse().map_err(|_| "expected a float as text".into())
            }
        }
    )*};
}

floats!(f32, f64);

impl Json for Fused {
    fn write(&self) -> Value {
        let Self { expr: Expr { nodes, roots }, inputs, scalars, .. } = self;
        json!({ "nodes": nodes.write(), "roots": roots.write(), "inputs": inputs.write(),
                "scalars": scalars.write() })
    }

    fn read(value: &Value) -> Result<Self, String> {
        let expr = Expr { nodes: field(value, "nodes")?, roots: field(value, "roots")? };
        let sites = vec![None; expr.nodes.len()];
        Ok(Self { expr, inputs: field(value, "inputs")?, scalars: field(value, "scalars")?, sites })
    }
}

impl<T: Json> Json for Option<T> {
    fn write(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::write)
    }

    fn read(value: &Value) -> Result<Self, String> {
        (!value.is_null()).then(|| T::read(value)).transpose()
    }
}

/// No array of an op is longer: a node's number is one byte.
const LONGEST: usize = 255;

impl<T: Json> Json for Vec<T> {
    fn write(&self) -> Value {
        self.iter().map(T::write).collect()
    }

    fn read(value: &Value) -> Result<Self, String> {
        let items = value.as_array().filter(|items| items.len() <= LONGEST);
        items
            .ok_or(format!("expected an array of {LONGEST} at most"))?
            .iter()
            .map(T::read)
            .collect()
    }
}

impl<A: Array<Item: Json>> Json for SmallVec<A> {
    fn write(&self) -> Value {
        self.iter().map(Json::write).collect()
    }

    fn read(value: &Value) -> Result<Self, String> {
        Vec::read(value).map(Self::from_vec)
    }
}

impl<T: Json + Copy + Default> Json for AxisVec<T> {
    fn write(&self) -> Value {
        self.to_vec().write()
    }

    fn read(value: &Value) -> Result<Self, String> {
        Vec::read(value).map(Self::from)
    }
}

impl Json for [Slide; 3] {
    fn write(&self) -> Value {
        self.to_vec().write()
    }

    fn read(value: &Value) -> Result<Self, String> {
        Vec::read(value)?.try_into().map_err(|_| "expected three slides".into())
    }
}
