//! What scripts get beyond airsl.
