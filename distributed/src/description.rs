//! What ranks must agree on before they exchange data, in words that an error can quote.

use std::collections::HashMap;
use std::fmt::Display;

use twinsor::DType;

/// Subjects, each with what it is on this rank.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Description(Vec<(String, String)>);

impl Description {
    /// Adds that `subject` is `value`.
    pub fn with(mut self, subject: impl Display, value: impl Display) -> Self {
        self.0.push((subject.to_string(), value.to_string()));
        self
    }

    pub fn followed_by(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(&self.0).unwrap_or_default()
    }

    pub fn decode(bytes: &[u8]) -> Self {
        Self(serde_json::from_slice(bytes).unwrap_or_default())
    }

    /// The first thing in which `other`, which is that of `rank`, differs from this one of rank 0.
    pub fn difference(&self, other: &Self, rank: usize) -> Option<String> {
        let (ours, theirs) = (self.by_subject(), other.by_subject());
        let changed = self.0.iter().chain(&other.0).find_map(|(subject, _)| {
            let [ours, theirs] =
                [&ours, &theirs].map(|it| *it.get(&**subject).unwrap_or(&"absent"));
            (ours != theirs)
                .then(|| format!("{subject} is {ours} on rank 0, but {theirs} on rank {rank}"))
        });
        changed.or_else(|| {
            let (longer, shorter) =
                if self.0.len() < other.0.len() { (other, self) } else { (self, other) };
            let (_, (subject, _)) =
                longer.0.iter().enumerate().find(|&(at, it)| shorter.0.get(at) != Some(it))?;
            Some(format!("{subject} stands in another place on rank {rank} than on rank 0"))
        })
    }

    fn by_subject(&self) -> HashMap<&str, &str> {
        self.0.iter().map(|(subject, value)| (&**subject, &**value)).collect()
    }
}

/// A tensor's dtype and shape, as in `f32 [10, 64]`.
pub fn form(dtype: DType, shape: &[usize]) -> String {
    format!("{dtype} {shape:?}")
}

#[cfg(test)]
mod tests {
    use super::Description;

    fn of(entries: &[(&str, u8)]) -> Description {
        entries
            .iter()
            .fold(Description::default(), |all, (subject, value)| all.with(subject, value))
    }

    #[test]
    fn a_difference_names_its_subject() {
        let ours = of(&[("a", 1), ("b", 2)]);
        let against = |theirs: &[_]| ours.difference(&Description::decode(&of(theirs).encode()), 3);
        assert_eq!(against(&[("a", 1), ("b", 2)]), None);
        for (theirs, expected) in [
            (&[("a", 1), ("b", 5)][..], "b is 2 on rank 0, but 5 on rank 3"),
            (&[("b", 2)], "a is 1 on rank 0, but absent on rank 3"),
            (&[("c", 0), ("a", 1), ("b", 2)], "c is absent on rank 0, but 0 on rank 3"),
            (&[("b", 2), ("a", 1)], "a stands in another place on rank 3 than on rank 0"),
            (&[("a", 1), ("b", 2), ("b", 2)], "b stands in another place on rank 3 than on rank 0"),
        ] {
            assert_eq!(against(theirs).as_deref(), Some(expected));
        }
    }
}
