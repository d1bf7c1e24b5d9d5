//! What the library and the collector agree on.
