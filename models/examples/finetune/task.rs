//! What the model is taught: a file of exchanges, or else dates.

use std::path::Path;

use serde::Deserialize;

use crate::common::Result;

#[rustfmt::skip]
const MONTHS: [&str; 12] = [
    "January", "February", "March", "April", "May", "June", "July", "August", "September", "October", "November",
    "December",
];

#[derive(Debug, Deserialize, PartialEq)]
pub struct Exchange {
    pub prompt: String,
    pub reply: String,
}

/// 500 different dates as people write them, each answered in ISO 8601. No prompt says what is wanted.
pub fn dates() -> Vec<Exchange> {
    let exchange = |number: usize| {
        // The factor is coprime to the 130 × 12 × 28 dates, so none comes twice.
        let date = (number + 1) * 7_919 % (130 * 12 * 28);
        let (year, month, day) = (1900 + date % 130, date / 130 % 12, date / (130 * 12) + 1);
        let name = MONTHS[month];
        let prompt = match number % 3 {
            0 => format!("{name} {day}, {year}"),
            1 => format!("{day} {name} {year}"),
            _ => format!("{} {day} {year}", &name[..3]),
        };
        Exchange { prompt, reply: format!("{year}-{:02}-{day:02}", month + 1) }
    };
    (0..500).map(exchange).collect()
}

/// A file of JSON lines.
pub fn read(path: &Path) -> Result<Vec<Exchange>> {
    let unreadable =
        |cause: &dyn std::fmt::Display| format!("cannot read {}: {cause}", path.display());
    let text = std::fs::read_to_string(path).map_err(|cause| unreadable(&cause))?;
    let exchanges =
        serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter();
    Ok(exchanges.collect::<serde_json::Result<_>>().map_err(|cause| unreadable(&cause))?)
}
