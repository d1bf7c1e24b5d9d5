//! Types, and the parameters and arguments of templates.

use super::node::{Id, Node};
use super::parser::Parser;

#[rustfmt::skip]
const BUILT_IN: [(&str, &str); 32] = [
    ("v", "void"), ("w", "wchar_t"), ("b", "bool"), ("c", "char"), ("a", "signed char"),
    ("h", "unsigned char"), ("s", "short"), ("t", "unsigned short"), ("i", "int"),
    ("j", "unsigned int"), ("l", "long"), ("m", "unsigned long"), ("x", "long long"),
    ("y", "unsigned long long"), ("n", "__int128"), ("o", "unsigned __int128"), ("f", "float"),
    ("d", "double"), ("e", "long double"), ("g", "__float128"), ("z", "..."), ("Dd", "decimal64"),
    ("De", "decimal128"), ("Df", "decimal32"), ("Dh", "half"), ("Di", "char32_t"),
    ("Ds", "char16_t"), ("Du", "char8_t"), ("Da", "auto"), ("Dc", "decltype(auto)"),
    ("Dn", "std::nullptr_t"), ("DF16b", "std::bfloat16_t"),
];
const QUALIFIERS: [(&str, &str); 3] = [("r", " restrict"), ("V", " volatile"), ("K", " const")];

impl Parser<'_> {
    pub fn any_type(&mut self) -> Option<Id> {
        if let Some(name) = self.choose(&BUILT_IN) {
            return Some(self.text(name));
        } else if let Some(pattern) =
            self.choose(&[("DF", "_Float@"), ("DB", "_BitInt(@)"), ("DU", "unsigned _BitInt(@)")])
        {
            let bits = self.dimension()?;
            return Some(self.format(pattern, &[bits]));
        }
        let kind = match self.substitution()? {
            Some(known) if self.peek()[0] != b'I' || self.forward.is_some() => return Some(known),
            Some(template) => self.with_arguments(template, false)?,
            None => self.nested(Self::new_type)?,
        };
        Some(self.remember(kind))
    }

    fn new_type(&mut self) -> Option<Id> {
        let qualifiers = Vec::from_iter(std::iter::from_fn(|| self.choose(&QUALIFIERS)));
        if matches!(self.peek(), [b'F', _] | [b'D', b'o' | b'O' | b'w' | b'x']) {
            return self.function(&qualifiers);
        } else if !qualifiers.is_empty() {
            let plain = self.any_type()?;
            return Some(
                qualifiers.iter().rfold(plain, |it, word| self.add(Node::Qualified(it, word))),
            );
        } else if let Some(sign) = self.choose(&[("P", "*"), ("R", "&"), ("O", "&&")]) {
            let node = Node::Pointer(self.any_type()?, sign);
            return Some(self.add(node));
        } else if let Some(pattern) = self.choose(&[("C", "@ complex"), ("G", "@ imaginary")]) {
            let inner = self.any_type()?;
            return Some(self.format(pattern, &[inner]));
        }
        match self.peek() {
            [b'A', _] => {
                self.take(1)?;
                let (length, element) = (self.dimension()?, self.any_type()?);
                Some(self.add(Node::Array(element, length)))
            }
            [b'D', b'p'] => {
                let pattern = self.take(2).and_then(|_| self.any_type())?;
                Some(self.add(Node::Expansion(pattern)))
            }
            [b'D', b'v'] => {
                self.take(2)?;
                let (length, element) = (self.dimension()?, self.any_type()?);
                Some(self.format("@ __vector(@)", &[element, length]))
            }
            [b'M', _] => {
                self.take(1)?;
                let (class, member) = (self.any_type()?, self.any_type()?);
                Some(self.add(Node::Member(member, class)))
            }
            [b'D', b't' | b'T'] => self.decltype(),
            // A constrained placeholder.
            [b'D', b'k' | b'K'] => {
                self.take(2)?;
                self.name(false)?;
                Some(self.text("auto"))
            }
            // An element of a pack.
            [b'D', b'y'] => {
                self.take(2)?;
                let parts = [self.any_type()?, self.expression()?];
                Some(self.format("@...[@]", &parts))
            }
            // After `struct`, `union` or `enum`.
            [b'T', b's' | b'u' | b'e'] => self.take(2).and_then(|_| self.name(false)),
            [b'T', _] => {
                let parameter = self.parameter()?;
                if self.peek()[0] != b'I' || self.forward.is_some() {
                    return Some(parameter);
                }
                self.remember(parameter);
                self.with_arguments(parameter, false)
            }
            // A vendor's type, and a vendor's qualifier.
            [letter @ (b'u' | b'U'), b'0'..=b'9'] => {
                self.take(1)?;
                let name = self.identifier()?;
                let name = self.with_arguments(name, false)?;
                if letter == b'u' {
                    return Some(name);
                }
                let plain = self.any_type()?;
                Some(self.format("@ @", &[plain, name]))
            }
            _ => self.name(false),
        }
    }

    /// A number, an expression or nothing, and the letter that ends it.
    fn dimension(&mut self) -> Option<Id> {
        let length = match self.peek()[0] {
            b'0'..=b'9' | b'_' => Some(self.digits()).map(|digits| self.text(digits))?,
            _ => self.expression()?,
        };
        (self.eat("_") || self.eat("x")).then_some(length)
    }

    fn function(&mut self, qualifiers: &[&'static str]) -> Option<Id> {
        let mut after = Vec::from_iter(qualifiers.iter().rev().map(|&word| self.text(word)));
        let mut exceptions = None;
        if self.eat("Do") {
            exceptions = Some(self.text(" noexcept"));
        } else if self.eat("DO") {
            let condition = self.list("E", Self::expression)?;
            exceptions = Some(self.format(" noexcept(@)", &[condition]));
        } else if self.eat("Dw") {
            let types = self.list("E", Self::any_type)?;
            exceptions = Some(self.format(" throw(@)", &[types]));
        }
        self.eat("Dx");
        self.expect("F")?;
        self.eat("Y");
        let (result, mut parameters) = (self.any_type()?, Vec::new());
        self.eat("v");
        let reference = loop {
            match self.choose(&[("E", ""), ("RE", " &"), ("OE", " &&")]) {
                Some(reference) => break reference,
                None => parameters.push(self.any_type()?),
            }
        };
        after.extend([self.text(reference)].into_iter().chain(exceptions));
        let parts = [self.add(Node::List(parameters)), self.add(Node::Join(after))];
        let rest = self.format("(@)@", &parts);
        Some(self.add(Node::Function(result, rest)))
    }

    pub fn decltype(&mut self) -> Option<Id> {
        self.take(2)?;
        let expression = self.list("E", Self::expression)?;
        Some(self.format("decltype (@)", &[expression]))
    }

    pub fn parameter(&mut self) -> Option<Id> {
        self.expect("T")?;
        // Of an inner template, which only constraints and lambdas refer to.
        let is_inner = self.eat("L") && self.index(10).is_some();
        let index = self.index(10)?;
        let argument = match &self.nodes[self.arguments] {
            Node::List(arguments) if !is_inner => arguments.get(index).copied(),
            _ => None,
        };
        let id = self.add(Node::Parameter(index, argument));
        self.forward.iter_mut().for_each(|waiting| waiting.push(id));
        Some(id)
    }

    /// Adds template arguments, if some follow.
    pub fn with_arguments(&mut self, name: Id, is_entity: bool) -> Option<Id> {
        if !self.eat("I") {
            return Some(name);
        }
        let (forward, waiting) = (self.forward.take(), std::mem::take(&mut self.waiting));
        let mut arguments = Vec::new();
        while !self.eat("E") {
            if !self.constraint()? {
                arguments.push(self.argument()?);
            }
        }
        self.forward = forward;
        for id in waiting {
            if let Node::Parameter(index, argument) = &mut self.nodes[id] {
                *argument = arguments.get(*index).copied();
            }
        }
        let list = self.add(Node::List(arguments));
        if is_entity {
            self.arguments = list;
        }
        Some(self.add(Node::Template(name, list)))
    }

    pub fn argument(&mut self) -> Option<Id> {
        self.nested(|this| {
            this.declaration()?;
            match this.peek()[0] {
                b'L' => this.expression(),
                b'X' => this.take(1).and_then(|_| this.list("E", Self::expression)),
                // A pack. Old versions of GCC start it with the second.
                b'J' | b'I' => this.take(1).and_then(|_| this.list("E", Self::argument)),
                _ => this.any_type(),
            }
        })
    }

    /// Passes over the declaration of a template parameter. Returns whether there was one.
    pub fn declaration(&mut self) -> Option<bool> {
        let [b'T', letter @ (b'y' | b'k' | b'n' | b't' | b'p')] = self.peek() else {
            return Some(false);
        };
        self.take(2)?;
        self.nested(|this| match letter {
            b'k' => this.name(false).map(drop),
            b'n' => this.any_type().map(drop),
            b'p' => this.declaration()?.then_some(()),
            b't' => {
                while this.declaration()? || this.constraint()? {}
                this.expect("E")
            }
            _ => Some(()),
        })?;
        Some(true)
    }

    /// Passes over a requires-clause. Returns whether there was one.
    pub fn constraint(&mut self) -> Option<bool> {
        if self.eat("Q") { self.expression().map(|_| true) } else { Some(false) }
    }
}
