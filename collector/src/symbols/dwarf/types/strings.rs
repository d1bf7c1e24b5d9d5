//! The layouts of `std::string`. Clang leaves them out of a program's debug information, as the
//! library has the class's code. They are part of each library's ABI.

use super::{DebugTypes, Guard, Member, Record, Shape, State, Test, Type};

const LIBSTDCXX: &str =
    "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >";
const LIBCXX: &str =
    "std::__1::basic_string<char, std::__1::char_traits<char>, std::__1::allocator<char> >";

impl DebugTypes {
    pub(super) fn standard_string(&mut self, name: &str) -> Option<Type> {
        let is_long = Guard { offset: 0, size: 1, test: Test::Bits { mask: 1, value: 1 } };
        let (size, offset, guard) = match name {
            LIBSTDCXX => (32, 0, None),
            LIBCXX => (24, 16, Some(is_long)),
            _ => return None,
        };
        let mut add = |name: &str, size, shape| {
            self.types.push(State::Read(Type { name: name.into(), size, shape }.into()))
        };
        let letter = add("char", 1, Shape::Scalar);
        let key = add("", 8, Shape::Pointer(Some(letter)));
        let members = vec![Member { name: "text".into(), offset, key, guard }];
        let shape = Shape::Record(Record { members, ..Record::default() });
        Some(Type { name: name.into(), size, shape })
    }
}
