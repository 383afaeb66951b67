//! Finding the name that a misspelt one was meant to be.

/// Comparing takes time by the square of the length, and nobody types a longer name.
const MAX_NAME_BYTES: usize = 64;

/// The candidate nearest to `name`, if one is near: a slip for every three letters, and at most two.
pub fn closest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if name.len() > MAX_NAME_BYTES {
        return None;
    }
    let (most, lowered) = ((name.len() / 3).min(2), name.to_ascii_lowercase());
    let distance = |other: &str| strsim::osa_distance(&lowered, &other.to_ascii_lowercase());
    candidates
        .into_iter()
        .filter(|other| *other != name && other.len().abs_diff(name.len()) <= most)
        .map(|other| (distance(other), other))
        .filter(|(distance, _)| *distance <= most)
        .min()
        .map(|(_, other)| other)
}

/// As [`closest`], but so near that `name` is unlikely to be meant as another name.
pub fn slip_of<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let alike = candidates
        .into_iter()
        .filter(|other| other.get(..1) == name.get(..1));
    closest(name, alike).filter(|other| name.len() > 3 && strsim::osa_distance(name, other) == 1)
}
