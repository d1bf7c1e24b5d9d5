//! What a source of names says about one address.

/// A function at an address, before its names are demangled and interned.
#[derive(Debug, Default)]
pub struct Call {
    /// Mangled, where the compiler left such a name.
    pub name: String,
    /// The names of other functions that the linker or the compiler has given the same code.
    pub folded: Vec<String>,
    pub place: Place,
}

/// A position in the source. Line and column are 0 if unknown.
#[derive(Debug, Default)]
pub struct Place {
    pub file: Option<String>,
    pub line: u32,
    pub column: u32,
}
