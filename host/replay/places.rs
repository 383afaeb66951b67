//! A set of places outside, which knows that directories hold files and prefixes cover keys.

use std::collections::BTreeSet;
use std::ops::Bound::{Included, Unbounded};
use std::path::{Path, PathBuf};

use crate::sandbox::journal::Place;

#[derive(Default)]
pub(super) struct Places {
    /// In this order, what lies below a path comes straight after it.
    paths: BTreeSet<PathBuf>,
    /// Those of `paths` that stand for all below them too.
    trees: BTreeSet<PathBuf>,
    keys: BTreeSet<String>,
    variables: BTreeSet<String>,
}

impl Extend<Place> for Places {
    fn extend<I: IntoIterator<Item = Place>>(&mut self, places: I) {
        for place in places {
            match place {
                Place::Entry(path) => self.paths.insert(path),
                Place::Tree(path) => self.trees.insert(path.clone()) | self.paths.insert(path),
                Place::Key(key) => self.keys.insert(key),
                Place::Variable(name) => self.variables.insert(name),
                // These are only ever looked at.
                Place::Keys(_) | Place::AllVariables => false,
            };
        }
    }
}

impl Places {
    pub fn overlaps(&self, place: &Place) -> bool {
        match place {
            Place::Entry(path) => self.is_in_a_tree(path) || self.paths.contains(path),
            Place::Tree(path) => {
                let mut later = self.paths.range::<PathBuf, _>((Included(path), Unbounded));
                self.is_in_a_tree(path) || later.next().is_some_and(|next| next.starts_with(path))
            }
            Place::Key(key) => self.keys.contains(key),
            Place::Keys(prefix) => {
                let mut later = self.keys.range::<String, _>((Included(prefix), Unbounded));
                later.next().is_some_and(|next| next.starts_with(prefix))
            }
            Place::Variable(name) => self.variables.contains(name),
            Place::AllVariables => !self.variables.is_empty(),
        }
    }

    fn is_in_a_tree(&self, path: &Path) -> bool {
        let mut holders = path.ancestors().chain([Path::new("")]);
        holders.any(|holder| self.trees.contains(holder))
    }
}
