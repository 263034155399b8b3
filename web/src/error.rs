//! Errors as JavaScript gets them. The page chooses its advice by their names.

use wasm_bindgen::JsValue;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a call throws.
pub struct Error(JsValue);

impl Error {
    /// A model's file is damaged, or describes no model of ours.
    pub fn file(message: &str) -> Self {
        Self::named("FileError", message)
    }

    /// What the visitor typed does not fit the model.
    pub fn input(message: &str) -> Self {
        Self::named("InputError", message)
    }

    fn named(name: &str, message: &str) -> Self {
        let error = js_sys::Error::new(message);
        error.set_name(name);
        Self(error.into())
    }
}

impl From<twinsor::Error> for Error {
    fn from(error: twinsor::Error) -> Self {
        // The caller's line means nothing to a visitor.
        let message = error.details().message();
        match error {
            twinsor::Error::OutOfMemory(_) => Self::named("MemoryError", message),
            twinsor::Error::Device(_) | twinsor::Error::Driver(_) => {
                Self::named("DeviceError", message)
            }
            twinsor::Error::Io(_) | twinsor::Error::Format(_) => Self::file(message),
            _ => Self::named("Error", message),
        }
    }
}

impl From<twinsor_models::Error> for Error {
    fn from(error: twinsor_models::Error) -> Self {
        match error {
            twinsor_models::Error::Tensor(error) => error.into(),
            twinsor_models::Error::Input(message) => Self::input(&message),
            error => Self::file(&error.to_string()),
        }
    }
}

impl From<JsValue> for Error {
    fn from(thrown: JsValue) -> Self {
        Self(thrown)
    }
}

impl From<Error> for JsValue {
    fn from(error: Error) -> Self {
        error.0
    }
}
