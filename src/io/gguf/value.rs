//! The typed values of a GGUF file's metadata.

/// One value of [`TensorFile::typed_metadata`](crate::io::TensorFile::typed_metadata). Numbers are widened.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum MetadataValue {
    /// A truth value.
    Bool(bool),
    /// An integer of any width, with a sign or without.
    Integer(i128),
    /// An f32 or an f64.
    Float(f64),
    /// A string.
    Text(String),
    /// Values of one kind.
    Array(Vec<MetadataValue>),
}

impl MetadataValue {
    /// The truth value, if this is one.
    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(truth) = self { Some(*truth) } else { None }
    }

    /// The integer, if this is one that `T` can hold.
    pub fn as_integer<T: TryFrom<i128>>(&self) -> Option<T> {
        if let Self::Integer(integer) = self { T::try_from(*integer).ok() } else { None }
    }

    /// The float, if this is one.
    pub fn as_float(&self) -> Option<f64> {
        if let Self::Float(float) = self { Some(*float) } else { None }
    }

    /// The string, if this is one.
    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The values, if this is an array.
    pub fn as_array(&self) -> Option<&[Self]> {
        if let Self::Array(values) = self { Some(values) } else { None }
    }
}
