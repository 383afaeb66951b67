//! The embedding API and plugins.
