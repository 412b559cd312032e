//! Floats that may not be finite. JSON has no such numbers, so they are stored as strings.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serializer};

pub fn serialize<S: Serializer>(value: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    match *value {
        f64::INFINITY => serializer.serialize_str("Infinity"),
        f64::NEG_INFINITY => serializer.serialize_str("-Infinity"),
        value if value.is_nan() => serializer.serialize_str("NaN"),
        value => serializer.serialize_f64(value),
    }
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a number")]
    enum Stored {
        Number(f64),
        Word(String),
    }
    match Stored::deserialize(deserializer)? {
        Stored::Number(value) => Ok(value),
        Stored::Word(word) => match word.as_str() {
            "Infinity" => Ok(f64::INFINITY),
            "-Infinity" => Ok(f64::NEG_INFINITY),
            "NaN" => Ok(f64::NAN),
            _ => Err(D::Error::custom("expected a number, NaN, Infinity or -Infinity")),
        },
    }
}
