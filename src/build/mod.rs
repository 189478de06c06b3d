//! Builds the bundled engines.
