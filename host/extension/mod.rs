//! Plugins that declare what they need in a manifest.
