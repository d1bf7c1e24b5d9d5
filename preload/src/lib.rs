//! libheaptrace.so
